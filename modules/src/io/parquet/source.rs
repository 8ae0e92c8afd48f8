//! The `Parquet` source.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use beamfence::bulk::{BulkSource, Events};
use beamfence::prelude::*;
use beamfence::table::{ColumnData, DynTable, Element};
use beamfence::{Consumed, NextPiece, Piece, Rng};

use super::batches::{Batches, GroupAt, Groups, Header, Layout, groups};
use super::file::ParquetFile;
use super::leaves;
use super::reader::Batch;
use crate::io::column_output::Stored;
use crate::io::columnar::{Dataset, Ids, Listing, Needs, converted, in_column};
use crate::io::distinct::Distinct;

const UNEVEN_LISTS: &str = "the lists of one table differ in length; choose them with `columns`";

/// Reads Parquet files with a row for each event. The list columns `NAME_a`, `NAME_b` become the
/// table `source:NAME`, and those with no prefix `source`. Only what the job consumes is read.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The files, with wildcards and `@LIST`. The tables are those of the first, and all must have the consumed columns.
    files: Vec<PathBuf>,
    /// The columns that tables are made of, where `Jet_*` is all that start so. The default is all.
    columns: Option<Vec<String>>,
}

pub(crate) struct ParquetSource {
    files: Arc<[(PathBuf, Header)]>,
    /// Each piece is a row group that has rows. Only the instance that reads has them.
    pieces: Vec<GroupAt>,
    dataset: Arc<Dataset>,
    /// One for each of the dataset's tables.
    tokens: Vec<PutToken<DynTable>>,
    /// Only the instance that reads knows them. Items bring them to the others.
    needs: Arc<Needs>,
    /// From the first piece on: those after the open one.
    groups: Option<Groups>,
    /// Those of the open piece.
    batches: Option<Batches>,
    /// The next row of the batch that is being handed out.
    next: Option<Row>,
    /// That of the last event that had one.
    lumi: LumiId,
}

pub(crate) enum Item {
    Row(Row),
    /// Under replay: also each needed table, with its position in the dataset.
    Kept(Row, Vec<(usize, Arc<DynTable>)>),
}

impl Item {
    fn row(&self) -> &Row {
        let (Self::Row(row) | Self::Kept(row, _)) = self;
        row
    }
}

/// One row of a batch.
pub(crate) struct Row {
    batch: Arc<(Arc<Layout>, Batch)>,
    row: usize,
    /// Why the event has no number, run or block of its own.
    bad_id: Option<Error>,
}

impl Module for ParquetSource {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let distinct = Distinct::default();
        let look = |path: &Path| header(path, &distinct).context(|| path.display());
        let files = setup.input_files("files", &params.files, look)?;
        let listings = files.iter().map(|(path, header)| (&**path, &header.listing));
        let dataset = setup.shared(|| Dataset::new(listings, params.columns.as_deref()))?;
        setup.declare_input_names(|| dataset.input_names());
        setup.reads_without_waiting();
        let tables = dataset.tables.iter();
        let tokens = tables.map(|it| setup.produces_table(&it.instance, &it.schema)).collect();
        let (needs, lumi) = (Arc::default(), Ids::FIRST_LUMI);
        let (pieces, groups, batches, next) = Default::default();
        Ok(Self { files, pieces, dataset, tokens, needs, groups, batches, next, lumi })
    }
}

fn header(path: &Path, distinct: &Distinct<Listing>) -> Result<Header> {
    let file = ParquetFile::open(path)?;
    file.warn_if_interrupted(path);
    Ok(Header { listing: distinct.share(leaves::list(&file)?.0), rows: file.rows_by_group()? })
}

impl Source for ParquetSource {
    type Item = Item;

    fn prepare_input(&mut self, consumed: &mut Consumed) -> Result {
        let consumed = self.tokens.iter().map(|token| consumed.narrow(token));
        self.needs = Arc::new(self.dataset.needs(consumed.collect::<Result<_>>()?)?);
        for (file, (_, header)) in self.files.iter().enumerate() {
            let groups = (0..header.rows.len()).filter(|&group| header.rows[group] > 0);
            self.pieces.extend(groups.map(|group| GroupAt { file, group }));
        }
        Ok(())
    }

    fn pieces(&self) -> Vec<Piece<'_>> {
        let piece = |at: &GroupAt| {
            let (path, header) = &self.files[at.file];
            Piece::counted(path, header.rows[at.group])
        };
        self.pieces.iter().map(piece).collect()
    }

    fn begin_piece(&mut self, piece: &mut NextPiece) -> Result {
        let wanted = || self.pieces[piece.remaining()].to_vec();
        let start = || groups(self.files.clone(), wanted(), self.needs.clone());
        (self.batches, self.next) = (None, None);
        self.batches = self.groups.get_or_insert_with(start).next().transpose()?;
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Record<Item>>> {
        loop {
            if let Some(row) = self.next.take().filter(|it| it.row < it.batch.1.rows) {
                self.next = Some(Row::new(row.batch.clone(), row.row + 1));
                return Ok(Some(row.into_record(&mut self.lumi)));
            }
            let Some(batch) = self.batches.as_mut().and_then(Iterator::next) else {
                return Ok(None);
            };
            self.next = Some(Row::new(Arc::new(batch?), 0));
        }
    }

    fn produce(&mut self, item: &Item, event: &mut Event) -> Result {
        match item {
            Item::Row(row) => row.make_tables(|index, table| event.put(&self.tokens[index], table)),
            Item::Kept(_, tables) => (tables.iter())
                .try_for_each(|(index, it)| event.put_shared(&self.tokens[*index], it.clone())),
        }
    }

    fn preload(&mut self, item: &mut Item, _: EventId, _: Rng) -> Result {
        let Item::Row(row) = item else { return Ok(()) };
        let mut tables = Vec::new();
        let made = row.make_tables(|index, table| {
            tables.push((index, Arc::new(table)));
            Ok(())
        });
        // A bad row stays as it is, and fails its event each time.
        if made.is_ok() {
            *item = Item::Kept(Row::new(row.batch.clone(), row.row), tables);
        }
        Ok(())
    }
}

impl BulkSource for ParquetSource {
    fn read_more(&mut self, most: usize, records: &mut Vec<Record<()>>) {
        let Some(next) = &mut self.next else { return };
        let rows = next.row..next.batch.1.rows.min(next.row + most);
        let [run, lumi, event] = next.batch.0.ids;
        // If one is bad, `read` finds it.
        let (Ok(run), Ok(lumi), Ok(event)) =
            (next.ids(run, &rows), next.ids(lumi, &rows), next.ids(event, &rows))
        else {
            return;
        };
        next.row = rows.end;
        let blocks = [run.as_deref(), lumi.as_deref()];
        Ids::add_records(blocks, event.as_deref(), 0..rows.len(), &mut self.lumi, records);
    }

    fn item_after(first: &Item, later: u32) -> Item {
        let Row { batch, row, bad_id } = first.row();
        let bad_id = bad_id.clone().filter(|_| later == 0);
        Item::Row(Row { batch: batch.clone(), row: row + later as usize, bad_id })
    }

    fn distance(first: &Item, other: &Item) -> Option<u32> {
        let (first, other) = (first.row(), other.row());
        let is_together = Arc::ptr_eq(&first.batch, &other.batch) && other.bad_id.is_none();
        other.row.checked_sub(first.row).filter(|_| is_together).map(|later| later as u32)
    }

    fn produce_many(&mut self, first: &Item, later: &[u32], events: &mut Events) -> Result {
        let Row { batch, row, bad_id } = first.row();
        bad_id.clone().map_or(Ok(()), Err)?;
        let rows = Vec::from_iter(later.iter().map(|&later| row + later as usize));
        let (layout, batch) = &**batch;
        for (table, columns) in layout.needs.tables.iter().zip(&layout.tables) {
            let (whole, places) = batch.table(&table.schema, columns, &rows)?;
            events.put_rows(&self.tokens[table.index], &whole, places.into_iter())?;
        }
        Ok(())
    }
}

impl Row {
    fn new(batch: Arc<(Arc<Layout>, Batch)>, row: usize) -> Self {
        Self { batch, row, bad_id: None }
    }

    /// Hands each needed table to `take`, with its position in the dataset.
    fn make_tables(&self, mut take: impl FnMut(usize, DynTable) -> Result) -> Result {
        let ((layout, batch), row) = (&*self.batch, self.row);
        let place = || format!("{}: row {}", layout.path.display(), batch.first_row + row as u64);
        if let Some(error) = &self.bad_id {
            return Err(error.clone().context(place()));
        }
        for (table, columns) in layout.needs.tables.iter().zip(&layout.tables) {
            let made = if table.schema.is_empty() {
                DynTable::without_columns(batch.columns[columns[0]].count(row))
            } else {
                let kinds = columns.iter().zip(table.schema.iter());
                let columns =
                    kinds.map(|(&column, (_, kind))| self.get(column, |it| converted(it, kind)));
                let columns = columns.collect::<Result<Vec<ColumnData>>>().context(place)?;
                DynTable::new(&table.schema, columns)
                    .context(|| format!("{}: {UNEVEN_LISTS}", place()))?
            };
            take(table.index, made)?;
        }
        Ok(())
    }

    fn into_record(self, last: &mut LumiId) -> Record<Item> {
        let [run, lumi, event] = self.batch.0.ids;
        let ids = Ids { run: self.id(run), lumi: self.id(lumi), event: self.id(event) };
        ids.record(last, |bad_id| Item::Row(Self { bad_id, ..self }))
    }

    fn id<T: Element>(&self, column: Option<usize>) -> Option<Result<T>> {
        Some(self.get(column?, |values| Ok(values.convert()?[0])))
    }

    /// Those of several `rows` of its batch.
    fn ids<T: Element>(
        &self,
        column: Option<usize>,
        rows: &Range<usize>,
    ) -> Result<Option<Vec<T>>> {
        let Some(column) = column.filter(|_| !rows.is_empty()) else { return Ok(None) };
        self.batch.1.columns[column].rows(rows.start..=rows.end - 1)?.0.convert().map(Some)
    }

    fn get<T>(
        &self,
        column: usize,
        convert: impl FnOnce(beamfence::table::Column) -> Result<T>,
    ) -> Result<T> {
        let (layout, batch) = &*self.batch;
        let value = batch.columns[column].row(self.row).and_then(convert);
        value.map_err(|error| in_column(error, &layout.columns[column].0))
    }
}
