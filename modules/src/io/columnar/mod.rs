//! What a source of files with named columns needs, whatever their format: grouping the columns
//! into tables, matching files to each other, and finding the columns that a job consumes.

mod dataset;
mod grouping;
mod ids;
mod input_names;
mod inspect;

use beamfence::Error;
use beamfence::table::ColumnType;

#[cfg(feature = "root")]
pub(super) use self::dataset::NeededTable;
pub(super) use self::dataset::{Dataset, Needs};
#[cfg(feature = "root")]
pub(super) use self::grouping::{EVENT, split_prefix};
pub(super) use self::ids::Ids;
pub(super) use self::inspect::add_unused;
pub(super) use crate::numbers::converted;

/// The names that the run, the block and the event number may have.
pub(super) const IDS: [&[&str]; 3] = [&["run"], &["lumi", "luminosityBlock"], &["event"]];

/// A column of a file that has one number for each event, or a list of numbers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct FileColumn {
    /// With `_` after each record that it is in, so that `pt` in `Jet` matches another file's `Jet_pt`.
    pub name: String,
    /// What the file calls it, for a format in which that can be another name.
    pub spelling: Option<String>,
    /// The name of the outermost of those records, or else its own.
    pub field: String,
    /// Its table and its name there, if the file says which those are.
    pub home: Option<(String, String)>,
    /// `None` for lists without a type, which is what writers infer when all of them are empty.
    pub kind: Option<ColumnType>,
    pub is_list: bool,
}

impl FileColumn {
    pub fn spelling(&self) -> &str {
        self.spelling.as_deref().unwrap_or(&self.name)
    }

    /// Whether an entry of the parameter `columns` selects it.
    pub fn matches(&self, pattern: &str) -> bool {
        [&*self.field, &self.name, self.spelling()].iter().any(|name| matches(pattern, name))
    }
}

pub(super) fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
}

/// What a file holds.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Listing {
    pub columns: Vec<FileColumn>,
    /// The fields that hold anything else, such as text or lists of lists, and what if that is known.
    pub left_out: Vec<(String, Option<String>)>,
    /// For a format with rules of its own for [`ids`](Self::ids).
    pub stated_ids: Option<[Option<usize>; 3]>,
    /// Without events a file's columns say little: writers guess their types, or leave them out.
    pub has_events: bool,
}

impl Listing {
    /// Which of `columns` are the run, the block and the event number.
    pub fn ids(&self) -> [Option<usize>; 3] {
        let find = |name: &&str| self.columns.iter().position(|column| column.name == *name);
        self.stated_ids.unwrap_or_else(|| IDS.map(|names| names.iter().find_map(find)))
    }

    fn left_out_fields(&self) -> impl Iterator<Item = &str> {
        self.left_out.iter().map(|(field, _)| field.as_str())
    }
}

pub(super) fn in_column(error: Error, name: &str) -> Error {
    error.context(format_args!("column {}", super::input::excerpt(name.as_bytes())))
}

/// Up to a few names, for a message.
pub(super) fn some_of<'n>(names: impl IntoIterator<Item = &'n str>) -> String {
    const SHOWN: usize = 5;
    let mut names = names.into_iter().map(|name| super::input::excerpt(name.as_bytes()));
    let shown = names.by_ref().take(SHOWN).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
