//! Which streams take events, and which rest.
//!
//! Only their number is chosen. The last streams rest first, so a setting that comes again finds the
//! graphs that it built. But a resting stream's instances are still inside a luminosity block, and
//! would keep it open. So a stream that has reached a later block changes places with it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::run::status::Status;

/// In place of a block's number, for a stream that is in none.
const NO_BLOCK: u64 = u64::MAX;

/// What a stream between events is to do.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Duty {
    Work,
    /// It is in the roster's queue, and the caller has to post the stream that relieves it, if any.
    Rest(Option<u32>),
    /// It has to close, as at the end of the input.
    Close,
}

struct State {
    working: usize,
    wanted: usize,
    /// The most streams that may stay open.
    kept: usize,
    /// Each with the number of the block that it is in.
    resting: BTreeSet<(u64, u32)>,
    /// The streams that have never been posted. They do not count as open.
    unused: Range<u32>,
    /// A stream has seen the end of the input.
    is_closed: bool,
}

pub struct Roster {
    first: usize,
    state: Mutex<State>,
    /// A stream in an earlier block than this goes on working, which spares nearly all the lock.
    asks_from_block: CachePadded<AtomicU64>,
    status: Arc<Status>,
}

impl Roster {
    /// The `first` streams work, and the others of `all` have not begun.
    pub fn new(first: usize, all: usize, status: Arc<Status>) -> Self {
        let (resting, unused) = (BTreeSet::new(), first as u32..all as u32);
        let state =
            State { working: first, wanted: first, kept: all, resting, unused, is_closed: false };
        let asks_from_block = AtomicU64::new(NO_BLOCK).into();
        Self { first, state: Mutex::new(state), asks_from_block, status }
    }

    /// Whether a stream in the block of this number, or zero, has to ask for its [`Duty`].
    #[inline]
    pub(super) fn concerns(&self, block: u64) -> bool {
        block >= self.asks_from_block.load(Relaxed)
    }

    pub(super) fn duty(&self, stream: u32, block: u64) -> Duty {
        let state = &mut *self.state.lock();
        if !state.is_closed && state.working > state.kept {
            state.working -= 1;
            self.publish(state);
            return Duty::Close;
        }
        let is_surplus = state.working > state.wanted && stream as usize >= state.wanted;
        let is_awaited = state.resting.first().is_some_and(|&(oldest, _)| oldest < block);
        if state.is_closed || !is_surplus && !is_awaited {
            return Duty::Work;
        }
        let relief = if is_surplus { None } else { state.resting.pop_first().map(|it| it.1) };
        state.working -= usize::from(is_surplus);
        state.resting.insert((if block == 0 { NO_BLOCK } else { block }, stream));
        self.publish(state);
        Duty::Rest(relief)
    }

    /// Has so many streams work, at least one. Returns those to post; others rest after their event.
    #[must_use]
    pub fn resize(&self, streams: usize) -> Vec<u32> {
        let state = &mut *self.state.lock();
        state.wanted = streams.min(state.kept);
        let mut woken = Vec::new();
        while !state.is_closed && state.working < state.wanted {
            // A stream that has yet to see the input's end is open, and so may open another.
            let mut begin = || state.unused.next().inspect(|_| self.status.open_one());
            let Some(stream) = state.resting.pop_first().map(|it| it.1).or_else(&mut begin) else {
                break;
            };
            woken.push(stream);
            state.working += 1;
        }
        self.publish(state);
        woken
    }

    /// Has as many streams close for good as were added to the first, so that their instances see no
    /// more events. Returns the streams to post.
    #[must_use]
    pub fn shed(&self) -> Vec<u32> {
        let (state, kept) = (&mut *self.state.lock(), self.first);
        state.wanted = state.wanted.min(kept);
        let resting = std::mem::take(&mut state.resting);
        (state.kept, state.working, state.unused) = (kept, state.working + resting.len(), 0..0);
        self.publish(state);
        resting.into_iter().map(|(_, stream)| stream).collect()
    }

    /// Whether more streams work than are wanted.
    pub fn has_surplus(&self) -> bool {
        self.concerns(0)
    }

    /// Comes before a stream closes at the end of the input. Returns the resting streams, which have to be posted to close too.
    #[must_use]
    pub(super) fn close(&self) -> Vec<u32> {
        let state = &mut *self.state.lock();
        state.is_closed = true;
        let resting = std::mem::take(&mut state.resting);
        self.publish(state);
        resting.into_iter().map(|(_, stream)| stream).collect()
    }

    fn publish(&self, state: &State) {
        let oldest = state.resting.first().map_or(NO_BLOCK, |&(block, _)| block);
        let is_too_many = state.working > state.wanted && !state.is_closed;
        self.asks_from_block.store(if is_too_many { 0 } else { oldest.saturating_add(1) }, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resting_stream_is_relieved_by_one_in_a_later_block() {
        let roster = Roster::new(2, 4, Arc::new(Status::new(2)));
        assert!(!roster.concerns(1));
        assert_eq!(roster.resize(9), [2, 3]);
        assert!(roster.resize(2).is_empty() && roster.concerns(0));
        assert_eq!([roster.duty(3, 0), roster.duty(2, 5)], [Duty::Rest(None), Duty::Rest(None)]);
        assert!(!roster.concerns(5) && roster.concerns(6));
        assert_eq!([roster.duty(0, 5), roster.duty(0, 6)], [Duty::Work, Duty::Rest(Some(2))]);
        assert!(!roster.concerns(6));
        assert_eq!(roster.close(), [0, 3]);
        assert!(roster.resize(4).is_empty() && roster.resize(1).is_empty());
        assert_eq!(roster.duty(1, 9), Duty::Work);
    }

    #[test]
    fn the_same_streams_work_whenever_a_number_comes_again() {
        let roster = Roster::new(2, 8, Arc::new(Status::new(2)));
        for order in [[0, 1, 2, 3, 4, 5], [4, 1, 5, 3, 0, 2]] {
            assert_eq!(roster.resize(6), [2, 3, 4, 5]);
            assert!(roster.resize(2).is_empty());
            assert_eq!(order.map(|it| roster.duty(it, 1) == Duty::Work), order.map(|it| it < 2));
            assert!(!roster.has_surplus());
        }
    }

    #[test]
    fn shed_streams_close_whether_they_work_or_rest() {
        let roster = Roster::new(1, 4, Arc::new(Status::new(1)));
        assert_eq!(roster.resize(3), [1, 2]);
        assert!(roster.resize(1).is_empty() && roster.duty(2, 1) == Duty::Rest(None));
        assert_eq!(roster.shed(), [2]);
        assert_eq!([0, 2, 1].map(|it| roster.duty(it, 1)), [Duty::Close, Duty::Close, Duty::Work]);
        assert!(!roster.has_surplus() && roster.close().is_empty());
    }

    #[test]
    fn a_worker_can_shed_streams_while_the_tuner_still_wants_them() {
        let roster = Roster::new(1, 4, Arc::new(Status::new(1)));
        assert_eq!(roster.resize(3), [1, 2]);
        assert!(roster.shed().is_empty() && roster.concerns(0));
        assert!(roster.resize(4).is_empty() && roster.shed().is_empty() && roster.concerns(0));
        assert_eq!([0, 2, 1].map(|it| roster.duty(it, 1)), [Duty::Close, Duty::Close, Duty::Work]);
    }
}
