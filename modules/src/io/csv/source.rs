//! The `Csv` source.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;

use beamfence::prelude::*;

use super::table::{Column, CsvTable, Row};
use crate::calo::Hits;
use crate::io::{Files, input_files};

/// The most hits in one event.
const MAX_HITS: usize = 1 << 24;
/// How many events back a repeated number is noticed.
const REMEMBERED: usize = 1 << 16;

const COLUMNS: [Column; 7] = [
    Column::required(&["x", "x0"]),
    Column::required(&["y", "x1"]),
    Column::required(&["weight"]),
    Column::optional(&["layer"]),
    Column::optional(&["event"]),
    Column::optional(&["run"]),
    Column::optional(&["lumi"]),
];
const X: usize = 0;
const Y: usize = 1;
const WEIGHT: usize = 2;
const LAYER: usize = 3;
const EVENT: usize = 4;
const RUN: usize = 5;
const LUMI: usize = 6;

/// Reads hits from text tables with the columns `x` or `x0`, `y` or `x1`, `weight`, and optionally
/// `layer`. A file is one event, unless it has an `event` column.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The files, plain or compressed with gzip or zstd.
    files: Vec<PathBuf>,
}

pub(crate) struct CsvSource {
    files: Files,
    /// The file being read, if it has an `event` column.
    open: Option<CsvTable>,
    /// The event that the rows read last belong to.
    current: Option<(EventId, Hits)>,
    recent: Recent,
    hits: PutToken<Hits>,
}

impl Module for CsvSource {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let (files, hits) = (input_files(&params.files, setup)?, setup.produces());
        Ok(Self { files, open: None, current: None, recent: Recent::default(), hits })
    }
}

impl Source for CsvSource {
    type Item = Hits;

    fn read(&mut self) -> Result<Option<Record<Hits>>> {
        loop {
            if let Some(record) = self.next_numbered()? {
                return Ok(Some(record));
            }
            let Some(path) = self.files.next() else { return Ok(None) };
            let mut table = CsvTable::open(&path, &COLUMNS)?;
            if table.has(EVENT) {
                (self.open, self.recent) = (Some(table), Recent::default());
                continue;
            }
            let mut hits = Hits::default();
            while let Some(row) = table.next_row()? {
                append(&mut hits, &row)?;
            }
            return Ok(Some(Record::new(hits)));
        }
    }

    fn produce(&mut self, hits: &Hits, event: &mut Event) -> Result {
        event.put(&self.hits, hits.clone())
    }
}

impl CsvSource {
    /// The next event of the open file.
    fn next_numbered(&mut self) -> Result<Option<Record<Hits>>> {
        let Some(table) = &mut self.open else { return Ok(None) };
        let has_blocks = table.has(RUN) || table.has(LUMI);
        let record = |(id, hits): (EventId, Hits)| match has_blocks {
            true => Record::new(hits).with_id(id),
            false => Record::new(hits).with_number(id.event),
        };
        while let Some(row) = table.next_row()? {
            let or_one = |column| if row.has(column) { row.integer(column) } else { Ok(1) };
            let id = EventId { run: or_one(RUN)?, lumi: or_one(LUMI)?, event: row.integer(EVENT)? };
            let ended = self.current.take_if(|(current, _)| *current != id);
            if self.current.is_none() && !self.recent.insert(id) {
                return Err(row.error(format_args!(
                    "event {} comes again after other events; sort the rows by event",
                    id.event
                )));
            }
            append(&mut self.current.get_or_insert_with(|| (id, Hits::default())).1, &row)?;
            if ended.is_some() {
                return Ok(ended.map(record));
            }
        }
        self.open = None;
        Ok(self.current.take().map(record))
    }
}

fn append(hits: &mut Hits, row: &Row) -> Result {
    if hits.len() == MAX_HITS {
        return Err(row.error(format_args!("the event is over the limit of {MAX_HITS} hits")));
    }
    hits.x.push(row.float(X)?);
    hits.y.push(row.float(Y)?);
    hits.weight.push(row.float(WEIGHT)?);
    hits.layer.push(if row.has(LAYER) { row.integer(LAYER)? } else { 0 });
    Ok(())
}

/// The last events of a file. A table sorted by another column would otherwise be read as many
/// small events.
#[derive(Default)]
struct Recent {
    order: VecDeque<EventId>,
    ids: HashSet<EventId>,
}

impl Recent {
    fn insert(&mut self, id: EventId) -> bool {
        if self.order.len() == REMEMBERED {
            self.order.pop_front().map(|oldest| self.ids.remove(&oldest));
        }
        self.order.push_back(id);
        self.ids.insert(id)
    }
}
