//! The `Parquet` source.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use beamfence::prelude::*;
use beamfence::table::{ColumnData, DynTable, Element};

use super::arrays::from_array;
use super::layout::{IDS, Origin, Table, origins, tables};
use super::reader::Reader;
use crate::io::{Files, input_files};

/// Reads Parquet files with a row for each event. The list columns `NAME_a`, `NAME_b` become the
/// table `source:NAME`, and those with no prefix `source`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The files. The first one's columns must be in all of them.
    files: Vec<PathBuf>,
    /// The columns to read, where `Jet_*` is all that start so. The default is all.
    columns: Option<Vec<String>>,
}

pub(crate) struct ParquetSource {
    files: Files,
    open: Option<(Arc<Path>, Reader)>,
    /// The batch being handed out, and its next row.
    next: Option<Item>,
    tables: Arc<Vec<Table>>,
    tokens: Vec<PutToken<DynTable>>,
}

struct Batch {
    file: Arc<Path>,
    first_row: u64,
    columns: RecordBatch,
}

/// One row of a batch.
#[derive(Clone)]
pub(crate) struct Item(Arc<Batch>, usize);

impl Module for ParquetSource {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let files = input_files(&params.files, setup)?;
        let first = &files.as_slice()[0];
        let tables = setup.shared(|| {
            let file = Reader::open(first).context(|| first.display())?;
            tables(&file, params.columns.as_deref()).context(|| first.display())
        })?;
        let tokens =
            tables.iter().map(|it| setup.produces_table(&it.instance, &it.schema)).collect();
        Ok(Self { files, open: None, next: None, tables, tokens })
    }
}

impl Source for ParquetSource {
    type Item = Item;

    fn read(&mut self) -> Result<Option<Record<Item>>> {
        loop {
            if let Some(item) = self.next.take().filter(|it| it.1 < it.0.columns.num_rows()) {
                self.next = Some(Item(item.0.clone(), item.1 + 1));
                return item.record().map(Some);
            }
            if let Some((file, reader)) = &mut self.open {
                let first_row = reader.rows();
                match reader.next_batch().context(|| file.display())? {
                    Some(columns) => {
                        let batch = Batch { file: file.clone(), first_row, columns };
                        self.next = Some(Item(Arc::new(batch), 0));
                    }
                    None => self.open = None,
                }
                continue;
            }
            let Some(path) = self.files.next() else { return Ok(None) };
            let reader = self.open_file(&path).context(|| path.display())?;
            self.open = Some((path.into(), reader));
        }
    }

    fn produce(&mut self, item: &Item, event: &mut Event) -> Result {
        for (table, token) in self.tables.iter().zip(&self.tokens) {
            let columns = table.origins.iter().map(|origin| item.column(origin));
            let made = DynTable::new(&table.schema, columns.collect::<Result<_>>()?);
            let hint = "the lists of one table differ in length; choose them with `columns`";
            event.put(token, made.context(|| format!("{}: {hint}", item.place()))?)?;
        }
        Ok(())
    }
}

impl ParquetSource {
    fn open_file(&self, path: &Path) -> Result<Reader> {
        let mut reader = Reader::open(path)?;
        let wanted = || self.tables.iter().flat_map(|table| &table.origins);
        for origin in wanted() {
            let found = reader.schema().field_with_name(&origin.field).map(origins);
            ensure!(
                found.is_ok_and(|found| found.contains(origin)),
                "column `{}` is missing, or has another type than in the first file",
                origin.field
            );
        }
        reader.keep(|name| {
            IDS.iter().any(|id| id.contains(&name)) || wanted().any(|origin| origin.field == name)
        });
        Ok(reader)
    }
}

impl Item {
    fn place(&self) -> String {
        format!("{}: row {}", self.0.file.display(), self.0.first_row + self.1 as u64)
    }

    fn record(self) -> Result<Record<Self>> {
        let (run, lumi, event) = (self.id(IDS[0])?, self.id(IDS[1])?, self.id(IDS[2])?);
        let record = Record::new(self);
        Ok(match event {
            None => record,
            Some(event) if run.is_none() && lumi.is_none() => record.with_number(event),
            Some(event) => {
                record.with_id(EventId { run: run.unwrap_or(1), lumi: lumi.unwrap_or(1), event })
            }
        })
    }

    fn id<T: Element>(&self, names: &[&str]) -> Result<Option<T>> {
        let found =
            names.iter().find_map(|name| Some((name, self.0.columns.column_by_name(name)?)));
        let Some((name, array)) = found else { return Ok(None) };
        let value = from_array(array, self.1..self.1 + 1).and_then(|it| it.as_column().convert());
        Ok(Some(value.context(|| format!("{}: column `{name}`", self.place()))?[0]))
    }

    fn column(&self, origin: &Origin) -> Result<ColumnData> {
        let checked = "the file's columns were checked when it was opened";
        let mut array = self.0.columns.column_by_name(&origin.field).expect(checked);
        let mut rows = self.1..self.1 + 1;
        if origin.is_list {
            // A null list has no elements.
            let lists = array.as_list::<i32>();
            let start = lists.value_offsets()[self.1] as usize;
            let length = if lists.is_null(self.1) { 0 } else { lists.value_length(self.1) };
            (array, rows) = (lists.values(), start..start + length as usize);
        }
        if let Some(member) = &origin.member {
            array = array.as_struct().column_by_name(member).expect(checked);
        }
        from_array(array, rows).context(|| format!("{}: column `{}`", self.place(), origin.field))
    }
}
