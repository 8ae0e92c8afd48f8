//! The accumulators that overflows are counted in, seen by a module of a user's.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use beamfence::device::{Accumulator, Atomic, Cuda};
use beamfence::prelude::*;
use beamfence::{Config, Counter, Job};

/// Adds up the event numbers. With `EARLY`, it also tries to read them while events run.
struct Adder<const EARLY: bool> {
    add: Kernel<(Atomic, u64)>,
    sums: Option<Accumulator>,
    counter: Counter,
}

fn add(sums: &[AtomicU64], amount: u64) {
    sums[0].fetch_add(amount, Relaxed);
}

impl<const EARLY: bool> Module for Adder<EARLY> {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        let text =
            "__global__ void add(unsigned long long* s, unsigned long long n) { atomicAdd(s, n); }";
        // SAFETY: it updates the first of one sum, atomically.
        let add = unsafe { setup.kernel(Cuda::new("add.cu", text), "add", add) };
        Ok(Self { add, sums: None, counter: setup.counter("sum") })
    }

    fn begin_job(&mut self, hook: &mut Hook) -> Result {
        hook.accumulator(1).map(|sums| self.sums = Some(sums))
    }

    fn end_lumi(&mut self, _: LumiId, hook: &mut Hook) -> Result {
        if EARLY { self.end_job(hook) } else { Ok(()) }
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        hook.totals(self.sums.as_ref().unwrap()).map(|sums| self.counter.add(sums[0]))
    }
}

impl<const EARLY: bool> Producer for Adder<EARLY> {
    fn produce(&mut self, event: &mut Event) -> Result {
        let args = (self.sums.as_ref().unwrap(), event.id().event);
        event.queue().launch(&self.add, Grid::new(1, 1), args)
    }
}

fn sum<const EARLY: bool>(backend: &str, batch: u32) -> Result<u64> {
    let mut registry = Registry::new();
    beamfence_modules::register(registry.producer::<Adder<EARLY>>("Adder"));
    let config = Config::parse(&format!(
        "process = {{ threads = 2, streams = 8, events = 1000 }}
         device = {{ backend = '{backend}', batch = {batch} }}
         source.type = 'Empty'
         modules.adder.type = 'Adder'"
    ))?;
    Ok(Job::new(&registry, &config)?.run()?.modules["adder"].counters["sum"])
}

#[test]
fn every_event_has_been_added_when_the_job_ends() {
    for (backend, batch) in [("cpu", 1), ("sim", 1), ("sim", 4)] {
        assert_eq!(sum::<false>(backend, batch).unwrap(), 500_500, "{backend}, batch {batch}");
    }
}

#[test]
fn reading_while_events_run_is_refused() {
    let error = sum::<true>("sim", 1).unwrap_err().to_string();
    assert!(error.contains("only at the end of the job") && error.contains("adder"), "{error}");
}
