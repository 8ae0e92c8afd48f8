//! The counts and times that every job keeps. Each stream or thread has its own, so that none is
//! contended.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use hdrhistogram::Histogram;
use parking_lot::Mutex;

use super::clock::Clock;
use super::lives::Lives;
use crate::config::Process;
use crate::own_lines::OwnLines;
use crate::plan::Plan;

pub(super) const LATENCY_UNIT_NANOS: u64 = 100;

/// A number that one thread at a time adds to, which therefore needs no atomic instruction.
#[derive(Default)]
pub struct Sum(AtomicU64);

impl Sum {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get() + amount, Relaxed);
    }

    #[inline]
    pub fn add_time(&self, time: Duration) {
        self.add(time.as_nanos() as u64);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub(super) fn seconds(&self) -> f64 {
        self.get() as f64 / 1e9
    }

    fn reset(&self) {
        self.0.store(0, Relaxed);
    }
}

/// The paths that share this step have stopped at it.
#[derive(Clone, Copy)]
pub struct Stop {
    pub step: u32,
    pub is_error: bool,
}

/// One node's sampled times on one thread, in nanoseconds.
#[derive(Default)]
pub(super) struct NodeTimes {
    pub samples: Sum,
    pub busy: Sum,
    pub waited: Sum,
    pub queued: Sum,
    /// Not sampled: all the time in the tasks of the module's chunks and batches.
    pub tasks: Sum,
}

/// What there is of each node and step. It is kept by thread, since there can be far more streams.
pub struct ThreadStatistics {
    /// How often each node has run.
    pub runs: OwnLines<Sum>,
    pub(super) times: OwnLines<NodeTimes>,
    /// The events whose paths have all ended.
    pub(super) walks: Sum,
    /// For each step: how often a filter has stopped its paths there, and how often an error.
    pub(super) stops: OwnLines<[Sum; 2]>,
}

impl ThreadStatistics {
    fn new(plan: &Plan) -> Self {
        Self {
            runs: plan.nodes.iter().map(|_| Sum::default()).collect(),
            times: plan.nodes.iter().map(|_| NodeTimes::default()).collect(),
            walks: Sum::default(),
            stops: plan.paths.steps.iter().map(|_| Default::default()).collect(),
        }
    }

    /// Counts an event whose paths have passed but for these.
    #[inline]
    pub fn count_stops(&self, stops: &[Stop]) {
        self.walks.add(1);
        stops.iter().for_each(|it| self.stops[it.step as usize][usize::from(it.is_error)].add(1));
    }

    /// Counts events that were run together. `stopped` has for each step how many a filter stopped there.
    pub fn count_many_stops(&self, events: u64, stopped: impl Iterator<Item = u64>) {
        self.walks.add(events);
        self.stops.iter().zip(stopped).for_each(|([filtered, _], count)| filtered.add(count));
    }

    pub fn add_task_time(&self, node: u32, time: Duration) {
        self.times[node as usize].tasks.add_time(time);
    }

    fn reset(&self) {
        let times = self
            .times
            .iter()
            .flat_map(|it| [&it.samples, &it.busy, &it.waited, &it.queued, &it.tasks]);
        let paths = self.stops.iter().flatten().chain([&self.walks]);
        self.runs.iter().chain(times).chain(paths).for_each(Sum::reset);
    }
}

pub(super) struct EventTotals {
    pub completed: u64,
    pub failed: u64,
    pub steady_events: f64,
    pub latency: Histogram<u64>,
}

impl EventTotals {
    pub fn new() -> Self {
        let latency = Histogram::new(2).expect("two significant figures are allowed");
        Self { completed: 0, failed: 0, steady_events: 0.0, latency }
    }

    #[inline]
    fn record(&mut self, events: u32, life: Duration, steady_share: f64) {
        let life = (life.as_nanos() as u64).div_ceil(LATENCY_UNIT_NANOS);
        let _ = self.latency.record_n(life, events.into());
        self.steady_events += steady_share * f64::from(events);
    }

    pub fn add(&mut self, other: &Self) {
        self.completed += other.completed;
        self.failed += other.failed;
        self.steady_events += other.steady_events;
        // This cannot fail: the histogram grows as needed.
        let _ = self.latency.add(&other.latency);
    }
}

pub struct StreamStatistics {
    /// When each node became ready, if that was noted and it has not started since. Otherwise zero.
    /// Empty if the job has no timeline.
    pub(super) ready_at: Box<[AtomicU64]>,
    pub(super) events: Mutex<EventTotals>,
    /// The completed events that `events` leaves out. Only whoever has the stream adds to it.
    pub(super) unclocked: Sum,
    is_busy: AtomicBool,
}

impl StreamStatistics {
    fn new(noted_nodes: usize) -> Self {
        Self {
            ready_at: (0..noted_nodes).map(|_| 0.into()).collect(),
            events: Mutex::new(EventTotals::new()),
            unclocked: Sum::default(),
            is_busy: false.into(),
        }
    }

    /// Counts an event that lived from `began` to `ended`.
    #[inline]
    pub(super) fn count(&self, failed: bool, (began, ended): (Instant, Instant), clock: &Clock) {
        let totals = &mut *self.events.lock();
        if failed {
            totals.failed += 1;
            return;
        }
        totals.completed += 1;
        totals.record(1, ended - began, clock.steady_share(began, ended));
    }

    /// Counts events that have all lived from `began` to `ended`.
    pub(super) fn count_many(
        &self,
        events: u64,
        (began, ended): (Instant, Instant),
        clock: &Clock,
    ) {
        let totals = &mut *self.events.lock();
        totals.completed += events;
        totals.record(events as u32, ended - began, clock.steady_share(began, ended));
    }

    /// For events that are counted already.
    pub(super) fn record_lives(&self, lives: Lives, clock: &Clock) {
        let steady_share = clock.steady_share(lives.began, lives.ended());
        self.events.lock().record(lives.count, lives.each, steady_share);
    }

    /// An output has failed an event that was counted as completed.
    pub fn recount_as_failed(&self) {
        let totals = &mut *self.events.lock();
        totals.completed -= 1;
        totals.failed += 1;
    }
}

#[derive(Default)]
pub struct OutputStatistics {
    pub events: Sum,
    pub nanos: Sum,
}

pub struct Statistics {
    pub streams: Box<[CachePadded<StreamStatistics>]>,
    pub threads: Box<[CachePadded<ThreadStatistics>]>,
    pub outputs: Box<[OutputStatistics]>,
    /// The time spent in the source's `read`.
    pub read_nanos: CachePadded<Sum>,
    busy_streams: CachePadded<AtomicUsize>,
    pub(super) most_busy_streams: AtomicUsize,
}

impl Statistics {
    pub(super) fn new(plan: &Plan, process: &Process, has_timeline: bool) -> Self {
        let noted_nodes = if has_timeline { plan.nodes.len() } else { 0 };
        Self {
            streams: (0..plan.streams.streams)
                .map(|_| StreamStatistics::new(noted_nodes).into())
                .collect(),
            threads: (0..process.threads).map(|_| ThreadStatistics::new(plan).into()).collect(),
            outputs: plan.outputs.iter().map(|_| OutputStatistics::default()).collect(),
            read_nanos: CachePadded::default(),
            busy_streams: CachePadded::default(),
            most_busy_streams: 0.into(),
        }
    }

    /// Notes whether a stream carries an event. Only the worker that has the stream may call this,
    /// so it does before it puts the stream in a queue.
    #[inline]
    pub fn set_busy(&self, stream: u32, busy: bool) {
        let is_busy = &self.streams[stream as usize].is_busy;
        if is_busy.load(Relaxed) == busy {
            return;
        }
        is_busy.store(busy, Relaxed);
        if !busy {
            self.busy_streams.fetch_sub(1, Relaxed);
            return;
        }
        let count = self.busy_streams.fetch_add(1, Relaxed) + 1;
        if count > self.most_busy_streams.load(Relaxed) {
            self.most_busy_streams.fetch_max(count, Relaxed);
        }
    }

    /// How many streams carry an event.
    #[inline]
    pub fn busy_streams(&self) -> usize {
        self.busy_streams.load(Relaxed)
    }

    /// The completed events that are in no stream's totals.
    pub(super) fn unclocked_events(&self) -> u64 {
        self.streams.iter().map(|stream| stream.unclocked.get()).sum()
    }

    /// Forgets all events so far. None may be in flight.
    pub(super) fn reset(&self) {
        self.streams.iter().for_each(|stream| *stream.events.lock() = EventTotals::new());
        self.streams.iter().for_each(|stream| stream.unclocked.reset());
        self.threads.iter().for_each(|thread| thread.reset());
        self.outputs.iter().flat_map(|it| [&it.events, &it.nanos]).for_each(Sum::reset);
        self.read_nanos.reset();
        self.most_busy_streams.store(0, Relaxed);
    }
}
