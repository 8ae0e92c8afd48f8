//! A checked expression among a module's parameters.

use std::collections::BTreeSet;

use beamfence::prelude::*;
use beamfence::table::ColumnType;
use beamfence_expression::{Batch, Entries, Expression};

/// An expression that knows its key, for messages, and what it reads.
#[derive(Clone)]
pub(crate) struct Formula {
    pub(super) key: Box<str>,
    pub expression: Expression,
    pub reads: Reads,
}

#[derive(Clone, Default)]
pub(crate) struct Reads {
    /// The tables that it takes as a whole, and not only by the rows that its context binds.
    pub tables: BTreeSet<usize>,
    /// Each with its table.
    pub columns: BTreeSet<(usize, usize)>,
    /// The definitions that it needs, itself or through others.
    pub(super) definitions: BTreeSet<usize>,
}

/// A column that a module adds to a table.
pub(super) struct Definition {
    pub table: usize,
    pub formula: Formula,
    pub kind: ColumnType,
}

impl Formula {
    /// Replaces the contents of `out` with a number for each entry.
    pub fn numbers(&self, batch: &mut Batch, entries: Entries, out: &mut Vec<f64>) -> Result {
        batch.numbers(&self.expression, entries, out).context(|| format!("`{}`", self.key))
    }

    /// Replaces the contents of `out` with a decision for each entry.
    pub fn conditions(&self, batch: &mut Batch, entries: Entries, out: &mut Vec<bool>) -> Result {
        batch.conditions(&self.expression, entries, out).context(|| format!("`{}`", self.key))
    }
}
