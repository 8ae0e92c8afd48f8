//! What a tree holds.

use crate::Kind;

/// A tree's columns. Files of one dataset have equal schemas, so that one can serve them all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schema {
    /// What can be read, in the file's order.
    pub columns: Vec<Column>,
    /// The rest.
    pub left_out: Vec<LeftOut>,
}

/// Numbers of one type, for each entry. Its names are the file's, and may hold any character.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Column {
    /// As the file spells it: `Muon_pt`, `Jet.momentum.x`, `AnalysisJetsAuxDyn.pt`.
    pub name: String,
    /// The records and collections that it is in, from the outermost, and then its own name:
    /// `["Muon_pt"]`, `["Jet", "momentum", "x"]`, `["AnalysisJetsAuxDyn", "pt"]`.
    pub path: Vec<String>,
    /// The type of its numbers.
    pub kind: Kind,
    /// How many of them an entry has.
    pub shape: Shape,
}

/// One value, a fixed array, a list of values, or a list of fixed arrays.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// Whether an entry has any number of items, and not exactly one.
    pub is_list: bool,
    /// An item's sizes, from the outermost, or none if it is one number. No size is zero.
    pub dimensions: Vec<usize>,
}

impl Shape {
    /// The numbers in an item.
    pub fn width(&self) -> usize {
        self.dimensions.iter().product()
    }
}

/// A branch or a field that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LeftOut {
    /// As for a [`Column`].
    pub name: String,
    /// Likewise.
    pub path: Vec<String>,
    /// A few printable words, such as "`vector<vector<float> >` is not supported".
    pub reason: String,
}
