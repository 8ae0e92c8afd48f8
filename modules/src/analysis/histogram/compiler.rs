//! Checks the expressions and the names of columns in one histogram.

use beamfence::ColumnPicker;
use beamfence::prelude::*;
use beamfence_expression::{Bare, Context};

use crate::selection::{Formula, Names};

pub(super) struct Compiler<'c, 'a, 's> {
    pub names: &'c mut Names<'a, 's>,
    pub src: Option<&'c Tag>,
    /// For the columns of `src` that keys name outside expressions.
    pub picker: &'c mut Option<ColumnPicker>,
}

impl Compiler<'_, '_, '_> {
    /// For a `key` that is about the rows of `src`.
    pub fn columns(&mut self, key: &str) -> Result<&mut ColumnPicker> {
        let problem =
            "is about the rows of a table; give the histogram a `src`, or use an expression";
        self.picker.as_mut().ok_or_else(|| Error::parameter(key, problem))
    }

    /// For each row of `src`, or without that for each event.
    pub fn number(&mut self, key: &str, text: &str) -> Result<Formula> {
        self.of_entry(|names, context| names.number(key, text, context))
    }

    /// Like [`number`](Self::number).
    pub fn condition(&mut self, key: &str, text: &str) -> Result<Formula> {
        self.of_entry(|names, context| names.condition(key, text, context))
    }

    /// For each event. The columns of `src` need no prefix, as in `sum(pt)`.
    pub fn number_of_event(&mut self, key: &str, text: &str) -> Result<Formula> {
        let bare = self.table()?.map_or(Bare::None, Bare::Table);
        self.names.number(key, text, Context { rows: &[], bare })
    }

    fn of_entry(
        &mut self,
        compile: impl FnOnce(&mut Names, Context) -> Result<Formula>,
    ) -> Result<Formula> {
        match self.table()? {
            Some(table) => {
                compile(self.names, Context { rows: &[("", table)], bare: Bare::Row(0) })
            }
            None => compile(self.names, Context::default()),
        }
    }

    fn table(&mut self) -> Result<Option<usize>> {
        self.src.map(|src| self.names.input(src)).transpose()
    }
}
