//! Writes record batches in row groups of a bounded size, each with a checksum.

use std::fs::File;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use beamfence::Result;
use flate2::CrcWriter;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::checksums::{self, Checksums};
use super::{CREATOR, key};

/// A row group is held in memory until it has this many bytes, compressed, or this many events.
const GROUP_BYTES: usize = 16 << 20;
const GROUP_EVENTS: usize = 1 << 20;
/// `merge` holds a page of each column of each part.
const PAGE_BYTES: usize = 128 << 10;

pub(super) struct Writer {
    file: ArrowWriter<CrcWriter<File>>,
    schema: SchemaRef,
    checksums: Checksums,
}

impl Writer {
    pub fn new(file: File, schema: SchemaRef) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_created_by(format!("{CREATOR}{}", env!("CARGO_PKG_VERSION")))
            .set_compression(Compression::ZSTD(Default::default()))
            // Measured values seldom repeat, so a dictionary would only cost time.
            .set_dictionary_enabled(false)
            .set_data_page_size_limit(PAGE_BYTES)
            .set_max_row_group_row_count(None)
            // Indices of pages would be kept in memory to the end.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .build();
        // With an Arrow schema in the file, pyarrow would not show our keys as the table's metadata.
        let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true);
        let options = options.with_properties(properties);
        let file =
            ArrowWriter::try_new_with_options(CrcWriter::new(file), schema.clone(), options)?;
        Ok(Self { file, schema, checksums: Checksums::default() })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result {
        self.file.write(batch)?;
        if self.file.in_progress_size() >= GROUP_BYTES
            || self.file.in_progress_rows() >= GROUP_EVENTS
        {
            self.end_group()?;
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result {
        if self.file.in_progress_rows() > 0 {
            self.file.flush()?;
            self.file.sync()?;
            let end = self.file.bytes_written() as u64;
            self.checksums.row_groups.push((end, self.file.inner().crc().sum()));
            self.file.inner_mut().reset();
        }
        Ok(())
    }

    pub fn finish(mut self, metadata: impl IntoIterator<Item = (&'static str, String)>) -> Result {
        self.end_group()?;
        let pair = |(key, value): (&str, String)| KeyValue::new(key.to_owned(), value);
        let mut pairs: Vec<KeyValue> = metadata.into_iter().map(pair).collect();
        self.checksums.footer = checksums::of_footer(&self.schema, &pairs);
        pairs.push(pair((key::CHECKSUMS, serde_json::to_string(&self.checksums)?)));
        pairs.into_iter().for_each(|pair| self.file.append_key_value_metadata(pair));
        self.file.finish()?;
        Ok(self.file.sync()?)
    }
}
