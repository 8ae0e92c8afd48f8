//! Looking at the host's memory before many more streams get an event at once.
//!
//! Streams that wait for a thread or for input hold no event, so a job can have far more of them than
//! its memory has room for. One stall then fills them all, between two of the tuner's looks.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::host;

/// It does nothing until it is told to [`watch`](Self::watch).
pub struct Crowding {
    /// So many streams may carry an event before memory is looked at.
    trusted: CachePadded<AtomicUsize>,
    least_free: AtomicU64,
    /// Other workers that are beyond `trusted` wait for the one that is looking.
    looking: Mutex<()>,
    has_seen_shortage: AtomicBool,
}

/// Up to half of the memory has gone with so many streams `busy`. These leave a quarter of it.
fn still_fitting(busy: usize) -> usize {
    busy + busy / 2 + 1
}

impl Crowding {
    pub fn new() -> Self {
        Self {
            trusted: AtomicUsize::new(usize::MAX).into(),
            least_free: 0.into(),
            looking: Mutex::default(),
            has_seen_shortage: false.into(),
        }
    }

    /// Memory is short below `least_free` bytes. It is not, with so many streams `busy`, and would not
    /// be with so many `times` as many.
    pub fn watch(&self, least_free: u64, busy: usize, times: usize) {
        self.least_free.store(least_free, Relaxed);
        self.trusted.store(still_fitting(busy).max(busy.max(1).saturating_mul(times)), Relaxed);
    }

    pub fn stop_watching(&self) {
        self.trusted.store(usize::MAX, Relaxed);
    }

    pub fn has_seen_shortage(&self) -> bool {
        self.has_seen_shortage.load(Relaxed)
    }

    /// Whether memory is too short for one more stream beside those that are `busy`.
    #[inline]
    pub(super) fn is_short(&self, busy: impl FnOnce() -> usize) -> bool {
        let trusted = self.trusted.load(Relaxed);
        trusted != usize::MAX && self.look_beyond(trusted, busy())
    }

    #[inline(never)]
    fn look_beyond(&self, trusted: usize, busy: usize) -> bool {
        if busy < trusted {
            return false;
        }
        let _looking = self.looking.lock();
        if busy >= self.trusted.load(Relaxed) && !self.has_seen_shortage() {
            match host::available_bytes() < self.least_free.load(Relaxed) {
                true => self.has_seen_shortage.store(true, Relaxed),
                false => _ = self.trusted.fetch_max(still_fitting(busy), Relaxed),
            }
        }
        self.has_seen_shortage()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_looked_at_only_beyond_the_streams_that_are_known_to_fit() {
        let first_short = |busy, times| {
            let crowding = Crowding::new();
            assert!(!crowding.is_short(|| 1000));
            crowding.watch(u64::MAX, busy, times);
            (0..).find(|&busy| crowding.is_short(|| busy)).unwrap()
        };
        assert_eq!([first_short(20, 0), first_short(20, 4), first_short(0, 4)], [31, 80, 4]);
    }

    #[test]
    fn a_look_that_finds_room_lets_half_as_many_again_begin() {
        let crowding = Crowding::new();
        crowding.watch(0, 2, 0);
        assert!(!crowding.is_short(|| 20));
        crowding.least_free.store(u64::MAX, Relaxed);
        assert!(!crowding.is_short(|| 30) && !crowding.has_seen_shortage());
        assert!(crowding.is_short(|| 31) && crowding.has_seen_shortage());
    }
}
