//! Reading tiny events several at a time, without letting any of them be stranded.
//!
//! Streams would otherwise spend their time contending for the reader. What a stream has read ahead
//! is its *backlog*. But the next `read` may wait for the answer to an event in that backlog, or its
//! events may turn out to be slow. So backlogs are *reclaimed* into a queue that all streams look at
//! before they read:
//!
//! - by the supervisor, when one has not moved since its last look;
//! - at the end of the input;
//! - when the input enters another luminosity block, so that no stream ever goes back to an old one.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::backlog::Backlog;
use super::event::InputEvent;
use crate::run::observe::TINY_EVENT;
use crate::run::periods::Period;

/// A stream reads as many events as it would run in this time, up to a limit.
const TIME_AHEAD: Duration = Duration::from_micros(100);
/// The limit is as many as the source reads in that time, within this range. So many events are held
/// only if there is next to nothing in them.
const LIMITS: RangeInclusive<u64> = 64..=512;
/// Reading ahead that takes this long has waited for something.
const SLOW_READING: Duration = Duration::from_millis(2);
/// The events read one at a time after that. It grows eightfold whenever the next try is slow too.
const FIRST_PAUSE: u64 = 64;

/// How many events to read at once. It belongs to whoever holds the reader.
pub(super) struct Pace {
    /// Several streams can want the reader at once.
    pub is_shared: bool,
    never_waits: bool,
    limit: u64,
    paused_for: u64,
    next_pause: u64,
}

impl Pace {
    /// Unless the reader `is_shared`, nobody could run a backlog whose own stream is stuck in `read`.
    /// Then only an input that `never_waits` is read ahead, and only for tiny events.
    pub fn new(is_shared: bool, never_waits: bool) -> Self {
        Self {
            is_shared,
            never_waits,
            limit: *LIMITS.start(),
            paused_for: 0,
            next_pause: FIRST_PAUSE,
        }
    }

    /// For a stream whose last event took so long.
    #[inline]
    pub fn events_at_once(&mut self, last_took: Duration) -> u64 {
        let is_useful = self.is_shared || self.never_waits && last_took < TINY_EVENT;
        if !is_useful || last_took > TIME_AHEAD {
            return 1;
        }
        if self.paused_for > 0 {
            self.paused_for -= 1;
            return 1;
        }
        (TIME_AHEAD.as_nanos() as u64 / (last_took.as_nanos() as u64).max(1)).min(self.limit)
    }

    pub fn note_reading_ahead(&mut self, events: u64, took: Duration) {
        let in_time = events * TIME_AHEAD.as_nanos() as u64 / (took.as_nanos() as u64).max(1);
        self.limit = in_time.clamp(*LIMITS.start(), *LIMITS.end());
        if took < SLOW_READING {
            self.next_pause = FIRST_PAUSE;
        } else {
            (self.paused_for, self.next_pause) =
                (self.next_pause, self.next_pause.saturating_mul(8));
        }
    }
}

pub(super) type OwnBacklog = Backlog<InputEvent, Arc<Period>>;

/// An event, with its luminosity block unless the taker is in that already.
pub(super) type Taken = (InputEvent, Option<Arc<Period>>);

pub(super) struct Backlogs {
    /// By stream.
    own: Box<[CachePadded<OwnBacklog>]>,
    /// Streams from this one on have never had a backlog. Most spare streams never do.
    used: AtomicUsize,
    /// In the order of their luminosity blocks.
    reclaimed: Mutex<VecDeque<(InputEvent, Arc<Period>)>>,
    /// The length of `reclaimed`, which spares streams the lock.
    reclaimed_count: CachePadded<AtomicUsize>,
}

impl Backlogs {
    pub fn new(streams: usize) -> Self {
        let own = (0..streams).map(|_| Backlog::new().into()).collect();
        Self {
            own,
            used: 0.into(),
            reclaimed: Mutex::default(),
            reclaimed_count: CachePadded::default(),
        }
    }

    #[inline]
    pub fn of(&self, stream: u32) -> &OwnBacklog {
        &self.own[stream as usize]
    }

    /// The caller holds the reader.
    pub fn to_fill(&self, stream: u32) -> &OwnBacklog {
        if stream as usize >= self.used.load(Relaxed) {
            self.used.store(stream as usize + 1, Relaxed);
        }
        self.of(stream)
    }

    #[inline]
    pub fn has_reclaimed(&self) -> bool {
        self.reclaimed_count.load(Relaxed) > 0
    }

    #[inline]
    pub fn pop_reclaimed(&self, current: u64) -> Option<Taken> {
        if !self.has_reclaimed() {
            return None;
        }
        let mut reclaimed = self.reclaimed.lock();
        let (event, lumi) = reclaimed.pop_front()?;
        self.reclaimed_count.store(reclaimed.len(), Relaxed);
        drop(reclaimed);
        Some((event, Some(lumi).filter(|lumi| lumi.number != current)))
    }

    /// Puts events behind those that have been reclaimed.
    pub fn push_reclaimed(&self, events: impl IntoIterator<Item = InputEvent>, lumi: &Arc<Period>) {
        let mut reclaimed = self.reclaimed.lock();
        reclaimed.extend(events.into_iter().map(|event| (event, lumi.clone())));
        self.reclaimed_count.store(reclaimed.len(), Relaxed);
    }

    pub fn reclaim_all(&self) {
        self.reclaim(false);
    }

    /// Reclaims those whose first event is the same as at the last call.
    pub fn reclaim_stuck(&self) {
        self.reclaim(true);
    }

    fn reclaim(&self, only_if_stuck: bool) {
        for backlog in &self.own[..self.used.load(Relaxed)] {
            backlog.take_all(only_if_stuck, |events, lumi| self.push_reclaimed(events, lumi));
        }
    }
}
