//! What a source of files with named columns needs, whatever their format: grouping the columns
//! into tables, matching files to each other, and finding the columns that a job consumes.

mod dataset;
mod grouping;
mod input_names;
mod numbers;

use beamfence::table::ColumnType;

pub(super) use self::dataset::{Dataset, Needs};
pub(super) use self::numbers::{converted, slice};

/// The names that the run, the block and the event number may have.
pub(super) const IDS: [&[&str]; 3] = [&["run"], &["lumi", "luminosityBlock"], &["event"]];

/// A column of a file that has one number for each event, or a list of numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct FileColumn {
    /// With `_` after each record that it is in, so that `pt` in `Jet` matches another file's `Jet_pt`.
    pub name: String,
    /// The name of the outermost of those records, or else its own.
    pub field: String,
    /// Its table and its name there, if the file says which those are.
    pub home: Option<(String, String)>,
    /// `None` for lists without a type, which is what writers infer when all of them are empty.
    pub kind: Option<ColumnType>,
    pub is_list: bool,
}

/// What a file holds.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Listing {
    pub columns: Vec<FileColumn>,
    /// The fields that hold anything else, such as text or lists of lists.
    pub left_out: Vec<String>,
    /// Without events a file's columns say little: writers guess their types, or leave them out.
    pub has_events: bool,
}

impl Listing {
    /// Which of `columns` are the run, the block and the event number.
    pub fn ids(&self) -> [Option<usize>; 3] {
        let find = |name: &&str| self.columns.iter().position(|column| column.name == *name);
        IDS.map(|names| names.iter().find_map(find))
    }
}

/// Up to a few names, for a message.
fn some_of<'n>(names: impl IntoIterator<Item = &'n str>) -> String {
    const SHOWN: usize = 5;
    let mut names = names.into_iter().map(|name| super::input::excerpt(name.as_bytes()));
    let shown = names.by_ref().take(SHOWN).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
