//! Reading a tree, whatever its format.

use std::ops::Range;

use crate::{Result, Schema, Values};

/// A TTree or an RNTuple.
pub trait Tree: Send + Sync {
    /// How many entries each column has.
    fn entries(&self) -> u64;

    /// Its columns, and what is left out.
    fn schema(&self) -> &Schema;

    /// The stretches of entries that were written together. They follow each other from 0 to
    /// [`entries`](Self::entries), and none is empty. Most units lie within one, but in a TTree
    /// a unit may span several.
    fn clusters(&self) -> Vec<Range<u64>>;

    /// Finds where the column with this index in [`Schema::columns`] is stored. The result keeps
    /// the file open, and does not need the tree. Panics if there is no such column.
    fn column(&self, index: usize) -> Result<Box<dyn StoredColumn>>;
}

/// One column's data in the file.
pub trait StoredColumn: Send + Sync {
    /// The units that hold any of `entries`, in order, without gaps, and none of them empty. The
    /// first and the last may hold other entries too. A unit is the same whichever range finds it,
    /// so a caller that keeps the last one for its next range decodes each only once.
    fn units(&self, entries: Range<u64>) -> Result<Vec<Unit>>;

    /// Reads and decompresses one of this column's units, in any order and on any thread.
    /// An error names the column and the place.
    fn decode(&self, unit: &Unit) -> Result<Chunk>;
}

/// Whole entries of a column that are decoded together: a basket, or one page or more.
/// The units of different columns begin at different entries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// Counted from the start of the tree.
    pub entries: Range<u64>,
    /// About how much memory it takes once it is decoded. Only for planning: a TTree gives no more
    /// than the sizes in the file and each branch's ratio of compression.
    pub bytes: u64,
    /// Which of the column's units it is, in the format's own terms.
    pub(crate) index: usize,
}

/// A decoded [`Unit`], which has been checked to have exactly the unit's entries.
#[derive(Clone, Debug, PartialEq)]
pub struct Chunk {
    /// The items in order, each of [`Shape::width`](crate::Shape::width) numbers.
    pub values: Values,
    /// For a list: the unit's entry `i` has the items `offsets[i]..offsets[i + 1]`. They begin with
    /// zero, never fall, and end with the number of items.
    pub offsets: Option<Vec<u32>>,
}
