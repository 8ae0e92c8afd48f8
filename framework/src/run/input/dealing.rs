//! How many events a stream is dealt at a time.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::module::bulk::Gathering;

/// The most events in a hand, unless a module wants many.
pub const USUAL_HAND: usize = 1024;
pub const LARGEST_HAND: usize = 1 << 18;
/// Streams then seldom meet at the reader, and end at about one time.
const USUAL_TIMES: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_millis(4);
/// A call of Awkward takes milliseconds with no events at all, and a job should still stop promptly.
const LONG_TIMES: RangeInclusive<Duration> = Duration::from_millis(500)..=Duration::from_secs(2);
/// The streams' first hands have so many events together, until it is known how slow a module is.
const FIRST_LONG_CALL: usize = 512;

pub struct Dealing {
    sizes: RangeInclusive<usize>,
    pub first_size: usize,
    /// How long a hand should take.
    times: RangeInclusive<Duration>,
    /// A hand is at most so many times as large, or as small, as the last.
    most_change: f64,
    /// Whether some module [gathers](Gathering) events.
    pub gathers: bool,
}

impl Dealing {
    pub fn new(gatherings: impl Iterator<Item = Gathering>, streams: usize) -> Self {
        let (mut wants_few, mut largest_call) = (false, None::<usize>);
        for gathering in gatherings {
            match gathering {
                Gathering::Few => wants_few = true,
                Gathering::Many(events) => {
                    largest_call = Some(largest_call.map_or(events, |other| other.min(events)));
                }
            }
        }
        let Some(call) = largest_call else {
            let first_size = if wants_few { 1 } else { 64 };
            let (sizes, times) = (first_size..=USUAL_HAND, USUAL_TIMES);
            return Self { sizes, first_size, times, most_change: 2.0, gathers: wants_few };
        };
        // Half of the streams are in a call while the others make the next one's inputs.
        let most = (call / streams.div_ceil(2)).max(USUAL_HAND).min(call).clamp(1, LARGEST_HAND);
        let first_size = if wants_few { 1 } else { (FIRST_LONG_CALL / streams).clamp(1, most) };
        Self { sizes: 1..=most, first_size, times: LONG_TIMES, most_change: 64.0, gathers: true }
    }

    /// After a hand of that `size`, which `took` so long.
    pub fn next_size(&self, size: usize, took: Duration) -> usize {
        if self.times.contains(&took) {
            return size;
        }
        // It aims at the middle of the times.
        let change = (*self.times.end() / 2).div_duration_f64(took);
        let size = size as f64 * change.clamp(1.0 / self.most_change, self.most_change);
        (size as usize).clamp(*self.sizes.start(), *self.sizes.end())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes of a stream's first hands, if an event takes so long.
    fn sizes(gatherings: &[Gathering], streams: usize, micros: f64) -> Vec<usize> {
        let dealing = Dealing::new(gatherings.iter().copied(), streams);
        let took = |size| Duration::from_secs_f64(size as f64 * micros / 1e6);
        let next = |&size: &usize| Some(dealing.next_size(size, took(size)));
        std::iter::successors(Some(dealing.first_size), next).take(4).collect()
    }

    #[test]
    fn hands_grow_as_far_as_the_modules_want_and_their_speed_allows() {
        let many = Gathering::Many(250_000);
        assert_eq!(sizes(&[], 2, 0.1), [64, 128, 256, 512]);
        assert_eq!(sizes(&[Gathering::Few], 2, 5000.0), [1; 4]);
        assert_eq!(sizes(&[many], 2, 0.1), [256, 16_384, 250_000, 250_000]);
        assert_eq!(sizes(&[many], 16, 0.1), [32, 2048, 31_250, 31_250]);
        assert_eq!(sizes(&[many, Gathering::Many(10)], 2, 0.1), [10; 4]);
        assert_eq!(sizes(&[many], 2, 62_500.0), [256, 16, 16, 16]);
    }
}
