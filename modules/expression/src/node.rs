//! A checked expression, as the evaluator runs it.
//!
//! Any node can be evaluated as doubles, as conditions or as exact integers. It is computed in the
//! form of its own operation, and converted.

use std::fmt;
use std::sync::Arc;

use crate::error::Span;
use crate::math::{Binary, Comparison, Operand, Unary};
use crate::{Function, Id, MAX_AGGREGATES, MAX_ROWS, exact};

/// A slot holds a row for each entry: first the bound rows, then one for each enclosing aggregate.
pub const SLOTS: usize = MAX_ROWS + MAX_AGGREGATES;
/// The most rows in [`Op::Momentum`].
pub const MAX_LEGS: usize = 4;

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub span: Span,
    /// A bit for each slot that it reads.
    pub slots: u8,
    /// The number of nodes from here down.
    pub size: usize,
    /// Whether it can fail or is slow, so that it must not see the entries that a guard excludes.
    needs_guard: bool,
}

#[derive(Clone, Debug)]
pub enum Op {
    Constant(f64),
    Column(Row, usize),
    /// A row's position among its event's.
    Position(Row),
    /// The number of a table's rows.
    Count(usize),
    Unary(Unary, Box<Node>),
    Fold(Box<Node>, Vec<(Binary, Node)>),
    /// A quantity of the sum of some rows' four-vectors.
    Momentum(Quantity, Vec<(Row, Source)>),
    Aggregate(Box<Aggregate>),
    Call(External, Vec<Node>),
    /// An exact integer as a double, by a conversion that fails rather than lose digits.
    Unrounded(Box<Node>, fn(i128) -> Result<f64, String>),
    /// The condition, and the values where it holds and where it does not.
    Choice(Box<[Node; 3]>),
    /// The first value, or the second where that is missing.
    Default(Box<[Node; 2]>),

    Whole(i128),
    Id(Id),
    ExactFold(Box<Node>, Vec<(exact::Operation, Node)>),

    Compare(Box<Node>, Vec<(Comparison, Node)>),
    ExactCompare(Box<Node>, Vec<(Comparison, Node)>),
    All(Vec<Node>),
    Any(Vec<Node>),
    Not(Box<Node>),
}

#[derive(Clone)]
pub struct External(pub Arc<dyn Function>);

impl fmt::Debug for External {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("External")
    }
}

/// One row of a table for each entry, or none.
#[derive(Clone, Debug)]
pub struct Row {
    pub table: usize,
    /// What the user calls it, or nothing for the owner of bare columns.
    pub name: String,
    pub span: Span,
    pub which: Which,
}

impl Row {
    /// Its name for a message.
    pub fn title(&self) -> String {
        if self.name.is_empty() { "the table".into() } else { format!("`{}`", self.name) }
    }
}

#[derive(Clone, Debug)]
pub enum Which {
    Slot(usize),
    /// The event's only row.
    Only,
    At(Box<Node>),
}

/// The first four are a vector's components, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Px,
    Py,
    Pz,
    Energy,
    Pt,
    Mass,
}

/// The columns that give a table's four-vectors, as far as a quantity needs them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Source {
    pub transverse: Transverse,
    pub longitudinal: Option<Longitudinal>,
    pub energy: Option<Energy>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transverse {
    Polar { pt: usize, phi: usize },
    Cartesian { px: usize, py: usize },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Longitudinal {
    Pz(usize),
    Eta { pt: usize, eta: usize },
    Rapidity { pt: usize, rapidity: usize, energy: Energy },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Energy {
    Column(usize),
    Mass(usize),
    Massless,
}

/// The rows that an aggregate goes over.
#[derive(Clone, Debug)]
pub struct Over {
    pub table: usize,
    /// The table of each slot that is taken outside. The aggregate's own slot is the next.
    pub around: Vec<usize>,
    pub mask: Option<Node>,
}

#[derive(Clone, Debug)]
pub struct Aggregate {
    /// Only copies of one aggregate have the same.
    pub id: u64,
    pub reduction: Reduction,
    pub over: Over,
    pub body: Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Product,
    Min,
    Max,
    ArgMin,
    ArgMax,
}

impl Node {
    pub fn new(op: Op, span: Span) -> Self {
        let mut node = Self { op: Op::Constant(0.0), span, slots: 0, size: 1, needs_guard: false };
        match &op {
            Op::Constant(_) | Op::Whole(_) | Op::Count(_) | Op::Id(_) => {}
            Op::Column(row, _) | Op::Position(row) => node.include_row(row),
            Op::Momentum(_, legs) => legs.iter().for_each(|(row, _)| node.include_row(row)),
            Op::Unary(_, one) | Op::Unrounded(one, _) | Op::Not(one) => node.include(one),
            Op::Fold(first, rest) => node.include_chain(first, rest),
            Op::ExactFold(first, rest) => node.include_chain(first, rest),
            Op::Compare(first, rest) | Op::ExactCompare(first, rest) => {
                node.include_chain(first, rest)
            }
            Op::Call(_, all) | Op::All(all) | Op::Any(all) => {
                all.iter().for_each(|one| node.include(one))
            }
            Op::Choice(all) => all.iter().for_each(|one| node.include(one)),
            Op::Default(all) => all.iter().for_each(|one| node.include(one)),
            Op::Aggregate(aggregate) => {
                node.include(&aggregate.body);
                aggregate.over.mask.iter().for_each(|mask| node.include(mask));
                node.slots &= !(1 << aggregate.over.around.len());
            }
        }
        node.needs_guard |= matches!(
            op,
            Op::Momentum(..)
                | Op::Aggregate(_)
                | Op::Call(..)
                | Op::Unrounded(..)
                | Op::ExactFold(..)
                | Op::ExactCompare(..)
        );
        Self { op, ..node }
    }

    fn include(&mut self, child: &Node) {
        self.slots |= child.slots;
        self.size += child.size;
        self.needs_guard |= child.needs_guard;
    }

    fn include_chain<T>(&mut self, first: &Node, rest: &[(T, Node)]) {
        self.include(first);
        rest.iter().for_each(|(_, node)| self.include(node));
    }

    fn include_row(&mut self, row: &Row) {
        match &row.which {
            Which::Slot(slot) => self.slots |= 1 << slot,
            Which::Only => self.needs_guard = true,
            Which::At(index) => {
                self.include(index);
                self.needs_guard |= index.constant().is_none();
            }
        }
    }

    /// Whether computing it for every entry does no harm, and costs less than picking some.
    pub fn is_light(&self) -> bool {
        !self.needs_guard && self.size <= 6
    }

    pub fn constant(&self) -> Option<f64> {
        match self.op {
            Op::Constant(value) => Some(value),
            Op::Whole(value) => Some(exact::to_double(value)),
            _ => None,
        }
    }

    pub fn map(self, function: Unary) -> Self {
        let span = self.span;
        let Some(value) = self.constant() else {
            return Self::new(Op::Unary(function, Box::new(self)), span);
        };
        let mut value = [value];
        function(&mut value);
        Self::new(Op::Constant(value[0]), span)
    }

    pub fn fold(mut self, function: Binary, right: Node) -> Self {
        let span = self.span.join(right.span);
        if let (Some(left), Some(right)) = (self.constant(), right.constant()) {
            let mut value = [left];
            function(&mut value, Operand::Constant(right));
            return Self::new(Op::Constant(value[0]), span);
        }
        if !matches!(self.op, Op::Fold(..)) {
            self = Self::new(Op::Fold(Box::new(self), Vec::new()), span);
        }
        self.include(&right);
        if let Op::Fold(_, rest) = &mut self.op {
            rest.push((function, right));
        }
        Self { span, ..self }
    }

    pub fn fold_exactly(mut self, operation: exact::Operation, right: Node) -> Self {
        let span = self.span.join(right.span);
        if !matches!(self.op, Op::ExactFold(..)) {
            self = Self::new(Op::ExactFold(Box::new(self), Vec::new()), span);
        }
        self.include(&right);
        if let Op::ExactFold(_, rest) = &mut self.op {
            rest.push((operation, right));
        }
        Self { span, ..self }
    }

    pub fn compare(self, comparison: Comparison, constant: f64) -> Self {
        let span = self.span;
        let right = Self::new(Op::Constant(constant), span);
        Self::new(Op::Compare(Box::new(self), vec![(comparison, right)]), span)
    }

    pub fn negated(self) -> Self {
        let span = self.span;
        Self::new(Op::Not(Box::new(self)), span)
    }
}
