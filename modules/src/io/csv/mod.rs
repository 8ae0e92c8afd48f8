//! Tables as text.

mod fields;
mod merge;
mod output;
mod source;
mod table;

pub(super) use output::CsvOutput;
pub(super) use source::CsvSource;
pub(crate) use table::{Column, CsvTable};
