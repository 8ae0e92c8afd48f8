//! The parts of a `Parquet` output, which have `position` as their first column.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_schema::Schema;
use arrow_select::concat::concat_batches;
use beamfence::{Context, Error, Part, PartFormat, Result, bail};

use super::reader::Reader;
use super::writer::Writer;
use super::{ParquetOutput, key};
use crate::io::parts::{Cursor, interleave};

/// Rows keep the batches that they were cut from alive, so few are gathered at a time.
const BATCH_EVENTS: usize = 64;

impl PartFormat for ParquetOutput {
    fn part(path: &Path) -> Result<Option<Part>> {
        let mut magic = Vec::new();
        File::open(path)?.take(4).read_to_end(&mut magic)?;
        let reader = (magic == b"PAR1").then(|| Reader::open(path)).transpose()?;
        reader.filter(Reader::is_ours).map_or(Ok(None), |reader| reader.json(key::PART))
    }

    fn merge(parts: &[PathBuf], out: File) -> Result {
        let open = |path: &PathBuf| {
            let reader = Reader::open(path).context(|| path.display())?;
            Ok(Rows { batch: RecordBatch::new_empty(reader.schema().clone()), reader, row: 0 })
        };
        let mut cursors: Vec<Rows> = parts.iter().map(open).collect::<Result<_>>()?;
        let first = &cursors[0].reader;
        let fields = first.schema().fields();
        if let Some(other) = cursors.iter().position(|it| it.reader.schema().fields() != fields) {
            bail!("{} and {} have different columns", parts[0].display(), parts[other].display());
        }
        let schema = Arc::new(Schema::new(fields.iter().skip(1).cloned().collect::<Vec<_>>()));
        let metadata = metadata_of_whole(first)?;
        let (mut writer, mut rows) = (Writer::new(out, schema.clone())?, Vec::new());
        interleave(parts, &mut cursors, |cursor| {
            let mut row = cursor.batch.slice(cursor.row, 1);
            row.remove_column(0);
            rows.push(row);
            if rows.len() == BATCH_EVENTS {
                writer.write(&concat_batches(&schema, &std::mem::take(&mut rows))?)?;
            }
            Ok(())
        })?;
        writer.write(&concat_batches(&schema, &rows)?)?;
        writer.finish(metadata)
    }
}

fn metadata_of_whole(part: &Reader) -> Result<Vec<(&'static str, String)>> {
    let mut configuration: serde_json::Value = part.json(key::CONFIGURATION)?.unwrap_or_default();
    if let Some(process) = configuration.get_mut("process").and_then(|it| it.as_object_mut()) {
        process.shift_remove("shard");
    }
    let copied = [key::FORMAT, key::VERSION, key::FINGERPRINT, key::PRODUCTS].into_iter();
    let copied = copied.filter_map(|key| Some((key, part.metadata(key)?.to_owned())));
    Ok(copied.chain([(key::CONFIGURATION, configuration.to_string())]).collect())
}

struct Rows {
    reader: Reader,
    batch: RecordBatch,
    row: usize,
}

impl Cursor for Rows {
    fn advance(&mut self) -> Result<Option<u64>> {
        self.row += 1;
        if self.row >= self.batch.num_rows() {
            let Some(batch) = self.reader.next_batch()? else { return Ok(None) };
            (self.batch, self.row) = (batch, 0);
        }
        let positions =
            self.batch.columns().first().and_then(|it| it.as_primitive_opt::<UInt64Type>());
        let positions = positions.ok_or_else(|| Error::new("the part has no positions"))?;
        Ok(Some(positions.value(self.row)))
    }
}
