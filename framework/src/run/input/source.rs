//! Giving a stream its next event, if it may have one.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::admission::Admission;
use super::backlog::put;
use super::cursor::Cursor;
use super::hand::Hand;
use super::pipe::{PipeReader, is_pipe, is_stop};
use super::read_ahead::{Backlogs, Pace, Taken};
use super::reader::{InputEvent, Payload, Reader};
use super::reader_lock::ReaderLock;
use super::replay::Loader;
use crate::config::{Bookmark, Input, Process};
use crate::error::Result;
use crate::id::EventId;
use crate::module::{Instance, Item, SkippedFile};
use crate::plan::{Plan, Stretch};
use crate::run::device::Devices;
use crate::run::observe::{Call, Heartbeat, Observer, Phase, TINY_EVENT, module_span};
use crate::run::periods::{Period, Periods};
use crate::run::pool::Threads;
use crate::run::status::Status;

/// A stream that is between events.
pub struct Request<'a> {
    pub stream: u32,
    /// The [number](Period::number) of the luminosity block that it is in, or zero.
    pub lumi: u64,
    /// The host time of its last event.
    pub last_took: Duration,
    /// The sequence number of its last event.
    pub last_sequence: Option<u64>,
    /// Whether it had a backlog left when it took that one.
    pub had_backlog: bool,
    /// The time, if it comes straight from ending that one. Reading the clock is much of a tiny event.
    pub just_ended: Option<Instant>,
    /// How many events it wants, if the job runs many at once.
    pub hand_size: usize,
    pub heartbeat: &'a Heartbeat,
}

pub enum Next {
    /// It is where the caller asked for it.
    Event {
        /// Its luminosity block, unless the stream is in that already.
        lumi: Option<Arc<Period>>,
        has_backlog: bool,
        /// The time, if it is known.
        now: Option<Instant>,
    },
    /// Events to run together.
    Hand(Box<Hand>),
    /// The stream is in a queue, and may be running on another thread already.
    Queued,
    /// There are no more events, for any stream.
    Ended,
}

impl Next {
    fn taken((event, lumi): Taken, into: &mut Option<InputEvent>) -> Self {
        *into = Some(event);
        Self::Event { lumi, has_backlog: false, now: None }
    }
}

/// The streams that the caller has to post.
#[derive(Default)]
pub struct Wakeups {
    /// It has waited for the reader, which is idle until it comes, so it is urgent.
    pub for_reader: Option<u32>,
    pub stalled: SmallVec<[u32; 4]>,
}

struct Reading {
    reader: Reader,
    pace: Pace,
}

pub struct InputSource {
    reading: ReaderLock<Reading>,
    backlogs: Backlogs,
    admission: Mutex<Admission>,
    has_limits: bool,
    /// After the warm-up, streams get hands. They never have backlogs.
    deals_hands: bool,
    is_replay: bool,
    replayed: OnceLock<Vec<Item>>,
    process: Process,
    plan: Arc<Plan>,
    status: Arc<Status>,
    observer: Arc<Observer>,
}

impl InputSource {
    pub fn new(
        (input, process, memory_limit): (Input, Process, Option<u64>),
        plan: Arc<Plan>,
        periods: Arc<Periods>,
        devices: Arc<Devices>,
        status: Arc<Status>,
        observer: Arc<Observer>,
    ) -> Self {
        let module = &plan.modules[0];
        let mut source = module.instances.lock().pop().expect("a source has a reading instance");
        let reads_pipe = module.reads.iter().any(|path| is_pipe(path));
        if reads_pipe {
            let most = plan.inputs.stretch.positions.end;
            source = Box::new(PipeReader::new(source, most, status.clone()));
        }
        let admission = Admission::new(plan.needs_order(), process.streams, memory_limit, devices);
        // A bound on latency can leave one stream at work, and nobody to take over its backlog.
        let can_shrink = process.chooses_streams && process.max_latency.is_some();
        let is_shared = process.threads > 1 && process.streams > 1 && !can_shrink;
        let pace = Pace::new(is_shared, input.replay || module.common.never_waits);
        let is_replay = input.replay;
        let reader = Reader::new(source, Cursor::new(plan.clone(), input), periods);
        Self {
            reading: ReaderLock::new(Reading { reader, pace }),
            backlogs: Backlogs::new(plan.streams.streams),
            has_limits: admission.has_limits(),
            admission: Mutex::new(admission),
            deals_hands: plan.bulk.is_ok() && !reads_pipe,
            is_replay,
            replayed: OnceLock::new(),
            process,
            plan,
            status,
            observer,
        }
    }

    /// Lends the reading instance, before the first task or after the last.
    pub fn with_reader(&self, work: impl FnOnce(&mut dyn Instance)) {
        self.reading.with_sole_use(|reading| work(&mut *reading.reader.source));
    }

    /// Where a later attempt would go on. Only after the last task.
    pub fn bookmark(&self) -> Bookmark {
        self.reading.with_sole_use(|reading| reading.reader.cursor.bookmark())
    }

    /// After the last task: how many of its warm-up events the job has not come to.
    pub fn warmup_left(&self) -> u64 {
        let read = self.reading.with_sole_use(|reading| reading.reader.sequence);
        self.process.own_warmup.saturating_sub(read)
    }

    /// The bad files that were left out at load, and those that were met later. Only after the last task.
    pub fn skipped_files(&self) -> Vec<SkippedFile> {
        let mut files = self.plan.modules[0].common.input_files.skipped.clone();
        self.reading.with_sole_use(|it| files.extend_from_slice(it.reader.cursor.skipped_files()));
        files
    }

    /// Under replay, and before the first task: reads the events to keep, and has the streams'
    /// instances of the source prepare them.
    pub fn preload(&self, sources: Vec<&mut dyn Instance>, threads: &Threads) -> Result {
        self.reading.with_sole_use(|Reading { reader, .. }| {
            if self.is_replay {
                let (process, plan, status) = (&self.process, &*self.plan, &*self.status);
                let loader = Loader { process, plan, status };
                let items =
                    loader.load((&mut *reader.source, &mut reader.cursor), sources, threads)?;
                reader.replayed = Some(self.replayed.get_or_init(|| items).len());
                reader
                    .cursor
                    .begin_replay(Stretch::replayed(process.shard, process.last_position()));
            }
            Ok(())
        })
    }

    #[inline]
    pub fn item<'a>(&'a self, payload: &'a Payload) -> &'a Item {
        match self.replayed.get() {
            None => payload,
            Some(kept) => &kept[*payload.downcast_ref::<usize>().expect("a replay reads indices")],
        }
    }

    /// Puts the stream's next event in `into`, which is empty, if it gets one.
    ///
    /// # Safety
    /// The caller has the stream, and uses it no more after [`Next::Queued`].
    #[inline(never)]
    pub unsafe fn next(
        &self,
        request: &Request<'_>,
        into: &mut Option<InputEvent>,
        wakeups: &mut Wakeups,
    ) -> Next {
        // After a failure, what was read ahead is dropped when the input ends.
        if !self.status.has_failed() {
            if request.had_backlog
                // SAFETY: the caller has the stream.
                && let Some(next) = unsafe { self.next_of_backlog(request, into, None) }
            {
                return next;
            }
            if let Some(taken) = self.backlogs.pop_reclaimed(request.lumi) {
                wakeups.for_reader = self.reading.take_queued();
                return Next::taken(taken, into);
            }
        }
        let (mut next, waiter) = (Next::Queued, || self.go_idle(request.stream));
        let read = |reading: &mut _| {
            // SAFETY: the caller has the stream.
            next = unsafe { self.read_next(reading, request, into, wakeups) };
        };
        wakeups.for_reader = self.reading.try_with(read, waiter).1;
        next
    }

    /// The short cut past [`next`](Self::next) for a stream that has just ended an event of its backlog,
    /// and so is in the block of the others. Returns whether more follow the one that is put in `into`.
    ///
    /// # Safety
    /// The caller has the stream.
    #[inline(always)]
    pub unsafe fn go_on_with_backlog(
        &self,
        stream: u32,
        into: &mut Option<InputEvent>,
    ) -> Option<bool> {
        if self.status.has_failed() {
            return None;
        }
        // SAFETY: whoever has the stream owns its backlog.
        unsafe { self.backlogs.of(stream).pop(into) }
    }

    /// # Safety
    /// The caller has the stream.
    unsafe fn next_of_backlog(
        &self,
        request: &Request<'_>,
        into: &mut Option<InputEvent>,
        now: Option<Instant>,
    ) -> Option<Next> {
        let backlog = self.backlogs.of(request.stream);
        let lumi = backlog.lumi(|lumi| lumi.number != request.lumi);
        // SAFETY: whoever has the stream owns its backlog.
        let has_backlog = unsafe { backlog.pop(into) }?;
        Some(Next::Event { lumi, has_backlog, now })
    }

    /// Must come before the stream is put in a queue, since another thread can have it from then on.
    fn go_idle(&self, stream: u32) -> u32 {
        self.observer.statistics.set_busy(stream, false);
        stream
    }

    /// # Safety
    /// The caller has the stream.
    #[inline]
    unsafe fn read_next(
        &self,
        reading: &mut Reading,
        request: &Request<'_>,
        into: &mut Option<InputEvent>,
        wakeups: &mut Wakeups,
    ) -> Next {
        loop {
            let reader = &mut reading.reader;
            if reader.has_ended || reader.cursor.is_at_limit() || self.status.refuses_input() {
                let is_early = !reader.cursor.is_at_limit();
                self.end_input(reader, is_early, wakeups);
            }
            while let Some(taken) = self.backlogs.pop_reclaimed(request.lumi) {
                if !self.status.has_failed() {
                    return Next::taken(taken, into);
                }
            }
            if reader.has_ended {
                return Next::Ended;
            }
            let is_counted = self.is_counted(reader.sequence);
            match self.admit(reader, request.stream, is_counted, wakeups) {
                Admitted::Yes => {}
                Admitted::Stalled => return Next::Queued,
                Admitted::Refused => continue,
            }
            // Admission lets counted events in one by one. And streams in `wakeups` are posted only
            // after this call: should a second `read` block, they could not run the first event.
            let reads_one = is_counted || !wakeups.stalled.is_empty();
            let next = if self.deals_hands && reader.is_measuring {
                self.deal(reader, request, wakeups)
            } else {
                let count =
                    if reads_one { 1 } else { reading.pace.events_at_once(request.last_took) };
                // SAFETY: the caller has the stream, which has not been queued.
                unsafe { self.read(reading, count, request, into, wakeups) }
            };
            if let Some(next) = next {
                return next;
            }
            if is_counted {
                wakeups.stalled.extend(self.admission.lock().leave(request.stream, None));
            }
            // It has passed over many events, and may go on so for hours. Other tasks come first.
            if !reading.reader.has_ended && !self.backlogs.has_reclaimed() {
                wakeups.stalled.push(self.go_idle(request.stream));
                return Next::Queued;
            }
        }
    }

    #[inline]
    fn admit(
        &self,
        reader: &mut Reader,
        stream: u32,
        is_counted: bool,
        wakeups: &mut Wakeups,
    ) -> Admitted {
        if !is_counted && reader.is_measuring && reader.source.is_ready() {
            return Admitted::Yes;
        }
        let begins_measuring = reader.sequence >= self.process.own_warmup && !reader.is_measuring;
        let mut admission = self.admission.lock();
        // Asked under the lock, so that the wake-up which follows a stop finds this stream stalled.
        if self.status.refuses_input() {
            return Admitted::Refused;
        }
        // The measurement begins with the pipeline empty, so that warm-up is in no figure.
        let is_draining = begins_measuring && !admission.is_empty();
        if is_draining || !admission.has_room(stream) || !reader.source.is_ready() {
            admission.stalled.push_back(self.go_idle(stream));
            return Admitted::Stalled;
        }
        if is_counted {
            admission.enter(stream);
        }
        if begins_measuring {
            // A stalled stream is usually woken by one that passes through here. After the warm-up,
            // streams may pass admission by altogether, so all are woken now.
            wakeups.stalled.extend(admission.stalled.drain(..));
            drop(admission);
            reader.is_measuring = true;
            self.observer.begin_measuring();
        } else {
            // There may be room for another too. If not, it stalls again.
            wakeups.stalled.extend(admission.stalled.pop_front());
        }
        Admitted::Yes
    }

    /// Reads up to `count` events. Puts the first in `into`, unless there is none or it has been reclaimed.
    ///
    /// # Safety
    /// The caller has the stream.
    #[inline]
    unsafe fn read(
        &self,
        Reading { reader, pace }: &mut Reading,
        count: u64,
        request: &Request<'_>,
        into: &mut Option<InputEvent>,
        wakeups: &mut Wakeups,
    ) -> Option<Next> {
        request.heartbeat.begin(None);
        request.heartbeat.enter(0);
        let _span = module_span(&self.plan.modules[0]).entered();
        // Where streams compete for the reader, the time since then may be another stream's reading.
        let is_close = !pace.is_shared && request.last_took < TINY_EVENT;
        let started = request.just_ended.filter(|_| is_close).unwrap_or_else(Instant::now);
        let (sequence, last_lumi) = (reader.sequence, reader.lumi_number());
        self.read_one(reader, into, wakeups);
        let Some(first) = into else {
            self.note_reading(reader, request, None, started);
            return None;
        };
        let id = Some(first.header.id);
        if reader.lumi_number() != last_lumi && self.reclaim_older() {
            self.backlogs.push_reclaimed(into.take(), reader.open_lumi());
            self.note_reading(reader, request, id, started);
            return None;
        }
        if count <= 1 {
            let lumi = Some(reader.open_lumi()).filter(|lumi| lumi.number != request.lumi).cloned();
            let now = Some(self.note_reading(reader, request, id, started));
            return Some(Next::Event { lumi, has_backlog: false, now });
        }
        // SAFETY: the caller has the stream.
        unsafe { self.read_ahead(reader, (into.take(), count), request.stream, wakeups) };
        let now = self.note_reading(reader, request, id, started);
        pace.note_reading_ahead(reader.sequence - sequence, now - started);
        // SAFETY: the caller has the stream.
        unsafe { self.next_of_backlog(request, into, Some(now)) }
    }

    /// Reads a hand, unless no event comes soon.
    #[inline(never)]
    fn deal(
        &self,
        reader: &mut Reader,
        request: &Request<'_>,
        wakeups: &mut Wakeups,
    ) -> Option<Next> {
        request.heartbeat.begin(None);
        request.heartbeat.enter(0);
        let _span = module_span(&self.plan.modules[0]).entered();
        let (started, mut first) = (Instant::now(), None);
        let mut hand = Box::new(Hand::new(request.hand_size, reader.sequence, started));
        for _ in 0..request.hand_size {
            let mut read = None;
            self.read_one(reader, &mut read, wakeups);
            let Some(event) = read else { break };
            first.get_or_insert(event.header.id);
            hand.push(event, reader.open_lumi());
        }
        self.note_reading(reader, request, first, started);
        first.map(|_| Next::Hand(hand))
    }

    /// Puts `first` in the stream's backlog, and more of its block, up to `count` in all.
    ///
    /// # Safety
    /// The caller has the stream.
    #[inline(never)]
    unsafe fn read_ahead(
        &self,
        reader: &mut Reader,
        (first, count): (Option<InputEvent>, u64),
        stream: u32,
        wakeups: &mut Wakeups,
    ) {
        let (backlog, lumi) = (self.backlogs.to_fill(stream), reader.lumi_number());
        // SAFETY: whoever has the stream owns its backlog.
        unsafe {
            backlog.begin_filling(reader.open_lumi().clone(), count as usize);
            backlog.push(|slot| put(slot, first));
        }
        let mut of_next_lumi = None;
        for _ in 1..count {
            if !reader.source.is_ready() {
                break;
            }
            let read = |slot: &mut _| {
                self.read_one(reader, slot, wakeups);
                if reader.lumi_number() != lumi {
                    of_next_lumi = Option::take(slot);
                }
            };
            // Each at once, since the next `read` may not return until this event has been run. If the
            // others have been reclaimed, this `read` did wait for them, and the next would too.
            // SAFETY: whoever has the stream owns its backlog.
            if !unsafe { backlog.push(read) } {
                break;
            }
        }
        if of_next_lumi.is_some() {
            self.backlogs.reclaim_all();
            self.backlogs.push_reclaimed(of_next_lumi, reader.open_lumi());
        }
        backlog.end_filling();
    }

    /// When the input has entered another block: whether events of older ones have to come first.
    #[cold]
    fn reclaim_older(&self) -> bool {
        if self.has_limits {
            return false;
        }
        self.backlogs.reclaim_all();
        self.backlogs.has_reclaimed()
    }

    /// Ends the input if there are no more events, and the job if there is an error.
    #[inline(always)]
    fn read_one(&self, reader: &mut Reader, into: &mut Option<InputEvent>, wakeups: &mut Wakeups) {
        match reader.read(into) {
            Ok(true) => {}
            outcome => self.stop_reading(reader, outcome.map(drop), wakeups),
        }
    }

    #[cold]
    fn stop_reading(&self, reader: &mut Reader, outcome: Result, wakeups: &mut Wakeups) {
        let mut is_early = false;
        match outcome {
            Ok(()) => {
                reader.cursor.warn_of_misses();
                self.warn_if_unmeasured(reader);
            }
            Err(error) if is_stop(&error, &self.status) => is_early = true,
            Err(error) => {
                let when = format_args!("after {} events", reader.cursor.events_seen());
                self.status.fail(self.plan.modules[0].blame(when, error));
            }
        }
        self.end_input(reader, is_early, wakeups);
    }

    /// Returns the time.
    #[inline]
    fn note_reading(
        &self,
        reader: &Reader,
        request: &Request<'_>,
        first: Option<EventId>,
        started: Instant,
    ) -> Instant {
        let now = Instant::now();
        let (observer, took) = (&self.observer, now - started);
        observer.statistics.read_nanos.add_time(took);
        let Some(event) = first else { return now };
        let (stream, thread) = (request.stream, Some(request.heartbeat.thread));
        observer.trace(
            Call { phase: Phase::Read, module: 0, stream, event, thread },
            started,
            took,
        );
        // The ramp-up is over when a stream that has carried a measured event comes back.
        let is_back = request.last_sequence.is_some_and(|last| last >= self.process.own_warmup);
        if is_back && !reader.has_ended {
            observer.clock.consider_steady(started, self.process.settle);
        }
        now
    }

    fn warn_if_unmeasured(&self, reader: &Reader) {
        let (length, warmup) = (reader.sequence, self.process.own_warmup);
        if warmup > 0 && length <= warmup && !reader.cursor.is_at_limit() {
            tracing::warn!(
                "the input ended after {length} events, within the warm-up of {warmup}, so nothing \
                 was measured"
            );
        }
    }

    /// `is_early`: the source may have had more.
    #[cold]
    fn end_input(&self, reader: &mut Reader, is_early: bool, wakeups: &mut Wakeups) {
        if std::mem::replace(&mut reader.has_ended, true) {
            return;
        }
        let is_cut_short = is_early && self.status.is_stopping();
        if is_cut_short {
            reader.cursor.warn_of_early_end();
        }
        self.status.end_input(is_cut_short);
        self.observer.clock.end_steady();
        self.backlogs.reclaim_all();
        reader.lumi = None;
        wakeups.stalled.extend(self.take_stalled());
    }

    #[inline]
    fn is_counted(&self, sequence: u64) -> bool {
        self.has_limits || sequence < self.process.own_warmup
    }

    /// Gives back the place of an event that is done with, which held so much device memory.
    /// Returns a stream to post.
    #[inline]
    #[must_use]
    pub fn release(&self, stream: u32, sequence: u64, bytes: u64) -> Option<u32> {
        self.is_counted(sequence).then(|| self.admission.lock().leave(stream, Some(bytes)))?
    }

    /// The streams to post after something that they cannot see has changed: the job is stopping, or
    /// the source has become ready.
    #[must_use]
    pub fn take_stalled(&self) -> SmallVec<[u32; 4]> {
        self.admission.lock().stalled.drain(..).collect()
    }

    /// For a stream that will not ask for an event after all. It may have been woken in the place of
    /// others, who would then stay queued.
    #[must_use]
    pub fn pass_turn(&self) -> Wakeups {
        let stalled = self.admission.lock().stalled.pop_front().into_iter().collect();
        Wakeups { for_reader: self.reading.take_queued(), stalled }
    }

    /// So many streams work from now on.
    pub fn set_streams(&self, streams: usize) {
        self.admission.lock().set_streams(streams);
    }

    /// For the supervisor, now and then: finds streams for events that were read ahead and are stuck.
    #[must_use]
    pub fn rescue(&self) -> Wakeups {
        self.backlogs.reclaim_stuck();
        if !self.backlogs.has_reclaimed() {
            return Wakeups::default();
        }
        Wakeups { for_reader: self.reading.take_queued(), stalled: self.take_stalled() }
    }
}

enum Admitted {
    Yes,
    /// The stream is in the queue of stalled streams.
    Stalled,
    /// The job is stopping.
    Refused,
}
