//! Operators that take parts of tensors, or put them together.

use super::Lowering;
use super::call::Call;
use super::integers::Int;
use super::tensor::{Dim, Sort, Tensor};
use crate::error::{refuse, require};
use crate::graph::Lowered;

/// The positions that a slice takes of an axis.
fn sliced(size: usize, [start, end, step]: [i64; 3]) -> Lowered<Vec<usize>> {
    require!(step != 0, "has a step of zero");
    // ONNX Runtime takes this to mean the axis's beginning, and the specification does not.
    require!(step > 0 || end < i32::MAX.into(), "has no kernel for this end");
    let (size, stride) = (size as i64, step.unsigned_abs() as usize);
    let counted = |bound: i64| if bound < 0 { bound + size } else { bound };
    let (start, end) = (counted(start), counted(end));
    Ok(match step > 0 || size == 0 {
        true => (start.clamp(0, size)..end.clamp(0, size))
            .step_by(stride)
            .map(|it| it as usize)
            .collect(),
        false => {
            let range = end.clamp(-1, size - 1) + 1..=start.clamp(0, size - 1);
            range.rev().step_by(stride).map(|it| it as usize).collect()
        }
    })
}

impl Lowering<'_> {
    /// These positions along one axis.
    fn take(&mut self, x: &Tensor, axis: usize, positions: &[usize]) -> Lowered<Tensor> {
        let mut dims = x.dims.clone();
        dims[axis] = Dim::fixed(positions.len());
        self.build(dims, x.sort, |index| {
            x.at(|it| if it == axis { positions[index[it]] } else { index[it] })
        })
    }

    /// They have one shape apart from that axis.
    fn join(&mut self, parts: &[&Tensor], axis: usize) -> Lowered<Tensor> {
        let others = |it: &Tensor| {
            Vec::from_iter((0..it.rank()).map(|at| (at != axis).then(|| it.dims[at])))
        };
        let mut sources = Vec::new();
        for &part in parts {
            require!(part.sort == parts[0].sort, "has no kernel for inputs of different kinds");
            require!(
                others(part) == others(parts[0]),
                "has inputs whose shapes do not fit together"
            );
            self.graph.reserve(part.dims[axis].size.saturating_mul(4))?;
            sources.extend((0..part.dims[axis].fixed_size()?).map(|position| (part, position)));
        }
        let mut dims = parts[0].dims.clone();
        dims[axis] = Dim::fixed(sources.len());
        self.build(dims, parts[0].sort, |index| {
            let (part, position) = sources[index[axis]];
            part.at(|it| if it == axis { position } else { index[it] })
        })
    }

    pub(super) fn concat(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let (parts, Some(axis)) = (call.inputs()?, call.int("axis")) else {
            refuse!("has no axis")
        };
        let axis = parts[0].axis(axis)?;
        if let [only] = parts[..] { Ok(only.clone()) } else { self.join(&parts, axis) }
    }

    pub(super) fn split(&mut self, call: &Call<'_>) -> Lowered<Vec<Tensor>> {
        let (x, count) = (call.input(0)?, call.output_count() as i64);
        let axis = x.axis(call.int("axis").unwrap_or(0))?;
        let size = x.dims[axis].fixed_size()? as i64;
        require!(count > 0 && call.int("num_outputs").unwrap_or(count) == count, "lacks outputs");
        let equal = (size + count - 1) / count;
        let lengths = self.int_list(call, "split", 1)?;
        let lengths =
            lengths.unwrap_or_else(|| (0..count).map(|at| equal.min(size - at * equal)).collect());
        let fits =
            lengths.iter().all(|it| (0..=size).contains(it)) && lengths.iter().sum::<i64>() == size;
        require!(
            fits && lengths.len() as i64 == count,
            "cannot divide {size} into {count} parts of {lengths:?}"
        );
        self.graph.reserve(size as usize)?;
        let mut positions = 0..;
        let mut part =
            |length| self.take(x, axis, &Vec::from_iter(positions.by_ref().take(length as usize)));
        lengths.into_iter().map(&mut part).collect()
    }

    pub(super) fn slice(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let mut x = call.input(0)?.clone();
        let starts = self.int_list(call, "starts", 1)?.unwrap_or_default();
        let ends = match call.optional(2) {
            Some(ends) => self.ints(ends)?,
            None => call.ints("ends").unwrap_or_default().iter().map(|&end| end.into()).collect(),
        };
        let count = starts.len();
        let axes = self.int_list(call, "axes", 3)?.unwrap_or_else(|| (0..count as i64).collect());
        let steps = self.int_list(call, "steps", 4)?.unwrap_or_else(|| vec![1; count]);
        require!(
            [ends.len(), axes.len(), steps.len()] == [count; 3],
            "has lists of different lengths"
        );
        for at in 0..count {
            let (axis, end) = (x.axis(axes[at])?, ends[at]);
            let dim = x.dims[axis];
            let reaches_end = end == Int::from(dim) || end.value >= i32::MAX.into();
            if dim == Dim::rows(1) && (starts[at], end, steps[at]) == (0, 1.into(), 1) {
                x = self.first_row(&x, axis)?;
            } else if (starts[at], reaches_end, steps[at]) != (0, true, 1) {
                self.graph.reserve(dim.size)?;
                let positions = sliced(dim.fixed_size()?, [starts[at], end.fixed()?, steps[at]])?;
                x = self.take(&x, axis, &positions)?;
            }
        }
        Ok(x)
    }

    pub(super) fn pad(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let mut x = call.floats(0)?.clone();
        let pads = self.int_list(call, "pads", 1)?.unwrap_or_default();
        let axes =
            self.int_list(call, "axes", 3)?.unwrap_or_else(|| (0..x.rank() as i64).collect());
        require!(pads.len() == 2 * axes.len(), "has {} pads for {} axes", pads.len(), axes.len());
        let filler = match call.optional_floats(2)?.map(|it| &*it.scalars) {
            Some(&[filler]) if self.graph.value(filler).is_some() => filler,
            Some(_) => refuse!("has a kernel only for one constant value"),
            None => self.graph.constant(call.float("value", 0.0)),
        };
        let mode = call.text("mode", "constant");
        for (at, &axis) in axes.iter().enumerate() {
            let (axis, before, after) = (x.axis(axis)?, pads[at], pads[axes.len() + at]);
            if (before, after) == (0, 0) {
                continue;
            }
            let size = x.dims[axis].fixed_size()? as i64;
            require!(
                before.min(after) >= 0 && size > 0,
                "has no kernel for cutting, or for an empty axis"
            );
            let source: fn(i64, i64) -> i64 = match &*mode {
                "constant" => |position, _| position,
                "edge" => |position, size| position.clamp(0, size - 1),
                "wrap" => i64::rem_euclid,
                "reflect" if before.max(after) < size => {
                    |position, size| size - 1 - (size - 1 - position.abs()).abs()
                }
                _ => refuse!("has no kernel for this mode"),
            };
            let mut dims = x.dims.clone();
            dims[axis].size = size.saturating_add(before).saturating_add(after) as usize;
            x = self.build(dims, Sort::Float, |index| {
                match source(index[axis] as i64 - before, size) {
                    position if !(0..size).contains(&position) => filler,
                    position => x.at(|it| if it == axis { position as usize } else { index[it] }),
                }
            })?;
        }
        Ok(x)
    }
}
