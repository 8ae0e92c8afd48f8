//! The source's reading instance, and where in the input it is.

use std::sync::Arc;

use super::numbering::identify;
use super::repeats::Repeats;
use crate::config::{Input, Process};
use crate::error::{Error, Result};
use crate::module::{Header, Instance, Item, Record};
use crate::product::spare::Keeping;
use crate::run::periods::{Period, Periods};

pub enum Payload {
    Read(Item),
    /// An index into the events that are kept for replay.
    Replayed(usize),
}

/// An event that has been read and has not started.
pub struct InputEvent {
    pub payload: Payload,
    pub header: Header,
    /// Its place among this job's events, from 0. Unlike the position, it has no gaps in a shard.
    pub sequence: u64,
}

pub(super) struct Reader {
    pub source: Box<dyn Instance>,
    input: Input,
    shard: Option<(u32, u32)>,
    last_position: Option<u64>,
    /// Under replay: how many events are kept.
    pub replayed: Option<usize>,
    /// Of the next event, in the whole input.
    pub position: u64,
    /// Of the next event of this shard.
    pub sequence: u64,
    /// That of the last event read. It stays open until the input has moved on or ended.
    pub lumi: Option<Arc<Period>>,
    periods: Arc<Periods>,
    repeats: Repeats,
    pub is_measuring: bool,
    pub has_ended: bool,
    /// Here because a job has one reader, for as long as it has events.
    _spares: Keeping,
}

impl Reader {
    pub fn new(
        source: Box<dyn Instance>,
        input: Input,
        process: &Process,
        periods: Arc<Periods>,
    ) -> Self {
        Self {
            source,
            input,
            shard: process.shard,
            last_position: process.last_position(),
            replayed: None,
            position: 0,
            sequence: 0,
            lumi: None,
            periods,
            repeats: Repeats::default(),
            is_measuring: false,
            has_ended: false,
            _spares: Keeping::new(),
        }
    }

    pub fn input(&self) -> &Input {
        &self.input
    }

    /// Whether `process.events` have been read.
    #[inline]
    pub fn is_at_limit(&self) -> bool {
        self.last_position.is_some_and(|last| self.position >= last)
    }

    /// This shard's next event. It is in the luminosity block that `lumi` then is.
    #[inline]
    pub fn read(&mut self) -> Result<Option<InputEvent>> {
        while !self.is_at_limit() {
            let position = self.position;
            let (payload, number, lumi) = match self.replayed {
                Some(0) => break,
                Some(kept) => (Payload::Replayed((position % kept as u64) as usize), None, None),
                None => match Error::catch(|| self.source.read())? {
                    Some(Record { item, number, lumi }) => (Payload::Read(item), number, lumi),
                    None => break,
                },
            };
            self.position += 1;
            // Before the split into shards, which would part an event from its repeat.
            if number.is_some() && !self.input.renumber {
                self.repeats.note(identify(&self.input, position, number, lumi)?, position);
            }
            if self
                .shard
                .is_some_and(|(index, count)| position % u64::from(count) != u64::from(index))
            {
                continue;
            }
            let header = Header { id: identify(&self.input, position, number, lumi)?, position };
            let at = header.id.lumi_id();
            if self.lumi.as_ref().is_none_or(|lumi| lumi.at() != at) {
                self.lumi = Some(self.periods.open_lumi(at, self.lumi.as_deref(), self.sequence));
            }
            self.sequence += 1;
            return Ok(Some(InputEvent { payload, header, sequence: self.sequence - 1 }));
        }
        Ok(None)
    }
}
