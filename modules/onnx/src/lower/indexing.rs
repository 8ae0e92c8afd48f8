//! Operators that take numbers by their indices, which may be known or come from the input.

use std::collections::HashMap;

use super::Lowering;
use super::call::Call;
use super::formula::of;
use super::tensor::{Dim, Sort, Tensor, axis_among};
use crate::error::{refuse, require};
use crate::function::Function::{Equal, Less, Truncate};
use crate::graph::{Kind, Lowered, Scalar};

/// A negative index counts from the end.
fn position(index: i64, size: usize) -> Lowered<usize> {
    let size = size as i64;
    require!((-size..size).contains(&index), "has the index {index} for an axis of {size}");
    Ok(index.rem_euclid(size) as usize)
}

impl Lowering<'_> {
    /// What an event's first row has. That is how a model hands something of the event to all its rows.
    pub(super) fn first_row(&mut self, x: &Tensor, axis: usize) -> Lowered<Tensor> {
        require!(x.sort != Sort::Known, "has no kernel along the axis of the rows");
        let mut first = x.with(x.sort, self.graph.pool(Kind::First, &x.scalars)?);
        first.dims[axis] = Dim::fixed(x.dims[axis].size);
        Ok(first)
    }

    /// Input 0 and its axis that `indices` are for, which then has a fixed size.
    fn indexed(&mut self, call: &Call<'_>, indices: &Tensor) -> Lowered<(Tensor, usize)> {
        let x = call.input(0)?;
        let axis = x.axis(call.int("axis").unwrap_or(0))?;
        if !x.dims[axis].has_rows {
            return Ok((x.clone(), axis));
        }
        let takes_first = indices.sort == Sort::Known
            && self.ints_of_row(indices)?.iter().all(|int| int.value == 0);
        require!(takes_first, "has a kernel only for the first of the rows");
        Ok((self.first_row(x, axis)?, axis))
    }

    /// At each place in `dims`, the number that `number_at` gives for the index that `index_at` gives.
    fn pick(
        &mut self,
        dims: Vec<Dim>,
        (x, axis, indices): (&Tensor, usize, &Tensor),
        index_at: impl Fn(&[usize]) -> Scalar,
        number_at: impl Fn(&[usize], usize) -> Scalar,
    ) -> Lowered<Tensor> {
        let size = x.dims[axis].size;
        if indices.sort == Sort::Known {
            let mut positions = HashMap::new();
            for (&scalar, int) in indices.scalars.iter().zip(self.ints_of_row(indices)?) {
                positions.insert(scalar, position(int.fixed()?, size)?);
            }
            return self.build(dims, x.sort, |place| number_at(place, positions[&index_at(place)]));
        }
        require!(
            indices.sort == Sort::Index && !self.is_constant(indices),
            "has no kernel for these indices"
        );
        require!(size < 1 << 24, "has no kernel for so large a table");
        self.check_exact(x)?;
        let runs = [&dims[..], &[Dim::fixed(size + 1)]].concat();
        let operands = self.list(&runs, |place| match place[dims.len()].checked_sub(1) {
            Some(position) => number_at(place, position),
            None => index_at(place),
        })?;
        let (level, width) = (self.graph.highest_level(&operands), operands.len() / (size + 1));
        let sort = if x.sort == Sort::Known { Sort::Index } else { x.sort };
        Tensor::new(dims, sort, self.graph.push(Kind::Pick, level, operands.into(), width)?.into())
    }

    pub(super) fn gather(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let indices = call.input(1)?;
        let (x, axis) = self.indexed(call, indices)?;
        let dims = [&x.dims[..axis], &indices.dims, &x.dims[axis + 1..]].concat();
        let number_at = |place: &[usize], position: usize| {
            x.at(|it| match it.cmp(&axis) {
                std::cmp::Ordering::Less => place[it],
                std::cmp::Ordering::Equal => position,
                std::cmp::Ordering::Greater => place[it + indices.rank() - 1],
            })
        };
        self.pick(dims, (&x, axis, indices), |place| indices.at(|it| place[axis + it]), number_at)
    }

    pub(super) fn gather_elements(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let indices = call.input(1)?;
        let (x, axis) = self.indexed(call, indices)?;
        let fits = |(it, (own, taken)): (usize, (&Dim, &Dim))| {
            it == axis || own == taken || !own.has_rows && !taken.has_rows && taken.size <= own.size
        };
        let all_fit = x.dims.iter().zip(&indices.dims).enumerate().all(fits);
        require!(all_fit && x.rank() == indices.rank(), "has no kernel for indices of this shape");
        let number_at =
            |place: &[usize], position| x.at(|it| if it == axis { position } else { place[it] });
        self.pick(
            indices.dims.clone(),
            (&x, axis, indices),
            |place| indices.at(|it| place[it]),
            number_at,
        )
    }

    pub(super) fn gather_nd(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let (x, indices) = (call.input(0)?, call.input(1)?);
        require!(!call.flag("batch_dims"), "has no kernel with `batch_dims`");
        let Some((length, outer)) = indices.dims.split_last() else {
            refuse!("has indices with no axes")
        };
        let length = length.fixed_size()?;
        require!((1..=x.rank()).contains(&length), "has indices for {length} axes of {}", x.rank());
        let mut positions = Vec::new();
        for (at, int) in self.ints_of_row(indices)?.into_iter().enumerate() {
            positions.push(position(int.fixed()?, x.dims[at % length].fixed_size()?)?);
        }
        x.dims[..length].iter().try_for_each(|dim| dim.fixed_size().map(drop))?;
        self.build([outer, &x.dims[length..]].concat(), x.sort, |place| {
            let list = outer.iter().zip(place).fold(0, |list, (dim, at)| list * dim.size + at);
            x.at(|axis| {
                if axis < length {
                    positions[list * length + axis]
                } else {
                    place[outer.len() + axis - length]
                }
            })
        })
    }

    pub(super) fn one_hot(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let (indices, depth, values) = (call.input(0)?, call.input(1)?, call.input(2)?);
        [indices, depth, values].into_iter().try_for_each(|it| self.check_exact(it))?;
        let (Some(&[depth]), &[off, on]) =
            (self.graph.values(&depth.scalars).as_deref(), &*values.scalars)
        else {
            refuse!("has no kernel without one constant depth and two values");
        };
        let axis = axis_among(call.int("axis").unwrap_or(-1), indices.rank() + 1)?;
        let depth = Dim::fixed(depth as usize);
        let inner = vec![Dim::ONE; indices.rank() - axis];
        let classes = self.known_range([&[depth], &inner[..]].concat(), 0, 1)?;
        let indices = &self.evaluate(of(indices).then(Truncate))?;
        let indices = &indices
            .reshaped([&indices.dims[..axis], &[Dim::ONE], &indices.dims[axis..]].concat())?;
        let counted = of(indices).with(Less, 0.0).choose(of(indices) + depth.size as f32, indices);
        let [off, on] = [off, on].map(|it| Tensor {
            dims: Vec::new(),
            sort: Sort::Float,
            scalars: [it].into(),
        });
        let sort = if values.sort == Sort::Known { Sort::Index } else { values.sort };
        Ok(Tensor { sort, ..self.evaluate(counted.with(Equal, &classes).choose(&on, &off))? })
    }
}
