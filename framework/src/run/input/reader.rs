//! The source's reading instance, and the events and luminosity blocks that it gives the job.

use std::sync::Arc;

use super::backlog::put;
use super::cursor::{Cursor, Step};
use crate::error::Result;
use crate::id::{EventId, LumiId};
use crate::module::{Header, Instance, Item, erase_item};
use crate::product::spare::Keeping;
use crate::run::periods::{Period, Periods};

/// After passing over so many events and pieces, the reader lets the job do something else, or stop.
const STEPS_AT_ONCE: usize = 256;

/// What the source has read. Under replay it is a `usize`: an index into the events that are kept.
pub type Payload = Item;

/// An event that has been read and has not started. It is kept small, since backlogs of hundreds are
/// filled under the reader's lock, and is aligned as it is copied: 16 bytes at a time.
#[repr(align(16))]
pub struct InputEvent {
    pub payload: Payload,
    pub header: Header,
    /// Its place among this job's events, from 0. Unlike the position, it has no gaps in a shard.
    pub sequence: u64,
}

const _: () = assert!(size_of::<Option<InputEvent>>() <= 64);

pub(super) struct Reader {
    pub source: Box<dyn Instance>,
    pub cursor: Cursor,
    /// Under replay: how many events are kept.
    pub replayed: Option<usize>,
    /// Of the next event of this shard.
    pub sequence: u64,
    /// That of the last event read. It stays open until the input has moved on or ended.
    pub lumi: Option<Arc<Period>>,
    periods: Arc<Periods>,
    pub is_measuring: bool,
    pub has_ended: bool,
    /// While the job has this, large vectors are kept for later events and not freed.
    _spares: Keeping,
}

impl Reader {
    pub fn new(source: Box<dyn Instance>, cursor: Cursor, periods: Arc<Periods>) -> Self {
        Self {
            source,
            cursor,
            replayed: None,
            sequence: 0,
            lumi: None,
            periods,
            is_measuring: false,
            has_ended: false,
            _spares: Keeping::new(),
        }
    }

    /// The [number](Period::number) of the open luminosity block, or zero.
    #[inline]
    pub fn lumi_number(&self) -> u64 {
        self.lumi.as_ref().map_or(0, |lumi| lumi.number)
    }

    /// That of the event which has just been read.
    #[inline]
    pub fn open_lumi(&self) -> &Arc<Period> {
        self.lumi.as_ref().expect("an event has been read")
    }

    /// Puts this job's next event in `into`, which is empty, if one comes soon. The event is in the
    /// luminosity block that `lumi` then is. Returns false at the end.
    #[inline(always)]
    pub fn read(&mut self, into: &mut Option<InputEvent>) -> Result<bool> {
        for _ in 0..STEPS_AT_ONCE {
            if self.cursor.is_at_limit() {
                return Ok(false);
            }
            let (position, sequence) = (self.cursor.position, self.sequence);
            // The event is completed where it will stay, since other streams may be waiting.
            let payload = match self.replayed {
                Some(0) => return Ok(false),
                Some(kept) => erase_item((position % kept as u64) as usize),
                None => erase_item(()),
            };
            let header = Header { id: EventId::default(), position };
            put(into, Some(InputEvent { payload, header, sequence }));
            let outcome = self.complete(into.as_mut().expect("it has just been put there"));
            if let Ok(Step::Event) = outcome {
                break;
            }
            *into = None;
            if let Step::End = outcome? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives `event` its item and its id. It is a [`Step::Event`] only if it is one of the job's.
    #[inline(always)]
    fn complete(&mut self, event: &mut InputEvent) -> Result<Step> {
        if self.replayed.is_none() {
            match self.cursor.step(&mut *self.source, &mut event.payload)? {
                Step::Event => {}
                other => return Ok(other),
            }
        }
        let id = &mut event.header.id;
        if !self.cursor.choose(id)? {
            return Ok(Step::Moved);
        }
        let at = LumiId { run: id.run, lumi: id.lumi };
        if self.lumi.as_ref().is_none_or(|lumi| lumi.at() != at) {
            self.enter_lumi(at);
        }
        self.sequence += 1;
        Ok(Step::Event)
    }

    #[cold]
    fn enter_lumi(&mut self, at: LumiId) {
        self.lumi = Some(self.periods.open_lumi(at, self.lumi.as_deref(), self.sequence));
    }
}
