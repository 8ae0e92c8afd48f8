//! Joining `Parquet` outputs: whole files, or parts, which have `position` as their first column.

use std::fs::File;
use std::path::{Path, PathBuf};

use beamfence::{Chunks, Context, Origin, Part, PartFormat, Result, bail, ensure};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::file::statistics::Statistics;
use parquet::schema::types::TypePtr;

use super::file::ParquetFile;
use super::groups::Groups;
use super::panics::decoding;
use super::row::Row;
use super::writer::writer;
use super::{ParquetOutput, key, tallies};
use crate::io::column_output::{Joined, Stored, check_columns, starts_with};
use crate::io::parts::{Cursor, interleave};

impl PartFormat for ParquetOutput {
    fn part(path: &Path) -> Result<Option<Part>> {
        open_if_ours(path)?.map_or(Ok(None), |file| file.json(key::PART))
    }

    fn merge(parts: &[PathBuf], out: File) -> Result {
        join(parts, out, true)
    }

    fn origin(path: &Path) -> Result<Option<Origin>> {
        Ok(open_if_ours(path)?.map(|file| file.origin()))
    }

    fn add(files: &[PathBuf], out: File) -> Result {
        join(files, out, false)
    }
}

fn open_if_ours(path: &Path) -> Result<Option<ParquetFile>> {
    let file = starts_with(path, b"PAR1")?.then(|| ParquetFile::open(path)).transpose()?;
    Ok(file.filter(ParquetFile::is_ours))
}

fn fields_of(file: &ParquetFile) -> &[TypePtr] {
    file.schema().root_schema().get_fields()
}

fn join(paths: &[PathBuf], out: File, are_parts: bool) -> Result {
    let first = ParquetFile::open(&paths[0]).context(|| paths[0].display())?;
    let (mut joined, mut spans) = (Joined::new(&first, are_parts)?, Vec::new());
    for path in paths {
        let mut look = || {
            let file = ParquetFile::open_to_copy(path)?;
            check_columns(fields_of(&first), fields_of(&file), |field| field.name())?;
            spans.extend(file.stated_groups().iter().map(positions));
            joined.add(&file)
        };
        look().context(|| path.display())?;
    }
    let (metadata, ledgers) = joined.finish();
    if !ledgers.is_empty() {
        return tallies::write(out, fields_of(&first), &ledgers, metadata);
    }
    let fields = fields_of(&first).iter().skip(usize::from(are_parts));
    let mut groups = Groups::new(out, fields.cloned().collect())?;
    let spans: Option<Vec<_>> = spans.into_iter().collect();
    if !are_parts || spans.is_some_and(|all| all.windows(2).all(|it| it[0].1 < it[1].0)) {
        for path in paths {
            let copy = |file| decoding(|| groups.copy(&file));
            ParquetFile::open_to_copy(path).and_then(copy).context(|| path.display())?;
        }
        return groups.finish(metadata);
    }
    let open = |path: &PathBuf| {
        let file = ParquetFile::open(path).context(|| path.display())?;
        Ok(Rows { path: path.clone(), file, groups: 0, left: 0, columns: Vec::new() })
    };
    let mut cursors: Vec<Rows> = paths.iter().map(open).collect::<Result<_>>()?;
    let mut writer = writer(groups, Chunks::on_this_thread);
    interleave(paths, &mut cursors, |cursor| {
        writer.add_row(decoding(|| cursor.copy_row()).context(|| cursor.path.display())?)
    })?;
    writer.finish()?.finish(metadata)
}

/// The first and the last position in a row group of a part.
fn positions(group: &RowGroupMetaData) -> Option<(i64, i64)> {
    let Statistics::Int64(bounds) = group.columns().first()?.statistics()? else { return None };
    Some((*bounds.min_opt()?, *bounds.max_opt()?))
}

/// A part's pages are taken on trust, since each row group has passed its checksum.
struct Rows {
    path: PathBuf,
    file: ParquetFile,
    /// The row groups that have been opened, and the unread rows and the columns of the last of them.
    groups: usize,
    left: u64,
    columns: Vec<ColumnReader>,
}

impl Rows {
    /// Copies what follows the position.
    fn copy_row(&mut self) -> Result<Row> {
        let (mut row, mut levels) = (Row::with_room(self.columns.len(), &[]), Default::default());
        for column in &mut self.columns[1..] {
            match column {
                ColumnReader::BoolColumnReader(it) => copy_cell(it, &mut levels, &mut row),
                ColumnReader::Int32ColumnReader(it) => copy_cell(it, &mut levels, &mut row),
                ColumnReader::Int64ColumnReader(it) => copy_cell(it, &mut levels, &mut row),
                ColumnReader::FloatColumnReader(it) => copy_cell(it, &mut levels, &mut row),
                ColumnReader::DoubleColumnReader(it) => copy_cell(it, &mut levels, &mut row),
                _ => bail!("it holds no numbers"),
            }?;
        }
        Ok(row)
    }

    fn next_position(&mut self) -> Result<Option<u64>> {
        let mut position = Vec::new();
        while self.left == 0 {
            let Some((group, rows)) = self.file.row_group(self.groups)? else { return Ok(None) };
            self.columns.clear();
            for chunk in group.columns() {
                let pages = SerializedPageReader::new(self.file.bytes.clone(), chunk, 0, None)?;
                self.columns.push(get_column_reader(chunk.column_descr_ptr(), Box::new(pages)));
            }
            (self.groups, self.left) = (self.groups + 1, rows);
        }
        self.left -= 1;
        if let Some(ColumnReader::Int64ColumnReader(positions)) = self.columns.first_mut() {
            positions.read_records(1, None, None, &mut position)?;
        }
        ensure!(position.len() == 1, "the part lacks positions");
        Ok(Some(position[0] as u64))
    }
}

/// Adds a column's next record to `row`. The vectors are space to work in.
fn copy_cell<T: DataType<T: bytemuck::NoUninit>>(
    column: &mut ColumnReaderImpl<T>,
    (definitions, repetitions): &mut (Vec<i16>, Vec<i16>),
    row: &mut Row,
) -> Result {
    let mut values = Vec::new();
    definitions.clear();
    repetitions.clear();
    let (.., entries) =
        column.read_records(1, Some(definitions), Some(repetitions), &mut values)?;
    ensure!(entries > 0, "a column has fewer rows than the footer states");
    row.push_stored([definitions, repetitions], &values);
    Ok(())
}

impl Cursor for Rows {
    fn advance(&mut self) -> Result<Option<u64>> {
        decoding(|| self.next_position())
    }
}
