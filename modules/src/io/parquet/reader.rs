//! Reads a Parquet file a few events at a time, and checks what can be checked.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use beamfence::{Context, Error, Result, ensure};
use flate2::CrcReader;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::KeyValue;
use serde::de::DeserializeOwned;

use super::checksums::{self, Checksums};
use super::{CREATOR, FORMAT, key};

/// A batch holds about this many bytes, and at most this many events.
const BATCH_BYTES: u64 = 256 << 10;
const BATCH_EVENTS: u64 = 1024;

pub(super) struct Reader {
    file: File,
    footer: ArrowReaderMetadata,
    checksums: Option<Checksums>,
    columns: ProjectionMask,
    /// The row groups that have been opened, and the last of them.
    groups: usize,
    group: Option<ParquetRecordBatchReader>,
    /// The rows that have been read, and that the opened groups claim to have.
    rows: u64,
    stated_rows: u64,
}

/// The parquet crate panics on some corrupt files.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::new("the file is corrupt")))
}

impl Reader {
    /// Errors do not name the file.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        // Without the writer's Arrow schema, every kind of list is read as a plain one.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer = guarded(|| Ok(ArrowReaderMetadata::load(&file, options)?)).context(|| {
            format!("no footer before byte {size}; the file is truncated, corrupt or not Parquet")
        })?;
        let mut reader = Self {
            file,
            footer,
            checksums: None,
            columns: ProjectionMask::all(),
            groups: 0,
            group: None,
            rows: 0,
            stated_rows: 0,
        };
        let format = reader.json(key::FORMAT)?.unwrap_or(FORMAT);
        ensure!(format <= FORMAT, "the file has format {format}; update beamfence");
        if reader.is_ours() {
            reader.checksums = reader.json(key::CHECKSUMS)?;
            let found = checksums::of_footer(reader.schema(), reader.pairs());
            ensure!(
                reader.checksums.as_ref().is_some_and(|stored| stored.footer == found),
                "the footer, before byte {size}, fails its checksum; the file is corrupt"
            );
        }
        Ok(reader)
    }

    pub fn is_ours(&self) -> bool {
        let creator = self.footer.metadata().file_metadata().created_by();
        creator.is_some_and(|creator| creator.starts_with(CREATOR))
    }

    pub fn schema(&self) -> &SchemaRef {
        self.footer.schema()
    }

    fn pairs(&self) -> &[KeyValue] {
        self.footer.metadata().file_metadata().key_value_metadata().map_or(&[], |pairs| pairs)
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.pairs().iter().find(|pair| pair.key == key)?.value.as_deref()
    }

    pub fn json<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let parsed = self.metadata(key).map(serde_json::from_str).transpose();
        parsed.context(|| format!("the footer's `{key}` is corrupt"))
    }

    /// Reads only the columns for which `wanted` holds.
    pub fn keep(&mut self, wanted: impl Fn(&str) -> bool) {
        let fields = self.schema().fields();
        let kept = (0..fields.len()).filter(|&at| wanted(fields[at].name()));
        self.columns = ProjectionMask::roots(self.footer.parquet_schema(), kept);
    }

    /// The number of rows read so far.
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The next rows, of which there is at least one.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let batch = guarded(|| self.advance());
        batch.context(|| format!("row {} (row group {})", self.rows, self.groups.saturating_sub(1)))
    }

    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.group.as_mut().and_then(Iterator::next).transpose()? {
                self.rows += batch.num_rows() as u64;
                return Ok(Some(batch));
            }
            let footer = self.footer.metadata();
            let is_last = self.groups == footer.num_row_groups();
            let total = footer.file_metadata().num_rows() as u64;
            let stated = if is_last { total } else { self.stated_rows };
            ensure!(self.rows == stated, "the footer states {stated} rows; the file is corrupt");
            if is_last {
                return Ok(None);
            }
            self.groups += 1;
            self.open_group(self.groups - 1)?;
        }
    }

    fn open_group(&mut self, index: usize) -> Result {
        if let Some(Checksums { row_groups: checksums, .. }) = &self.checksums {
            ensure!(index < checksums.len(), "the footer has too few checksums");
            let start = index.checked_sub(1).map_or(0, |before| checksums[before].0);
            let (end, expected) = checksums[index];
            self.file.seek(SeekFrom::Start(start))?;
            let mut bytes = CrcReader::new((&self.file).take(end.saturating_sub(start)));
            io::copy(&mut bytes, &mut io::sink())?;
            let intact = bytes.crc().sum() == expected;
            ensure!(intact, "bytes {start} to {end} fail their checksum; the file is corrupt");
        }
        let group = self.footer.metadata().row_group(index);
        let rows = u64::try_from(group.num_rows()).context(|| "the footer is corrupt")?;
        self.stated_rows = self.stated_rows.saturating_add(rows);
        // Encoded sizes can be a tiny fraction of what the values take in memory.
        let values = group.columns().iter().map(|column| column.num_values() as u64);
        let row_bytes = values.fold(0, u64::saturating_add).saturating_mul(8) / rows.max(1);
        let events = (BATCH_BYTES / row_bytes.max(1)).clamp(1, BATCH_EVENTS);
        let (file, footer) = (self.file.try_clone()?, self.footer.clone());
        let group = ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer)
            .with_row_groups(vec![index])
            .with_projection(self.columns.clone())
            .with_batch_size(events as usize);
        self.group = Some(group.build()?);
        Ok(())
    }
}
