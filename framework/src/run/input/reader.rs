//! The source's reading instance, and the events and luminosity blocks that it gives the job.

use std::sync::Arc;

use super::backlog::put;
use super::cursor::{Cursor, Step};
use super::event::{InputEvent, KeptIndex};
use super::hand::{Group, Hand};
use crate::error::{Error, Result};
use crate::id::{EventId, LumiId};
use crate::module::{Header, Instance, Item, Record, erase_item};
use crate::product::spare::Keeping;
use crate::run::periods::{Period, Periods};

/// After passing over so many events and pieces, the reader lets the job do something else, or stop.
const STEPS_AT_ONCE: usize = 256;
/// A source is asked for no more events at once, so that their records stay in the cache.
const LONGEST_STRETCH: usize = 2048;

pub(super) struct Reader {
    pub source: Box<dyn Instance>,
    pub cursor: Cursor,
    /// Under replay: the events that are kept.
    pub replayed: Option<Arc<[Item]>>,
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
            let payload = match self.replayed.as_deref() {
                Some([]) => return Ok(false),
                Some(kept) => erase_item(KeptIndex((position % kept.len() as u64) as usize)),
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

    /// Gives `hand` the job's next events, if some come soon. Returns false at the end.
    pub fn deal(&mut self, hand: &mut Hand) -> Result<bool> {
        while hand.wants_more() {
            let mut first = None;
            let goes_on = self.read(&mut first)?;
            let Some(first) = first else { return Ok(goes_on) };
            Error::catch(|| self.deal_stretch(first, hand))?;
        }
        Ok(true)
    }

    /// Gives `hand` an event that has just been read, and the job's others of the same stretch.
    fn deal_stretch(&mut self, first: InputEvent, hand: &mut Hand) -> Result {
        let (kept, room) = (self.replayed.clone(), hand.room().min(LONGEST_STRETCH));
        let (mut records, mut distances) = (Vec::with_capacity(room), Vec::new());
        let source = self.source.as_bulk_source();
        let item = match kept.as_deref() {
            None => {
                source.read_more(room - 1, &mut records);
                &first.payload
            }
            Some(kept) => {
                let kept = &kept[(first.header.position % kept.len() as u64) as usize..];
                let distance = |other| source.distance(&kept[0], other);
                distances.extend(kept[1..].iter().take(room - 1).map_while(distance));
                records.resize_with(distances.len(), || Record::new(()));
                &kept[0]
            }
        };
        let count = records.len() + 1;
        let (mut group, mut start) = (self.begin_group(item, 0, first.sequence, count), 0);
        let mut at = first.header.id.lumi_id();
        group.later.push(0);
        group.headers.push(first.header);
        for (index, Record { number, lumi, .. }) in records.into_iter().enumerate() {
            if self.cursor.is_at_limit() {
                break;
            }
            let (position, mut id) = (self.cursor.position, EventId::default());
            if !self.cursor.choose_numbered(number, lumi, &mut id)? {
                continue;
            }
            let later = distances.get(index).copied().unwrap_or(index as u32 + 1);
            if id.lumi_id() != at {
                (at, start) = (id.lumi_id(), later);
                self.enter_lumi(at);
                let next = self.begin_group(item, later, self.sequence, count - index);
                hand.push(std::mem::replace(&mut group, next));
            }
            self.sequence += 1;
            group.later.push(later - start);
            group.headers.push(Header { id, position });
        }
        hand.push(group);
        Ok(())
    }

    /// For the event so many `later` than `first`, in the open block.
    #[cold]
    fn begin_group(&mut self, first: &Item, later: u32, sequence: u64, room: usize) -> Group {
        let item = self.source.as_bulk_source().item_after(first, later);
        Group::new(item, self.open_lumi().clone(), sequence, room)
    }

    #[cold]
    fn enter_lumi(&mut self, at: LumiId) {
        self.lumi = Some(self.periods.open_lumi(at, self.lumi.as_deref(), self.sequence));
    }
}
