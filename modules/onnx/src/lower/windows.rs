//! Convolutions and pooling: operators that slide a window along any number of axes.

use super::Lowering;
use super::call::Call;
use super::formula::of;
use super::normalization::per_channel;
use super::products::{Factor, Label};
use super::tensor::{Dim, Sort, Tensor};
use crate::error::{refuse, require};
use crate::function::Fold;
use crate::graph::Lowered;
use crate::stored::MOST_NUMBERS;

/// The window along one axis.
struct Window {
    taps: usize,
    stride: usize,
    dilation: usize,
    /// The padding before the first number.
    before: usize,
    /// Of the input.
    size: usize,
    output: Dim,
}

impl Window {
    /// One for each axis of `x` after the batch and the channels.
    fn all(call: &Call<'_>, x: &Tensor, taps: &[i64]) -> Lowered<Vec<Self>> {
        let axes = taps.len();
        require!(
            axes > 0 && x.rank() == axes + 2,
            "has a window of {axes} axes for an input of {}",
            x.rank()
        );
        let checked = |list: &[i64], length, least| {
            let is_sane = |it: &i64| (least..=MOST_NUMBERS as i64).contains(it);
            require!(
                list.len() == length && list.iter().all(is_sane),
                "has the wrong list {list:?}"
            );
            Ok(Vec::from_iter(list.iter().map(|&it| it as usize)))
        };
        let list = |name, length, least| {
            checked(call.ints(name).unwrap_or(&vec![least; length]), length, least)
        };
        let (taps, pads) = (checked(taps, axes, 1)?, list("pads", 2 * axes, 0)?);
        let (strides, dilations) = (list("strides", axes, 1)?, list("dilations", axes, 1)?);
        let padding = call.text("auto_pad", "NOTSET");
        let window = |axis: usize| {
            let (dim, taps, stride, dilation) =
                (x.dims[2 + axis], taps[axis], strides[axis], dilations[axis]);
            let (size, span) = (dim.size, (taps - 1) * dilation + 1);
            let to_keep_size =
                (size.div_ceil(stride).saturating_sub(1) * stride + span).saturating_sub(size);
            let (before, both) = match &*padding {
                "NOTSET" => (pads[axis], pads[axis] + pads[axes + axis]),
                "VALID" => (0, 0),
                "SAME_UPPER" => (to_keep_size / 2, to_keep_size),
                "SAME_LOWER" => (to_keep_size.div_ceil(2), to_keep_size),
                _ => refuse!("has no kernel for this padding"),
            };
            require!(
                !dim.has_rows || (taps, stride, both) == (1, 1, 0),
                "has no kernel for a window over several rows"
            );
            require!(size + both >= span, "has a window of {span} on an axis of {}", size + both);
            let output = Dim { size: (size + both - span) / stride + 1, ..dim };
            Ok(Self { taps, stride, dilation, before, size, output })
        };
        (0..axes).map(window).collect()
    }

    /// `None` in the padding.
    fn source(&self, position: usize, tap: usize) -> Option<usize> {
        (position * self.stride + tap * self.dilation)
            .checked_sub(self.before)
            .filter(|&it| it < self.size)
    }
}

impl Lowering<'_> {
    /// The tensor `[batch, channel, positions..., taps...]` of what the windows see.
    fn patches(&mut self, x: &Tensor, windows: &[Window], filler: f32) -> Lowered<Tensor> {
        let (positions, taps) =
            (windows.iter().map(|it| it.output), windows.iter().map(|it| Dim::fixed(it.taps)));
        let dims = Vec::from_iter(x.dims[..2].iter().copied().chain(positions).chain(taps));
        // The model has no such tensor, so a huge one is not absurd, but only more than the lists can hold.
        self.graph.reserve(dims.iter().fold(1, |product, dim| dim.size.saturating_mul(product)))?;
        let (filler, count) = (self.graph.constant(filler), windows.len());
        self.build(dims, Sort::Float, |index| {
            let source =
                |axis: usize| windows[axis].source(index[2 + axis], index[2 + count + axis]);
            match (0..count).all(|axis| source(axis).is_some()) {
                true => x.at(|axis| axis.checked_sub(2).and_then(source).unwrap_or(index[axis])),
                false => filler,
            }
        })
    }

    pub(super) fn convolution(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let (x, weights) = (call.floats(0)?, call.floats(1)?);
        require!(
            weights.rank() > 2 && weights.rows_axis().is_none(),
            "has weights of the wrong shape"
        );
        let taps = Vec::from_iter(weights.dims[2..].iter().map(|dim| dim.size as i64));
        require!(
            call.ints("kernel_shape").is_none_or(|it| it == taps),
            "has weights of another shape than its window"
        );
        let windows = Window::all(call, x, &taps)?;
        let groups = call.int("group").unwrap_or(1);
        require!(groups > 0, "has {groups} groups");
        let in_groups = |tensor: &Tensor, axis: usize| {
            let split = [groups as usize, tensor.dims[axis].fixed_size()? / groups as usize]
                .map(Dim::fixed);
            tensor.reshaped([&tensor.dims[..axis], &split, &tensor.dims[axis + 1..]].concat())
        };
        let (patches, grouped) =
            (in_groups(&self.patches(x, &windows, 0.0)?, 1)?, in_groups(weights, 0)?);

        let [batch, group, channel, filter]: [Label; 4] = [0, 1, 2, 3];
        let (positions, taps) = (4..4 + taps.len(), 4 + taps.len()..4 + 2 * taps.len());
        let of_patches = Vec::from_iter(
            [batch, group, channel].into_iter().chain(positions.clone()).chain(taps.clone()),
        );
        let of_weights = Vec::from_iter([group, filter, channel].into_iter().chain(taps));
        let kept = Vec::from_iter([batch, group, filter].into_iter().chain(positions));
        let sums = self.matrix_product(
            Factor(&patches, &of_patches),
            Factor(&grouped, &of_weights),
            &kept,
        )?;
        let sums = sums.reshaped([&[x.dims[0], weights.dims[0]], &sums.dims[3..]].concat())?;
        match call.optional(2) {
            Some(_) => self.add_bias(&sums, &per_channel(call, 2, &sums)?),
            None => Ok(sums),
        }
    }

    pub(super) fn window_pool(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        call.ignore(&["storage_order"]);
        require!(!call.flag("ceil_mode"), "has no kernel with `ceil_mode`");
        let x = call.floats(0)?;
        let windows = &Window::all(call, x, call.ints("kernel_shape").unwrap_or_default())?;
        let taps = &Vec::from_iter(x.rank()..x.rank() + windows.len());
        let pooled = if call.operator() == "MaxPool" {
            let patches = self.patches(x, windows, f32::NEG_INFINITY)?;
            self.fold(Fold::Max, &patches, taps)?
        } else {
            let one = self.number(1.0);
            let ones = self.broadcast(&one, &[&[Dim::ONE; 2], &x.dims[2..]].concat())?;
            let counted = self.patches(&ones, windows, call.flag("count_include_pad").into())?;
            let patches = self.patches(x, windows, 0.0)?;
            let (sums, counts) =
                (&self.fold(Fold::Sum, &patches, taps)?, &self.fold(Fold::Sum, &counted, taps)?);
            self.evaluate(of(sums) / counts)?
        };
        pooled.reshaped(pooled.dims[..x.rank()].to_vec())
    }
}
