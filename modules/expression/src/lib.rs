//! Checks expressions such as `pt > 20 && abs(eta) < 2.4`, and evaluates them column by column over
//! many events. docs/expressions.md describes the language.
//!
//! At load, [`Expression::compile`] asks a [`Scope`] what the names mean. For each call,
//! [`Evaluator::begin`] takes the events' columns as an [`Input`], and the [`Batch`] that it returns
//! evaluates any of that scope's expressions on any lists of [`Entries`].
//!
//! It serves beamfence-modules of the same version alone, and has no stable API.

mod angles;
mod check;
mod error;
mod evaluate;
mod exact;
mod input;
mod math;
mod node;
mod scope;
mod syntax;
mod wide;

use std::sync::Arc;

pub use error::Error;
pub use evaluate::{Batch, Evaluator};
pub use input::{Column, Entries, Id, Input, Type};
pub use scope::{Argument, Bare, Context, Function, Length, Scope};

/// The most bytes in an expression.
pub const MAX_LENGTH: usize = 65_536;
/// The most levels of brackets, calls and operators inside each other.
pub const MAX_DEPTH: usize = 100;
/// The most rows that a [`Context`] can bind.
pub const MAX_ROWS: usize = 4;
/// The most aggregates inside each other.
const MAX_AGGREGATES: usize = 4;
/// The most combinations of rows that an aggregate and the rows around it can have in one event.
const MAX_WORK: u64 = 1_000_000_000;

/// A checked expression, which gives a number or a condition. Clones share it.
#[derive(Clone, Debug)]
pub struct Expression {
    text: Arc<str>,
    root: Arc<node::Node>,
    is_condition: bool,
    plain: Option<Plain>,
}

/// An expression that only names a value, whose type the caller may want to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plain {
    /// A column of a bound row, such as `charge` or `a.charge`.
    Column {
        /// The position in [`Context::rows`].
        row: usize,
        /// What [`Scope::use_column`] returned.
        column: usize,
        /// The column's type.
        of: Type,
    },
    /// One of the event's own numbers.
    Id(Id),
}

impl Expression {
    /// Checks a text that gives a number or a condition.
    pub fn compile(text: &str, context: Context, scope: &mut dyn Scope) -> Result<Self, Error> {
        check::compile(text, context, scope, false).map_err(|fault| fault.within(text))
    }

    /// Checks a text that must give a condition.
    pub fn condition(text: &str, context: Context, scope: &mut dyn Scope) -> Result<Self, Error> {
        check::compile(text, context, scope, true).map_err(|fault| fault.within(text))
    }

    /// The text as it was written.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it gives true or false, and not a number.
    pub fn is_condition(&self) -> bool {
        self.is_condition
    }

    /// What it names, if it does nothing more.
    pub fn plain(&self) -> Option<Plain> {
        self.plain
    }
}
