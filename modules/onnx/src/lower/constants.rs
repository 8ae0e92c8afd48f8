//! Tensors that a model stores, or makes from nothing.

use super::Lowering;
use super::call::Call;
use super::integers::Int;
use super::tensor::{Dim, Sort, Tensor, numbers_in};
use crate::error::{refuse, require};
use crate::graph::Lowered;
use crate::proto::{self, Attribute};
use crate::stored::Numbers;

impl Lowering<'_> {
    pub(super) fn tensor_of(&mut self, dims: Vec<Dim>, numbers: Numbers) -> Lowered<Tensor> {
        let (sort, values) = match numbers {
            Numbers::Ints(ints) => return self.known(dims, ints.into_iter().map(Int::from)),
            Numbers::Floats(floats) => (Sort::Float, floats),
            Numbers::Bools(bools) => (Sort::Truth, bools.into_iter().map(f32::from).collect()),
        };
        Tensor::new(dims, sort, values.into_iter().map(|it| self.graph.constant(it)).collect())
    }

    pub(super) fn stored(&mut self, stored: &proto::Tensor) -> Lowered<Tensor> {
        let dims = Vec::from_iter(stored.dims.iter().map(|&size| Dim::fixed(size as usize)));
        self.graph.reserve(numbers_in(&dims)?)?;
        let Some(numbers) = stored.numbers(self.model.folder())? else {
            refuse!("has no kernel for the type of `{}`", stored.name.escape_debug());
        };
        self.tensor_of(dims, numbers)
    }

    fn value_attribute(&mut self, call: &Call<'_>) -> Lowered<Option<Tensor>> {
        let stored = call.attribute("value", Attribute::TENSOR).and_then(|it| it.tensor.as_deref());
        stored.map(|it| self.stored(it)).transpose()
    }

    pub(super) fn constant(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let list = |length| vec![Dim::fixed(length)];
        if let Some(it) = call.attribute("value_float", Attribute::FLOAT) {
            Ok(self.number(it.float))
        } else if let Some(it) = call.attribute("value_floats", Attribute::FLOATS) {
            self.tensor_of(list(it.floats.len()), Numbers::Floats(it.floats.clone()))
        } else if let Some(int) = call.int("value_int") {
            self.tensor_of(Vec::new(), Numbers::Ints(vec![int]))
        } else if let Some(ints) = call.ints("value_ints") {
            self.tensor_of(list(ints.len()), Numbers::Ints(ints.to_vec()))
        } else {
            let Some(tensor) = self.value_attribute(call)? else {
                refuse!("has no kernel for its kind of value")
            };
            Ok(tensor)
        }
    }

    pub(super) fn constant_of_shape(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let value = self.value_attribute(call)?.unwrap_or_else(|| self.number(0.0));
        require!(value.scalars.len() == 1, "has not one value");
        self.build(self.dims(call.input(0)?)?, value.sort, |_| value.scalars[0])
    }

    pub(super) fn range(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let argument = |index| match self.ints(call.input(index)?)?[..] {
            [int] => int.fixed().map(i128::from),
            _ => refuse!("has a list where it needs a number"),
        };
        let (start, limit, step) = (argument(0)?, argument(1)?, argument(2)?);
        require!(step != 0, "has a step of zero");
        let length = ((limit - start + step - step.signum()) / step).clamp(0, i64::MAX.into());
        self.known_range(vec![Dim::fixed(length as usize)], start, step)
    }

    pub(super) fn known_range(
        &mut self,
        dims: Vec<Dim>,
        start: i128,
        step: i128,
    ) -> Lowered<Tensor> {
        let ints = (0..numbers_in(&dims)?).map(|at| Int::from((start + at as i128 * step) as i64));
        self.known(dims, ints)
    }
}
