//! An open Parquet file: its footer, and the checks that need no decoding.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use beamfence::{Context, Result, bail, ensure};
use flate2::CrcReader;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    FooterTail, KeyValue, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy, RowGroupMetaData,
};
use parquet::schema::types::SchemaDescriptor;

use super::checksums::{self, Checksums};
use super::nesting::{MAX_DEPTH, schema_depth};
use super::panics::decoding;
use super::{CREATOR, MAX_PIECE, key};
use crate::io::at::At;
use crate::io::column_output::Stored;

/// Its errors do not name the file.
pub(super) struct ParquetFile {
    pub bytes: Arc<File>,
    size: u64,
    footer: ParquetMetaData,
    checksums: Option<Checksums>,
}

impl ParquetFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, ParquetStatisticsPolicy::SkipAll)
    }

    /// With the columns' statistics, which a copy of a row group keeps.
    pub fn open_to_copy(path: &Path) -> Result<Self> {
        Self::open_with(path, ParquetStatisticsPolicy::KeepAll)
    }

    fn open_with(path: &Path, statistics: ParquetStatisticsPolicy) -> Result<Self> {
        let found = path.metadata()?;
        ensure!(found.is_file(), "Parquet is read from its end, so it cannot come through a pipe");
        let (bytes, size) = (File::open(path)?, found.len());
        let footer = read_footer(&bytes, size, statistics)?;
        let mut file = Self { bytes: Arc::new(bytes), size, footer, checksums: None };
        file.check_format()?;
        if file.is_ours() {
            file.checksums = file.json(key::CHECKSUMS)?;
            let found = checksums::of_footer(file.schema(), file.pairs());
            ensure!(
                file.checksums.as_ref().is_some_and(|stored| stored.footer == found),
                "the footer, before byte {size}, fails its checksum; the file is corrupt"
            );
        }
        file.check_row_counts()?;
        Ok(file)
    }

    fn check_row_counts(&self) -> Result {
        let groups = self.footer.row_groups();
        let sum: i128 = groups.iter().map(|group| i128::from(group.num_rows())).sum();
        let stated = self.footer.file_metadata().num_rows();
        // Some writers leave the total at zero.
        let is_right = sum == stated.into() || (stated == 0 && !self.is_ours());
        ensure!(is_right, "the footer states {stated} rows, and {sum} in its row groups");
        Ok(())
    }

    pub fn has_rows(&self) -> bool {
        self.footer.row_groups().iter().any(|group| group.num_rows() != 0)
    }

    pub fn rows_by_group(&self) -> Result<Box<[u64]>> {
        let rows = self.stated_groups().iter().map(|group| u64::try_from(group.num_rows()));
        rows.collect::<Result<_, _>>().context(|| "the footer is corrupt")
    }

    pub fn is_ours(&self) -> bool {
        let creator = self.footer.file_metadata().created_by();
        creator.is_some_and(|creator| creator.starts_with(CREATOR))
    }

    pub fn schema(&self) -> &SchemaDescriptor {
        self.footer.file_metadata().schema_descr()
    }

    fn pairs(&self) -> &[KeyValue] {
        self.footer.file_metadata().key_value_metadata().map_or(&[], |pairs| pairs)
    }

    /// What the footer says of the row groups, unchecked.
    pub fn stated_groups(&self) -> &[RowGroupMetaData] {
        self.footer.row_groups()
    }

    /// A row group that has passed its checks, and its number of rows. `None` past the last.
    pub fn row_group(&self, index: usize) -> Result<Option<(&RowGroupMetaData, u64)>> {
        let Some(group) = self.footer.row_groups().get(index) else { return Ok(None) };
        let rows = u64::try_from(group.num_rows()).context(|| "the footer is corrupt")?;
        for chunk in group.columns().iter().filter(|_| rows > 0) {
            let name = chunk.column_path();
            ensure!(chunk.file_path().is_none(), "column {name} is in another file");
            let fits = u64::try_from(chunk.compressed_size()).is_ok_and(|size| size <= self.size);
            ensure!(fits, "the footer gives column {name} more bytes than the file has");
        }
        if let Some(Checksums { row_groups: checksums, .. }) = &self.checksums {
            ensure!(index < checksums.len(), "the footer has too few checksums");
            let start = index.checked_sub(1).map_or(0, |before| checksums[before].0);
            let ((end, expected), file) = (checksums[index], At::new(&self.bytes, start));
            let mut bytes = CrcReader::new(file.take(end.saturating_sub(start)));
            io::copy(&mut bytes, &mut io::BufWriter::with_capacity(1 << 16, io::sink()))?;
            let intact = bytes.crc().sum() == expected;
            ensure!(intact, "bytes {start} to {end} fail their checksum; the file is corrupt");
        }
        Ok(Some((group, rows)))
    }
}

impl Stored for ParquetFile {
    fn metadata(&self, key: &str) -> Option<&str> {
        self.pairs().iter().find(|pair| pair.key == key)?.value.as_deref()
    }
}

fn read_footer(
    file: &File,
    size: u64,
    statistics: ParquetStatisticsPolicy,
) -> Result<ParquetMetaData> {
    let missing =
        || format!("no footer before byte {size}; the file is truncated, corrupt or not Parquet");
    let Some(end) = size.checked_sub(FOOTER_SIZE as u64) else { bail!("{}", missing()) };
    let mut tail = [0; FOOTER_SIZE];
    file.read_exact_at(&mut tail, end)?;
    let tail = FooterTail::try_new(&tail).context(missing)?;
    ensure!(!tail.is_encrypted_footer(), "the file is encrypted, which is not supported");
    let length = tail.metadata_length();
    let Some(start) = end.checked_sub(length as u64) else { bail!("{}", missing()) };
    ensure!(length <= MAX_PIECE, "the footer is over the limit of {} MiB", MAX_PIECE >> 20);
    let mut footer = vec![0; length];
    file.read_exact_at(&mut footer, start)?;

    let unreadable = || format!("the footer, from byte {start}, cannot be read");
    let Some(depth) = schema_depth(&footer) else { bail!("{}: the file is corrupt", unreadable()) };
    ensure!(depth <= MAX_DEPTH, "its columns are nested beyond the limit of {MAX_DEPTH} levels");
    let options = ParquetMetaDataOptions::new()
        .with_column_stats_policy(statistics.clone())
        .with_size_stats_policy(statistics);
    let decode =
        || Ok(ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&options))?);
    decoding(decode).context(unreadable)
}
