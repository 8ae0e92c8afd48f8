//! Sums, means and extremes along axes, of which one may be that of the rows.

use super::Lowering;
use super::call::Call;
use super::formula::of;
use super::integers::Int;
use super::reshaping::merged;
use super::tensor::{Dim, Sort, Tensor, numbers_in};
use crate::error::{refuse, require};
use crate::function::Fold;
use crate::function::Function::{Abs, Exp, Less, Log, Max, Sqrt};
use crate::graph::{Kind, Lowered};

impl Lowering<'_> {
    /// The axes stay, with a size of one. They are in rising order.
    pub(super) fn fold(&mut self, fold: Fold, x: &Tensor, axes: &[usize]) -> Lowered<Tensor> {
        let kept = (0..x.rank()).filter(|axis| !axes.contains(axis));
        let runs = self.permuted(x, &Vec::from_iter(kept.chain(axes.iter().copied())))?;
        let mut dims = x.dims.clone();
        axes.iter().for_each(|&axis| dims[axis] = Dim::ONE);
        self.graph.reserve(numbers_in(&dims)?)?;
        let mut results = self.graph.reduce(fold, runs.scalars.to_vec(), numbers_in(&dims)?)?;
        if x.rows_axis().is_some_and(|axis| axes.contains(&axis)) {
            results = self.graph.pool(Kind::Pool(fold), &results)?;
        }
        Tensor::new(dims, Sort::Float, results.into())
    }

    /// That of no numbers is zero, as in ONNX Runtime.
    pub(super) fn mean(&mut self, x: &Tensor, axes: &[usize]) -> Lowered<Tensor> {
        let sum = self.fold(Fold::Sum, x, axes)?;
        let Dim { size, has_rows, .. } =
            merged(&Vec::from_iter(axes.iter().map(|&axis| x.dims[axis])))?;
        let rows = if has_rows { self.row_count()? } else { self.number(1.0) };
        self.evaluate(of(&sum) / (of(&rows) * size as f32).with(Max, 1.0))
    }

    pub(super) fn sum_of_squares(&mut self, x: &Tensor, axes: &[usize]) -> Lowered<Tensor> {
        let squares = self.evaluate(of(x) * x)?;
        self.fold(Fold::Sum, &squares, axes)
    }

    pub(super) fn sum_of_sizes(&mut self, x: &Tensor, axes: &[usize]) -> Lowered<Tensor> {
        let sizes = self.evaluate(of(x).then(Abs))?;
        self.fold(Fold::Sum, &sizes, axes)
    }

    fn log_sum_exp(&mut self, x: &Tensor, axes: &[usize]) -> Lowered<Tensor> {
        let most = &self.fold(Fold::Max, x, axes)?;
        let shift =
            &self.evaluate(of(most).then(Abs).with(Less, f32::INFINITY).choose(most, 0.0))?;
        let terms = self.evaluate((of(x) - shift).then(Exp))?;
        let sum = &self.fold(Fold::Sum, &terms, axes)?;
        self.evaluate(of(sum).then(Log) + shift)
    }

    pub(super) fn reduce_operator(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let (x, listed) = (call.input(0)?, self.int_list(call, "axes", 1)?.unwrap_or_default());
        let listed: Vec<_> = listed.into_iter().map(|axis| x.axis(axis)).collect::<Lowered<_>>()?;
        let takes_all = !call.flag("noop_with_empty_axes") && listed.is_empty();
        let axes = &Vec::from_iter((0..x.rank()).filter(|axis| takes_all || listed.contains(axis)));
        let result = match (call.operator(), x.sort) {
            ("ReduceProd", Sort::Known) if x.rank() == 1 && axes.len() == 1 => {
                let product =
                    self.ints(x)?.into_iter().try_fold(Int::from(1), |a, b| a.combine("Mul", b));
                let Some(product) = product else { refuse!("has no kernel for these integers") };
                self.known(vec![Dim::ONE], [product].into_iter())?
            }
            (operator, _) => self.reduce_floats(operator, call.floats(0)?, axes)?,
        };
        if call.int("keepdims") != Some(0) {
            return Ok(result);
        }
        result.reshaped(
            (0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.dims[axis]).collect(),
        )
    }

    fn reduce_floats(&mut self, operator: &str, x: &Tensor, axes: &[usize]) -> Lowered<Tensor> {
        let (folded, last) = match operator {
            "ReduceSum" => return self.fold(Fold::Sum, x, axes),
            "ReduceProd" => return self.fold(Fold::Product, x, axes),
            "ReduceMax" => return self.fold(Fold::Max, x, axes),
            "ReduceMin" => return self.fold(Fold::Min, x, axes),
            "ReduceMean" => return self.mean(x, axes),
            "ReduceSumSquare" => return self.sum_of_squares(x, axes),
            "ReduceL1" => return self.sum_of_sizes(x, axes),
            "ReduceLogSumExp" => return self.log_sum_exp(x, axes),
            "ReduceL2" => (self.sum_of_squares(x, axes)?, Sqrt),
            "ReduceLogSum" => (self.fold(Fold::Sum, x, axes)?, Log),
            _ => refuse!("has no kernel"),
        };
        self.evaluate(of(&folded).then(last))
    }

    pub(super) fn global_pool(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let x = call.floats(0)?;
        require!(x.rank() > 2, "has an input of {} axes", x.rank());
        let axes = &Vec::from_iter(2..x.rank());
        if call.operator() == "GlobalMaxPool" {
            self.fold(Fold::Max, x, axes)
        } else {
            self.mean(x, axes)
        }
    }
}
