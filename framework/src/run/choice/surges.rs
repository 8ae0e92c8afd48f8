//! The memory of events that are large only for a moment, which a look at one moment misses.
//!
//! Added streams all begin at once, so such events then raise the peak of the process's memory, and
//! by more each time that more streams are added.

use crate::host::Taken;

pub(super) struct Surges {
    /// The most streams that have been measured.
    streams: usize,
    peak: u64,
    /// The two largest rises of the peak, in bytes for each added stream, the lesser first.
    largest: [u64; 2],
}

impl Surges {
    pub fn new(at_first: &Taken) -> Self {
        Self { streams: 0, peak: at_first.most, largest: [0; 2] }
    }

    /// Comes after each measurement, which had so many `streams`.
    pub fn add(&mut self, streams: usize, taken: &Taken) {
        if streams > self.streams {
            // What the job still holds is no surge, and is counted anyway.
            let rise = taken.most.saturating_sub(self.peak.max(taken.now));
            self.largest[0] = self.largest[0].max(rise / (streams - self.streams) as u64);
            self.largest.sort_unstable();
            self.streams = streams;
        }
        self.peak = taken.most;
    }

    /// One rise alone may have another cause, such as a large file that is parsed once.
    pub fn of_stream(&self) -> u64 {
        self.largest[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each measurement has its streams, and then the memory and its peak.
    fn of_stream(measurements: &[(usize, u64, u64)]) -> u64 {
        let mut surges = Surges::new(&Taken { now: 100, most: 100 });
        for &(streams, now, most) in measurements {
            surges.add(streams, &Taken { now, most });
        }
        surges.of_stream()
    }

    #[test]
    fn a_peak_that_rises_twice_with_the_streams_is_theirs() {
        assert_eq!(of_stream(&[(2, 100, 180), (4, 100, 180), (8, 100, 300), (9, 100, 300)]), 30);
    }

    #[test]
    fn one_surge_or_lasting_memory_or_a_surge_at_an_old_setting_is_not() {
        assert_eq!(of_stream(&[(2, 100, 900), (4, 100, 900), (8, 100, 900)]), 0);
        assert_eq!(of_stream(&[(2, 300, 300), (4, 500, 500), (8, 900, 900)]), 0);
        assert_eq!(of_stream(&[(2, 100, 300), (2, 100, 900), (4, 100, 900)]), 0);
    }
}
