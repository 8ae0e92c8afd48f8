//! What `--timing` and `--trace` keep beyond the statistics: device times, and every call's span.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::device::submit::{DeviceSpan, Doing};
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
    Kernels,
    Copies,
    /// One launch of a graph, on the device.
    Graph,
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
    pub on_device: Option<OnDevice>,
}

/// Where a span of device work ran, and for how many events. Its call names the first of them.
#[derive(Clone, Copy, Debug)]
pub(super) struct OnDevice {
    pub lane: u32,
    pub branch: u8,
    pub events: u32,
}

pub(super) struct Timeline {
    /// By module, the nanoseconds of its kernels and of its copies.
    device_nanos: Vec<[AtomicU64; 2]>,
    /// `None` unless a trace was asked for.
    spans: Option<Mutex<Vec<Span>>>,
    /// It spares the rest of a long job the lock.
    has_room: AtomicBool,
}

impl Timeline {
    pub fn new(modules: usize, keeps_spans: bool) -> Self {
        Self {
            device_nanos: (0..modules).map(|_| Default::default()).collect(),
            // Growing would stop every worker for as long as the copy takes.
            spans: keeps_spans.then(|| Mutex::new(Vec::with_capacity(MOST_SPANS))),
            has_room: keeps_spans.into(),
        }
    }

    /// Whether a span that is added now may get into a trace.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.has_room.load(Relaxed)
    }

    #[inline]
    pub fn add(&self, call: Call, start: Instant, duration: Duration) {
        if self.has_room() {
            self.push(Span { call, start, duration, on_device: None });
        }
    }

    fn push(&self, span: Span) {
        let Some(spans) = &self.spans else { return };
        let mut spans = spans.lock();
        if spans.len() < MOST_SPANS {
            spans.push(span);
        } else {
            self.has_room.store(false, Relaxed);
        }
    }

    pub fn add_device_span(&self, span: &DeviceSpan, (stream, event): (u32, EventId)) {
        let &DeviceSpan { doing, lane, branch, ref members, start, duration, weight } = span;
        let (phase, module) = match doing {
            Doing::Kernels(module) => (Phase::Kernels, module),
            Doing::Copies(module) => (Phase::Copies, module),
            Doing::Graph => (Phase::Graph, 0),
        };
        if phase != Phase::Graph {
            let total = &self.device_nanos[module as usize][usize::from(phase == Phase::Copies)];
            total.fetch_add(duration.as_nanos() as u64 * weight, Relaxed);
        }
        if let Some(start) = start {
            let call = Call { phase, module, stream, event, thread: None };
            let on_device = OnDevice { lane: lane as u32, branch, events: members.len() as u32 };
            self.push(Span { call, start, duration, on_device: Some(on_device) });
        }
    }

    pub fn device_nanos(&self, module: u32) -> [u64; 2] {
        self.device_nanos[module as usize].each_ref().map(|nanos| nanos.load(Relaxed))
    }

    pub fn take_spans(&self) -> Vec<Span> {
        self.spans.as_ref().map(|spans| std::mem::take(&mut *spans.lock())).unwrap_or_default()
    }

    pub fn reset(&self) {
        self.device_nanos.iter().flatten().for_each(|nanos| nanos.store(0, Relaxed));
        self.spans.iter().for_each(|spans| spans.lock().clear());
        self.has_room.store(self.spans.is_some(), Relaxed);
    }
}
