//! What it takes to make the things that a job has once, which a further stream would not cost again.

use std::ops::AddAssign;
use std::time::{Duration, Instant};

use crate::host;

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub time: Duration,
    pub bytes: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.time += other.time;
        self.bytes += other.bytes;
    }
}

pub(crate) struct CostMeter {
    started: Instant,
    mapped: u64,
}

impl CostMeter {
    pub fn start() -> Self {
        Self { started: Instant::now(), mapped: host::mapped_bytes() }
    }

    pub fn stop(self) -> Cost {
        let bytes = host::mapped_bytes().saturating_sub(self.mapped);
        Cost { time: self.started.elapsed(), bytes }
    }
}
