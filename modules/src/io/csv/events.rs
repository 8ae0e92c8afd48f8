//! Gathers one file's rows of hits into events.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use beamfence::prelude::*;

use super::row::Row;
use super::seen::Seen;
use super::table::{Column, CsvTable};
use crate::calo::Hits;

/// The most hits in one event.
const MAX_HITS: usize = 1 << 24;

pub(super) const COLUMNS: [Column; 7] = [
    Column::required(&["x", "x0"]),
    Column::required(&["y", "x1"]),
    Column::required(&["weight"]),
    Column::optional(&["layer"]),
    Column::optional(&["run"]),
    Column::optional(&["lumi"]),
    Column::optional(&["event"]),
];
const X: usize = 0;
const Y: usize = 1;
const WEIGHT: usize = 2;
const LAYER: usize = 3;
const RUN: usize = 4;
const LUMI: usize = 5;
const EVENT: usize = 6;
const IDS: [usize; 3] = [RUN, LUMI, EVENT];

/// How a file's header says that its rows make events.
pub(super) enum Division {
    /// They are all one.
    Whole,
    ByNumbers,
    /// By runs or blocks alone, or the file is a pipe, which can be read only once.
    Unknown,
}

impl Division {
    pub fn of(path: &Path) -> Result<Self> {
        if !path.is_file() {
            return Ok(Self::Unknown);
        }
        let table = CsvTable::header(path, &COLUMNS)?;
        Ok(match IDS.map(|column| table.has(column)) {
            [false, false, false] => Self::Whole,
            [.., true] => Self::ByNumbers,
            _ => Self::Unknown,
        })
    }
}

/// What a row says of its run, block and event. A number that cannot be read is `None`, and one
/// that the file has no column for is 1.
#[derive(Clone, Copy)]
struct Key([Option<i128>; 3]);

impl Key {
    fn of(row: &Row) -> Self {
        // A field too many or too few moves those after it.
        let is_in_place = |column| {
            row.0.misshapen.is_none() || (row.0.starts_with(&IDS) && !row.0.row_ends_by(column))
        };
        Self(IDS.map(|column| match row.has(column) {
            true => is_in_place(column).then(|| row.integer(column).ok())?,
            false => Some(1),
        }))
    }

    fn may_be(self, other: Self) -> bool {
        self.0.iter().zip(other.0).all(|(mine, other)| mine.zip(other).is_none_or(|(a, b)| a == b))
    }

    /// Whether an event of this number is to be expected between these two. At a file's start or
    /// end, only the number next to its neighbour's is.
    fn fits_between(self, before: Option<Self>, after: Option<Self>) -> bool {
        let moved = |Self([run, lumi, event]), by| {
            Self([run, lumi, event.map(|event: i128| event.saturating_add(by))])
        };
        let low = before.or(after.map(|after| moved(after, -2)));
        let high = after.or(before.map(|before| moved(before, 2)));
        low.zip(high).is_none_or(|(low, high)| low.0 < self.0 && self.0 < high.0)
    }

    fn lumi(self) -> Option<LumiId> {
        Some(LumiId { run: self.0[0]?.try_into().ok()?, lumi: self.0[1]?.try_into().ok()? })
    }

    fn event(self) -> Option<u64> {
        self.0[2]?.try_into().ok()
    }

    fn id(self) -> Option<EventId> {
        let LumiId { run, lumi } = self.lumi()?;
        Some(EventId { run, lumi, event: self.event()? })
    }
}

/// An event that has not been handed out.
struct Open {
    key: Key,
    /// Its only row is misshapen, so its key may be a damaged one of a neighbour's.
    is_doubtful: bool,
    first_line: u64,
    /// Or what is wrong with the first bad row.
    hits: Result<Hits>,
}

pub(super) struct Events {
    table: CsvTable,
    /// The event of the last row, and at most two before it.
    open: VecDeque<Open>,
    /// The last row, if its key cannot be read: it may also be the first of the next event.
    unplaced: Option<(Key, Error)>,
    /// How the last row spelt its run, block and event, if it was whole and they were plain digits.
    last_id: Option<[Vec<u8>; 3]>,
    seen: Seen,
    has_ended: bool,
    /// Those of the last event. The next gets room for as many.
    pub expected_hits: usize,
}

impl Events {
    pub fn open(path: &Path, expected_hits: usize) -> Result<Self> {
        let table = CsvTable::open(path, &COLUMNS)?;
        Ok(Self {
            table,
            open: VecDeque::new(),
            unplaced: None,
            last_id: None,
            seen: Seen::default(),
            has_ended: false,
            expected_hits,
        })
    }

    /// `lumi` is that of the last event. One whose run or block is bad stays in it, so that none is
    /// made up for it.
    pub fn next(&mut self, lumi: &mut LumiId) -> Result<Option<Record<Result<Arc<Hits>>>>> {
        while !self.has_ended && !self.first_is_complete() {
            self.has_ended = !self.add_row()?;
            if self.has_ended && self.open.is_empty() && !self.table.has(EVENT) {
                return Ok(Some(self.in_lumi(Record::new(Ok(Arc::default())), *lumi)));
            }
        }
        self.open.pop_front().map(|event| self.close(event, lumi)).transpose()
    }

    /// The event before a doubtful one may yet turn out to own that row.
    fn first_is_complete(&self) -> bool {
        self.open.get(1).is_some_and(|second| !second.is_doubtful)
    }

    /// False at the file's end.
    fn add_row(&mut self) -> Result<bool> {
        let Some(row) = self.table.next_row_of_any_shape()? else {
            settle_doubt(&mut self.open, None);
            return Ok(false);
        };
        let (id, is_whole) = (IDS.map(|column| row.0.field(column)), row.0.misshapen.is_none());
        // Most rows only go on with the last one's event, and need none of the care below.
        let is_alike = |last: &[Vec<u8>; 3]| last.iter().zip(id).all(|(a, b)| a.iter().eq(b));
        if is_whole && self.last_id.as_ref().is_some_and(is_alike) {
            let open = self.open.back_mut().expect("the last row has an event");
            return open.append(&row).map(|()| true);
        }
        let key = Key::of(&row);
        let is_plain = key.id().is_some() && id.iter().all(|it| it.iter().all(u8::is_ascii_digit));
        self.last_id = (is_whole && is_plain).then(|| id.map(<[u8]>::to_vec));
        let stray = settle_doubt(&mut self.open, Some(key));
        if !self.open.back().is_some_and(|last| last.key.may_be(key)) {
            let is_doubtful = row.0.misshapen.is_some() && !key.0.contains(&None);
            // The event before this one is still open.
            let last = self.open.back().and_then(|last| last.hits.as_ref().ok());
            let room = last.map_or(self.expected_hits, Hits::len);
            let (first_line, hits) = (row.0.line, Ok(Hits::with_room(room)));
            self.open.push_back(Open { key, is_doubtful, first_line, hits });
        }
        let open = self.open.back_mut().expect("the row has an event");
        open.key = Key(std::array::from_fn(|part| open.key.0[part].or(key.0[part])));

        let unplaced = self.unplaced.take().filter(|(it, _)| it.may_be(key));
        if let Some(error) = stray.or(unplaced.map(|(_, error)| error)) {
            open.fail(error);
        }
        if let Err(error) = row.check_shape().and_then(|()| check_id(&row, key)) {
            self.unplaced = key.0.contains(&None).then(|| (key, error.clone()));
            open.fail(error);
        }
        open.append(&row).map(|()| true)
    }

    fn close(&mut self, event: Open, lumi: &mut LumiId) -> Result<Record<Result<Arc<Hits>>>> {
        let is_numbered = self.table.has(EVENT);
        if let Some(id) = event.key.id().filter(|&id| !self.seen.insert(id)) {
            let problem = match is_numbered {
                true => format!("event {} comes again after other events", id.event),
                false => format!("{} comes again, and there is no column `event`", id.lumi_id()),
            };
            let problem = format_args!("{problem}; sort the rows by event");
            return Err(self.table.error_at(event.first_line, problem));
        }
        *lumi = event.key.lumi().unwrap_or(*lumi);
        self.expected_hits = event.hits.as_ref().map_or(0, Hits::len);
        let record = self.in_lumi(Record::new(event.hits.map(Arc::new)), *lumi);
        Ok(match event.key.event().filter(|_| is_numbered) {
            Some(number) => record.with_number(number),
            None => record,
        })
    }

    fn in_lumi<T>(&self, record: Record<T>, lumi: LumiId) -> Record<T> {
        if self.table.has(RUN) || self.table.has(LUMI) { record.with_lumi(lumi) } else { record }
    }
}

impl Open {
    fn fail(&mut self, error: Error) {
        if self.hits.is_ok() {
            self.hits = Err(error);
        }
    }

    /// A bad value fails the event. Only the limit is an error here, which ends the job.
    fn append(&mut self, row: &Row) -> Result {
        let Ok(hits) = &mut self.hits else { return Ok(()) };
        if hits.len() == MAX_HITS {
            return Err(row.error(format_args!("the event is over the limit of {MAX_HITS} hits")));
        }
        if let Err(error) = push(hits, row) {
            self.hits = Err(error);
        }
        Ok(())
    }
}

/// A row that has lost its first field or its first separator seems to be an event of its own, while
/// its real event lacks a hit. So a doubtful event stands only if `next`, the next row's key, bears it
/// out. Otherwise it fails the event before it, and its error is returned for the one after.
fn settle_doubt(open: &mut VecDeque<Open>, next: Option<Key>) -> Option<Error> {
    if !open.back()?.is_doubtful {
        return None;
    }
    let doubtful = open.pop_back()?;
    let (key, before) = (doubtful.key, open.back_mut());
    let goes_on = next.is_some_and(|next| next.0 == key.0);
    if goes_on || key.fits_between(before.as_ref().map(|it| it.key), next) {
        open.push_back(Open { is_doubtful: false, ..doubtful });
        return None;
    }
    let error = doubtful.hits.err()?;
    if let Some(before) = before {
        before.fail(error.clone());
    }
    Some(error)
}

fn push(hits: &mut Hits, row: &Row) -> Result {
    hits.x.push(row.float(X)?);
    hits.y.push(row.float(Y)?);
    hits.weight.push(row.float(WEIGHT)?);
    hits.layer.push(if row.has(LAYER) { row.integer(LAYER)? } else { 0 });
    Ok(())
}

/// Says why `key` is no event's, if it is not.
fn check_id(row: &Row, key: Key) -> Result {
    if key.id().is_some() {
        return Ok(());
    }
    for column in [RUN, LUMI].into_iter().filter(|&column| row.has(column)) {
        row.integer::<u32>(column)?;
    }
    row.integer::<u64>(EVENT).map(drop)
}
