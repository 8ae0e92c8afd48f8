use std::time::Instant;

use beamfence::Merged;
use beamfence::prelude::*;

use super::chain::{Step, declare_step};

/// Each stream's first events are left out, and its samples stop at a bound.
const SAMPLED: std::ops::Range<u64> = 200..1_000_000;
const WORDS: usize = 256;

pub(super) struct RoundTrip {
    step: Step,
    events: u64,
    micros: Vec<f32>,
    all: Merged<Vec<f32>>,
}

/// Times one small kernel from its launch to `produce`, and logs percentiles at the end of the job.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {}

fn report(mut micros: Vec<f32>) -> Result {
    micros.sort_unstable_by(f32::total_cmp);
    let percentile = |percent| micros.get(micros.len() * percent / 100);
    match percentile(50).zip(percentile(99)) {
        Some((p50, p99)) => tracing::info!("launch to produce: p50 {p50:.1} us, p99 {p99:.1} us"),
        None => tracing::warn!("RoundTrip needs more than {} events a stream", SAMPLED.start),
    }
    Ok(())
}

impl Module for RoundTrip {
    type Params = Params;

    fn new(_: &Params, setup: &mut Setup) -> Result<Self> {
        // SAFETY: `acquire` passes two buffers of `WORDS`, and that length.
        let step = unsafe { declare_step(setup) };
        Ok(Self { step, events: 0, micros: Vec::new(), all: setup.per_job(report) })
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        hook.merge(&self.all, |all| all.append(&mut self.micros))
    }
}

impl ExternalWork for RoundTrip {
    type State = Instant;

    fn acquire(&mut self, event: &mut Acquire) -> Result<Instant> {
        let queue = event.queue();
        let (from, mut to) = (queue.alloc(WORDS)?, queue.alloc(WORDS)?);
        let start = Instant::now();
        queue.launch(&self.step, Grid::covering(WORDS), (&from, &mut to, WORDS as u32))?;
        Ok(start)
    }

    fn produce(&mut self, _: &mut Event, start: Instant, _: &Done) -> Result {
        if SAMPLED.contains(&self.events) {
            self.micros.push(start.elapsed().as_secs_f32() * 1e6);
        }
        self.events += 1;
        Ok(())
    }
}
