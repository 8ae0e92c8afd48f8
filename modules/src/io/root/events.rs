//! Taking the decoded parts of a piece's branches in step, and handing out its events.

use std::ops::Range;
use std::sync::Arc;

use beamfence::{Context, Error, LumiId, Record, Result};

use super::batch::{Batch, Numbers};
use super::decoding::{Arrival, Arrivals};
use super::layout::Layout;
use super::part::Part;
use crate::io::columnar::Ids;

/// What it takes to make a batch is spread over its events, but they all count references in it.
const BATCH_EVENTS: u64 = 256;
/// Events that are run together count few.
const BULK_BATCH_EVENTS: u64 = 1024;

/// One event. It is of two words, which the job keeps without an allocation.
pub(crate) struct Item {
    pub(super) batch: Arc<Batch>,
    pub(super) event: usize,
}

pub(super) struct Events {
    arrivals: Arrivals,
    /// That of the last piece that could be begun.
    layout: Option<Arc<Layout>>,
    /// The latest of each of its branches.
    parts: Vec<Option<Part>>,
    /// The piece's entries that are in no batch yet.
    entries: Range<u64>,
    batch: Option<Arc<Batch>>,
    numbers: Numbers,
    /// The batch's next event.
    next: usize,
    /// The most events in a batch.
    most: u64,
    /// That of the last event that had one.
    lumi: LumiId,
}

impl Events {
    pub fn new(arrivals: Arrivals) -> Self {
        Self {
            arrivals,
            layout: None,
            parts: Vec::new(),
            entries: 0..0,
            batch: None,
            numbers: Numbers::default(),
            next: 0,
            most: BATCH_EVENTS,
            lumi: Ids::FIRST_LUMI,
        }
    }

    /// Goes on to the next piece, also after an error in the last. Returns its entries and its file.
    pub fn begin_piece(&mut self) -> Result<(Range<u64>, Arc<Layout>)> {
        let (entries, layout) = loop {
            if let Some(piece) = self.receive() {
                break piece;
            }
        };
        (self.entries, self.next) = (0..0, self.numbers.events);
        let layout = layout?;
        if !self.layout.as_ref().is_some_and(|last| Arc::ptr_eq(last, &layout)) {
            self.parts = (0..layout.branches).map(|_| None).collect();
        }
        (self.entries, self.layout) = (entries.clone(), Some(layout.clone()));
        Ok((entries, layout))
    }

    /// The piece's next event.
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Record<Item>>> {
        if self.next == self.numbers.events {
            if self.entries.is_empty() {
                return Ok(None);
            }
            self.next_batch()?;
        }
        let (event, numbers) = (self.next, &self.numbers);
        self.next += 1;
        let batch = self.batch.clone().expect("it has events left");
        // The usual case is apart, since carrying three possible errors costs more than the rest.
        if let (Some(Ok(run)), Some(Ok(lumi)), Some(Ok(number))) =
            (&numbers.run, &numbers.lumi, &numbers.event)
        {
            let (lumi, number) = (LumiId { run: run[event], lumi: lumi[event] }, number[event]);
            self.lumi = lumi;
            let record = Record::new(Item { batch, event });
            return Ok(Some(record.with_lumi(lumi).with_number(number)));
        }
        let (run, lumi) = (nth(&numbers.run, event), nth(&numbers.lumi, event));
        let ids = Ids { run, lumi, event: nth(&numbers.event, event) };
        Ok(Some(ids.record(&mut self.lumi, |bad_id| {
            let failing = bad_id.map(|error| Arc::new(batch.failing(error)));
            Item { batch: failing.unwrap_or(batch), event }
        })))
    }

    /// Passes over up to `most` of the batch's events, and adds their numbers to `records`.
    pub fn pass_over(&mut self, most: usize, records: &mut Vec<Record<()>>) {
        self.most = BULK_BATCH_EVENTS;
        let events = self.next..self.numbers.events.min(self.next + most);
        self.next = events.end;
        // A batch with a bad number has no second event.
        fn good<T>(numbers: &Option<Result<Vec<T>>>) -> Option<&[T]> {
            numbers.as_ref()?.as_deref().ok()
        }
        let Numbers { run, lumi, event, .. } = &self.numbers;
        Ids::add_records([good(run), good(lumi)], good(event), events, &mut self.lumi, records);
    }

    #[inline(never)]
    fn next_batch(&mut self) -> Result {
        let (layout, first) = (self.layout.clone().expect("it has begun"), self.entries.start);
        self.batch = None;
        // Memory that is freed now can take the parts that come next.
        let mut missing = 0;
        for part in &mut self.parts {
            part.take_if(|part| part.entries.end <= first);
            missing += usize::from(part.is_none());
        }
        for _ in 0..missing {
            assert!(self.receive().is_none(), "a piece's parts come before the next piece");
        }
        let (mut parts, mut end) = (Vec::with_capacity(self.parts.len()), self.entries.end);
        for part in &self.parts {
            let Part { entries, decoded } = part.as_ref().expect("parts come by their first entry");
            let decoded = decoded.as_ref().map_err(Error::clone);
            let place = || format!("{}: entry {first}", layout.path.display());
            parts.push((decoded.context(place)?, (first - entries.start) as usize));
            end = end.min(entries.end);
        }
        let (batch, numbers) = Batch::new(&layout, &parts, first, self.most.min(end - first));
        self.entries.start += numbers.events as u64;
        (self.batch, self.numbers, self.next) = (Some(Arc::new(batch)), numbers, 0);
        Ok(())
    }

    /// Takes the next arrival. It keeps a part, and returns a piece.
    fn receive(&mut self) -> Option<(Range<u64>, Result<Arc<Layout>>)> {
        match self.arrivals.next().expect("the job asks only for the pieces that it has named") {
            Arrival::Piece(entries, layout) => return Some((entries, layout)),
            Arrival::Part(branch, part) => self.parts[branch] = Some(part),
        }
        None
    }
}

#[inline(always)]
fn nth<T: Copy>(numbers: &Option<Result<Vec<T>>>, event: usize) -> Option<Result<T>> {
    numbers.as_ref().map(|all| all.as_ref().map(|all| all[event]).map_err(Error::clone))
}
