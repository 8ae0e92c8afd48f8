//! What each worker and each stream is doing right now, for the watchdog and for log lines.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::id::EventId;

const NONE: u32 = u32::MAX;

pub struct Activity {
    /// By thread.
    pub heartbeats: Box<[CachePadded<Heartbeat>]>,
    pub streams: Box<[CachePadded<StreamActivity>]>,
}

impl Activity {
    pub(super) fn new(threads: usize, streams: usize) -> Self {
        Self {
            heartbeats: (0..threads).map(|thread| Heartbeat::new(thread).into()).collect(),
            streams: (0..streams).map(|_| CachePadded::default()).collect(),
        }
    }
}

/// What a worker is doing. Only that worker writes it, with plain stores and no clock reading: the
/// watchdog measures for how long it stays the same.
pub struct Heartbeat {
    pub thread: usize,
    ticks: AtomicU64,
    /// The module that it is in, or was in last during this task.
    module: AtomicU32,
    /// The stream whose event that call is for, if it is for one.
    stream: AtomicU32,
    /// Set while it writes, since that event is on no stream any more.
    is_writing: AtomicBool,
    /// The event that it is writing, or last wrote.
    pub(super) written: SharedId,
}

/// One reading of a [`Heartbeat`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Pulse {
    pub ticks: u64,
    pub module: Option<u32>,
    pub stream: Option<u32>,
    pub is_writing: bool,
}

impl Heartbeat {
    fn new(thread: usize) -> Self {
        let (module, stream) = (NONE.into(), NONE.into());
        let written = SharedId::default();
        Self { thread, ticks: 0.into(), module, stream, is_writing: false.into(), written }
    }

    /// Starts a piece of work for the event on `stream`, or for none. Counting them tells it apart
    /// from the last, which may have been in the same module.
    #[inline]
    pub fn begin(&self, stream: Option<u32>) {
        self.ticks.store(self.ticks.load(Relaxed) + 1, Relaxed);
        self.stream.store(stream.unwrap_or(NONE), Relaxed);
        self.is_writing.store(false, Relaxed);
    }

    /// Like [`begin`](Self::begin), for an event that an output is given.
    #[inline]
    pub fn begin_writing(&self, event: EventId) {
        self.begin(None);
        self.written.set(event);
        self.is_writing.store(true, Relaxed);
    }

    #[inline]
    pub fn enter(&self, module: u32) {
        self.module.store(module, Relaxed);
    }

    /// Ends a task.
    pub fn rest(&self) {
        self.begin(None);
        self.enter(NONE);
    }

    pub(super) fn pulse(&self) -> Pulse {
        let index = |value: &AtomicU32| Some(value.load(Relaxed)).filter(|&it| it != NONE);
        Pulse {
            ticks: self.ticks.load(Relaxed),
            module: index(&self.module),
            stream: index(&self.stream),
            is_writing: self.is_writing.load(Relaxed),
        }
    }
}

/// An event's id that other threads may read. It can be torn, so it is for messages only.
#[derive(Default)]
pub struct SharedId {
    run: AtomicU32,
    lumi: AtomicU32,
    event: AtomicU64,
}

impl SharedId {
    #[inline]
    pub fn set(&self, id: EventId) {
        self.run.store(id.run, Relaxed);
        self.lumi.store(id.lumi, Relaxed);
        self.event.store(id.event, Relaxed);
    }

    pub fn get(&self) -> EventId {
        let (run, lumi) = (self.run.load(Relaxed), self.lumi.load(Relaxed));
        EventId { run, lumi, event: self.event.load(Relaxed) }
    }
}

/// What an event waits for outside the workers.
pub enum Waiting {
    /// One that this module has made.
    Promise(u32),
    /// The commands of these modules.
    Device(SmallVec<[u32; 8]>),
    /// Earlier users of a lasting buffer that this module uses.
    Turn(u32),
    /// All the round trips of this async module.
    AsyncCall(u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct WaitId(u64);

pub(super) struct Wait {
    id: WaitId,
    pub event: EventId,
    pub what: Waiting,
    /// When the watchdog first saw it, by the watchdog's clock.
    pub first_seen: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Waits {
    added: u64,
    pub open: Vec<Wait>,
}

#[derive(Default)]
pub struct StreamActivity {
    /// The event that the stream carries, or last carried.
    pub event: SharedId,
    pub(super) waits: Mutex<Waits>,
}

impl StreamActivity {
    pub fn begin_wait(&self, event: EventId, what: Waiting) -> WaitId {
        let mut waits = self.waits.lock();
        waits.added += 1;
        let id = WaitId(waits.added);
        waits.open.push(Wait { id, event, what, first_seen: None });
        id
    }

    pub fn end_wait(&self, id: WaitId) {
        self.waits.lock().open.retain(|wait| wait.id != id);
    }
}
