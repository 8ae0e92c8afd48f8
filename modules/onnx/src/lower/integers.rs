//! Integers that are known at load, with which exporters work out shapes.

use super::Lowering;
use super::call::Call;
use super::formula::of;
use super::tensor::{Dim, Sort, Tensor};
use crate::error::{refuse, require};
use crate::function::{Fold, Function};
use crate::graph::{Kind, Lowered};
use crate::stored::Element;

/// What an integer costs to keep, in entries of the graph.
const ENTRIES_OF_INT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Int {
    pub value: i64,
    /// It is `value` times the number of rows.
    pub has_rows: bool,
}

impl From<i64> for Int {
    fn from(value: i64) -> Self {
        Self { value, has_rows: false }
    }
}

impl From<Dim> for Int {
    fn from(Dim { size, has_rows, .. }: Dim) -> Self {
        Self { value: size as i64, has_rows }
    }
}

impl Int {
    pub fn fixed(self) -> Lowered<i64> {
        require!(!self.has_rows, "has no kernel where the number of rows stands");
        Ok(self.value)
    }

    pub fn dim(self) -> Lowered<Dim> {
        require!(self.value >= 0, "has the size {}", self.value);
        Ok(Dim::new(self.value as usize, self.has_rows))
    }

    /// `None` if the result depends on the number of rows in another way, or overflows.
    pub fn combine(self, operator: &str, other: Self) -> Option<Self> {
        let (a, b, rows) = (self.value, other.value, (self.has_rows, other.has_rows));
        let (is_fixed, is_alike) = (rows == (false, false), rows.0 == rows.1);
        let (value, has_rows) = match operator {
            "Add" if is_alike => (a.checked_add(b)?, rows.0),
            "Sub" if is_alike => (a.checked_sub(b)?, rows.0),
            "Mul" if rows != (true, true) => (a.checked_mul(b)?, !is_fixed),
            "Div" if is_fixed || rows.0 && a.checked_rem(b)? == 0 => (a.checked_div(b)?, !is_alike),
            "Mod" if is_fixed && a >= 0 && b > 0 => (a % b, false),
            "Min" if is_alike => (a.min(b), rows.0),
            "Max" if is_alike => (a.max(b), rows.0),
            // Exporters compare sizes with -1 to carry out `expand`.
            "Equal" if is_fixed || self == other || !is_alike && a.signum() * b.signum() < 0 => {
                ((self == other).into(), false)
            }
            "Less" if is_fixed => ((a < b).into(), false),
            "Greater" if is_fixed => ((a > b).into(), false),
            "LessOrEqual" if is_fixed => ((a <= b).into(), false),
            "GreaterOrEqual" if is_fixed => ((a >= b).into(), false),
            _ => return None,
        };
        Some(Self { value, has_rows: has_rows && value != 0 })
    }
}

impl Lowering<'_> {
    pub(super) fn known(
        &mut self,
        dims: Vec<Dim>,
        ints: impl ExactSizeIterator<Item = Int>,
    ) -> Lowered<Tensor> {
        self.graph.reserve(ints.len().saturating_mul(ENTRIES_OF_INT))?;
        let mut scalars = Vec::new();
        for int in ints {
            let scalar = self.graph.constant(int.value as f32);
            self.integers.insert(scalar, int);
            scalars.push(scalar);
        }
        Tensor::new(dims, Sort::Known, scalars.into())
    }

    /// The numbers that one row has in it.
    pub(super) fn ints_of_row(&self, tensor: &Tensor) -> Lowered<Vec<Int>> {
        require!(
            tensor.sort == Sort::Known,
            "has no kernel for sizes or axes that depend on the input"
        );
        Ok(tensor.scalars.iter().map(|scalar| self.integers[scalar]).collect())
    }

    pub(super) fn ints(&self, tensor: &Tensor) -> Lowered<Vec<Int>> {
        require!(tensor.rows_axis().is_none(), "has a size or an axis for each row");
        self.ints_of_row(tensor)
    }

    pub(super) fn dims(&self, tensor: &Tensor) -> Lowered<Vec<Dim>> {
        self.ints(tensor)?.into_iter().map(Int::dim).collect()
    }

    /// A list that earlier operator sets have as an attribute, and later ones as an input.
    pub(super) fn int_list(
        &self,
        call: &Call<'_>,
        name: &str,
        input: usize,
    ) -> Lowered<Option<Vec<i64>>> {
        let Some(tensor) = call.optional(input) else {
            return Ok(call.ints(name).map(<[_]>::to_vec));
        };
        self.ints(tensor)?.into_iter().map(Int::fixed).collect::<Lowered<_>>().map(Some)
    }

    pub(super) fn combine_known(
        &mut self,
        operator: &str,
        a: &Tensor,
        b: &Tensor,
    ) -> Lowered<Tensor> {
        let both = self.broadcast_all(&[a, b])?;
        let pairs = self.ints_of_row(&both[0])?.into_iter().zip(self.ints_of_row(&both[1])?);
        let results: Option<Vec<_>> = pairs.map(|(a, b)| a.combine(operator, b)).collect();
        let Some(results) = results else { refuse!("has no kernel for these integers") };
        self.known(both[0].dims.clone(), results.into_iter())
    }

    pub(super) fn shape(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let dims = &call.input(0)?.dims;
        let rank = dims.len() as i64;
        let bound = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
        let (start, end) =
            (bound(call.int("start").unwrap_or(0)), bound(call.int("end").unwrap_or(rank)));
        let dims = &dims[start..end.max(start)];
        self.known(vec![Dim::fixed(dims.len())], dims.iter().map(|&dim| dim.into()))
    }

    pub(super) fn size(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let x = call.input(0)?;
        let size = Int { value: x.scalars.len() as i64, has_rows: x.rows_axis().is_some() };
        self.known(Vec::new(), [size].into_iter())
    }

    /// As a float, with no axes.
    pub(super) fn row_count(&mut self) -> Lowered<Tensor> {
        let one = self.number(1.0);
        Ok(one.with(Sort::Float, self.graph.pool(Kind::Pool(Fold::Sum), &one.scalars)?))
    }

    /// If this is arithmetic on integers that depend on the input, or a reduction of truths: turns those
    /// inputs into floats, and says what the result is to become again.
    pub(super) fn turn_to_floats(
        &mut self,
        operator: &str,
        inputs: &mut [Option<(Tensor, bool)>],
    ) -> Lowered<Option<Sort>> {
        let numbers = match operator {
            "Add" | "Sub" | "Mul" | "Min" | "Max" | "Abs" | "Neg" | "Sign" | "Clip" => inputs,
            "ReduceSum" | "ReduceMax" | "ReduceMin" => inputs.get_mut(..1).unwrap_or_default(),
            _ => return Ok(None),
        };
        let sorts = Vec::from_iter(numbers.iter().flatten().map(|it| it.0.sort));
        let Some(&sort) = sorts.iter().find(|it| matches!(it, Sort::Index | Sort::Truth)) else {
            return Ok(None);
        };
        // The difference of two large integers would be one of rounded ones.
        require!(
            (operator, &sorts[..]) != ("Sub", &[Sort::Index; 2]),
            "has no kernel for two integers"
        );
        for (tensor, _) in numbers.iter_mut().flatten() {
            *tensor = self.cast(tensor, Element::F32)?;
        }
        Ok(Some(sort))
    }

    pub(super) fn turn_back(&mut self, floats: &Tensor, sort: Sort) -> Lowered<Tensor> {
        // The greatest of no truths is false, and integers have no -0.
        let exact =
            if sort == Sort::Truth { of(floats).clamped(0.0, 1.0) } else { of(floats) + 0.0 };
        Ok(Tensor { sort, ..self.evaluate(exact)? })
    }

    pub(super) fn cast_operator(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        // They are about floats of eight bits.
        call.ignore(&["saturate", "round_mode"]);
        let to = match call.operator() {
            "Cast" => call.int("to").and_then(Element::from_code),
            _ => Some(match call.input(1)?.sort {
                Sort::Float => Element::F32,
                Sort::Truth => Element::Bool,
                Sort::Index | Sort::Known => Element::I64,
            }),
        };
        require!(to != Some(Element::F64), "has no kernel for doubles");
        let Some(to) = to else { refuse!("has kernels only for float, int32, int64 and bool") };
        self.cast(call.input(0)?, to)
    }

    pub(super) fn cast(&mut self, x: &Tensor, to: Element) -> Lowered<Tensor> {
        let is_integer = matches!(to, Element::I32 | Element::I64);
        let mut floats = Tensor { sort: Sort::Float, ..x.clone() };
        if x.sort == Sort::Known {
            let ints = self.ints_of_row(x)?;
            let fits = |int: &Int| to == Element::I64 || i32::try_from(int.value).is_ok();
            if is_integer {
                require!(ints.iter().all(fits), "has no kernel for integers that overflow");
                return Ok(x.clone());
            } else if ints.iter().any(|int| int.has_rows) {
                let (one, rows) = (self.graph.constant(1.0), self.row_count()?.scalars[0]);
                let factors = ints.iter().map(|int| if int.has_rows { rows } else { one });
                floats = self.evaluate(of(&floats) * &x.with(Sort::Float, factors.collect()))?;
            }
        }
        if to == Element::Bool && x.sort != Sort::Truth {
            return self.truths(of(1.0) - of(&floats).with(Function::Equal, 0.0));
        } else if !is_integer {
            return Ok(if to == Element::Bool { x.clone() } else { floats });
        }
        match self.graph.values(&x.scalars) {
            Some(values) => {
                self.known(x.dims.clone(), values.into_iter().map(|it| (it as i64).into()))
            }
            // Adding zero leaves no -0, which integers lack.
            None => Ok(Tensor {
                sort: Sort::Index,
                ..self.evaluate(of(x).then(Function::Truncate) + 0.0)?
            }),
        }
    }
}
