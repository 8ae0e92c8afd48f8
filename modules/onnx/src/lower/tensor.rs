//! A tensor while it is lowered: its shape, and the numbers that one row has in it.

use std::rc::Rc;

use super::Lowering;
use crate::error::{Culprit, refuse, require};
use crate::graph::{Lowered, Scalar};
use crate::stored::volume;

const MOST_AXES: usize = 32;

/// One axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim {
    pub size: usize,
    /// Its length is `size` for each row. A tensor has one such axis at most.
    pub has_rows: bool,
    /// If so, it is laid out as `[outer][rows][size / outer]`. Otherwise this is one.
    pub outer: usize,
}

impl Dim {
    pub const ONE: Self = Self::fixed(1);

    pub const fn fixed(size: usize) -> Self {
        Self::new(size, false)
    }

    pub const fn rows(size: usize) -> Self {
        Self::new(size, true)
    }

    /// With one row after another, if it has rows.
    pub const fn new(size: usize, has_rows: bool) -> Self {
        Self { size, has_rows, outer: 1 }
    }

    /// The size of an axis that an operator indexes.
    pub fn fixed_size(self) -> Lowered<usize> {
        require!(!self.has_rows, "has no kernel along the axis of the rows");
        Ok(self.size)
    }

    pub fn broadcast(self, other: Self) -> Lowered<Self> {
        match (self, other) {
            (dim, Self::ONE) | (Self::ONE, dim) => Ok(dim),
            _ if self == other => Ok(self),
            _ => refuse!("has axes of {self} and of {other}, which do not fit together"),
        }
    }
}

impl std::fmt::Display for Dim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.size, self.has_rows) {
            (1, true) => f.write_str("rows"),
            (size, true) => write!(f, "{size} × rows"),
            (size, false) => size.fmt(f),
        }
    }
}

/// What a tensor's numbers mean. They are all held as floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Float,
    /// 1 or 0.
    Truth,
    /// Integers that depend on the input. Large ones are rounded, so no two are compared or subtracted.
    Index,
    /// Integers that are known at load, up to the number of rows.
    Known,
}

#[derive(Clone)]
pub struct Tensor {
    pub dims: Vec<Dim>,
    pub sort: Sort,
    /// For one row, with the last axis innermost.
    pub scalars: Rc<[Scalar]>,
}

/// How many numbers one row has in a tensor of this shape.
pub fn numbers_in(dims: &[Dim]) -> Lowered<usize> {
    require!(dims.len() <= MOST_AXES, "has more than {MOST_AXES} axes");
    volume(dims.iter().map(|dim| dim.size as i64)).ok_or_else(|| {
        let shape = Vec::from_iter(dims.iter().map(Dim::to_string)).join(", ");
        Culprit::Model.error(format_args!("claims the absurd shape [{shape}]")).into()
    })
}

/// A negative axis counts from the end.
pub fn axis_among(axis: i64, rank: usize) -> Lowered<usize> {
    let counted = if axis < 0 { axis + rank as i64 } else { axis };
    require!((0..rank as i64).contains(&counted), "names axis {axis} of {rank}");
    Ok(counted as usize)
}

pub fn broadcast_dims(a: &[Dim], b: &[Dim]) -> Lowered<Vec<Dim>> {
    let from_end =
        |dims: &[Dim], back| dims.len().checked_sub(back).map_or(Dim::ONE, |at| dims[at]);
    let backs = (1..=a.len().max(b.len())).rev();
    backs.map(|back| from_end(a, back).broadcast(from_end(b, back))).collect()
}

impl Tensor {
    pub fn new(dims: Vec<Dim>, sort: Sort, scalars: Rc<[Scalar]>) -> Lowered<Self> {
        let rows_axes = dims.iter().filter(|dim| dim.has_rows).count();
        require!(rows_axes <= 1, "makes a number for each pair of rows");
        let (wanted, given) = (numbers_in(&dims)?, scalars.len());
        require!(wanted == given, "wants {wanted} numbers of a tensor that has {given}");
        Ok(Self { dims, sort, scalars })
    }

    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    pub fn axis(&self, axis: i64) -> Lowered<usize> {
        axis_among(axis, self.rank())
    }

    pub fn rows_axis(&self) -> Option<usize> {
        self.dims.iter().position(|dim| dim.has_rows)
    }

    /// The number at the position that `index` gives along each axis.
    pub fn at(&self, index: impl Fn(usize) -> usize) -> Scalar {
        let mut offset = 0;
        for (axis, dim) in self.dims.iter().enumerate() {
            offset = offset * dim.size + if dim.size == 1 { 0 } else { index(axis) };
        }
        self.scalars[offset]
    }

    /// The same numbers in the same order. The rows must stay where they are in that order.
    pub fn reshaped(&self, dims: Vec<Dim>) -> Lowered<Self> {
        let mut new = Self::new(dims, self.sort, self.scalars.clone())?;
        let before =
            |it: &Self, axis: usize| it.dims[..axis].iter().map(|dim| dim.size).product::<usize>();
        match (self.rows_axis(), new.rows_axis()) {
            (None, None) => return Ok(new),
            (Some(from), Some(to)) => {
                let (all, outside) = (before(self, from) * self.dims[from].outer, before(&new, to));
                let outer = all.checked_div(outside).unwrap_or(1);
                if outer * outside == all && new.dims[to].size.is_multiple_of(outer) {
                    new.dims[to].outer = outer;
                    return Ok(new);
                }
            }
            _ => {}
        }
        refuse!("has no kernel for a shape that divides the rows, or fixes their number")
    }

    /// The same shape, with other numbers.
    pub fn with(&self, sort: Sort, scalars: Vec<Scalar>) -> Self {
        Self { dims: self.dims.clone(), sort, scalars: scalars.into() }
    }
}

impl Lowering<'_> {
    /// What `number` gives for each position in a tensor of this shape, in order.
    pub(super) fn list(
        &mut self,
        dims: &[Dim],
        mut number: impl FnMut(&[usize]) -> Scalar,
    ) -> Lowered<Vec<Scalar>> {
        let count = numbers_in(dims)?;
        self.graph.reserve(count)?;
        let (mut scalars, mut index) = (Vec::with_capacity(count), vec![0; dims.len()]);
        for _ in 0..count {
            scalars.push(number(&index));
            for (position, dim) in index.iter_mut().zip(dims).rev() {
                *position += 1;
                if *position < dim.size {
                    break;
                }
                *position = 0;
            }
        }
        Ok(scalars)
    }

    pub(super) fn build(
        &mut self,
        dims: Vec<Dim>,
        sort: Sort,
        number: impl FnMut(&[usize]) -> Scalar,
    ) -> Lowered<Tensor> {
        let scalars = self.list(&dims, number)?;
        Tensor::new(dims, sort, scalars.into())
    }

    /// `dims` are those of [`broadcast_dims`] with its own.
    pub(super) fn broadcast(&mut self, tensor: &Tensor, dims: &[Dim]) -> Lowered<Tensor> {
        if tensor.dims == dims {
            return Ok(tensor.clone());
        }
        let added = dims.len() - tensor.rank();
        self.build(dims.to_vec(), tensor.sort, |index| tensor.at(|axis| index[added + axis]))
    }

    /// All of them with one shape.
    pub(super) fn broadcast_all(&mut self, tensors: &[&Tensor]) -> Lowered<Vec<Tensor>> {
        let dims =
            tensors.iter().try_fold(Vec::new(), |dims, it| broadcast_dims(&dims, &it.dims))?;
        tensors.iter().map(|tensor| self.broadcast(tensor, &dims)).collect()
    }

    /// Its axes in this order, which has each of them once.
    pub(super) fn permuted(&mut self, tensor: &Tensor, order: &[usize]) -> Lowered<Tensor> {
        let place_of = |axis| order.iter().position(|&it| it == axis);
        let places: Option<Vec<_>> = (0..tensor.rank()).map(place_of).collect();
        let Some(places) = places.filter(|_| order.len() == tensor.rank()) else {
            refuse!("does not name each axis once");
        };
        let dims = order.iter().map(|&axis| tensor.dims[axis]).collect();
        self.build(dims, tensor.sort, |index| tensor.at(|axis| index[places[axis]]))
    }
}
