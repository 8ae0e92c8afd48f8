//! Some entries of one stored column, decoded.

use std::ops::Range;
use std::sync::Arc;

use beamfence::Result;
use beamfence::table::{Column, ColumnData};
use beamfence_root::{Chunk, Shape, StoredColumn, Unit, Values};

/// A column of the tree that the job reads.
pub(super) struct Branch {
    pub stored: Box<dyn StoredColumn>,
    pub shape: Shape,
    /// Which numbers of its arrays are read, if it is a list of arrays. Otherwise just 0.
    pub members: Vec<usize>,
}

pub(super) struct Part {
    pub entries: Range<u64>,
    /// An error counts only when the job gets to these entries.
    pub decoded: Result<Decoded>,
}

pub(super) struct Decoded {
    /// One for each of [`Branch::members`].
    pub columns: Vec<Arc<ColumnData>>,
    pub rows: Rows,
}

/// Which rows each entry has.
#[derive(Clone)]
pub(super) enum Rows {
    Each(usize),
    /// Where each entry's begin, and then where the last one's end.
    From(Arc<Vec<u32>>),
}

impl Rows {
    #[inline]
    pub fn of(&self, entries: Range<usize>) -> Range<usize> {
        match self {
            Self::Each(count) => count * entries.start..count * entries.end,
            Self::From(starts) => starts[entries.start] as usize..starts[entries.end] as usize,
        }
    }

    /// Whether `entries` have as many rows each as those of `other` from its entry `first` on.
    pub fn agrees(&self, entries: Range<usize>, other: &Self, first: usize) -> bool {
        match (self, other) {
            (Self::Each(ours), Self::Each(theirs)) => ours == theirs,
            (Self::From(ours), Self::From(theirs)) => {
                let shift = ours[entries.start].wrapping_sub(theirs[first]);
                let pairs = ours[entries.start..=entries.end].iter().zip(&theirs[first..]);
                // With no early exit, this takes several entries in each instruction.
                pairs.fold(0, |odd, (ours, theirs)| odd | (ours.wrapping_sub(*theirs) ^ shift)) == 0
            }
            _ => (entries.zip(first..)).all(|(ours, theirs)| {
                self.of(ours..ours + 1).len() == other.of(theirs..theirs + 1).len()
            }),
        }
    }
}

impl Branch {
    pub fn decode(&self, unit: &Unit) -> Part {
        let decoded = self.stored.decode(unit).map(|chunk| self.arrange(chunk));
        Part { entries: unit.entries.clone(), decoded: decoded.map_err(Into::into) }
    }

    fn arrange(&self, chunk: Chunk) -> Decoded {
        let (values, width) = (column_data(chunk.values), self.shape.width());
        let Some(starts) = chunk.offsets else {
            return Decoded { columns: vec![Arc::new(values)], rows: Rows::Each(width) };
        };
        let member = |&member: &usize| Arc::new(every_nth(values.as_column(), member, width));
        let columns = match width {
            1 => vec![Arc::new(values)],
            _ => self.members.iter().map(member).collect(),
        };
        Decoded { columns, rows: Rows::From(Arc::new(starts)) }
    }
}

macro_rules! for_each_type {
    ($($variant:ident)*) => {
        pub(super) fn column_data(values: Values) -> ColumnData {
            match values {
                $(Values::$variant(values) => values.into(),)*
            }
        }

        fn every_nth(column: Column, first: usize, step: usize) -> ColumnData {
            match column {
                $(Column::$variant(values) => {
                    Vec::from_iter(values.iter().skip(first).step_by(step).copied()).into()
                })*
                other => unreachable!("no tree holds {}", other.kind()),
            }
        }
    };
}

for_each_type!(Bool U8 U16 U32 U64 I8 I16 I32 I64 F32 F64);
