//! Timing of modules: the sample that is always taken, and all that `--timing` and `--trace` add.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::carry::Carry;
use super::engine::Engine;
use super::stream::Cost;
use crate::device::submit::DeviceSpan;
use crate::id::EventId;

/// A trace keeps the first this many spans after warm-up.
pub(super) const MOST_SPANS: usize = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// From an event's start to the end of its device work. A stream's events can overlap.
    Event,
    Read,
    /// The only call of a module that has no external work.
    Produce,
    Acquire,
    /// From the end of `acquire` to the start of `Resume`.
    Wait,
    Resume,
    Write,
    /// On the CUDA stream of the EDM stream.
    Kernels,
    Copies,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub phase: Phase,
    pub module: u32,
    pub stream: u32,
    pub event: EventId,
    /// The worker, if it ran on one.
    pub thread: Option<usize>,
    pub start: Instant,
    pub duration: Duration,
}

pub(super) struct Timeline {
    /// For each module: nanoseconds of kernels, and of copies.
    pub device_nanos: Vec<[AtomicU64; 2]>,
    /// `None` if no trace was asked for.
    pub spans: Option<Mutex<Vec<Span>>>,
}

impl Timeline {
    pub fn new(modules: usize, trace: bool) -> Self {
        Self {
            device_nanos: (0..modules).map(|_| Default::default()).collect(),
            spans: trace.then(Mutex::default),
        }
    }

    pub fn reset(&self) {
        self.device_nanos.iter().flatten().for_each(|nanos| nanos.store(0, Relaxed));
        self.spans.iter().for_each(|spans| spans.lock().clear());
    }
}

/// For a counter that only the worker with the node's task writes.
fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed) + amount, Relaxed);
}

impl Engine {
    #[inline]
    pub fn trace(
        &self,
        phase: Phase,
        module: u32,
        (stream, event): (u32, EventId),
        thread: Option<usize>,
        start: Instant,
        duration: Duration,
    ) {
        if let Some(spans) = self.timeline.as_ref().and_then(|timeline| timeline.spans.as_ref()) {
            let mut spans = spans.lock();
            if spans.len() < MOST_SPANS {
                spans.push(Span { phase, module, stream, event, thread, start, duration });
            }
        }
    }

    pub fn note_device_times(&self, spans: &[DeviceSpan], event: (u32, EventId)) {
        let Some(timeline) = &self.timeline else { return };
        for &DeviceSpan { module, is_copy, start, duration } in spans {
            timeline.device_nanos[module as usize][usize::from(is_copy)]
                .fetch_add(duration.as_nanos() as u64, Relaxed);
            self.trace(
                if is_copy { Phase::Copies } else { Phase::Kernels },
                module,
                event,
                None,
                start,
                duration,
            );
        }
    }
}

impl Carry<'_, '_> {
    /// Runs one call of a module, and times it if this event is sampled.
    pub fn timed<T>(&self, node: u32, phase: Phase, call: impl FnOnce(&Self) -> T) -> T {
        if !self.own.sampled {
            return call(self);
        }
        let start = Instant::now();
        let result = call(self);
        let took = start.elapsed();
        let times = &self.stream.extras[node as usize].times;
        add(&times.busy, took.as_nanos() as u64);
        if phase != Phase::Resume {
            add(&times.samples, 1);
            self.stream.nodes[node as usize].cost.store(Cost::of(took) as u8, Relaxed);
            let ready = times.ready_at.swap(0, Relaxed);
            if ready != 0 {
                add(&times.queued, self.engine.clock.nanos(start).saturating_sub(ready));
            }
        }
        self.trace(node, phase, Some(self.runner.thread), start, took);
        result
    }

    pub fn note_ready(&self, node: u32) {
        self.stream.extras[node as usize]
            .times
            .ready_at
            .store(self.engine.clock.nanos(Instant::now()), Relaxed);
    }

    pub fn note_wait(&self, node: u32, since: Instant) {
        let waited = since.elapsed();
        add(&self.stream.extras[node as usize].times.waited, waited.as_nanos() as u64);
        self.trace(node, Phase::Wait, None, since, waited);
    }

    fn trace(
        &self,
        node: u32,
        phase: Phase,
        thread: Option<usize>,
        start: Instant,
        duration: Duration,
    ) {
        self.engine.trace(
            phase,
            self.node(node).module,
            (self.stream.index, self.own.header.id),
            thread,
            start,
            duration,
        );
    }
}
