//! What spare streams may cost a job before its first event.
//!
//! Nobody knows yet whether the job will use them. So they are made in rounds that double, and each
//! round shows whether the next can be afforded.

use std::time::{Duration, Instant};

use crate::host;

/// Small beside the half second that CUDA takes to start.
const PATIENCE: Duration = Duration::from_millis(30);
/// They may take one part in so many of what the first streams have left.
const MEMORY_PARTS: u64 = 16;
const FILE_PARTS: u64 = 8;

/// Something of which streams use up more and more.
pub(crate) struct Supply<'a> {
    name: &'static str,
    in_use: Box<dyn Fn() -> u64 + 'a>,
    /// How much the spare streams may take together, if they are made now.
    share: Box<dyn Fn() -> u64 + 'a>,
    /// What was in use before the streams that are being counted.
    before: u64,
    /// What one of the last round's streams took.
    each: u64,
    /// Of their share.
    left: u64,
}

impl<'a> Supply<'a> {
    pub fn new(
        name: &'static str,
        share: impl Fn() -> u64 + 'a,
        in_use: impl Fn() -> u64 + 'a,
    ) -> Self {
        let (share, in_use) = (Box::new(share), Box::new(in_use));
        Self { name, share, before: in_use(), in_use, each: 0, left: 0 }
    }

    /// Returns what the `streams` since the last call have taken.
    fn count(&mut self, streams: usize) -> u64 {
        let now = (self.in_use)();
        let taken = now.saturating_sub(std::mem::replace(&mut self.before, now));
        self.each = taken.div_ceil(streams as u64);
        taken
    }

    fn streams_left(&self) -> u64 {
        self.left.checked_div(self.each).unwrap_or(u64::MAX)
    }
}

pub(crate) struct Allowance<'a> {
    /// The host's memory comes first.
    supplies: Vec<Supply<'a>>,
    /// The least time that a stream has taken. A longer one may only show a busy machine.
    quickest: Duration,
    spares: usize,
}

impl<'a> Allowance<'a> {
    /// Comes before the streams that the job has in any case, which tell what the first spare costs.
    pub fn new(others: impl IntoIterator<Item = Supply<'a>>) -> Self {
        let mut supplies = vec![
            Supply::new("memory", || host::available_bytes() / MEMORY_PARTS, host::mapped_bytes),
            Supply::new("open files", || host::available_files() / FILE_PARTS, host::open_files),
        ];
        supplies.extend(others);
        Self { supplies, quickest: Duration::MAX, spares: 0 }
    }

    /// So much of the host's memory has gone to things that a further stream does not need again.
    pub fn leave_out(&mut self, bytes: u64) {
        self.supplies[0].before += bytes;
    }

    /// So many more of those `streams` are ready, and one took `each`. The last ones count.
    pub fn note_first(&mut self, streams: usize, each: Duration) {
        self.quickest = each;
        for supply in &mut self.supplies {
            supply.count(streams);
            supply.left = (supply.share)();
        }
    }

    /// Has `make` add up to `wanted` spares, so many at a time. An error says why there are no more:
    /// it is that of `make`, or tells what `doing` so would take too much of.
    pub fn spend(
        &mut self,
        (wanted, doing): (usize, &str),
        mut make: impl FnMut(usize) -> Result<(), String>,
    ) -> Result<(), String> {
        while self.spares < wanted {
            let too_much = |what| format!("{doing} would take too much of the job's {what}");
            let (count, started) = (self.next_round(wanted).map_err(too_much)?, Instant::now());
            make(count)?;
            self.note_round(count, started.elapsed());
        }
        Ok(())
    }

    /// How many to make next, of `wanted` in all, or else what they would take too much of.
    fn next_round(&self, wanted: usize) -> Result<usize, &'static str> {
        let in_time = (PATIENCE.as_nanos() / self.quickest.as_nanos().max(1)) as u64;
        let time = ("time", in_time.saturating_sub(self.spares as u64));
        let limits = self.supplies.iter().map(|supply| (supply.name, supply.streams_left()));
        let (name, most) = limits.fold(time, |a, b| if b.1 < a.1 { b } else { a });
        let count = self.spares.max(1).min(wanted - self.spares).min(most as usize);
        if count == 0 { Err(name) } else { Ok(count) }
    }

    fn note_round(&mut self, streams: usize, took: Duration) {
        self.spares += streams;
        self.quickest = self.quickest.min(took / streams as u32);
        for supply in &mut self.supplies {
            let taken = supply.count(streams);
            supply.left = supply.left.saturating_sub(taken);
        }
    }

    pub fn spares(&self) -> usize {
        self.spares
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Makes up to 1,000 streams that each take so much, after 4 of the same.
    fn spares(bytes: u64, time: impl Fn(usize) -> Duration) -> (usize, Option<&'static str>) {
        let used = Cell::new(0);
        let supplies = vec![Supply::new("bytes", || 100, || used.get())];
        let mut allowance = Allowance { supplies, quickest: Duration::MAX, spares: 0 };
        used.set(4 * bytes);
        allowance.note_first(4, time(0));
        while allowance.spares < 1000 {
            let count = match allowance.next_round(1000) {
                Ok(count) => count,
                Err(name) => return (allowance.spares, Some(name)),
            };
            used.set(used.get() + count as u64 * bytes);
            allowance.note_round(count, time(allowance.spares + count) * count as u32);
        }
        (allowance.spares, None)
    }

    #[test]
    fn spare_streams_stop_at_the_first_thing_that_runs_out() {
        let micros = Duration::from_micros;
        assert_eq!(spares(0, |_| micros(1)), (1000, None));
        assert_eq!(spares(3, |_| micros(1)), (33, Some("bytes")));
        assert_eq!(spares(101, |_| micros(1)), (0, Some("bytes")));
        assert_eq!(spares(0, |_| micros(1000)), (30, Some("time")));
        assert_eq!(spares(0, |_| micros(31_000)), (0, Some("time")));
    }

    #[test]
    fn one_slow_round_does_not_stop_them() {
        let time = |made| Duration::from_micros(if made == 2 { 900_000 } else { 1 });
        assert_eq!(spares(0, time), (1000, None));
    }
}
