//! The `Arrays` source: columns in the memory of the program that runs the job. They make tables by
//! the rules of a Parquet file's.

mod loaded;
mod source;

use beamfence::Result;
use beamfence::table::{ColumnData, ColumnType};

pub use self::source::ArraySource;

/// The program's arrays.
pub trait Arrays: Send + Sync {
    /// What they hold.
    fn list(&self) -> Result<ArrayListing>;

    /// A copy of the columns of one table, by their positions in the listing. It is an error if their
    /// lists differ in length.
    fn copy(&self, columns: &[usize]) -> Result<ArrayValues>;
}

/// What the program provides to its registry.
pub struct ArrayInput(pub Box<dyn Arrays>);

/// The columns of some [`Arrays`].
pub struct ArrayListing {
    /// How long each is.
    pub events: u64,
    /// Those with a number or a list of numbers for each event.
    pub columns: Vec<ArrayColumn>,
    /// The fields that hold anything else, each with the reason.
    pub left_out: Vec<(String, String)>,
}

/// One of them.
pub struct ArrayColumn {
    /// The records that it is in, and its own name.
    pub path: Vec<String>,
    /// That of its numbers.
    pub kind: ColumnType,
    /// Whether it has a list for each event.
    pub is_list: bool,
}

/// The contents of a table's columns.
pub struct ArrayValues {
    /// Each one's values, end to end.
    pub columns: Vec<ColumnData>,
    /// For lists: where each begins, and where the last ends.
    pub offsets: Option<Vec<u64>>,
}
