//! Device work in flight: sending an event's commands off, and learning that they have ended.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::{JoinHandle, Thread};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use crossbeam_queue::SegQueue;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::conditions::Interval;
use super::engine::{Engine, Task};
use super::finish::Ended;
use super::stream::{Own, Progress, Stream};
use super::watchdog::Waiting;
use super::workers::Runner;
use crate::backend::{Completion, DeviceSettings, FenceMode};
use crate::device::submit::{Batcher, Submitted, Work};
use crate::error::{Error, ErrorKind, Result};
use crate::id::EventId;
use crate::module::Latch;
use crate::product::Boxed;

/// More pollers only contend for the driver with the threads that launch.
const MOST_POLLERS: usize = 2;
/// Under `auto`: how long an idle worker polls before it leaves that to the monitor.
const POLL_FOR: Duration = Duration::from_micros(500);
/// The monitor sleeps for a sixteenth of the time that it has waited, within these bounds.
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// What waits for a submission.
pub(super) enum Then {
    Resume(u32),
    Arrive(Arc<Latch>),
    Retire(Box<Ended>),
    /// One form of a condition.
    Settle(Arc<Interval>, usize, Boxed),
}

/// One event's part of a submission.
pub(super) struct Parcel {
    work: Work,
    stream: u32,
    event: EventId,
    wait: u64,
    then: Then,
}

impl AsRef<Work> for Parcel {
    fn as_ref(&self) -> &Work {
        &self.work
    }
}

type Parcels = SmallVec<[Parcel; 1]>;

pub(super) struct InFlight {
    device: usize,
    flight: Submitted,
    parcels: Parcels,
}

type Blocker = (Sender<Box<InFlight>>, JoinHandle<()>);

pub(super) struct Flights {
    /// The submissions whose fences are polled.
    watched: SegQueue<Box<InFlight>>,
    /// Those, and the ones that a poller has in hand.
    watching: CachePadded<AtomicUsize>,
    pollers: CachePadded<AtomicUsize>,
    /// One for each device, or none without batching.
    batchers: Vec<Batcher<Parcel>>,
    /// No more events will be read.
    input_ended: AtomicBool,
    /// Under `block`: a thread for each CUDA stream, by device and lane.
    blockers: Mutex<HashMap<(usize, usize), Blocker>>,
    fault: OnceLock<Error>,
    pub monitor: OnceLock<Thread>,
    monitor_needed: AtomicBool,
    monitor_nudged: AtomicBool,
    pub closed: AtomicBool,
}

impl Flights {
    pub fn new(settings: &DeviceSettings, streams: usize, devices: usize) -> Self {
        let size = settings.batch.min(streams.div_ceil(devices));
        Self {
            watched: SegQueue::new(),
            watching: CachePadded::default(),
            pollers: CachePadded::default(),
            batchers: (0..devices)
                .filter(|_| size > 1)
                .map(|_| Batcher::new(size, settings.batch_wait))
                .collect(),
            input_ended: false.into(),
            blockers: Mutex::default(),
            fault: OnceLock::new(),
            monitor: OnceLock::new(),
            monitor_needed: false.into(),
            monitor_nudged: false.into(),
            closed: false.into(),
        }
    }

    /// Whether anything moves on only if someone polls.
    pub fn needs_watching(&self) -> bool {
        self.watching.load(Relaxed) > 0 || self.batchers.iter().any(Batcher::is_waiting)
    }

    pub fn hurry(&self) {
        self.input_ended.store(true, Relaxed);
    }

    pub fn join_blockers(&self) {
        for (_, (sender, thread)) in std::mem::take(&mut *self.blockers.lock()) {
            drop(sender);
            let _ = thread.join();
        }
    }
}

impl Engine {
    /// Submits, in plan order, what `node` and its ancestors have committed; with no node, all.
    /// So a submission's shape does not depend on which other nodes happen to have run.
    pub fn flush(&self, stream: &Stream, own: &Own, node: Option<u32>, then: Then) {
        let mut submissions = stream.submissions.lock();
        let progress = Progress { plan: &self.plan, stream, epoch: own.carried as u32 };
        let due = |(other, _): &mut (u32, _)| {
            node.is_none_or(|node| *other == node || progress.ended_before(*other, node))
        };
        let mut due: SmallVec<[_; 8]> = stream.committed.lock().extract_if(.., due).collect();
        due.sort_by_key(|(node, _)| *node);
        let merged = due.into_iter().map(|(_, recording)| recording).reduce(|mut all, mut next| {
            all.append(&mut next);
            stream.arena.recycle(next);
            all
        });
        let work = self.devices[stream.device].plan(merged.expect("something was committed"), true);
        let parcel = self.parcel(stream, own, work, then);
        if self.flights.batchers.is_empty() {
            return self.launch(stream.device, stream.lane, [parcel].into());
        }
        if node.is_some() && std::mem::replace(&mut submissions.in_flight, true) {
            return submissions.waiting.push_back(parcel);
        }
        drop(submissions);
        self.batch(stream, parcel);
    }

    pub fn parcel(&self, stream: &Stream, own: &Own, work: Work, then: Then) -> Parcel {
        let wait =
            stream.waits.lock().add(own.header.id, Waiting::Device(work.recording.modules()));
        Parcel { work, stream: stream.index, event: own.header.id, wait, then }
    }

    fn blocks_on(&self, parcel: &Parcel) -> bool {
        self.settings.fence == FenceMode::Blocking && matches!(parcel.then, Then::Retire(_))
    }

    fn batch(&self, stream: &Stream, parcel: Parcel) {
        if !parcel.work.can_batch() || self.blocks_on(&parcel) {
            return self.launch(stream.device, stream.lane, [parcel].into());
        }
        match self.flights.batchers[stream.device].add(parcel) {
            Some(full) => self.launch_batch(stream.device, full),
            None => self.keep_monitor_ticking(),
        }
    }

    fn launch_batch(&self, device: usize, mut batch: Vec<Parcel>) {
        while let Some(odd) =
            batch.iter().position(|parcel| !parcel.work.has_shape_of(&batch[0].work))
        {
            self.launch_batch(device, vec![batch.swap_remove(odd)]);
        }
        self.launch(device, self.devices[device].batch_lane(), batch.into());
    }

    pub fn launch(&self, device: usize, lane: usize, mut parcels: Parcels) {
        let (submitter, flights) = (&self.devices[device], &self.flights);
        let mut members: SmallVec<[&mut Work; 1]> =
            parcels.iter_mut().map(|parcel| &mut parcel.work).collect();
        // SAFETY: the parcels stay with the flight, and each holds its event or that event's memory.
        // An event's earlier work is on this lane, or under batching has ended.
        let submit = || unsafe { submitter.submit(lane, &mut members) };
        let submitted = flights.fault.get().cloned().map_or_else(submit, Err);
        drop(members);
        let flight = match submitted {
            Ok(flight) => flight,
            Err(error) => {
                self.device_failed(device, error.clone());
                return self.post_all(
                    parcels.into_iter().map(|parcel| Task::Arrived(parcel, Err(error.clone()))),
                );
            }
        };
        let (fence, stream) = (flight.fence, flight.stream);
        let flight = Box::new(InFlight { device, flight, parcels });
        match self.settings.completion {
            _ if self.blocks_on(&flight.parcels[0]) => {
                self.post(Task::Landed(flight, submitter.synchronize(fence)))
            }
            Completion::Auto | Completion::Poll => {
                flights.watching.fetch_add(1, SeqCst);
                flights.watched.push(flight);
                self.keep_monitor_ticking();
            }
            Completion::Callback => {
                let engine = self.me.clone();
                // Dropping a flight calls the driver, which a callback must not. The engine
                // outlives every callback, so the flight only ever moves to its inbox.
                let land = move |result| {
                    if let Some(engine) = engine.upgrade() {
                        engine.post(Task::Landed(flight, result));
                    }
                };
                submitter.device.driver.callback(stream, Box::new(land));
            }
            Completion::Block => self.block_on(flight),
        }
    }

    fn block_on(&self, flight: Box<InFlight>) {
        let mut blockers = self.flights.blockers.lock();
        let (sender, _) =
            blockers.entry((flight.device, flight.flight.lane)).or_insert_with(|| {
                let (sender, flights) = crossbeam_channel::unbounded::<Box<InFlight>>();
                let engine = self.me.clone();
                let wait = move || {
                    for flight in flights {
                        let Some(engine) = engine.upgrade() else { return };
                        let result = engine.devices[flight.device]
                            .device
                            .driver
                            .synchronize(flight.flight.fence);
                        engine.post(Task::Landed(flight, result));
                    }
                };
                (sender, std::thread::spawn(wait))
            });
        sender.send(flight).expect("a blocker runs until it is joined");
    }

    /// Launches a batch that is due, and asks about up to `fences` fences.
    pub fn poll(&self, fences: usize) -> Option<Task> {
        let flights = &self.flights;
        for (device, batcher) in
            flights.batchers.iter().enumerate().filter(|(_, it)| it.is_waiting())
        {
            // Waiting is pointless if no event is about to come.
            let quiet = self.devices[device].is_idle() || flights.input_ended.load(Relaxed);
            if let Some(batch) = batcher.overdue(quiet && self.workers.all_idle()) {
                self.launch_batch(device, batch);
            }
        }
        if flights.watching.load(Relaxed) == 0 || flights.pollers.load(Relaxed) >= MOST_POLLERS {
            return None;
        }
        flights.pollers.fetch_add(1, Relaxed);
        let landed =
            std::iter::from_fn(|| flights.watched.pop()).take(fences).find_map(|flight| match self
                .devices[flight.device]
                .device
                .driver
                .query(flight.flight.fence)
            {
                Ok(false) => {
                    flights.watched.push(flight);
                    None
                }
                ended => {
                    flights.watching.fetch_sub(1, Relaxed);
                    Some(Task::Landed(flight, ended.map(drop)))
                }
            });
        flights.pollers.fetch_sub(1, Relaxed);
        landed
    }

    /// Whether a worker that has been idle for this long should stay to poll.
    pub fn keeps_polling(&self, idle: Duration) -> bool {
        (idle < POLL_FOR || self.settings.completion == Completion::Poll)
            && self.flights.needs_watching()
            && self.workers.spinning() <= MOST_POLLERS
            && !self.flights.closed.load(Relaxed)
    }

    pub fn landed(&self, in_flight: InFlight, result: Result, runner: &mut Runner<'_>) {
        let InFlight { device, flight, mut parcels } = in_flight;
        if let Err(error) = &result {
            self.device_failed(device, error.clone());
        }
        let spans = self.devices[device].complete(flight);
        let last = parcels.pop().expect("a submission has a member");
        self.note_device_times(&spans, (last.stream, last.event));
        if !parcels.is_empty() {
            self.post_all(parcels.into_iter().map(|parcel| Task::Arrived(parcel, result.clone())));
        }
        self.arrived(last, result, runner);
    }

    pub fn arrived(&self, parcel: Parcel, result: Result, runner: &mut Runner<'_>) {
        let Parcel { work, stream, wait, then, .. } = parcel;
        let stream = &self.streams[stream as usize];
        stream.waits.lock().remove(wait);
        stream.arena.recycle(work.recording);
        if matches!(then, Then::Resume(_) | Then::Arrive(_)) && !self.flights.batchers.is_empty() {
            let mut submissions = stream.submissions.lock();
            let next = submissions.waiting.pop_front();
            submissions.in_flight = next.is_some();
            drop(submissions);
            next.into_iter().for_each(|next| self.batch(stream, next));
        }
        match then {
            Then::Resume(node) => self.drive(
                stream,
                Some(Task::Resume { stream: stream.index, node, outcome: result }),
                runner,
            ),
            Then::Arrive(latch) => latch.arrive(result),
            Then::Settle(interval, cell, value) => {
                interval.settle(cell, result.map(|()| value), self)
            }
            Then::Retire(mut ended) => {
                if result.is_err() {
                    ended.failed = true;
                    ended.selected.clear();
                }
                self.unpark(*ended);
            }
        }
    }

    /// Ends the job. A fault shows at whichever call comes next, so all work in flight is suspect.
    pub fn device_failed(&self, device: usize, error: Error) {
        let fault = self.flights.fault.get_or_init(|| {
            let name = self.devices[device].device.driver.name();
            Error::new(format_args!("device fault on {name}: {error}{}", self.suspects(device)))
                .with_kind(ErrorKind::Device)
        });
        self.fail(fault.clone());
    }

    fn keep_monitor_ticking(&self) {
        if !self.flights.monitor_needed.load(Relaxed) {
            self.wake_monitor();
        }
    }

    /// Has the monitor look soon, and then at growing intervals.
    pub fn wake_monitor(&self) {
        self.flights.monitor_needed.store(true, Relaxed);
        self.flights.monitor_nudged.store(true, Relaxed);
        self.flights.monitor.get().into_iter().for_each(Thread::unpark);
    }

    /// The monitor thread: does an idle worker's polling when all workers are asleep or busy.
    pub fn monitor(&self) {
        let (flights, workers) = (&self.flights, &self.workers);
        let longest = if flights.batchers.is_empty() {
            LONGEST_NAP
        } else {
            LONGEST_NAP.min(self.settings.batch_wait / 2)
        };
        let mut since = Instant::now();
        while !flights.closed.load(Relaxed) {
            if flights.monitor_nudged.swap(false, Relaxed) {
                since = Instant::now();
            }
            if flights.monitor_needed.load(Relaxed) {
                std::thread::park_timeout((since.elapsed() / 16).min(longest).max(SHORTEST_NAP));
            } else {
                std::thread::park();
            }
            let unwatched = workers.spinning() == 0 && flights.needs_watching();
            if workers.has_work() || unwatched && self.settings.completion == Completion::Poll {
                self.notify(1);
            }
            if unwatched {
                // With every thread busy, only a batch's deadline matters.
                let fences =
                    if workers.has_free_thread() { flights.watching.load(Relaxed) } else { 0 };
                self.post_all(self.poll(fences));
            }
        }
    }
}
