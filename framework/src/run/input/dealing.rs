//! How many events a stream is dealt at a time.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::module::bulk::Gathering;

/// The most events in a hand, unless a module wants many.
pub const USUAL_HAND: usize = 1024;
pub const LARGEST_HAND: usize = 1 << 18;
/// Streams then seldom meet at the reader, and end at about one time.
const USUAL_TIMES: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_millis(4);
/// A call of Awkward takes milliseconds with no events at all.
const LONG_TIMES: RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_millis(400);

pub struct Dealing {
    sizes: RangeInclusive<usize>,
    /// How long a hand should take.
    times: RangeInclusive<Duration>,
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
            let sizes = if wants_few { 1 } else { 64 }..=USUAL_HAND;
            return Self { sizes, times: USUAL_TIMES, gathers: wants_few };
        };
        // Half of the streams are in a call while the others make the next one's inputs.
        let most = (call / streams.div_ceil(2)).max(USUAL_HAND).min(call).clamp(1, LARGEST_HAND);
        Self { sizes: if wants_few { 1 } else { most }..=most, times: LONG_TIMES, gathers: true }
    }

    pub fn first_size(&self) -> usize {
        *self.sizes.start()
    }

    /// After a hand of that `size`, which `took` so long.
    pub fn next_size(&self, size: usize, took: Duration) -> usize {
        let size = if took < *self.times.start() {
            size * 2
        } else if took > *self.times.end() {
            size / 2
        } else {
            size
        };
        size.clamp(*self.sizes.start(), *self.sizes.end())
    }
}
