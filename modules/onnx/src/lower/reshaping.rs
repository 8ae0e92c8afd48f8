//! Operators that give the same numbers another shape, or repeat them.

use super::Lowering;
use super::call::Call;
use super::integers::Int;
use super::tensor::{Dim, Tensor, axis_among, broadcast_dims, numbers_in};
use crate::error::{refuse, require};
use crate::graph::Lowered;

/// One axis in place of these.
pub fn merged(dims: &[Dim]) -> Lowered<Dim> {
    Ok(Dim::new(numbers_in(dims)?, dims.iter().any(|dim| dim.has_rows)))
}

/// With these sizes, but for the `free` one, which takes what is left.
fn with_sizes(x: &Tensor, mut dims: Vec<Dim>, free: Option<usize>) -> Lowered<Tensor> {
    if let Some(free) = free {
        let (all, others) = (merged(&x.dims)?, merged(&dims)?);
        require!(others.size > 0, "has an empty axis beside one of any size");
        dims[free] = Dim::new(all.size / others.size, all.has_rows && !others.has_rows);
    }
    x.reshaped(dims)
}

impl Lowering<'_> {
    pub(super) fn reshape(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let (x, sizes) = (call.input(0)?, self.ints(call.input(1)?)?);
        let copies_zeros = !call.flag("allowzero");
        let free = sizes.iter().position(|&size| size == Int::from(-1));
        let dim = |(axis, size): (usize, Int)| match x.dims.get(axis) {
            _ if Some(axis) == free => Ok(Dim::ONE),
            Some(&dim) if size.value == 0 && copies_zeros => Ok(dim),
            _ => size.dim(),
        };
        let dims: Vec<_> = sizes.into_iter().enumerate().map(dim).collect::<Lowered<_>>()?;
        // An exporter that knows the number of rows writes it into the shape.
        let with_rows_in = |axis: usize| {
            let rows = self.fixed_rows.filter(|&rows| dims[axis].size.is_multiple_of(rows))?;
            let mut dims = dims.clone();
            dims[axis] = Dim::rows(dims[axis].size / rows);
            with_sizes(x, dims, free).ok()
        };
        let plain = with_sizes(x, dims.clone(), free);
        let fixed_axes = || (0..dims.len()).filter(|&axis| !dims[axis].has_rows);
        plain.or_else(|refusal| {
            numbers_in(&dims).ok().and_then(|_| fixed_axes().find_map(with_rows_in)).ok_or(refusal)
        })
    }

    pub(super) fn flatten(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let (x, axis) = (call.input(0)?, call.int("axis").unwrap_or(1));
        let (outer, inner) =
            x.dims.split_at(if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? });
        x.reshaped(vec![merged(outer)?, merged(inner)?])
    }

    pub(super) fn squeeze(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let x = call.input(0)?;
        let axes: Vec<_> = match self.int_list(call, "axes", 1)?.filter(|it| !it.is_empty()) {
            Some(axes) => axes.into_iter().map(|axis| x.axis(axis)).collect::<Lowered<_>>()?,
            None => (0..x.rank()).filter(|&axis| x.dims[axis] == Dim::ONE).collect(),
        };
        x.reshaped(
            (0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.dims[axis]).collect(),
        )
    }

    pub(super) fn unsqueeze(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let (x, axes) = (call.input(0)?, self.int_list(call, "axes", 1)?.unwrap_or_default());
        let rank = x.rank() + axes.len();
        let mut is_new = vec![false; rank];
        for axis in axes {
            require!(
                !std::mem::replace(&mut is_new[axis_among(axis, rank)?], true),
                "names an axis twice"
            );
        }
        let mut old = x.dims.iter().copied();
        x.reshaped(
            is_new
                .into_iter()
                .flat_map(|is_new| if is_new { Some(Dim::ONE) } else { old.next() })
                .collect(),
        )
    }

    pub(super) fn transpose(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let x = call.input(0)?;
        let order: Vec<_> = match call.ints("perm") {
            Some(order) => order.iter().map(|&axis| x.axis(axis)).collect::<Lowered<_>>()?,
            None => (0..x.rank()).rev().collect(),
        };
        self.permuted(x, &order)
    }

    pub(super) fn expand(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let x = call.input(0)?;
        self.broadcast(x, &broadcast_dims(&x.dims, &self.dims(call.input(1)?)?)?)
    }

    pub(super) fn tile(&mut self, call: &Call<'_>) -> Lowered<Tensor> {
        let (x, repeats) = (call.input(0)?, self.dims(call.input(1)?)?);
        require!(repeats.len() == x.rank(), "has {} repeats for {} axes", repeats.len(), x.rank());
        let dim = |(&dim, repeats): (&Dim, Dim)| match repeats {
            Dim::ONE => Ok(dim),
            _ if dim.has_rows => refuse!("has no kernel along the axis of the rows"),
            _ => merged(&[repeats, dim]),
        };
        let dims = x.dims.iter().zip(repeats).map(dim).collect::<Lowered<_>>()?;
        self.build(dims, x.sort, |index| x.at(|axis| index[axis] % x.dims[axis].size))
    }
}
