//! The moments that bound a measurement, in wall time and in the process's CPU time.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::host;

#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub wall: Instant,
    cpu: Duration,
}

fn usage() -> libc::rusage {
    // SAFETY: the struct is plain integers, and the call only fills it.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    }
}

/// `ru_maxrss` is only the fallback, since it starts from the size of the process that ran this one.
pub fn peak_resident_bytes() -> u64 {
    host::peak_resident_bytes().unwrap_or_else(|| 1024 * usage().ru_maxrss as u64)
}

impl Moment {
    pub fn now() -> Self {
        let time =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        let usage = usage();
        Self { wall: Instant::now(), cpu: time(usage.ru_utime) + time(usage.ru_stime) }
    }

    /// Wall and CPU seconds.
    pub fn since(self, earlier: Self) -> (f64, f64) {
        let (wall, cpu) = (self.wall - earlier.wall, self.cpu.saturating_sub(earlier.cpu));
        (wall.as_secs_f64(), cpu.as_secs_f64())
    }
}

pub struct Clock {
    made: Instant,
    /// When the first event after warm-up was read.
    pub(super) began: OnceLock<Moment>,
    /// The steady state lasts from the end of the ramp-up to the end of the input.
    pub(super) steady_from: OnceLock<Moment>,
    pub(super) steady_until: OnceLock<Moment>,
}

impl Clock {
    pub(super) fn new() -> Self {
        let (began, steady_from, steady_until) = Default::default();
        Self { made: Instant::now(), began, steady_from, steady_until }
    }

    /// `time` as a number that fits an atomic.
    pub(super) fn nanos(&self, time: Instant) -> u64 {
        (time - self.made).as_nanos() as u64
    }

    /// The time since warm-up ended, if it has.
    pub fn measured(&self) -> Option<Duration> {
        self.began.get().map(|began| began.wall.elapsed())
    }

    /// Starts the steady state, if the measurement has lasted for `settle`.
    #[inline]
    pub fn consider_steady(&self, now: Instant, settle: Duration) {
        if self.steady_from.get().is_none()
            && self.began.get().is_some_and(|began| now - began.wall >= settle)
        {
            self.steady_from.get_or_init(Moment::now);
        }
    }

    pub fn end_steady(&self) {
        self.steady_until.get_or_init(Moment::now);
    }

    /// The share of the time from `began` to `ended` that lies in the steady state.
    #[inline]
    pub(super) fn steady_share(&self, began: Instant, ended: Instant) -> f64 {
        let Some(from) = self.steady_from.get() else { return 0.0 };
        let until = self.steady_until.get().map_or(ended, |until| until.wall.min(ended));
        if began >= from.wall && until == ended {
            return 1.0;
        }
        let inside = until.saturating_duration_since(began.max(from.wall));
        inside.as_nanos() as f64 / (ended - began).as_nanos().max(1) as f64
    }
}
