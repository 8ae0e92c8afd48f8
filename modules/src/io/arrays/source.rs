//! Giving a job the events of the loaded columns.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use beamfence::bulk::{BulkSource, Events};
use beamfence::prelude::*;
use beamfence::table::DynTable;
use beamfence::{Consumed, NextPiece, Piece, Split};

use super::loaded::{Loaded, Loader};
use super::{ArrayColumn, ArrayInput, ArrayListing};
use crate::io::columnar::{Dataset, FileColumn, Ids, Listing};

/// What messages call them, where they would name a file.
const NAME: &str = "the arrays";
/// A shard passes over the pieces before its own without counting through their events.
const PIECE_EVENTS: usize = 1 << 20;

/// Reads the arrays that Python gives as `source`, with an entry for each event. They make the tables that a
/// Parquet file of them would.
#[derive(Deserialize, JsonSchema)]
pub struct Params {}

struct Shared {
    input: Arc<ArrayInput>,
    listing: Arc<Listing>,
    events: usize,
    dataset: Dataset,
    /// From when the job is planned.
    loaded: OnceLock<Loaded>,
}

/// Its items are indices into the arrays.
pub struct ArraySource {
    shared: Arc<Shared>,
    /// One for each of the dataset's tables.
    tokens: Vec<PutToken<DynTable>>,
    /// What is left of the open piece.
    unread: Range<usize>,
}

impl Shared {
    fn new(input: Arc<ArrayInput>) -> Result<Self> {
        let ArrayListing { events, columns, left_out } = input.0.list()?;
        let column = |ArrayColumn { path, kind, is_list }| {
            let (name, field) = (path.join("_"), path[0].clone());
            FileColumn { name, spelling: None, field, home: None, kind: Some(kind), is_list }
        };
        let listing = Arc::new(Listing {
            columns: columns.into_iter().map(column).collect(),
            left_out: left_out.into_iter().map(|(field, why)| (field, Some(why))).collect(),
            stated_ids: None,
            has_events: events > 0,
        });
        let dataset = Dataset::new([(Path::new(NAME), &listing)], None)?;
        Ok(Self { input, listing, events: events as usize, dataset, loaded: OnceLock::new() })
    }

    fn loaded(&self) -> &Loaded {
        self.loaded.get().expect("the job has been planned")
    }

    fn piece(&self, index: usize) -> Range<usize> {
        index * PIECE_EVENTS..self.events.min((index + 1) * PIECE_EVENTS)
    }

    fn add_records(&self, events: Range<usize>, records: &mut Vec<Record<()>>) {
        let (Loaded { runs, lumis, numbers, .. }, mut lumi) = (self.loaded(), Ids::FIRST_LUMI);
        let blocks = [runs.as_deref(), lumis.as_deref()];
        Ids::add_records(blocks, numbers.as_deref(), events, &mut lumi, records);
    }
}

impl Module for ArraySource {
    type Params = Params;

    fn new(_: &Params, setup: &mut Setup) -> Result<Self> {
        let Some(input) = setup.provided::<ArrayInput>() else {
            bail!("it needs a job that Python runs with `source=ARRAYS`")
        };
        let shared = setup.shared(|| Shared::new(input))?;
        setup.declare_input_names(|| shared.dataset.input_names());
        setup.reads_without_waiting();
        let tables = shared.dataset.tables.iter();
        let tokens = tables.map(|it| setup.produces_table(&it.instance, &it.schema)).collect();
        Ok(Self { shared, tokens, unread: 0..0 })
    }
}

impl Source for ArraySource {
    type Item = usize;
    const SPLIT: Split = Split::Ranges;

    fn prepare_input(&mut self, consumed: &mut Consumed) -> Result {
        let Shared { input, listing, dataset, loaded, .. } = &*self.shared;
        let consumed = self.tokens.iter().map(|token| consumed.narrow(token));
        let needs = dataset.needs(consumed.collect::<Result<_>>()?)?;
        let copy = Loader { arrays: &*input.0, listing }.load(&needs)?;
        loaded.set(copy).map_err(|_| Error::new("the arrays were loaded twice"))
    }

    fn pieces(&self) -> Vec<Piece<'_>> {
        let piece = |index| Piece::counted(Path::new(NAME), self.shared.piece(index).len() as u64);
        (0..self.shared.events.div_ceil(PIECE_EVENTS)).map(piece).collect()
    }

    fn begin_piece(&mut self, piece: &mut NextPiece) -> Result {
        self.unread = self.shared.piece(piece.index());
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Record<usize>>> {
        let Some(index) = self.unread.next() else { return Ok(None) };
        let (Loaded { runs, lumis, numbers, .. }, mut lumi) =
            (self.shared.loaded(), Ids::FIRST_LUMI);
        let ids = Ids {
            run: runs.as_ref().map(|runs| Ok(runs[index])),
            lumi: lumis.as_ref().map(|lumis| Ok(lumis[index])),
            event: numbers.as_ref().map(|numbers| Ok(numbers[index])),
        };
        Ok(Some(ids.record(&mut lumi, |_| index)))
    }

    fn produce(&mut self, &index: &usize, event: &mut Event) -> Result {
        for table in &self.shared.loaded().tables {
            event.put_rows(&self.tokens[table.index], &table.whole, table.rows_of(index))?;
        }
        Ok(())
    }
}

impl BulkSource for ArraySource {
    fn read_more(&mut self, most: usize, records: &mut Vec<Record<()>>) {
        let events = self.unread.start..self.unread.end.min(self.unread.start + most);
        self.unread.start = events.end;
        self.shared.add_records(events, records);
    }

    fn item_after(first: &usize, later: u32) -> usize {
        first + later as usize
    }

    fn distance(first: &usize, other: &usize) -> Option<u32> {
        other.checked_sub(*first)?.try_into().ok()
    }

    fn produce_many(&mut self, first: &usize, later: &[u32], events: &mut Events) -> Result {
        for table in &self.shared.loaded().tables {
            let rows = later.iter().map(|&later| table.rows_of(first + later as usize));
            events.put_rows(&self.tokens[table.index], &table.whole, rows)?;
        }
        Ok(())
    }
}
