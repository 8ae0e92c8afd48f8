//! Writes pieces of columns in row groups of a bounded size, each with a checksum.

use std::fs::File;
use std::io::BufWriter;

use beamfence::{Result, ensure};
use bytes::Bytes;
use flate2::CrcWriter;
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, Type, TypePtr};

use super::checksums::{self, Checksums};
use super::file::ParquetFile;
use super::piece::Piece;
use super::{CREATOR, key};

/// A row group is held in memory until it has this many bytes, compressed, or this many events.
const GROUP_BYTES: u64 = 16 << 20;
const GROUP_EVENTS: u64 = 1 << 20;
/// `merge` holds a page of each column of each part.
const PAGE_BYTES: usize = 128 << 10;
const BYTES_AT_ONCE: usize = 256 << 10;

pub(super) struct Groups {
    file: SerializedFileWriter<CrcWriter<BufWriter<File>>>,
    /// The columns of the current row group, as far as it has begun.
    group: Vec<Piece>,
    checksums: Checksums,
}

impl Groups {
    /// Each of `fields` has one leaf.
    pub fn new(file: File, fields: Vec<TypePtr>) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_created_by(format!("{CREATOR}{}", env!("CARGO_PKG_VERSION")))
            .set_compression(Compression::ZSTD(Default::default()))
            // Measured values seldom repeat, so a dictionary would only cost time.
            .set_dictionary_enabled(false)
            .set_data_page_size_limit(PAGE_BYTES)
            // Indices of pages would be kept in memory to the end.
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .build();
        let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
        let file = CrcWriter::new(BufWriter::with_capacity(BYTES_AT_ONCE, file));
        let file = SerializedFileWriter::new(file, schema.into(), properties.into())?;
        Ok(Self { file, group: Vec::new(), checksums: Checksums::default() })
    }

    pub fn columns(&self) -> &[ColumnDescPtr] {
        self.file.schema_descr().columns()
    }

    pub fn properties(&self) -> &WriterPropertiesPtr {
        self.file.properties()
    }

    /// Adds a piece to each column from `first` on. All columns get the same rows, one after the other.
    pub fn add(&mut self, first: usize, pieces: Vec<Piece>) -> Result {
        let has_last_column = first + pieces.len() == self.columns().len();
        for (index, piece) in (first..).zip(pieces) {
            match self.group.get_mut(index) {
                Some(earlier) => earlier.join(piece)?,
                None => self.group.push(piece),
            }
        }
        let bytes = || self.group.iter().map(|it| it.closed.bytes_written).sum::<u64>();
        if has_last_column
            && (bytes() >= GROUP_BYTES || self.group[0].closed.rows_written >= GROUP_EVENTS)
        {
            self.end_group()?;
        }
        Ok(())
    }

    /// Adds the row groups of a file that has these columns as its last, without decoding them.
    /// No rows have been added in another way.
    pub fn copy(&mut self, from: &ParquetFile) -> Result {
        let skipped = from.schema().num_columns().saturating_sub(self.columns().len());
        let mut index = 0;
        while let Some((stored, rows_written)) = from.row_group(index)? {
            // The checksums do not cover what the footer says of the columns' places.
            let places =
                stored.columns().iter().map(|it| (it.data_page_offset(), it.compressed_size()));
            let ends = places.clone().map(|(start, size)| start.checked_add(size));
            let is_packed = ends.zip(places.skip(1)).all(|(end, (next, _))| end == Some(next));
            ensure!(is_packed, "the footer's places of row group {index} are corrupt");
            let mut group = self.file.next_row_group()?;
            for chunk in &stored.columns()[skipped..] {
                let closed = ColumnCloseResult {
                    bytes_written: chunk.compressed_size() as u64,
                    rows_written,
                    metadata: chunk.clone(),
                    bloom_filter: None,
                    column_index: None,
                    offset_index: None,
                };
                group.append_column(&*from.bytes, closed)?;
            }
            group.close()?;
            self.note_checksum()?;
            index += 1;
        }
        Ok(())
    }

    fn end_group(&mut self) -> Result {
        let mut group = self.file.next_row_group()?;
        for Piece { pages, closed } in self.group.drain(..) {
            group.append_column(&Bytes::from(pages.concat()), closed)?;
        }
        group.close()?;
        self.note_checksum()
    }

    /// That of the row group that has just ended.
    fn note_checksum(&mut self) -> Result {
        self.file.flush()?;
        let end = self.file.bytes_written() as u64;
        self.checksums.row_groups.push((end, self.file.inner().crc().sum()));
        self.file.inner_mut().reset();
        Ok(())
    }

    pub fn finish(mut self, metadata: impl IntoIterator<Item = (&'static str, String)>) -> Result {
        if !self.group.is_empty() {
            self.end_group()?;
        }
        let pair = |(key, value): (&str, String)| KeyValue::new(key.to_owned(), value);
        let mut pairs: Vec<KeyValue> = metadata.into_iter().map(pair).collect();
        self.checksums.footer = checksums::of_footer(self.file.schema_descr(), &pairs);
        pairs.push(pair((key::CHECKSUMS, serde_json::to_string(&self.checksums)?)));
        pairs.into_iter().for_each(|pair| self.file.append_key_value_metadata(pair));
        self.file.finish()?;
        Ok(self.file.flush()?)
    }
}
