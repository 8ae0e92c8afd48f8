//! What `--timing` and `--trace` keep beyond the statistics: device times, and every call's span.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::device::submit::DeviceSpan;
use crate::id::EventId;

/// A trace keeps the first this many spans after warm-up.
pub(super) const MOST_SPANS: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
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

/// One phase of one module in one event.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub phase: Phase,
    pub module: u32,
    pub stream: u32,
    pub event: EventId,
    /// The worker, if it runs on one.
    pub thread: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub call: Call,
    pub start: Instant,
    pub duration: Duration,
}

#[derive(Default)]
pub(super) struct DeviceTimes {
    pub kernel_nanos: AtomicU64,
    pub copy_nanos: AtomicU64,
}

pub(super) struct Timeline {
    /// By module.
    pub device_times: Vec<DeviceTimes>,
    /// `None` unless a trace was asked for.
    spans: Option<Mutex<Vec<Span>>>,
}

impl Timeline {
    pub fn new(modules: usize, keeps_spans: bool) -> Self {
        Self {
            device_times: (0..modules).map(|_| DeviceTimes::default()).collect(),
            // Growing would stop every worker for as long as the copy takes.
            spans: keeps_spans.then(|| Mutex::new(Vec::with_capacity(MOST_SPANS))),
        }
    }

    pub fn add(&self, call: Call, start: Instant, duration: Duration) {
        let Some(spans) = &self.spans else { return };
        let mut spans = spans.lock();
        if spans.len() < MOST_SPANS {
            spans.push(Span { call, start, duration });
        }
    }

    pub fn add_device_span(&self, span: &DeviceSpan, stream: u32, event: EventId) {
        let &DeviceSpan { module, is_copy, start, duration } = span;
        let times = &self.device_times[module as usize];
        let (phase, nanos) = match is_copy {
            true => (Phase::Copies, &times.copy_nanos),
            false => (Phase::Kernels, &times.kernel_nanos),
        };
        nanos.fetch_add(duration.as_nanos() as u64, Relaxed);
        self.add(Call { phase, module, stream, event, thread: None }, start, duration);
    }

    pub fn take_spans(&self) -> Vec<Span> {
        self.spans.as_ref().map(|spans| std::mem::take(&mut *spans.lock())).unwrap_or_default()
    }

    pub fn reset(&self) {
        for times in &self.device_times {
            times.kernel_nanos.store(0, Relaxed);
            times.copy_nanos.store(0, Relaxed);
        }
        self.spans.iter().for_each(|spans| spans.lock().clear());
    }
}
