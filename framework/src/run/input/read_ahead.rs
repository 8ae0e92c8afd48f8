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
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::reader::InputEvent;
use crate::run::periods::Period;

/// A stream reads as many events as it would run in this time, up to [`MOST_AT_ONCE`].
const TIME_AHEAD: Duration = Duration::from_micros(100);
const MOST_AT_ONCE: u64 = 64;
/// Reading ahead that takes this long has waited for something.
const SLOW_READING: Duration = Duration::from_millis(2);
/// The events read one at a time after that. It grows eightfold whenever the next try is slow too.
const FIRST_PAUSE: u64 = 64;

/// How many events to read at once. It belongs to whoever holds the reader.
pub(super) struct Pace {
    is_useful: bool,
    paused_for: u64,
    next_pause: u64,
}

impl Pace {
    /// Reading ahead `is_useful` only if several streams can want the reader at once. That is also
    /// what it takes to run a backlog whose own stream is stuck in `read`.
    pub fn new(is_useful: bool) -> Self {
        Self { is_useful, paused_for: 0, next_pause: FIRST_PAUSE }
    }

    /// For a stream whose last event took so long.
    #[inline]
    pub fn events_at_once(&mut self, last_took: Duration) -> u64 {
        if !self.is_useful || last_took > TIME_AHEAD {
            return 1;
        }
        if self.paused_for > 0 {
            self.paused_for -= 1;
            return 1;
        }
        (TIME_AHEAD.as_nanos() as u64 / (last_took.as_nanos() as u64).max(1)).min(MOST_AT_ONCE)
    }

    pub fn note_reading_ahead(&mut self, took: Duration) {
        if took < SLOW_READING {
            self.next_pause = FIRST_PAUSE;
        } else {
            (self.paused_for, self.next_pause) =
                (self.next_pause, self.next_pause.saturating_mul(8));
        }
    }
}

#[derive(Default)]
struct Backlog {
    events: VecDeque<InputEvent>,
    /// The one that all of them are in. An empty backlog must not keep it open.
    lumi: Option<Arc<Period>>,
    /// The sequence number of the event that was first at the supervisor's last look.
    last_seen: Option<u64>,
}

/// An event, with its luminosity block unless the taker is in that already.
pub(super) type Taken = (InputEvent, Option<Arc<Period>>);

pub(super) struct Backlogs {
    /// By stream.
    own: Box<[CachePadded<Mutex<Backlog>>]>,
    /// In the order of their luminosity blocks.
    reclaimed: Mutex<VecDeque<(InputEvent, Arc<Period>)>>,
    /// The length of `reclaimed`, which spares streams the lock.
    reclaimed_count: CachePadded<AtomicUsize>,
}

impl Backlogs {
    pub fn new(streams: usize) -> Self {
        let own = (0..streams).map(|_| CachePadded::default()).collect();
        Self { own, reclaimed: Mutex::default(), reclaimed_count: CachePadded::default() }
    }

    /// Returns the backlog's length.
    #[inline]
    pub fn push(&self, stream: u32, event: InputEvent, lumi: &Arc<Period>) -> u64 {
        let mut backlog = self.own[stream as usize].lock();
        backlog.lumi.get_or_insert_with(|| lumi.clone());
        backlog.events.push_back(event);
        backlog.events.len() as u64
    }

    /// The next of a stream's own events, and whether more follow. It is in block number `current`.
    #[inline]
    pub fn pop(&self, stream: u32, current: u64) -> Option<(Taken, bool)> {
        let mut backlog = self.own[stream as usize].lock();
        let event = backlog.events.pop_front()?;
        let lumi = backlog.lumi.as_ref().filter(|lumi| lumi.number != current).cloned();
        let has_more = !backlog.events.is_empty();
        if !has_more {
            backlog.lumi = None;
        }
        Some(((event, lumi), has_more))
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
        self.own.iter().for_each(|backlog| self.reclaim(&mut backlog.lock()));
    }

    /// Reclaims those whose first event is the same as at the last call.
    pub fn reclaim_stuck(&self) {
        for backlog in &self.own {
            let mut backlog = backlog.lock();
            let first = backlog.events.front().map(|event| event.sequence);
            if std::mem::replace(&mut backlog.last_seen, first) == first {
                self.reclaim(&mut backlog);
            }
        }
    }

    /// Under the backlog's lock, so that whoever finds it empty then finds its events reclaimed.
    fn reclaim(&self, backlog: &mut Backlog) {
        if let Some(lumi) = backlog.lumi.take() {
            self.push_reclaimed(backlog.events.drain(..), &lumi);
        }
    }
}
