//! What the thread that runs a job does while the workers run its events.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::choice::Tuner;
use super::event::Services;
use super::observe::{AwakeClock, Watchdog};
use super::status::{End, Status};
use crate::config::Process;

const TICK: Duration = Duration::from_millis(20);
const MOST_SAMPLES: usize = 128;

/// Evenly spaced samples of seconds and of the events ended by then.
struct Samples {
    taken: Vec<(f64, u64)>,
    spacing: f64,
}

impl Samples {
    fn add(&mut self, seconds: f64, events: u64) {
        if seconds >= self.spacing * (self.taken.len() + 1) as f64 {
            self.taken.push((seconds, events));
        }
        if self.taken.len() == MOST_SAMPLES {
            self.taken = self.taken.iter().copied().skip(1).step_by(2).collect();
            self.spacing *= 2.0;
        }
    }
}

/// As [`Status::wait`], but lets the tuner look at the job as often as it wants to.
fn wait(status: &Status, patience: Duration, tuner: Option<&mut Tuner<'_>>) -> Option<End> {
    let Some(tuner) = tuner.filter(|_| !status.has_failed()) else { return status.wait(patience) };
    let until = Instant::now() + patience;
    loop {
        let end = status.wait(tuner.look().min(until.saturating_duration_since(Instant::now())));
        if end.is_some() || status.has_failed() || Instant::now() >= until {
            return end;
        }
    }
}

/// Waits for the job's end, and keeps `events_ended` up to date. Returns samples of its progress too.
pub(super) fn supervise(
    services: &Services,
    process: &Process,
    mut tuner: Option<&mut Tuner<'_>>,
    events_ended: &AtomicU64,
) -> (End, Vec<(f64, u64)>) {
    let Services { plan, status, pool, observer, input, .. } = services;
    let mut watchdog = Watchdog::new(&observer.activity, plan, process.timeout);
    let mut samples = Samples { taken: Vec::new(), spacing: TICK.as_secs_f64() };
    let mut awake = AwakeClock::for_limit(process.timeout);
    // When `duration` is over, by that clock. It counts from the end of the warm-up.
    let mut deadline = None;
    let mut held = Duration::ZERO;
    loop {
        let now = awake.now();
        if let (None, Some(duration), Some(measured)) =
            (deadline, process.duration, observer.clock.measured())
        {
            deadline = match process.is_resumed {
                false => Some(now.saturating_sub(measured) + duration),
                // It could spend every attempt's time on passing over the earlier events.
                true => (observer.events_begun() > 0).then(|| now + duration),
            };
        }
        let left = deadline.map(|it: Duration| it.saturating_sub(now)).or(process.duration);
        if left == Some(Duration::ZERO) {
            status.run_out_of_time();
        }
        if status.refuses_input() {
            pool.post_idle(input.take_stalled());
        }
        let tick = left.filter(|left| !left.is_zero()).unwrap_or(TICK).min(TICK);
        if let Some(end) = wait(status, tick, tuner.as_deref_mut()) {
            return (end, samples.taken);
        }
        let count = observer.events_ended();
        events_ended.store(count, Relaxed);
        if let Some(measured) = observer.clock.measured() {
            samples.add(measured.as_secs_f64(), count);
        }
        services.wake(input.rescue());
        let streams = tuner
            .as_ref()
            .map_or((process.streams, false), |it| (it.most_used(), it.is_congested()));
        let later = awake.now();
        if status.is_held.load(Relaxed) {
            held += later - now;
        }
        if let Some(error) = watchdog.check(later - held, pool.queued(), streams) {
            status.abandon(error);
        }
    }
}
