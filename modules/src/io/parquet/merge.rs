//! The parts of a `Parquet` output, which have `position` as their first column.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use beamfence::{Chunks, Context, Part, PartFormat, Result, bail, ensure};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::TypePtr;

use super::file::ParquetFile;
use super::groups::Groups;
use super::output::Metadata;
use super::panics::decoding;
use super::row::Row;
use super::writer::Writer;
use super::{ParquetOutput, key, tallies};
use crate::io::parts::{Cursor, interleave};

impl PartFormat for ParquetOutput {
    fn part(path: &Path) -> Result<Option<Part>> {
        let mut magic = Vec::new();
        File::open(path)?.take(4).read_to_end(&mut magic)?;
        let file = (magic == b"PAR1").then(|| ParquetFile::open(path)).transpose()?;
        file.filter(ParquetFile::is_ours).map_or(Ok(None), |file| file.json(key::PART))
    }

    fn merge(parts: &[PathBuf], out: File) -> Result {
        let first = ParquetFile::open(&parts[0]).context(|| parts[0].display())?;
        let metadata = metadata_of_whole(&first)?;
        if first.metadata(key::TALLIES).is_some() {
            return tallies::merge(parts, out, metadata);
        }
        let open = |path: &PathBuf| {
            let file = ParquetFile::open(path).context(|| path.display())?;
            Ok(Rows { path: path.clone(), file, groups: 0, left: 0, columns: Vec::new() })
        };
        let mut cursors: Vec<Rows> = parts.iter().map(open).collect::<Result<_>>()?;
        let fields = cursors[0].fields();
        if let Some(other) = cursors.iter().position(|it| it.fields() != fields) {
            bail!("{} and {} have different columns", parts[0].display(), parts[other].display());
        }
        let groups = Groups::new(out, fields.iter().skip(1).cloned().collect())?;
        let mut writer = Writer::new(groups, Chunks::on_this_thread);
        interleave(parts, &mut cursors, |cursor| {
            writer.add_row(decoding(|| cursor.copy_row()).context(|| cursor.path.display())?)
        })?;
        writer.finish(metadata)
    }
}

fn metadata_of_whole(part: &ParquetFile) -> Result<Metadata> {
    let mut configuration: serde_json::Value = part.json(key::CONFIGURATION)?.unwrap_or_default();
    if let Some(process) = configuration.get_mut("process").and_then(|it| it.as_object_mut()) {
        process.shift_remove("shard");
    }
    let copied = [key::FORMAT, key::VERSION, key::FINGERPRINT, key::PRODUCTS, key::TALLIES];
    let copied = copied.into_iter().filter_map(|key| Some((key, part.metadata(key)?.to_owned())));
    Ok(copied.chain([(key::CONFIGURATION, configuration.to_string())]).collect())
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
    fn fields(&self) -> &[TypePtr] {
        self.file.schema().root_schema().get_fields()
    }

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
