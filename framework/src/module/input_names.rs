//! What a source's columns were called in its files, so that a skim can keep their names.

use std::collections::HashMap;

use super::Setup;
use crate::error::Result;
use crate::product::Tag;
use crate::product::table::ColumnType;

/// The columns of a source's files: see [`Setup::declare_input_names`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InputNames {
    /// The name and type of the columns that had the run, the block and the event number.
    pub ids: [Option<(String, ColumnType)>; 3],
    /// By the table's tag. Tables may share a column, which then has the same name in each.
    pub tables: HashMap<Tag, TableNames>,
    /// Why the source has no tallies, though its files have a place for them.
    pub why_no_tallies: Option<String>,
}

/// The columns of a file that one table is made of.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TableNames {
    /// The file's name for each column, in the order of the table's schema.
    pub columns: Vec<String>,
    /// Whether they are single values, so that the table has one row in every event.
    pub is_one_row: bool,
    /// The table and the position in it of a column that goes with these, as `nMuon` does in NanoAOD.
    pub counter: Option<(Tag, usize)>,
}

impl Setup<'_> {
    /// For a source: says what its tables' columns were called in its files. `describe` runs for
    /// the first instance only.
    pub fn declare_input_names(&mut self, describe: impl FnOnce() -> InputNames) {
        self.common.input_names.get_or_insert_with(describe);
    }

    /// What the job's source has declared with [`declare_input_names`](Self::declare_input_names), if
    /// anything. It is an error in the source itself.
    pub fn input_names(&self) -> Result<Option<&InputNames>> {
        self.environment.input_names()
    }
}
