//! From a stream's outbox to a launch, and from a launch that has ended back to its waiters.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::completion::{Completions, MOST_POLLERS};
use super::devices::Devices;
use super::outbox::{Committed, Outbox};
use super::submission::{Completion, Launch, Members, Submission};
use crate::backend::{Completion as Mode, DeviceSettings, FenceMode};
use crate::device::submit::{Batcher, Work};
use crate::device::{Recording, Turn};
use crate::error::Result;
use crate::id::EventId;
use crate::run::observe::{Observer, Waiting};
use crate::run::pool::{Monitor, Poller, Post};
use crate::run::status::Status;

/// Under `auto`: how long an idle worker polls before it leaves that to the monitor.
const POLL_FOR: Duration = Duration::from_micros(500);

/// No batch can have more events than its device has streams.
fn fillable(batch: usize, streams: usize, devices: &Devices) -> usize {
    batch.min(streams.div_ceil(devices.count()))
}

/// Every method that takes a stream and a waiter has one contract, which is what makes submitting
/// safe: the waiter keeps the stream's event, or that event's memory, until it is given back.
pub struct Dispatcher<W> {
    /// By stream.
    outboxes: Box<[CachePadded<Mutex<Outbox<W>>>]>,
    /// One for each device, or none if the job can have no batches.
    batchers: Vec<Batcher<Submission<W>>>,
    sharable_launches: CachePadded<AtomicU64>,
    batch_wait: Duration,
    fence: FenceMode,
    completions: Completions<W>,
    devices: Arc<Devices>,
    status: Arc<Status>,
    observer: Arc<Observer>,
    monitor: Arc<Monitor>,
    post: Post<Completion<W>>,
}

impl<W: Send + 'static> Dispatcher<W> {
    pub fn new(
        (settings, streams): (&DeviceSettings, usize),
        devices: Arc<Devices>,
        status: Arc<Status>,
        observer: Arc<Observer>,
        monitor: Arc<Monitor>,
        post: Post<Completion<W>>,
    ) -> Self {
        let largest = fillable(settings.largest_batch(), devices.streams(), &devices);
        let can_batch = largest > 1 && !devices.submitter(0).device.can.runs_at_once;
        let batchers = if can_batch { devices.count() } else { 0 };
        let size = fillable(settings.batch.unwrap_or(1), streams, &devices);
        Self {
            outboxes: (0..devices.streams()).map(|_| Mutex::new(Outbox::new()).into()).collect(),
            batchers: (0..batchers).map(|_| Batcher::new(size, settings.batch_wait)).collect(),
            sharable_launches: CachePadded::default(),
            batch_wait: settings.batch_wait,
            fence: settings.fence,
            completions: Completions::new(
                settings.completion,
                devices.clone(),
                monitor.clone(),
                post.clone(),
            ),
            devices,
            status,
            observer,
            monitor,
            post,
        }
    }

    pub fn can_batch(&self) -> bool {
        !self.batchers.is_empty()
    }

    fn is_batching(&self) -> bool {
        self.batchers.first().is_some_and(|batcher| batcher.size() > 1)
    }

    /// From now on so many events share a launch, as far as so many `streams` can fill it.
    pub fn set_batch(&self, batch: usize, streams: usize) {
        self.batchers.iter().for_each(|it| it.resize(fillable(batch, streams, &self.devices)));
    }

    /// How many launches there have been that more events could have shared.
    pub fn sharable_launches(&self) -> u64 {
        self.sharable_launches.load(Relaxed)
    }

    fn outbox(&self, stream: u32) -> MutexGuard<'_, Outbox<W>> {
        self.outboxes[stream as usize].lock()
    }

    /// Keeps a module's commands until they are needed. Returns their turn if another event waits for
    /// it already, in which case the caller must [`submit_early`](Self::submit_early).
    pub fn commit(&self, stream: u32, event: EventId, commands: Committed) -> Option<Arc<Turn>> {
        let mut outbox = self.outbox(stream);
        // Read under the lock: a follower that comes later finds the commands in the outbox.
        let followed = commands.recording.turns().iter().find(|turn| turn.is_followed()).cloned();
        if outbox.event != event {
            (outbox.event, outbox.is_batched) = (event, self.is_batching());
        }
        outbox.committed.push(commands);
        followed
    }

    /// Submits the commands of the nodes that are `due`, for a node that waits for them.
    ///
    /// # Safety
    /// See the type. The nodes that are due include all that their commands depend on.
    pub unsafe fn submit(&self, stream: u32, due: impl Fn(u32) -> bool, waiter: W) {
        let mut outbox = self.outbox(stream);
        let submission = self.take(stream, &mut outbox, due, Some(waiter));
        self.send_in_order(outbox, submission);
    }

    /// Submits the commands that have this turn, if they are in the stream's outbox, with those of
    /// the nodes that are `due` with their node. Anyone may call this: the event is kept by its last
    /// submission, which [`has_last_submission`](Self::has_last_submission) then insists on.
    ///
    /// # Safety
    /// `due(earlier, node)` holds for every `earlier` that the commands of `node` depend on.
    pub unsafe fn submit_early(
        &self,
        stream: u32,
        turn: &Arc<Turn>,
        due: impl Fn(u32, u32) -> bool,
    ) {
        let mut outbox = self.outbox(stream);
        let has_turn =
            |it: &&Committed| it.recording.turns().iter().any(|own| Arc::ptr_eq(own, turn));
        let Some(node) = outbox.committed.iter().find(has_turn).map(|it| it.node) else { return };
        outbox.sent_early = true;
        let submission = self.take(stream, &mut outbox, |other| due(other, node), None);
        self.send_in_order(outbox, submission);
    }

    /// Runs the commands of the nodes that are `due`, and holds the thread until they have ended. It
    /// needs no other worker, since all of them may be here. The event joins no more batches.
    ///
    /// # Safety
    /// The caller holds the event. The nodes that are due include all that their commands depend on.
    pub unsafe fn run_now(&self, stream: u32, event: EventId, due: impl Fn(u32) -> bool) -> Result {
        let mut outbox = self.outbox_after_batch(stream)?;
        (outbox.event, outbox.is_batched) = (event, false);
        self.launch_held(&mut outbox);
        let launch = self.launch_on_own_lane(self.take(stream, &mut outbox, due, None));
        drop(outbox);
        let Some(launch) = launch else { return self.devices.check() };
        let result = self.devices.submitter(launch.device).synchronize(launch.submitted.fence);
        for member in self.complete(*launch, &result) {
            self.finish(member, &result);
        }
        self.devices.check()
    }

    fn launch_held(&self, outbox: &mut Outbox<W>) {
        while let Some(earlier) = outbox.held.pop_front() {
            self.launch_alone(earlier);
        }
    }

    /// Waits for a submission of the stream that is in a batch, and so not on the stream's own lane.
    fn outbox_after_batch(&self, stream: u32) -> Result<MutexGuard<'_, Outbox<W>>> {
        loop {
            self.devices.check()?;
            let outbox = self.outbox(stream);
            if !self.completions.still_running.get(stream) {
                return Ok(outbox);
            }
            drop(outbox);
            match Poller::<Completion<W>>::poll(self, self.polled_launches(), &|| true) {
                Some(ended) => (self.post)(ended),
                None => std::thread::yield_now(),
            }
        }
    }

    /// Whether an event whose host work has ended has device work that no node has waited for.
    pub fn has_last_submission(&self, stream: u32) -> bool {
        let outbox = self.outbox(stream);
        !outbox.committed.is_empty() || outbox.sent_early
    }

    /// Submits all that is left of an event whose host work has ended.
    ///
    /// # Safety
    /// See the type.
    pub unsafe fn submit_last(&self, stream: u32, waiter: W) {
        let mut outbox = self.outbox(stream);
        let submission = self.take(stream, &mut outbox, |_| true, Some(waiter));
        // Commands that were sent early are never batched, so they are on the stream's own lane, or
        // held behind others that are. There the last fence comes after them all.
        let sent_early = std::mem::take(&mut outbox.sent_early);
        if sent_early {
            self.launch_held(&mut outbox);
        }
        let is_batched = outbox.is_batched;
        drop(outbox);
        if self.fence == FenceMode::Blocking {
            self.launch_and_block(submission);
        } else if sent_early || !is_batched {
            self.launch_alone(submission);
        } else {
            self.send(submission);
        }
    }

    /// Submits commands that belong to no event, such as a condition's upload, on behalf of one.
    ///
    /// # Safety
    /// The recording holds all of its memory, and depends on no other commands.
    pub unsafe fn submit_apart(
        &self,
        stream: u32,
        event: EventId,
        recording: Box<Recording>,
        waiter: W,
    ) {
        let work =
            self.devices.submitter(self.devices.placement(stream).device).plan(recording, false);
        self.launch_alone(self.submission(stream, event, work, Some(waiter)));
    }

    fn take(
        &self,
        stream: u32,
        outbox: &mut Outbox<W>,
        due: impl Fn(u32) -> bool,
        waiter: Option<W>,
    ) -> Submission<W> {
        let placement = self.devices.placement(stream);
        let recording = outbox.take(&self.devices, stream, due);
        let work = self.devices.submitter(placement.device).plan(recording, true);
        self.submission(stream, outbox.event, work, waiter)
    }

    fn submission(
        &self,
        stream: u32,
        event: EventId,
        work: Work,
        waiter: Option<W>,
    ) -> Submission<W> {
        let activity = &self.observer.activity.streams[stream as usize];
        let wait = activity.begin_wait(event, Waiting::Device(work.modules()));
        Submission { work, stream, event, wait, waiter, holds_up_next: false }
    }

    /// Sends a submission that later ones of its event may depend on.
    fn send_in_order(&self, mut outbox: MutexGuard<'_, Outbox<W>>, mut submission: Submission<W>) {
        if !outbox.is_batched {
            return self.launch_alone(submission);
        }
        if outbox.is_held_up {
            return outbox.held.push_back(submission);
        }
        (outbox.is_held_up, submission.holds_up_next) = (true, true);
        self.completions.still_running.begin(submission.stream);
        if !submission.work.can_batch() {
            return self.launch_alone(submission);
        }
        // Launching a whole batch takes long, and `is_held_up` keeps the order from here on.
        drop(outbox);
        self.send(submission);
    }

    /// Adds a submission to a batch if it can share one, and else launches it.
    fn send(&self, submission: Submission<W>) {
        if !submission.work.can_batch() {
            return self.launch_alone(submission);
        }
        let device = self.devices.placement(submission.stream).device;
        match self.batchers[device].add(submission) {
            Some(full) => self.launch_batch(device, full),
            None => self.monitor.keep_ticking(),
        }
    }

    fn launch_on_own_lane(&self, submission: Submission<W>) -> Option<Box<Launch<W>>> {
        let placement = self.devices.placement(submission.stream);
        self.launch(placement.device, placement.lane, [submission].into())
    }

    fn launch_alone(&self, submission: Submission<W>) {
        if let Some(launch) = self.launch_on_own_lane(submission) {
            self.completions.watch(launch);
        }
    }

    /// The baseline `fence = "blocking"`.
    fn launch_and_block(&self, submission: Submission<W>) {
        if let Some(launch) = self.launch_on_own_lane(submission) {
            let result = self.devices.submitter(launch.device).synchronize(launch.submitted.fence);
            (self.post)(Completion::Launch(launch, result));
        }
    }

    fn launch_batch(&self, device: usize, mut batch: Vec<Submission<W>>) {
        // The batcher goes by a digest of the shape, which two shapes can share.
        while let Some(odd) = batch.iter().position(|it| !it.work.has_shape_of(&batch[0].work)) {
            self.launch_batch(device, vec![batch.swap_remove(odd)]);
        }
        let lane = self.devices.submitter(device).batch_lane();
        if let Some(launch) = self.launch(device, lane, batch.into()) {
            self.completions.watch(launch);
        }
    }

    /// If that fails, the job does, and each member is posted with the error.
    fn launch(
        &self,
        device: usize,
        lane: usize,
        mut members: Members<W>,
    ) -> Option<Box<Launch<W>>> {
        if members[0].work.can_batch() {
            self.sharable_launches.fetch_add(1, Relaxed);
        }
        let mut works: SmallVec<[&mut Work; 1]> =
            members.iter_mut().map(|it| &mut it.work).collect();
        // SAFETY: the members stay with the launch, and a waiter keeps the memory of each. An event's
        // earlier work is on this lane, or has ended.
        let submit = |()| unsafe { self.devices.submitter(device).submit(lane, &mut works) };
        let submitted = self.devices.check().and_then(submit);
        drop(works);
        match submitted {
            Ok(submitted) => Some(Box::new(Launch { device, submitted, members })),
            Err(error) => {
                self.devices.fail(device, &error);
                for member in members {
                    (self.post)(Completion::Member(member, Err(error.clone())));
                }
                None
            }
        }
    }

    /// Takes back a launch that has ended, and returns its members. There is at least one.
    pub fn complete(&self, launch: Launch<W>, result: &Result) -> Members<W> {
        let Launch { device, submitted, members } = launch;
        if let Err(error) = result {
            self.devices.fail(device, error);
        }
        let spans = self.devices.submitter(device).complete(submitted);
        self.observer.note_device_times(&spans, |it| (members[it].stream, members[it].event));
        members
    }

    /// Takes back a submission that has ended, sends the one that it held up, and returns its waiter.
    pub fn finish(&self, submission: Submission<W>, result: &Result) -> Option<W> {
        let Submission { mut work, stream, wait, waiter, holds_up_next, .. } = submission;
        self.observer.activity.streams[stream as usize].end_wait(wait);
        if result.is_ok() {
            work.recording.note_run();
        }
        self.devices.placement(stream).arena.recycle(work.recording);
        if holds_up_next {
            let mut outbox = self.outbox(stream);
            outbox.is_held_up = false;
            if let Some(next) = outbox.held.pop_front() {
                self.send_in_order(outbox, next);
            }
        }
        waiter
    }

    /// How many fences there are to poll.
    pub fn polled_launches(&self) -> usize {
        self.completions.unfinished()
    }

    /// Whether workers poll for as long as anything is in flight, and so have to be woken for it.
    pub fn is_polled_by_workers(&self) -> bool {
        self.completions.mode == Mode::Poll
    }

    /// The longest that nobody may call `poll`, or a part-filled batch would leave late.
    pub fn patience(&self) -> Duration {
        if self.is_batching() { self.batch_wait / 2 } else { Duration::MAX }
    }

    /// Ends its threads. All device work must have ended.
    pub fn close(&self) {
        self.completions.join_sleepers();
    }
}

impl<W: Send + 'static, T: From<Completion<W>>> Poller<T> for Dispatcher<W> {
    fn needs_polling(&self) -> bool {
        self.polled_launches() > 0 || self.batchers.iter().any(Batcher::is_waiting)
    }

    /// Also launches a part-filled batch that is due.
    fn poll(&self, most: usize, is_pool_idle: &dyn Fn() -> bool) -> Option<T> {
        for (device, batcher) in self.batchers.iter().enumerate().filter(|(_, it)| it.is_waiting())
        {
            // Waiting is pointless if no event is about to come.
            let is_quiet =
                self.devices.submitter(device).is_idle() || self.status.has_input_ended();
            if let Some(batch) = batcher.overdue(is_quiet && is_pool_idle()) {
                self.launch_batch(device, batch);
            }
        }
        self.completions.poll(most).map(T::from)
    }

    fn keeps_runner(&self, idle: Duration, searching: usize) -> bool {
        (idle < POLL_FOR || self.is_polled_by_workers())
            && searching <= MOST_POLLERS
            && Poller::<T>::needs_polling(self)
    }
}
