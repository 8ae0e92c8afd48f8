//! The source's reading instance, and where in the input it is.

use std::sync::Arc;

use super::backlog::put;
use super::numbering::identify;
use super::repeats::Repeats;
use crate::config::{Input, Process};
use crate::error::{Error, Result};
use crate::id::{EventId, LumiId};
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
    /// While the job has this, large vectors are kept for later events and not freed.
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

    /// Whether `process.events` have been read.
    #[inline]
    pub fn is_at_limit(&self) -> bool {
        self.last_position.is_some_and(|last| self.position >= last)
    }

    /// Puts this shard's next event in `into`, which is empty, and stays so at the end or after an
    /// error. The event is in the luminosity block that `lumi` then is.
    #[inline(always)]
    pub fn read(&mut self, into: &mut Option<InputEvent>) -> Result {
        while !self.is_at_limit() {
            let (position, sequence) = (self.position, self.sequence);
            // The event is completed where it will stay, since other streams may be waiting.
            let mut begin = |payload| {
                let header = Header { id: EventId::default(), position };
                put(into, Some(InputEvent { payload, header, sequence }));
            };
            let (mut number, mut lumi) = (None, None);
            match self.replayed {
                Some(0) => {}
                Some(kept) => begin(Payload::Replayed((position % kept as u64) as usize)),
                None => Error::catch(|| match self.source.read() {
                    Ok(Some(Record { item, number: given, lumi: block })) => {
                        (number, lumi) =
                            (given, block.map(|it| LumiId { run: it.run, lumi: it.lumi }));
                        begin(Payload::Read(item));
                        Ok(())
                    }
                    Ok(None) => Ok(()),
                    Err(error) => Err(error),
                })?,
            }
            let Some(event) = into else { break };
            match self.identify(&mut event.header, number, lumi) {
                Ok(true) => break,
                Ok(false) => *into = None,
                Err(error) => {
                    *into = None;
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    /// Counts an event, and returns whether it is this shard's. If so, it gets its id.
    #[inline(always)]
    fn identify(
        &mut self,
        header: &mut Header,
        number: Option<u64>,
        lumi: Option<LumiId>,
    ) -> Result<bool> {
        let position = self.position;
        self.position += 1;
        // Before the split into shards, which would part an event from its repeat.
        if number.is_some() && !self.input.renumber {
            self.repeats.note(identify(&self.input, position, number, lumi)?, position);
        }
        if self.shard.is_some_and(|(index, count)| position % u64::from(count) != u64::from(index))
        {
            return Ok(false);
        }
        let EventId { run, lumi, event } = identify(&self.input, position, number, lumi)?;
        header.id = EventId { run, lumi, event };
        let at = LumiId { run, lumi };
        if self.lumi.as_ref().is_none_or(|lumi| lumi.at() != at) {
            self.enter_lumi(at);
        }
        self.sequence += 1;
        Ok(true)
    }

    #[cold]
    fn enter_lumi(&mut self, at: LumiId) {
        self.lumi = Some(self.periods.open_lumi(at, self.lumi.as_deref(), self.sequence));
    }
}
