//! Parquet files with a row for each event, and a list column for each column of a table.
//!
//! They are read and written a column at a time, without Arrow, which takes minutes to build.

mod batches;
mod checksums;
mod column;
mod fields;
mod file;
mod groups;
mod inspect;
mod leaves;
mod lengths;
mod merge;
mod nesting;
mod output;
mod pages;
mod panics;
mod piece;
mod reader;
mod row;
mod source;
mod stored;
mod tallies;
mod writer;

use super::column_output::key;

pub(super) use output::ParquetOutput;
pub(super) use source::ParquetSource;
pub(super) use tallies::ParquetTallies;

/// How `created_by` starts. Other programs copy the metadata into files that have other bytes.
const CREATOR: &str = "beamfence version ";

/// The most bytes of a footer, and of a page once it is decompressed.
const MAX_PIECE: usize = 512 << 20;

/// Takes a ULEB128 number off the start of `bytes`.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let number = bytes.split_off(..length)?;
    Some(number.iter().rev().fold(0, |high, byte| high << 7 | u64::from(byte & 0x7f)))
}
