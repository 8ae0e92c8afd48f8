//! Arithmetic on whole tensors, written as it is in the operators' definitions.

use super::Lowering;
use super::tensor::{Sort, Tensor};
use crate::function::Function;
use crate::graph::Lowered;

/// Its parts are broadcast against each other.
#[derive(Clone)]
pub enum Formula<'a> {
    Tensor(&'a Tensor),
    Number(f32),
    Call(Function, Vec<Formula<'a>>),
}

impl<'a> From<&'a Tensor> for Formula<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<f32> for Formula<'_> {
    fn from(number: f32) -> Self {
        Self::Number(number)
    }
}

/// Begins a formula.
pub fn of<'a>(value: impl Into<Formula<'a>>) -> Formula<'a> {
    value.into()
}

impl Formula<'_> {
    pub fn then(self, function: Function) -> Self {
        Self::Call(function, vec![self])
    }

    pub fn with(self, function: Function, other: impl Into<Self>) -> Self {
        Self::Call(function, vec![self, other.into()])
    }

    /// `yes` where this is true, and `no` elsewhere.
    pub fn choose(self, yes: impl Into<Self>, no: impl Into<Self>) -> Self {
        Self::Call(Function::Where, vec![self, yes.into(), no.into()])
    }

    pub fn clamped(self, low: f32, high: f32) -> Self {
        self.with(Function::Max, low).with(Function::Min, high)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident,)*) => {$(
        impl<'a, T: Into<Formula<'a>>> std::ops::$trait<T> for Formula<'a> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.with(Function::$function, other)
            }
        }
    )*};
}

operators! { Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, }

impl Lowering<'_> {
    /// A tensor with no axes.
    pub(super) fn number(&mut self, value: f32) -> Tensor {
        Tensor { dims: Vec::new(), sort: Sort::Float, scalars: [self.graph.constant(value)].into() }
    }

    /// The result is of floats, whatever the parts are.
    pub(super) fn evaluate(&mut self, formula: Formula<'_>) -> Lowered<Tensor> {
        let (function, parts) = match formula {
            Formula::Tensor(tensor) => return Ok(tensor.clone()),
            Formula::Number(value) => return Ok(self.number(value)),
            Formula::Call(function, parts) => (function, parts),
        };
        let parts: Vec<_> =
            parts.into_iter().map(|part| self.evaluate(part)).collect::<Lowered<_>>()?;
        let parts = self.broadcast_all(&Vec::from_iter(&parts))?;
        let arguments = Vec::from_iter(parts.iter().map(|part| &*part.scalars));
        self.graph.reserve(parts[0].scalars.len())?;
        Ok(parts[0].with(Sort::Float, self.graph.map(function, &arguments)?))
    }

    pub(super) fn truths(&mut self, formula: Formula<'_>) -> Lowered<Tensor> {
        Ok(Tensor { sort: Sort::Truth, ..self.evaluate(formula)? })
    }
}
