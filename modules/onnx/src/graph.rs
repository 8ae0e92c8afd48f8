//! A network as operations on single numbers.
//!
//! Each number is a constant, or has a value in each event, or in each row. An operation lists its
//! operands one by one. So slices, transposes, concatenations, padding and broadcasts are no
//! operations at all, but only other lists, and the rows are no axis.

use std::collections::HashMap;
use std::rc::Rc;

use crate::error::{Refusal, require};
use crate::function::{Fold, Function};

pub type Lowered<T> = Result<T, Refusal>;

/// Of weights and operands together. It keeps loading within a second or two, and a gigabyte.
pub const MOST_ENTRIES: usize = 100_000_000;

/// One number of the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar(u32);

impl Scalar {
    const CONSTANT: u32 = 1 << 31;
}

/// How often a number changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    Constant,
    Event,
    Row,
}

/// Products with constant matrices. Its operands are `[group][position][depth]`, and its results
/// `[group][position][output]`. That covers convolutions too.
#[derive(Clone)]
pub struct Dense {
    pub groups: usize,
    pub positions: usize,
    pub depth: usize,
    pub outputs: usize,
    /// `[group][depth][output]`.
    pub weights: Rc<[f32]>,
    /// `[group][output]`.
    pub bias: Option<Rc<[f32]>>,
    pub has_relu: bool,
}

impl Dense {
    /// Kernels take the operands in runs of this many. Zeros fill each list up to that.
    pub const RUN: usize = 8;

    pub fn padded_depth(&self) -> usize {
        self.depth.next_multiple_of(Self::RUN)
    }

    /// Which bias one of its results gets.
    pub fn bias_of(&self, result: usize) -> usize {
        result / (self.positions * self.outputs) * self.outputs + result % self.outputs
    }
}

#[derive(Clone)]
pub enum Kind {
    Input,
    /// The operands are all first arguments, then all second ones, and so on.
    Map(Function),
    /// Each result has an equal run of the operands.
    Reduce(Fold),
    /// Each result has an equal run: an index, and the numbers that it chooses from. NaN if it is not in range.
    Pick,
    /// Each result is of one operand in all rows.
    Pool(Fold),
    /// Each result is one operand in the first row. NaN if there is none.
    First,
    /// Its operands are all of its own level.
    Dense(Dense),
}

#[derive(Clone)]
pub struct Operation {
    pub kind: Kind,
    pub level: Level,
    pub operands: Rc<[Scalar]>,
    /// How many results it has.
    pub width: usize,
    first: usize,
}

/// Where a number comes from.
pub enum Origin {
    Constant(f32),
    /// An operation, and the position among its results.
    Result(usize, usize),
}

/// Each operation comes after those that it needs. What is constant is worked out at once.
#[derive(Default)]
pub struct Graph {
    pub operations: Vec<Operation>,
    constants: Vec<f32>,
    /// For each number that is not constant, its operation.
    makers: Vec<u32>,
    /// Constants and events' numbers that have been copied to a higher level. Constants go by their bits.
    raised: HashMap<(Result<Scalar, u32>, Level), Scalar>,
    entries: usize,
}

impl Graph {
    /// Accounts for a list, before it is made.
    pub fn reserve(&mut self, entries: usize) -> Lowered<()> {
        self.entries = self.entries.saturating_add(entries);
        require!(self.entries <= MOST_ENTRIES, "makes the network too large for kernels");
        Ok(())
    }

    pub fn constant(&mut self, value: f32) -> Scalar {
        self.constants.push(value);
        Scalar(Scalar::CONSTANT | (self.constants.len() - 1) as u32)
    }

    pub fn origin(&self, Scalar(number): Scalar) -> Origin {
        match number.checked_sub(Scalar::CONSTANT) {
            Some(index) => Origin::Constant(self.constants[index as usize]),
            None => {
                let maker = self.makers[number as usize] as usize;
                Origin::Result(maker, number as usize - self.operations[maker].first)
            }
        }
    }

    pub fn value(&self, scalar: Scalar) -> Option<f32> {
        if let Origin::Constant(value) = self.origin(scalar) { Some(value) } else { None }
    }

    /// `None` unless they are all constant.
    pub fn values(&self, scalars: &[Scalar]) -> Option<Vec<f32>> {
        scalars.iter().map(|&it| self.value(it)).collect()
    }

    fn level(&self, scalar: Scalar) -> Level {
        match self.origin(scalar) {
            Origin::Constant(_) => Level::Constant,
            Origin::Result(maker, _) => self.operations[maker].level,
        }
    }

    pub fn highest_level(&self, scalars: &[Scalar]) -> Level {
        scalars.iter().map(|&it| self.level(it)).max().unwrap_or(Level::Constant)
    }

    pub fn push(
        &mut self,
        kind: Kind,
        level: Level,
        operands: Rc<[Scalar]>,
        width: usize,
    ) -> Lowered<Vec<Scalar>> {
        self.reserve(operands.len() + width)?;
        let first = self.makers.len();
        self.makers.resize(first + width, self.operations.len() as u32);
        self.operations.push(Operation { kind, level, operands, width, first });
        Ok((first..first + width).map(|number| Scalar(number as u32)).collect())
    }

    /// There is a list for each of the function's arguments, and all have one length.
    pub fn map(&mut self, function: Function, arguments: &[&[Scalar]]) -> Lowered<Vec<Scalar>> {
        let (width, operands) = (arguments[0].len(), arguments.concat());
        let Some(values) = self.values(&operands) else {
            return self.push(
                Kind::Map(function),
                self.highest_level(&operands),
                operands.into(),
                width,
            );
        };
        let arguments =
            |at| std::array::from_fn(|index| *values.get(index * width + at).unwrap_or(&0.0));
        Ok((0..width).map(|at| self.constant(function.apply(arguments(at)))).collect())
    }

    /// Folds each of `width` equal runs of the operands.
    pub fn reduce(
        &mut self,
        fold: Fold,
        operands: Vec<Scalar>,
        width: usize,
    ) -> Lowered<Vec<Scalar>> {
        if operands.len() == width {
            return Ok(operands);
        }
        let Some(values) = self.values(&operands) else {
            return self.push(
                Kind::Reduce(fold),
                self.highest_level(&operands),
                operands.into(),
                width,
            );
        };
        let depth = values.len() / width;
        let result = |at| {
            values[at * depth..][..depth].iter().fold(fold.start(), |sum, &it| fold.step(sum, it))
        };
        Ok((0..width).map(|at| self.constant(result(at) as f32)).collect())
    }

    /// A [`Kind::Pool`] or a [`Kind::First`].
    pub fn pool(&mut self, kind: Kind, operands: &[Scalar]) -> Lowered<Vec<Scalar>> {
        self.push(kind, Level::Event, operands.into(), operands.len())
    }

    /// The operands are not padded yet, and not all constant.
    pub fn dense(&mut self, dense: Dense, operands: &[Scalar]) -> Lowered<Vec<Scalar>> {
        let (level, zero) = (self.highest_level(operands), self.constant(0.0));
        let lists = dense.groups * dense.positions;
        self.reserve(lists * dense.padded_depth())?;
        let mut padded = Vec::new();
        for list in operands.chunks(dense.depth) {
            padded.extend(list);
            padded.resize(padded.len().next_multiple_of(Dense::RUN), zero);
        }
        self.raise(&mut padded, level)?;
        let width = lists * dense.outputs;
        self.push(Kind::Dense(dense), level, padded.into(), width)
    }

    /// Replaces the numbers of lower levels by copies at `level`.
    fn raise(&mut self, scalars: &mut [Scalar], level: Level) -> Lowered<()> {
        let mut originals = Vec::new();
        let first_copy = self.makers.len();
        for scalar in scalars {
            if self.level(*scalar) < level {
                let key = self.value(*scalar).map_or(Ok(*scalar), |value| Err(value.to_bits()));
                *scalar = *self.raised.entry((key, level)).or_insert_with(|| {
                    originals.push(*scalar);
                    Scalar((first_copy + originals.len() - 1) as u32)
                });
            }
        }
        let width = originals.len();
        self.push(Kind::Map(Function::Copy), level, originals.into(), width).map(drop)
    }

    /// If these are as many as the results of one dense layer, and all of that, and `change` agrees:
    /// the same results of a changed copy. `change` gets their positions. An original that nothing
    /// else needs is left out of the program.
    pub fn change_dense(
        &mut self,
        scalars: &[Scalar],
        change: impl FnOnce(&mut Dense, &[usize]) -> bool,
    ) -> Lowered<Option<Vec<Scalar>>> {
        let Some(Origin::Result(maker, _)) = scalars.first().map(|&it| self.origin(it)) else {
            return Ok(None);
        };
        let position = |&scalar: &Scalar| match self.origin(scalar) {
            Origin::Result(other, position) if other == maker => Some(position),
            _ => None,
        };
        let positions: Option<Vec<_>> = scalars.iter().map(position).collect();
        let Operation { kind, level, operands, width, .. } = self.operations[maker].clone();
        let (Kind::Dense(mut dense), Some(positions)) = (kind, positions) else { return Ok(None) };
        if positions.len() != width || !change(&mut dense, &positions) {
            return Ok(None);
        }
        let results = self.push(Kind::Dense(dense), level, operands, width)?;
        Ok(Some(positions.into_iter().map(|at| results[at]).collect()))
    }
}
