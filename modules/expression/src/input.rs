//! What the evaluator is given.

use std::ops::Range;

/// The tables of some events, by the numbers that the [`Scope`](crate::Scope) gave. It is asked
/// once for an operation on hundreds of entries, and only for tables and columns that were used.
pub trait Input {
    /// Each event's range in the table's columns. The ranges need not touch or rise.
    fn rows(&self, table: usize) -> &[Range<u32>];

    /// A column. If no event has a row, it may be an empty one of any type.
    fn column(&self, table: usize, column: usize) -> Column<'_>;

    /// One of an event's own numbers.
    fn id(&self, event: usize, id: Id) -> u64;
}

/// One of the numbers that identify an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Id {
    /// `run`.
    Run,
    /// `luminosityBlock` or `lumi`.
    LuminosityBlock,
    /// `event`.
    Event,
}

/// The things to evaluate an expression on: events, rows or combinations of rows. There can be any
/// number, in any order, though it is quicker if an event's entries are together.
#[derive(Clone, Copy, Debug)]
pub struct Entries<'a> {
    /// Each entry's event, as a position in [`Input::rows`].
    pub events: &'a [u32],
    /// For each of [`Context::rows`](crate::Context::rows), each entry's row. That is a position in
    /// the table's columns, within the range of the entry's event.
    pub rows: &'a [&'a [u32]],
}

macro_rules! types {
    ($($variant:ident $type:ident),*) => {
        /// The type of a column's values.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Type {
            $(#[doc = concat!("`", stringify!($type), "`.")] $variant,)*
        }

        /// The values of a column, for the rows of all events.
        #[derive(Clone, Copy, Debug)]
        pub enum Column<'a> {
            $(#[doc = concat!("`", stringify!($type), "`.")] $variant(&'a [$type]),)*
        }

        $(impl<'a> From<&'a [$type]> for Column<'a> {
            fn from(values: &'a [$type]) -> Self {
                Self::$variant(values)
            }
        })*
    };
}

types!(Bool bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64, F32 f32, F64 f64);
