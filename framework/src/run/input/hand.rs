//! The events that a stream has been dealt, to run them together.
//!
//! Most are *settled* without ever being on the stream. The others then go the usual way, in order.
//! The last always does, and carries the hand's one place in the admission.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::reader::InputEvent;
use crate::run::periods::Period;

/// How many events a hand has.
pub const HAND_SIZES: RangeInclusive<usize> = 64..=1024;
/// A hand should take this long: streams then seldom meet at the reader, and end at about one time.
const HAND_TIMES: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_millis(4);

/// What an event stands for, beside itself.
#[derive(Clone, Copy)]
pub struct Share {
    /// So many events straight before it have been settled, and ordered outputs must not wait for them.
    pub settled_before: u32,
    /// Whether its end makes room for the input to read more.
    pub holds_place: bool,
}

impl Share {
    /// That of an event which was read by itself.
    pub const OWN: Self = Self { settled_before: 0, holds_place: true };
}

pub struct Hand {
    /// Those that have not been looked at.
    fresh: VecDeque<InputEvent>,
    /// Their luminosity blocks, each with the sequence number of its first event.
    lumis: VecDeque<(u64, Arc<Period>)>,
    /// Those that could not be settled. They come before the fresh ones, and are of the stream's block.
    left: VecDeque<InputEvent>,
    /// That of the first event which no [`Share`] has stood for.
    next_sequence: u64,
    size: usize,
    dealt: Instant,
    /// Whether its stream has entered another block for it.
    pub has_changed_lumi: bool,
}

impl Hand {
    pub(super) fn new(size: usize, next_sequence: u64, dealt: Instant) -> Self {
        let (fresh, lumis, left) =
            (VecDeque::with_capacity(size), VecDeque::new(), VecDeque::new());
        Self { fresh, lumis, left, next_sequence, size, dealt, has_changed_lumi: false }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, event: InputEvent, lumi: &Arc<Period>) {
        if self.lumis.back().is_none_or(|(_, last)| !Arc::ptr_eq(last, lumi)) {
            self.lumis.push_back((event.sequence, lumi.clone()));
        }
        self.fresh.push_back(event);
    }

    pub fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.left.is_empty()
    }

    /// The next event that has to go the usual way, unless fresh ones have to be looked at first.
    pub fn take_left(&mut self) -> Option<(InputEvent, Share)> {
        let event = self.left.pop_front()?;
        let first = std::mem::replace(&mut self.next_sequence, event.sequence + 1);
        let settled_before = (event.sequence - first) as u32;
        Some((event, Share { settled_before, holds_place: self.is_empty() }))
    }

    /// The next fresh events that are of one block, and that block.
    pub fn next_block(&mut self) -> (&[InputEvent], &Arc<Period>) {
        let first = self.fresh[0].sequence;
        while self.lumis.get(1).is_some_and(|(start, _)| *start <= first) {
            self.lumis.pop_front();
        }
        let count = self.lumis.get(1).map_or(self.fresh.len(), |(end, _)| (end - first) as usize);
        (&self.fresh.make_contiguous()[..count], &self.lumis[0].1)
    }

    /// How many of the fresh events may be settled.
    pub fn most_settled(&self) -> usize {
        self.fresh.len() - 1
    }

    /// The next `count` fresh events have been looked at.
    pub fn sort_out(&mut self, count: usize, is_settled: impl Fn(usize) -> bool) {
        let events = self.fresh.drain(..count).enumerate();
        self.left.extend(events.filter(|(at, _)| !is_settled(*at)).map(|(_, event)| event));
    }

    /// For a job that has failed: drops the fresh events but the last, which will stand for them.
    pub fn give_up(&mut self) {
        self.fresh.drain(..self.most_settled());
    }

    /// Once it is used up: the size of the stream's next.
    pub fn next_size(&self) -> usize {
        let took = self.dealt.elapsed();
        let size = if took < *HAND_TIMES.start() {
            self.size * 2
        } else if took > *HAND_TIMES.end() {
            self.size / 2
        } else {
            self.size
        };
        size.clamp(*HAND_SIZES.start(), *HAND_SIZES.end())
    }
}
