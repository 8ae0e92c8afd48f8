//! Giving a stream its next event, if it may have one.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::admission::Admission;
use super::cursor::Cursor;
use super::dealing::Dealing;
use super::event::{InputEvent, KeptIndex, Payload};
use super::intake::{Intake, Reading};
use super::pipe::{PipeReader, is_pipe};
use super::read_ahead::{Backlogs, Pace};
use super::reader::Reader;
use super::reader_lock::ReaderLock;
use super::replay::Loader;
use super::request::{Next, Request, Wakeups};
use crate::config::{Bookmark, Input, Process};
use crate::error::Result;
use crate::module::{Instance, Item, SkippedFile};
use crate::plan::{Plan, Stretch};
use crate::run::device::Devices;
use crate::run::observe::Observer;
use crate::run::periods::Periods;
use crate::run::pool::Threads;
use crate::run::status::Status;

pub struct InputSource {
    reading: ReaderLock<Reading>,
    intake: Intake,
    replayed: OnceLock<Arc<[Item]>>,
    pub dealing: Dealing,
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
        let reader = Reader::new(source, Cursor::new(plan.clone(), input), periods);
        let dealing = Dealing::new(plan.gatherings(), process.streams);
        let intake = Intake {
            backlogs: Backlogs::new(plan.streams.streams),
            has_limits: admission.has_limits(),
            admission: Mutex::new(admission),
            deals_hands: plan.bulk.is_ok() && !reads_pipe,
            process,
            plan,
            status,
            observer,
        };
        Self {
            reading: ReaderLock::new(Reading { reader, pace }),
            intake,
            replayed: OnceLock::new(),
            dealing,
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
        self.intake.process.own_warmup.saturating_sub(read)
    }

    /// The bad files that were left out at load, and those that were met later. Only after the last task.
    pub fn skipped_files(&self) -> Vec<SkippedFile> {
        let mut files = self.intake.plan.modules[0].common.input_files.skipped.clone();
        self.reading.with_sole_use(|it| files.extend_from_slice(it.reader.cursor.skipped_files()));
        files
    }

    /// Under replay, and before the first task: reads the events to keep, and has the streams'
    /// instances of the source prepare them.
    pub fn preload(&self, sources: Vec<&mut dyn Instance>, threads: &Threads) -> Result {
        self.reading.with_sole_use(|Reading { reader, .. }| {
            if reader.cursor.is_for_replay() {
                let Intake { process, plan, status, .. } = &self.intake;
                let loader = Loader { process, plan, status };
                let items =
                    loader.load((&mut *reader.source, &mut reader.cursor), sources, threads)?;
                reader.replayed = Some(self.replayed.get_or_init(|| items.into()).clone());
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
            Some(kept) => payload.downcast_ref().map_or(payload, |KeptIndex(index)| &kept[*index]),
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
        if !self.intake.status.has_failed() {
            if request.had_backlog
                // SAFETY: the caller has the stream.
                && let Some(next) = unsafe { self.intake.next_of_backlog(request, into, None) }
            {
                return next;
            }
            if let Some(taken) = self.intake.backlogs.pop_reclaimed(request.lumi) {
                wakeups.for_reader = self.reading.take_queued();
                return Next::taken(taken, into);
            }
        }
        let (mut next, waiter) = (Next::Queued, || self.intake.go_idle(request.stream));
        let read = |reading: &mut _| {
            // SAFETY: the caller has the stream.
            next = unsafe { self.intake.read_next(reading, request, into, wakeups) };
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
        if self.intake.status.has_failed() {
            return None;
        }
        // SAFETY: whoever has the stream owns its backlog.
        unsafe { self.intake.backlogs.of(stream).pop(into) }
    }

    /// Gives back the place of an event that is done with, which held so much device memory.
    /// Returns a stream to post.
    #[inline]
    #[must_use]
    pub fn release(&self, stream: u32, sequence: u64, bytes: u64) -> Option<u32> {
        self.intake
            .is_counted(sequence)
            .then(|| self.intake.admission.lock().leave(stream, Some(bytes)))?
    }

    /// The streams to post after something that they cannot see has changed: the job is stopping, or
    /// the source has become ready.
    #[must_use]
    pub fn take_stalled(&self) -> SmallVec<[u32; 4]> {
        self.intake.take_stalled()
    }

    /// For a stream that will not ask for an event after all. It may have been woken in the place of
    /// others, who would then stay queued.
    #[must_use]
    pub fn pass_turn(&self) -> Wakeups {
        let stalled = self.intake.admission.lock().stalled.pop_front().into_iter().collect();
        Wakeups { for_reader: self.reading.take_queued(), stalled }
    }

    /// So many streams work from now on.
    pub fn set_streams(&self, streams: usize) {
        self.intake.admission.lock().set_streams(streams);
    }

    /// For the supervisor, now and then: finds streams for events that were read ahead and are stuck.
    #[must_use]
    pub fn rescue(&self) -> Wakeups {
        self.intake.backlogs.reclaim_stuck();
        if !self.intake.backlogs.has_reclaimed() {
            return Wakeups::default();
        }
        Wakeups { for_reader: self.reading.take_queued(), stalled: self.take_stalled() }
    }
}
