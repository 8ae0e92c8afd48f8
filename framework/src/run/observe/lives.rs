//! How long events have lived, where the clock is read once for several.
//!
//! Reading it and recording the time is a fifth of a tiny event. So a stream that runs tiny events
//! straight after each other does that only for every few, which then share the time.

use std::time::{Duration, Instant};

/// The most events that end between two readings of the clock.
const MOST_UNCLOCKED: u32 = 15;
/// What an event takes at most, to be worth sparing the clock.
pub const TINY_EVENT: Duration = Duration::from_micros(2);

/// The events of a stream that have completed since the clock was last read for one.
#[derive(Clone, Copy, Default)]
pub struct Unclocked {
    count: u32,
    /// When the first of them began.
    since: Option<Instant>,
}

/// So many events that have run one after another, each for so long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lives {
    pub count: u32,
    pub began: Instant,
    pub each: Duration,
}

impl Lives {
    pub fn ended(&self) -> Instant {
        self.began + self.each * self.count
    }
}

impl Unclocked {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Adds an event if there is room, and the stream's last ones were tiny.
    #[inline]
    pub fn add(&mut self, began: Instant, last_took: Duration) -> bool {
        let is_added = self.count < MOST_UNCLOCKED && last_took < TINY_EVENT;
        if is_added {
            (self.count, self.since) = (self.count + 1, Some(began));
        }
        is_added
    }

    /// Takes their lives, given that they and `others` more events have ended by `now`. Time beyond
    /// what tiny events take is left for one event, so that a slow one shows in the longest latency.
    pub fn take(&mut self, now: Instant, others: u32, last_took: Duration) -> Option<Lives> {
        let Self { count, since } = std::mem::take(self);
        let mean = (now - since?) / (count + others);
        let each = if mean < TINY_EVENT { mean } else { last_took.min(mean) };
        Some(Lives { count: count + others - 1, began: since?, each })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiny_events_share_their_time_and_a_slow_one_keeps_its_own() {
        let (began, usual) = (Instant::now(), Duration::from_nanos(300));
        for (nanos, each) in [(8_000, 500), (5_000_000, 300)] {
            let mut unclocked = Unclocked::default();
            assert_eq!((0..99).filter(|_| unclocked.add(began, usual)).count(), 15);
            let lives = unclocked.take(began + Duration::from_nanos(nanos), 1, usual);
            assert_eq!(lives, Some(Lives { count: 15, began, each: Duration::from_nanos(each) }));
            assert!(unclocked.is_empty() && !unclocked.add(began, TINY_EVENT));
        }
    }
}
