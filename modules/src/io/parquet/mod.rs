//! Parquet files with a row for each event, and a list column for each column of a table.
//!
//! They are read and written a column at a time, without Arrow, which takes minutes to build.

mod batches;
mod checksums;
mod column;
mod fields;
mod file;
mod groups;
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

pub(super) use output::ParquetOutput;
pub(super) use source::ParquetSource;
pub(super) use tallies::ParquetTallies;

/// The version of the layout and of the metadata below.
const FORMAT: u32 = 1;

/// Keys of the file's metadata.
mod key {
    pub const FORMAT: &str = "beamfence.format";
    pub const VERSION: &str = "beamfence.version";
    pub const CONFIGURATION: &str = "beamfence.configuration";
    pub const FINGERPRINT: &str = "beamfence.fingerprint";
    /// For each product's tag, the names of its columns.
    pub const PRODUCTS: &str = "beamfence.products";
    /// The same in a file of tallies.
    pub const TALLIES: &str = "beamfence.tallies";
    /// In a part of such a file: each tally's tag and ledger.
    pub const EXACT: &str = "beamfence.exact";
    pub const CHECKSUMS: &str = "beamfence.checksums";
    pub const PART: &str = "beamfence.part";
    /// Only there if the job was.
    pub const INTERRUPTED: &str = "beamfence.interrupted";
}

/// How `created_by` starts. Other programs copy the metadata into files that have other bytes.
const CREATOR: &str = "beamfence version ";

/// The most bytes of a footer, and of a page once it is decompressed.
const MAX_PIECE: usize = 512 << 20;

/// The file's name for a column of the product `tag`.
fn column_name(tag: &str, column: &str) -> String {
    format!("{}_{column}", tag.replace(':', "_"))
}

/// Takes a ULEB128 number off the start of `bytes`.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let number = bytes.split_off(..length)?;
    Some(number.iter().rev().fold(0, |high, byte| high << 7 | u64::from(byte & 0x7f)))
}
