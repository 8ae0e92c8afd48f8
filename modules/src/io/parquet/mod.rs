//! Parquet files with a row for each event, and a list column for each column of a table.

mod arrays;
mod checksums;
mod layout;
mod merge;
mod output;
mod reader;
mod source;
mod writer;

pub(super) use output::ParquetOutput;
pub(super) use source::ParquetSource;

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
    pub const CHECKSUMS: &str = "beamfence.checksums";
    pub const PART: &str = "beamfence.part";
}

/// How `created_by` starts. Other programs copy the metadata into files that have other bytes.
const CREATOR: &str = "beamfence version ";

/// The file's name for a column of the product `tag`.
fn column_name(tag: &str, column: &str) -> String {
    format!("{}_{column}", tag.replace(':', "_"))
}
