//! Measuring a job at one setting, once it has got used to that.

use std::time::Duration;

use super::search::{Reading, Step};

/// New streams and batch sizes build their graphs in about this time.
const SETTLING: Duration = Duration::from_millis(8);
/// A pool that grows stalls the job, so the measurement begins again. Some jobs never stop allocating.
const LONGEST_DISTURBANCE: Duration = Duration::from_millis(200);
/// Events come in bursts of up to one for each stream, so a rate needs several of those.
const ROUNDS: u64 = 4;
const FEWEST_EVENTS: u64 = 100;
/// A trial is given up when it has taken this many times as long as at the rate that it has to match.
/// At that very rate it can take twice as long, since the surplus of events in flight ends first.
const HOPELESS: f64 = 4.0;
/// Of the events, as for a 99th percentile.
const MAY_BE_LATE: f64 = 0.01;
/// About what a launch and the polling for it cost a worker.
const LAUNCH_SECONDS: f64 = 20e-6;

/// The job's counts at one moment.
#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub time: Duration,
    pub events: u64,
    /// Those that took longer than `process.max_latency`.
    pub late_events: u64,
    /// Those that a larger batch could have shared.
    pub launches: u64,
    pub allocations: u64,
    /// The share of the workers that have a task at this moment.
    pub busy: f64,
}

pub(super) struct Meter {
    threads: usize,
    /// How many events there can be for each stream between the source and the last output.
    depth: u64,
    /// After this long it gives whatever it has.
    patience: Duration,
    step: Step,
    /// The beginning of the step.
    began: Counts,
    /// The beginning of the settling, and after that of the measurement.
    from: Counts,
    /// While it settles: how many events must begin before those of the last setting are gone.
    unsettled: Option<u64>,
    last_events: u64,
    /// The sum of the samples, and their number.
    busy: (f64, u32),
}

impl Meter {
    pub fn new(threads: usize, depth: u64, patience: Duration, first: Step) -> Self {
        let (began, from, last_events, busy) = Default::default();
        let unsettled = Some(depth * first.setting.streams as u64);
        Self { threads, depth, patience, step: first, began, from, unsettled, last_events, busy }
    }

    /// Begins another measurement.
    pub fn restart(&mut self, step: Step, now: Counts) {
        let streams = step.setting.streams.max(self.step.setting.streams) as u64;
        self.unsettled = (step.setting != self.step.setting).then_some(self.depth * streams);
        (self.step, self.began, self.from, self.busy) = (step, now, now, (0.0, 0));
    }

    /// How soon it wants to be given the next counts.
    pub fn interval(&self, now: Duration) -> Duration {
        self.step.span.max(now - self.began.time) / 20
    }

    /// Returns the reading if it is complete.
    pub fn add(&mut self, now: Counts) -> Option<Reading> {
        let is_disturbed = now.allocations != self.from.allocations
            && now.time - self.began.time < LONGEST_DISTURBANCE;
        // The counts start again when the warm-up ends.
        let has_restarted = now.events < std::mem::replace(&mut self.last_events, now.events);
        if is_disturbed || has_restarted {
            (self.from, self.busy) = (now, (0.0, 0));
            self.unsettled.get_or_insert(self.step.setting.streams as u64);
        }
        let (span, events) = (now.time - self.from.time, now.events - self.from.events);
        let enough = FEWEST_EVENTS.max(ROUNDS * self.step.setting.streams as u64);
        let awaited = self.unsettled.unwrap_or(enough) as f64;
        let is_hopeless = |rate: f64| span.as_secs_f64() * rate > HOPELESS * awaited;
        let is_overdue = span >= self.step.span
            && (span >= self.patience || self.step.to_match.is_some_and(is_hopeless));
        if let Some(unsettled) = self.unsettled.filter(|_| !is_overdue) {
            if span >= SETTLING && events >= unsettled {
                (self.from, self.unsettled) = (now, None);
            }
            return None;
        }
        self.busy = (self.busy.0 + now.busy, self.busy.1 + 1);
        // With a tenth of them late, the rest could change nothing, and would be late too.
        let is_enough = events >= enough || now.late_events - self.from.late_events >= enough / 10;
        (is_overdue || span >= self.step.span && is_enough).then(|| self.reading(now))
    }

    fn reading(&self, now: Counts) -> Reading {
        let (from, seconds) = (self.from, (now.time - self.from.time).as_secs_f64());
        let (events, launches) = (now.events - from.events, now.launches - from.launches);
        let launching = launches as f64 * LAUNCH_SECONDS / (seconds * self.threads as f64);
        Reading {
            rate: events as f64 / seconds,
            cpu_work: (self.busy.0 / f64::from(self.busy.1) - launching).max(0.0),
            can_batch: launches > 0,
            is_late: (now.late_events - from.late_events) as f64 > MAY_BE_LATE * events as f64,
            // After the end of a warm-up, only the measurement's are known.
            events: now.events.saturating_sub(self.began.events).max(events),
            late_events: now.late_events - self.began.late_events,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::search::Setting;
    use super::*;

    /// Looks every millisecond at a job whose `events` and `allocations` follow from the time.
    fn first_reading(counts: impl Fn(u64) -> (u64, u64)) -> (u64, f64) {
        first_reading_against(None, counts)
    }

    fn first_reading_against(
        to_match: Option<f64>,
        counts: impl Fn(u64) -> (u64, u64),
    ) -> (u64, f64) {
        let (setting, span) = (Setting { streams: 10, batch: 1 }, Duration::from_millis(20));
        let step = Step { setting, span, to_match };
        let mut meter = Meter::new(4, 3, Duration::from_secs(4), step);
        let look = |ms| {
            let ((events, allocations), time) = (counts(ms), Duration::from_millis(ms));
            let reading = meter.add(Counts { time, events, allocations, ..Counts::default() })?;
            Some((ms, reading.rate.round()))
        };
        (1..).find_map(look).unwrap()
    }

    #[test]
    fn a_stall_or_the_end_of_the_warm_up_is_in_no_reading() {
        assert_eq!(first_reading(|ms| (100 * ms, 0)), (28, 100_000.0));
        let stalls = |ms: u64| (100 * (ms + 15 - ms.clamp(15, 60)), u64::from(ms >= 15));
        assert_eq!(first_reading(stalls), (81, 100_000.0));
        let warms_up = |ms: u64| (100 * if ms < 20 { ms } else { ms - 20 }, 0);
        assert_eq!(first_reading(warms_up), (48, 100_000.0));
    }

    #[test]
    fn a_trial_that_is_far_too_slow_is_given_up_and_an_equal_one_is_not() {
        assert_eq!(first_reading_against(Some(10_000.0), |ms| (ms / 10, 0)), (20, 100.0));
        let drains_first = |ms: u64| (ms.saturating_sub(300) / 10, 0);
        assert_eq!(first_reading_against(Some(100.0), drains_first), (1600, 100.0));
    }

    #[test]
    fn slow_events_that_are_late_are_not_waited_for() {
        let (setting, span) = (Setting { streams: 10, batch: 1 }, Duration::from_millis(20));
        let mut meter = Meter::new(4, 3, Duration::MAX, Step { setting, span, to_match: None });
        let look = |events| {
            let time = Duration::from_millis(10 * events);
            meter.add(Counts { time, events, late_events: events, ..Counts::default() })
        };
        let reading = (1..).find_map(look).unwrap();
        assert_eq!((reading.is_late, reading.late_events), (true, 40));
    }

    #[test]
    fn slow_events_are_waited_for_but_not_for_ever() {
        assert_eq!(first_reading(|ms| (ms / 10, 0)), (1300, 100.0));
        assert_eq!(first_reading(|ms| (ms / 1000, 0)), (4000, 1.0));
    }
}
