//! Operators that work on each number by itself: arithmetic, comparisons and activations.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::Lowering;
use super::call::Call;
use super::formula::{Formula, of};
use super::tensor::{Sort, Tensor};
use crate::error::{refuse, require};
use crate::function::Function::{self, *};
use crate::graph::{Dense, Lowered};
use crate::stored::Element;

/// Floats hold every integer below this.
const EXACT_INTEGERS: u64 = 1 << 24;
const MOST_FACTORS: f32 = 64.0;

fn softplus(x: &Tensor) -> Formula<'_> {
    // The exponential never overflows in this form.
    of(x).then(Relu) + ((of(x).then(Abs) * -1.0).then(Exp) + 1.0).then(Log)
}

fn below_zero<'a>(x: &'a Tensor, negative: Formula<'a>) -> Formula<'a> {
    of(x).with(Less, 0.0).choose(negative, x)
}

/// The operators of one input of floats.
fn unary<'a>(call: &Call<'_>, x: &'a Tensor) -> Option<Formula<'a>> {
    let alpha = |default| call.float("alpha", default);
    let hard_sigmoid = |slope, offset| (of(x) * of(slope) + of(offset)).clamped(0.0, 1.0);
    Some(match call.operator() {
        "Neg" => of(x) * -1.0,
        "Abs" => of(x).then(Abs),
        "Floor" => of(x).then(Floor),
        "Ceil" => (of(x) * -1.0).then(Floor) * -1.0,
        "Reciprocal" => of(1.0) / x,
        "Sqrt" => of(x).then(Sqrt),
        "Exp" => of(x).then(Exp),
        "Log" => of(x).then(Log),
        "Sin" => of(x).then(Sine),
        "Cos" => of(x).then(Cosine),
        "Sign" => below_zero(x, of(-1.0)).with(Min, 0.0) + of(0.0).with(Less, x),
        "Erf" => of(x).then(Erf),
        "Tanh" => of(x).then(Tanh),
        "Sigmoid" => of(x).then(Sigmoid),
        "Relu" => of(x).then(Relu),
        "LeakyRelu" => below_zero(x, of(x) * alpha(0.01)),
        "Elu" => below_zero(x, (of(x).then(Exp) - 1.0) * alpha(1.0)),
        "Celu" => below_zero(x, ((of(x) / alpha(1.0)).then(Exp) - 1.0) * alpha(1.0)),
        "Selu" => {
            below_zero(x, (of(x).then(Exp) - 1.0) * alpha(1.673_263_2))
                * call.float("gamma", 1.050_701)
        }
        "Softplus" => softplus(x),
        "Softsign" => of(x) / (of(x).then(Abs) + 1.0),
        "Mish" => of(x) * softplus(x).then(Tanh),
        "Swish" => of(x) * (of(x) * alpha(1.0)).then(Sigmoid),
        "HardSigmoid" => hard_sigmoid(alpha(0.2), call.float("beta", 0.5)),
        "HardSwish" => of(x) * hard_sigmoid(1.0 / 6.0, 0.5),
        "Gelu" => {
            let cubic = || (of(x) * x * 0.044_715 + 1.0) * x * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
            let step = match &*call.text("approximate", "none") {
                "none" => (of(x) * FRAC_1_SQRT_2).then(Erf),
                "tanh" => cubic().then(Tanh),
                _ => return None,
            };
            (step + 1.0) * x * 0.5
        }
        _ => return None,
    })
}

impl Lowering<'_> {
    pub(super) fn elementwise(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        match call.operator() {
            "Add" | "Sub" | "Mul" | "Div" | "Mod" | "Min" | "Max" | "Sum" | "Mean" => {
                self.arithmetic(call)
            }
            "Equal" | "Less" | "Greater" | "LessOrEqual" | "GreaterOrEqual" => {
                self.comparison(call)
            }
            "And" => self.truths(of(call.input(0)?).with(Min, call.input(1)?)),
            "Or" => self.truths(of(call.input(0)?).with(Max, call.input(1)?)),
            "Not" => self.truths(of(1.0) - call.input(0)?),
            "IsNaN" => self.truths(of(1.0) - of(call.floats(0)?).with(Equal, call.floats(0)?)),
            "IsInf" => {
                let (x, finds) = (call.floats(0)?, |name| f32::from(call.int(name) != Some(0)));
                let above = of(x).with(Equal, f32::INFINITY) * finds("detect_positive");
                self.truths(above + of(x).with(Equal, f32::NEG_INFINITY) * finds("detect_negative"))
            }
            "Where" => self.choice(call),
            "Neg" if call.input(0)?.sort == Sort::Known => {
                let factor = self.known(Vec::new(), [(-1).into()].into_iter())?;
                self.combine_known("Mul", call.input(0)?, &factor)
            }
            "Pow" => self.power(call),
            "Clip" => self.clip(call),
            "PRelu" => {
                self.evaluate(below_zero(call.floats(0)?, of(call.floats(0)?) * call.floats(1)?))
            }
            "Relu" if call.is_only_use_of(0) => self.relu_of_layer(call.floats(0)?),
            _ => {
                let Some(formula) = call.optional(0).and_then(|x| unary(call, x)) else {
                    refuse!("has no kernel");
                };
                call.floats(0)?;
                self.evaluate(formula)
            }
        }
    }

    fn arithmetic(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let (operator, inputs) = (call.operator(), call.inputs()?);
        let takes_many = matches!(operator, "Min" | "Max" | "Sum" | "Mean");
        require!(takes_many || inputs.len() == 2, "has not two inputs");
        let mut result = inputs[0].clone();
        if inputs.iter().all(|it| it.sort == Sort::Known) {
            return inputs[1..].iter().try_fold(result, |a, b| self.combine_known(operator, &a, b));
        }
        require!(inputs.iter().all(|it| it.sort == Sort::Float), "has a kernel for floats alone");
        let function = match operator {
            "Add" if call.is_only_use_of(0) && self.is_constant(inputs[1]) => {
                return self.add_bias(inputs[0], inputs[1]);
            }
            "Add" if call.is_only_use_of(1) && self.is_constant(inputs[0]) => {
                return self.add_bias(inputs[1], inputs[0]);
            }
            "Add" | "Sum" | "Mean" => Add,
            "Sub" => Subtract,
            "Mul" => Multiply,
            "Div" => Divide,
            "Min" => Min,
            "Max" => Max,
            _ => refuse!("has no kernel"),
        };
        for &input in &inputs[1..] {
            result = self.evaluate(of(&result).with(function, input))?;
        }
        if operator == "Mean" {
            self.evaluate(of(&result) / inputs.len() as f32)
        } else {
            Ok(result)
        }
    }

    pub(super) fn is_constant(&self, tensor: &Tensor) -> bool {
        tensor.scalars.iter().all(|&it| self.graph.value(it).is_some())
    }

    /// `x + bias`, within the dense layer that makes `x` if it can.
    pub(super) fn add_bias(&mut self, x: &Tensor, bias: &Tensor) -> Lowered<Tensor> {
        let both = self.broadcast_all(&[x, bias])?;
        let (x, values) = (&both[0], self.graph.values(&both[1].scalars));
        let set_bias = |dense: &mut Dense, positions: &[usize]| {
            let Some(values) = values.filter(|_| dense.bias.is_none() && !dense.has_relu) else {
                return false;
            };
            let mut bias = vec![0.0; dense.groups * dense.outputs];
            let pairs = || positions.iter().map(|&it| dense.bias_of(it)).zip(&values);
            pairs().for_each(|(output, value)| bias[output] = *value);
            let is_same_everywhere = pairs().all(|(output, value)| bias[output] == *value);
            dense.bias = Some(bias.into());
            is_same_everywhere
        };
        match self.graph.change_dense(&x.scalars, set_bias)? {
            Some(scalars) => Ok(x.with(Sort::Float, scalars)),
            None => self.evaluate(of(x) + &both[1]),
        }
    }

    /// Within the dense layer that makes `x` if it can.
    fn relu_of_layer(&mut self, x: &Tensor) -> Lowered<Tensor> {
        let set_relu =
            |dense: &mut Dense, _: &[usize]| !std::mem::replace(&mut dense.has_relu, true);
        match self.graph.change_dense(&x.scalars, set_relu)? {
            Some(scalars) => Ok(x.with(Sort::Float, scalars)),
            None => self.evaluate(of(x).then(Relu)),
        }
    }

    /// Fails for known integers that floats do not hold.
    pub(super) fn check_exact(&self, tensor: &Tensor) -> Lowered<()> {
        if tensor.sort == Sort::Known {
            for int in self.ints_of_row(tensor)? {
                require!(
                    int.fixed()?.unsigned_abs() < EXACT_INTEGERS,
                    "has no kernel for large integers"
                );
            }
        }
        Ok(())
    }

    fn comparison(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let (a, b) = (call.input(0)?, call.input(1)?);
        if (a.sort, b.sort) == (Sort::Known, Sort::Known) {
            let result = self.combine_known(call.operator(), a, b)?;
            return Ok(Tensor { sort: Sort::Truth, ..result });
        }
        // Rounding cannot take a large index past a small constant, but it can make two indices equal.
        require!((a.sort, b.sort) != (Sort::Index, Sort::Index), "has no kernel for two integers");
        self.check_exact(a)?;
        self.check_exact(b)?;
        self.truths(match call.operator() {
            "Equal" => of(a).with(Equal, b),
            "Less" => of(a).with(Less, b),
            "Greater" => of(b).with(Less, a),
            "LessOrEqual" => of(a).with(LessOrEqual, b),
            _ => of(b).with(LessOrEqual, a),
        })
    }

    fn choice(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let all = self.broadcast_all(&[call.input(0)?, call.input(1)?, call.input(2)?])?;
        let (condition, yes, no) = (&all[0], &all[1], &all[2]);
        if let Some(truths) = self.graph.values(&condition.scalars).filter(|_| yes.sort == no.sort)
        {
            let chosen =
                |(at, truth): (usize, f32)| (if truth != 0.0 { yes } else { no }).scalars[at];
            return Ok(yes.with(yes.sort, truths.into_iter().enumerate().map(chosen).collect()));
        }
        self.check_exact(yes)?;
        self.check_exact(no)?;
        let sort = if yes.sort == Sort::Known { Sort::Index } else { yes.sort };
        Ok(Tensor { sort, ..self.evaluate(of(condition).choose(yes, no))? })
    }

    fn power(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let exponents = self.cast(call.input(1)?, Element::F32)?;
        let x = &self.broadcast_all(&[call.floats(0)?, &exponents])?[0];
        let values = self.graph.values(&exponents.scalars).unwrap_or_default();
        let Some(&exponent) = values.first().filter(|&first| values.iter().all(|it| it == first))
        else {
            refuse!("has a kernel only for one constant exponent");
        };
        let size = exponent.abs();
        require!((0.0..=MOST_FACTORS).contains(&size), "has no kernel for the exponent {exponent}");
        // Whole factors are multiplied out, which is more exact, and right for a negative base.
        let mut power = match size.fract() {
            0.0 if size >= 1.0 => None,
            0.0 => Some(self.build(x.dims.clone(), Sort::Float, |_| exponents.scalars[0])?),
            0.5 => Some(self.evaluate(of(x).then(Sqrt))?),
            fraction => Some(self.evaluate((of(x).then(Log) * fraction).then(Exp))?),
        };
        for _ in 0..size as usize {
            power = Some(self.evaluate(power.as_ref().map_or(of(x), |power| of(power) * x))?);
        }
        let power = &power.expect("it has a factor");
        self.evaluate(match exponent {
            0.0 => of(power) + 1.0,
            ..0.0 => of(1.0) / power,
            _ => of(power),
        })
    }

    fn clip(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let bound = |index, name, widest| -> Lowered<Formula<'_>> {
            Ok(call.optional_floats(index)?.map_or_else(|| of(call.float(name, widest)), of))
        };
        let (low, high) = (bound(1, "min", f32::MIN)?, bound(2, "max", f32::MAX)?);
        self.evaluate(of(call.floats(0)?).with(Max, low).with(Function::Min, high))
    }

    pub(super) fn dropout(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        call.ignore(&["ratio", "seed"]);
        call.optional(1);
        let is_training = |it: &Tensor| self.graph.values(&it.scalars).is_none_or(|it| it != [0.0]);
        require!(!call.optional(2).is_some_and(is_training), "has no kernel for training");
        call.input(0).cloned()
    }
}
