//! Tables as text.

mod add;
mod add_tallies;
mod events;
mod fields;
mod inspect;
mod lines;
mod marks;
mod merge;
mod numbers;
mod output;
mod row;
mod seen;
mod source;
mod table;
mod tallies;

pub(super) use output::CsvOutput;
pub(super) use source::CsvSource;
pub(crate) use table::{Column, CsvTable};
pub(super) use tallies::CsvTally;
