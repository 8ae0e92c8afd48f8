//! What shows damage to a file that beamfence wrote. The parquet crate writes no checksums.

use arrow_schema::Schema;
use parquet::file::metadata::KeyValue;
use serde::{Deserialize, Serialize};

use super::key;
use super::layout::origins;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Checksums {
    /// See [`of_footer`].
    pub footer: u32,
    /// Where each row group ends in the file, and the CRC-32 of the bytes since the last one's end.
    pub row_groups: Vec<(u64, u32)>,
}

/// The CRC-32 of the columns' names and types, and of the metadata other than the checksums.
pub(super) fn of_footer(schema: &Schema, metadata: &[KeyValue]) -> u32 {
    let mut crc = flate2::Crc::new();
    for field in schema.fields() {
        crc.update(field.name().as_bytes());
        origins(field).iter().for_each(|origin| crc.update(origin.kind.to_string().as_bytes()));
    }
    for pair in metadata.iter().filter(|pair| pair.key != key::CHECKSUMS) {
        crc.update(pair.key.as_bytes());
        crc.update(pair.value.as_deref().unwrap_or_default().as_bytes());
    }
    crc.sum()
}
