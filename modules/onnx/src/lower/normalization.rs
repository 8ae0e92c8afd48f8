//! Softmax, and the normalizations.

use super::Lowering;
use super::call::Call;
use super::formula::of;
use super::tensor::{Dim, Tensor};
use crate::error::{refuse, require};
use crate::function::Fold;
use crate::function::Function::{Equal, Exp, Log, Sqrt};
use crate::graph::Lowered;
use crate::proto::Attribute;
use crate::stored::Numbers;

/// Input `index`, which has a number for each channel of `x`, in a shape that broadcasts against that.
pub fn per_channel(call: &Call<'_>, index: usize, x: &Tensor) -> Lowered<Tensor> {
    let numbers = call.floats(index)?;
    require!(
        x.dims.get(1..2) == Some(&numbers.dims),
        "has no kernel without a number for each channel"
    );
    numbers.reshaped([&numbers.dims[..], &vec![Dim::ONE; x.rank() - 2]].concat())
}

impl Lowering<'_> {
    pub(super) fn softmax(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let x = call.floats(0)?;
        let axes = &match call.operator_set {
            13.. => vec![x.axis(call.int("axis").unwrap_or(-1))?],
            _ => Vec::from_iter(x.axis(call.int("axis").unwrap_or(1))?..x.rank()),
        };
        let most = &self.fold(Fold::Max, x, axes)?;
        let shifted = &self.evaluate(of(x) - most)?;
        let terms = &self.evaluate(of(shifted).then(Exp))?;
        let sum = &self.fold(Fold::Sum, terms, axes)?;
        self.evaluate(if call.operator() == "Softmax" {
            of(terms) / sum
        } else {
            of(shifted) - of(sum).then(Log)
        })
    }

    pub(super) fn batch_normalization(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        call.ignore(&["momentum"]);
        let is_plain = !call.flag("training_mode") && call.int("spatial") != Some(0);
        require!(is_plain && call.output_count() == 1, "has no kernel for training");
        let x = call.floats(0)?;
        let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|index| per_channel(call, index, x));
        let deviation =
            (of(variance.as_ref().map_err(Clone::clone)?) + call.float("epsilon", 1e-5)).then(Sqrt);
        let factor = &self.evaluate(of(1.0) / deviation * &scale?)?;
        self.evaluate(of(x) * factor + (of(&bias?) - of(&mean?) * factor))
    }

    /// `x` over its root mean square.
    fn scaled(&mut self, call: &Call<'_>, x: &Tensor, axes: &[usize]) -> Lowered<Tensor> {
        require!(call.int("stash_type").unwrap_or(1) == 1, "has a kernel for floats alone");
        let squares = self.evaluate(of(x) * x)?;
        let mean = &self.mean(&squares, axes)?;
        self.evaluate(of(x) / (of(mean) + call.float("epsilon", 1e-5)).then(Sqrt))
    }

    fn standardized(&mut self, call: &Call<'_>, x: &Tensor, axes: &[usize]) -> Lowered<Tensor> {
        let mean = &self.mean(x, axes)?;
        let centred = self.evaluate(of(x) - mean)?;
        self.scaled(call, &centred, axes)
    }

    pub(super) fn layer_normalization(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let x = call.floats(0)?;
        let axes = &Vec::from_iter(x.axis(call.int("axis").unwrap_or(-1))?..x.rank());
        let normal = &match call.operator() {
            "RMSNormalization" => self.scaled(call, x, axes)?,
            _ => self.standardized(call, x, axes)?,
        };
        let scaled = of(normal) * call.floats(1)?;
        self.evaluate(
            call.optional_floats(2)?.into_iter().fold(scaled, |scaled, bias| scaled + bias),
        )
    }

    /// An instance normalization has a group for each channel.
    pub(super) fn group_normalization(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let x = call.floats(0)?;
        let (scale, bias) = (&per_channel(call, 1, x)?, &per_channel(call, 2, x)?);
        let channels = x.dims[1].fixed_size()?;
        let groups = call.int("num_groups").map_or(channels, |it| it as usize);
        require!(groups > 0, "has no groups");
        let grouped =
            [&[x.dims[0], Dim::fixed(groups), Dim::fixed(channels / groups)], &x.dims[2..]]
                .concat();
        let normal =
            self.standardized(call, &x.reshaped(grouped)?, &Vec::from_iter(2..=x.rank()))?;
        self.evaluate(of(&normal.reshaped(x.dims.clone())?) * scale + bias)
    }

    /// scikit-learn's, for the last axis.
    pub(super) fn scaler(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let mut list = |name| {
            let Some(list) = call.attribute(name, Attribute::FLOATS) else {
                refuse!("has no `{name}`")
            };
            self.tensor_of(
                vec![Dim::fixed(list.floats.len())],
                Numbers::Floats(list.floats.clone()),
            )
        };
        let (x, offset, scale) = (call.floats(0)?, &list("offset")?, &list("scale")?);
        require!(x.rank() == 2, "has a kernel only for two axes");
        self.evaluate((of(x) - offset) * scale)
    }

    pub(super) fn lp_normalization(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let x = call.floats(0)?;
        let axes = &[x.axis(call.int("axis").unwrap_or(-1))?];
        let norm = &match call.int("p").unwrap_or(2) {
            1 => self.sum_of_sizes(x, axes)?,
            2 => {
                let squares = &self.sum_of_squares(x, axes)?;
                self.evaluate(of(squares).then(Sqrt))?
            }
            p => refuse!("has no kernel for p = {p}"),
        };
        self.evaluate(of(norm).with(Equal, 0.0).choose(0.0, of(x) / norm))
    }
}
