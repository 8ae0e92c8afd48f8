//! Noticing events that are large only for a moment, which the memory at one moment does not show.
//!
//! Added streams all begin at once, so such events make the process's memory surge, and about twice as
//! much each time that the streams are doubled. A surge of any other cause must not cost streams.

use std::ops::RangeInclusive;

use crate::host::Taken;

/// How much larger than the last a surge is, if the added streams have made it.
const IN_STEP: RangeInclusive<f64> = 1.3..=4.0;

pub(super) struct Surges {
    /// The most that events may take.
    share: u64,
    /// The most streams that have been measured.
    streams: usize,
    /// The furthest that the peak has been above the memory at the end of a measurement.
    largest: u64,
    /// How often more streams have brought a surge that is in step, and not too small to tell.
    rises: u32,
    most_streams: usize,
}

impl Surges {
    pub fn new(share: u64) -> Self {
        Self { share, streams: 0, largest: 0, rises: 0, most_streams: usize::MAX }
    }

    /// Comes after each measurement, which had so many `streams`. Returns how many there may be.
    pub fn most_streams(&mut self, streams: usize, taken: &Taken) -> usize {
        let surge = taken.most - taken.now;
        let is_in_step = IN_STEP.contains(&(surge as f64 / self.largest as f64));
        if streams > self.streams && is_in_step && surge > self.share / 8 {
            self.rises += 1;
            // One rise may be chance.
            if self.rises >= 2 && surge > self.share / 2 {
                self.most_streams = streams;
            }
        }
        (self.streams, self.largest) = (self.streams.max(streams), self.largest.max(surge));
        self.most_streams
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The streams double from two on, as long as they may. Each time has its memory and its peak.
    fn bound(measurements: impl IntoIterator<Item = (u64, u64)>) -> Option<usize> {
        let mut surges = Surges::new(240);
        (1..).zip(measurements).find_map(|(doublings, (now, most))| {
            Some(surges.most_streams(1 << doublings, &Taken { now, most }))
                .filter(|&most| most != usize::MAX)
        })
    }

    #[test]
    fn surges_that_grow_with_the_streams_bound_them() {
        for (peaks, streams) in
            [([40, 80, 160, 320], 8), ([80, 80, 160, 320], 16), ([80, 160, 160, 320], 16)]
        {
            assert_eq!(bound(peaks.map(|peak| (0, peak))), Some(streams));
        }
    }

    #[test]
    fn other_surges_and_lasting_memory_do_not() {
        for peaks in [[300; 4], [100, 200, 200, 200], [1, 2, 100, 200], [10, 20, 40, 80]] {
            assert_eq!(bound(peaks.map(|peak| (0, peak))), None, "{peaks:?}");
        }
        assert_eq!(bound([20, 40, 80, 160].map(|cache| (cache, cache + 150))), None);
    }

    #[test]
    fn nor_do_surges_at_a_setting_that_is_not_new() {
        let mut surges = Surges::new(240);
        for most in [40, 80, 160, 320] {
            assert_eq!(surges.most_streams(8, &Taken { now: 0, most }), usize::MAX);
        }
    }
}
