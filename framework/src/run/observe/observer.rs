//! What the other parts report to.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tracing::Span;

use super::activity::Activity;
use super::clock::{Clock, Moment};
use super::lives::{Lives, Unclocked};
use super::logging;
use super::nvtx::Started;
use super::ranges::Ranges;
use super::statistics::{Statistics, ThreadStatistics};
use super::timeline::{Call, Phase, Timeline};
use crate::config::Process;
use crate::device::submit::{DeviceSpan, Submitter};
use crate::id::EventId;
use crate::plan::Plan;

/// Timing a call takes two clock readings. An event is always timed if its nodes average this long.
const WORTH_TIMING: Duration = Duration::from_micros(10);
/// Events whose nodes average less than this take several times as long if they are timed.
const LIGHT: Duration = Duration::from_nanos(50);
/// Below this they take a few percent longer even if only one in 16 is.
const MODEST: Duration = Duration::from_nanos(500);
/// The first events of as many streams as threads are timed, so that the scheduler soon knows which
/// nodes are heavy.
const FIRST_TIMED: u64 = 4;

/// One event in 16, 128 or 1,024 is drawn, by what its nodes take. Returns that number, or zero.
#[cold]
fn drawn_weight(hash: u64, per_node: Duration) -> u16 {
    let bits = if per_node < LIGHT {
        10
    } else if per_node < MODEST {
        7
    } else {
        4
    };
    if hash >> (64 - bits) == 0 { 1 << bits } else { 0 }
}

pub struct Observer {
    pub clock: Clock,
    pub statistics: Statistics,
    pub activity: Arc<Activity>,
    pub(super) timeline: Option<Timeline>,
    ranges: Option<Ranges>,
    pub(super) plan: Arc<Plan>,
    pub(super) submitters: Arc<[Submitter]>,
    has_warmup: bool,
    /// `process.max_latency`, and how many events have taken longer, in the warm-up too.
    late: Option<(Duration, AtomicU64)>,
}

/// What is kept of an event from its start to the end of its device work.
pub struct EventWatch {
    pub began: Instant,
    pub span: Span,
    /// How many events its modules' times stand for, or zero if they are not timed. A cold first event
    /// must not count as much as a drawn one.
    pub weight: u16,
    /// Whether they are timed or get spans, so that the scheduler cannot take its short cut.
    pub is_watched: bool,
    /// Held for its destructor, which closes the NVTX range.
    _range: Option<Started>,
}

impl EventWatch {
    /// Apart from [`Observer::begin_event`], so that other events need not copy a span into place.
    #[cold]
    pub fn open_span(&mut self, id: EventId, stream: u32) {
        self.span = logging::event_span(id, stream);
    }

    #[inline]
    pub fn is_timed(&self) -> bool {
        self.weight > 0
    }
}

impl Observer {
    pub fn new(plan: Arc<Plan>, submitters: Arc<[Submitter]>, process: &Process) -> Self {
        let traces = process.trace.is_some();
        let has_timeline = process.timing || traces;
        Self {
            clock: Clock::new(),
            statistics: Statistics::new(&plan, process, has_timeline),
            activity: Arc::new(Activity::new(process.threads, plan.streams.streams)),
            timeline: has_timeline.then(|| Timeline::new(plan.modules.len(), traces)),
            ranges: Ranges::new(&plan),
            has_warmup: process.warmup > 0,
            late: process.max_latency.map(|bound| (bound, 0.into())),
            plan,
            submitters,
        }
    }

    /// Forgets the warm-up. No event may be in flight.
    pub fn begin_measuring(&self) {
        if self.has_warmup {
            self.statistics.reset();
            for (_, counter) in self.plan.modules.iter().flat_map(|it| &it.common.counters) {
                counter.0.store(0, Relaxed);
            }
        }
        self.timeline.iter().for_each(Timeline::reset);
        for submitter in self.submitters.iter() {
            submitter.times.reset();
            submitter.times.set_tracing(self.timeline.as_ref().is_some_and(Timeline::has_room));
            submitter.take_figures().for_each(drop);
            submitter.device.memory.synchronizing_calls.store(0, Relaxed);
            submitter.device.memory.spilled.store(0, Relaxed);
        }
        self.clock.began.get_or_init(Moment::now);
    }

    /// The events that have ended since warm-up.
    pub fn events_ended(&self) -> u64 {
        if self.clock.began.get().is_none() {
            return 0;
        }
        let totals = self.statistics.streams.iter().map(|stream| stream.events.lock());
        let clocked: u64 = totals.map(|totals| totals.completed + totals.failed).sum();
        clocked + self.statistics.unclocked_events()
    }

    /// The events that have begun, since warm-up if that has ended.
    pub fn events_begun(&self) -> u64 {
        self.statistics.threads.iter().map(|thread| thread.runs[0].get()).sum()
    }

    pub fn late_events(&self) -> u64 {
        self.late.as_ref().map_or(0, |(_, count)| count.load(Relaxed))
    }

    /// Starts to watch the `nth` event of a stream, whose last one took `last_took` on the host for
    /// `last_nodes`.
    #[inline]
    pub fn begin_event(
        &self,
        stream: u32,
        id: EventId,
        began: Instant,
        (nth, last_took, last_nodes): (u64, Duration, u32),
    ) -> EventWatch {
        self.statistics.set_busy(stream, true);
        self.activity.streams[stream as usize].event.set(id);
        let is_early = nth <= FIRST_TIMED && (stream as usize) < self.activity.heartbeats.len();
        let is_slow = last_took > WORTH_TIMING * last_nodes;
        let range = self.ranges.as_ref().map(|ranges| ranges.event(id));
        let is_certain = is_slow || is_early || self.has_timeline() || range.is_some();
        // By a hash, so that the sample does not beat against a prescale.
        let hash = (nth + (u64::from(stream) << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let weight = match is_certain {
            true => 1,
            false if hash >> 60 != 0 => 0,
            false => drawn_weight(hash, last_took / last_nodes.max(1)),
        };
        let is_watched = weight > 0 || logging::spans_are_on();
        EventWatch { began, span: Span::none(), weight, is_watched, _range: range }
    }

    /// Counts an event whose device work has ended too.
    #[inline]
    pub fn end_event(
        &self,
        (stream, event): (u32, EventId),
        began: Instant,
        now: Instant,
        failed: bool,
    ) {
        self.statistics.streams[stream as usize].count(failed, (began, now), &self.clock);
        if let Some((_, count)) = self.late.as_ref().filter(|(bound, _)| now - began > *bound) {
            count.fetch_add(1, Relaxed);
        }
        if let Some(timeline) = &self.timeline {
            let call = Call { phase: Phase::Event, module: 0, stream, event, thread: None };
            timeline.add(call, began, now - began);
        }
    }

    /// The stream runs several events together, from `first` on.
    pub fn begin_many(&self, stream: u32, first: EventId) {
        self.statistics.set_busy(stream, true);
        self.activity.streams[stream as usize].event.set(first);
    }

    /// So many of them have completed.
    pub fn end_many(&self, stream: u32, events: u64, began: Instant) {
        let life = (began, Instant::now());
        self.statistics.streams[stream as usize].count_many(events, life, &self.clock);
    }

    /// Runs one call of a node on this `thread`, for so many `events`.
    pub fn time_many<T>(
        &self,
        (node, thread): (u32, &ThreadStatistics),
        (call, events): (Call, usize),
        work: impl FnOnce() -> T,
    ) -> T {
        let (result, _, took) = self.time(call, work);
        thread.times[node as usize].busy.add_time(took);
        thread.times[node as usize].samples.add(events as u64);
        result
    }

    /// Counts a completed event without reading the clock, if that is worth it and nobody needs its own
    /// time. The stream's next event must then follow at once, and count from the same `watch.began`.
    #[inline]
    pub fn end_unclocked(
        &self,
        stream: u32,
        watch: &EventWatch,
        (unclocked, last_took): (&mut Unclocked, Duration),
    ) -> bool {
        let is_counted =
            !watch.is_watched && self.late.is_none() && unclocked.add(watch.began, last_took);
        if is_counted {
            self.statistics.streams[stream as usize].unclocked.add(1);
        }
        is_counted
    }

    /// Records the lives of the stream's unclocked events. Returns when the last event began, which is
    /// one of them unless the stream `has_another` that ends `now`.
    #[inline(never)]
    pub fn clock_events(
        &self,
        stream: u32,
        (unclocked, last_took): (&mut Unclocked, Duration),
        now: Instant,
        has_another: bool,
    ) -> Instant {
        let Some(lives) = unclocked.take(now, has_another.into(), last_took) else { return now };
        let (statistics, began) = (&self.statistics.streams[stream as usize], lives.ended());
        statistics.record_lives(lives, &self.clock);
        if !has_another {
            statistics.record_lives(Lives { count: 1, began, each: now - began }, &self.clock);
        }
        began
    }

    /// Whether every node's readiness is to be reported with [`note_ready`](Self::note_ready).
    #[inline]
    pub fn has_timeline(&self) -> bool {
        self.timeline.is_some()
    }

    #[cold]
    #[inline(never)]
    pub fn note_ready(&self, stream: u32, node: u32) {
        let ready_at = &self.statistics.streams[stream as usize].ready_at[node as usize];
        ready_at.store(self.clock.nanos(Instant::now()), Relaxed);
    }

    /// Runs one call of a node on this `thread`, for an event of this `weight`, and returns how long it took.
    pub fn time_node<T>(
        &self,
        (node, thread): (u32, &ThreadStatistics),
        (call, weight): (Call, u16),
        work: impl FnOnce() -> T,
    ) -> (T, Duration) {
        let (result, start, took) = self.time(call, work);
        let times = &thread.times[node as usize];
        times.busy.add_time(took * weight.into());
        times.samples.add(if call.phase == Phase::Resume { 0 } else { weight.into() });
        // In any phase, since a download becomes ready after its sibling has called its `acquire`.
        let ready_at = self.statistics.streams[call.stream as usize].ready_at.get(node as usize);
        let ready = ready_at.map_or(0, |it| it.swap(0, Relaxed));
        if ready != 0 {
            times.queued.add(self.clock.nanos(start).saturating_sub(ready));
        }
        (result, took)
    }

    /// Runs an output's `write`.
    pub fn time_write<T>(&self, output: usize, call: Call, work: impl FnOnce() -> T) -> T {
        let (result, _, took) = self.time(call, work);
        let statistics = &self.statistics.outputs[output];
        statistics.events.add(1);
        statistics.nanos.add_time(took);
        result
    }

    fn time<T>(&self, call: Call, work: impl FnOnce() -> T) -> (T, Instant, Duration) {
        let range = self.ranges.as_ref().map(|ranges| ranges.call(&call));
        let start = Instant::now();
        let result = work();
        let took = start.elapsed();
        drop(range);
        self.trace(call, start, took);
        (result, start, took)
    }

    /// Notes that a node has waited from `since` until now.
    pub fn note_wait(
        &self,
        (node, thread): (u32, &ThreadStatistics),
        (call, weight): (Call, u16),
        since: Instant,
    ) {
        let waited = since.elapsed();
        thread.times[node as usize].waited.add_time(waited * weight.into());
        self.trace(call, since, waited);
    }

    /// Takes the spans of a launch. `member` gives the stream and the event of each of its members.
    pub fn note_device_times(
        &self,
        spans: &[DeviceSpan],
        member: impl Fn(usize) -> (u32, EventId),
    ) {
        let Some(timeline) = self.timeline.as_ref().filter(|_| !spans.is_empty()) else { return };
        spans.iter().for_each(|span| timeline.add_device_span(span, member(span.members.start)));
        if !timeline.has_room() {
            self.submitters.iter().for_each(|submitter| submitter.times.set_tracing(false));
        }
    }

    /// The time of a module's kernels and of its copies, if the job keeps those.
    pub(super) fn device_seconds(&self, module: u32) -> Option<[f64; 2]> {
        let reported = self.timeline.as_ref()?.device_nanos(module);
        let rest =
            |kind: usize| self.submitters.iter().map(move |it| it.times.unreported(module)[kind]);
        Some([0, 1].map(|kind| (reported[kind] + rest(kind).sum::<u64>()) as f64 / 1e9))
    }

    #[inline]
    pub fn trace(&self, call: Call, start: Instant, duration: Duration) {
        if let Some(timeline) = &self.timeline {
            timeline.add(call, start, duration);
        }
    }
}
