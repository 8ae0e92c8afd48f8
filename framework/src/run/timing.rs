//! Timing of modules: the sample that is always taken, and all that `--timing` and `--trace` add.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::carry::Carry;
use super::engine::Engine;
use super::nvtx::{Name, Nvtx, Pushed, Started};
use super::stream::Cost;
use crate::device::submit::DeviceSpan;
use crate::id::EventId;
use crate::module::OutputFile;
use crate::plan::Plan;

/// A trace keeps the first this many spans after warm-up.
pub(super) const MOST_SPANS: usize = 200_000;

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
    /// The trace's file and its spans so far, if one was asked for.
    pub trace: Option<(OutputFile, Mutex<Vec<Span>>)>,
}

impl Timeline {
    pub fn new(modules: usize, trace: Option<OutputFile>) -> Self {
        // Growing would stop every worker for as long as the copy takes.
        let spans = || Mutex::new(Vec::with_capacity(MOST_SPANS));
        Self {
            device_nanos: (0..modules).map(|_| Default::default()).collect(),
            trace: trace.map(|file| (file, spans())),
        }
    }

    pub fn reset(&self) {
        self.device_nanos.iter().flatten().for_each(|nanos| nanos.store(0, Relaxed));
        self.trace.iter().for_each(|(_, spans)| spans.lock().clear());
    }
}

/// The NVTX ranges of a job that runs under a tool.
pub(super) struct Ranges {
    tool: &'static Nvtx,
    event: Name,
    /// For each module: the name of its `acquire`, and of its other calls.
    modules: Vec<[Name; 2]>,
}

impl Ranges {
    pub fn new(plan: &Plan) -> Option<Self> {
        let tool = Nvtx::attached()?;
        let labels = plan.modules.iter().map(|module| module.full_label()).enumerate();
        let names = |(index, label)| {
            [format!("{label} (acquire)"), label].map(|name| Name::new(&name, index))
        };
        Some(Self { tool, event: Name::new("event", 0), modules: labels.map(names).collect() })
    }

    pub fn event(&self, id: EventId) -> Started {
        self.tool.start(&self.event, id.event)
    }

    pub fn call(&self, module: u32, phase: Phase, id: EventId) -> Pushed {
        self.tool
            .push(&self.modules[module as usize][usize::from(phase != Phase::Acquire)], id.event)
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
        if let Some((_, spans)) = self.timeline.as_ref().and_then(|it| it.trace.as_ref()) {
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
        let ranges = self.engine.ranges.as_ref();
        let range = ranges.map(|it| it.call(self.node(node).module, phase, self.own.header.id));
        let start = Instant::now();
        let result = call(self);
        let took = start.elapsed();
        drop(range);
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
