//! From recordings to work in flight: one by one, as graphs, or merged across events.
//!
//! None of this knows a back end, so `sim` runs the same planning, merging and caching as `cuda`.

mod batch;
mod branches;
mod cache;
mod eager;
mod figures;
mod graph;
mod lane;
mod stamps;
mod steps;
mod times;
mod tracks;

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

pub(crate) use self::batch::Batcher;
pub(crate) use self::branches::Layout;
use self::cache::Cache;
use self::figures::Figures;
use self::graph::{Graph, Segment};
use self::lane::{Course, Lane};
pub(crate) use self::stamps::{DeviceSpan, Doing};
use self::stamps::{FencePool, Stamped, Stamps};
use self::steps::{Kind, Reason, Steps};
use self::times::{DeviceTimes, Weights};
use super::allocation::Allocation;
use super::{Device, Recording};
use crate::backend::*;
use crate::error::{Error, ErrorKind, Result};

/// As many as a GPU has hardware queues.
const MOST_BATCH_LANES: usize = 32;
/// Under `auto`: fewer commands are quicker one by one than behind a table.
const FEWEST_COMMANDS: u32 = 3;
/// Under `auto`: above this time per step, a launch is a few percent at most.
const LONG_STEP: Duration = Duration::from_micros(150);

/// One event's commands, ready to submit. It must be kept until they have run.
pub(crate) struct Work {
    pub recording: Box<Recording>,
    steps: Steps,
    for_event: bool,
}

impl Work {
    /// The modules with commands here, in order.
    pub fn modules(&self) -> SmallVec<[u32; 8]> {
        self.steps.modules.clone()
    }

    pub fn has_shape_of(&self, other: &Self) -> bool {
        self.steps.kinds == other.steps.kinds
    }

    /// Whether it can share its launches with other events.
    pub fn can_batch(&self) -> bool {
        self.steps.kinds.iter().any(Kind::is_replayable)
            && !self.recording.needs_ordering()
            && !self.recording.has_raw_commands()
    }
}

/// A submission whose fence has been recorded. It must be kept until that has passed or failed.
pub(crate) struct Submitted {
    pub lane: usize,
    pub stream: StreamHandle,
    pub fence: Fence,
    started: Instant,
    /// How many submissions were in flight on the device when it started, itself included.
    concurrent: u32,
    /// Each segment's shape, and its graph if it was replayed.
    shapes: SmallVec<[(u64, Option<Box<Graph>>); 1]>,
    /// `None` if it has no time stamps.
    timed: Option<Box<Timed>>,
}

/// The time stamps of a submission.
struct Timed {
    weights: Weights,
    runs: Vec<Stamped>,
}

#[derive(Default)]
struct LaneSlot {
    lane: Mutex<Lane>,
    /// The graphs and fences of submissions that have ended. They have their own lock, so that
    /// giving them back never waits for a launch.
    spare: Mutex<(Cache, Vec<Fence>)>,
    in_flight: AtomicU32,
}

/// Submits work to one device.
pub(crate) struct Submitter {
    pub device: Device,
    pub settings: DeviceSettings,
    pub times: DeviceTimes,
    labels: Arc<[String]>,
    /// One for each EDM stream on this device, then those for batches.
    lanes: Vec<CachePadded<LaneSlot>>,
    batch_lanes: Range<usize>,
    in_flight: CachePadded<AtomicU32>,
    /// In debug mode one submission runs at a time, so that a fault is its own.
    debugging: Mutex<()>,
    /// In debug mode: the first fault, with the command that caused it.
    named_fault: OnceLock<Error>,
    timing_fences: FencePool,
    /// A timing fence that has passed, and when it did.
    epoch: OnceLock<Result<(Fence, Instant)>>,
}

impl Submitter {
    /// The job starts with `first_streams` on this device, and may come to have `streams`.
    pub fn new(
        device: Device,
        settings: &DeviceSettings,
        timing: bool,
        (first_streams, streams): (usize, usize),
        labels: Arc<[String]>,
    ) -> Result<Self> {
        let batches = match settings.batch {
            Some(1) => 0,
            batch => (2 * streams.div_ceil(batch.unwrap_or(2))).min(MOST_BATCH_LANES),
        };
        let this = Self {
            device,
            settings: settings.clone(),
            times: DeviceTimes::new(labels.len(), timing),
            labels,
            lanes: (0..streams + batches).map(|_| CachePadded::default()).collect(),
            batch_lanes: streams..streams + batches,
            in_flight: CachePadded::default(),
            debugging: Mutex::default(),
            named_fault: OnceLock::new(),
            timing_fences: FencePool::default(),
            epoch: OnceLock::new(),
        };
        if !this.device.kernels.declared.is_empty() {
            let is_batched = settings.batch.is_some_and(|batch| batch > 1);
            let busy = if is_batched { this.batch_lanes.clone() } else { 0..first_streams };
            this.lanes[busy]
                .iter()
                .try_for_each(|slot| slot.lane.lock().stream(&*this.device.driver).map(drop))?;
        }
        Ok(this)
    }

    fn label(&self, module: u32) -> &str {
        &self.labels[module as usize]
    }

    /// `for_event`: the commands are an event's, and so likely to come again.
    pub fn plan(&self, recording: Box<Recording>, for_event: bool) -> Work {
        let reason = match self.settings.submit {
            _ if self.device.can.runs_at_once => Reason::RunsAtOnce,
            _ if !for_event => Reason::Setup,
            Submit::Eager => Reason::Asked,
            _ if self.settings.debug => Reason::Debug,
            submit => {
                let steps = Steps::plan(&recording, &self.device, submit);
                return Work { steps, recording, for_event };
            }
        };
        Work { steps: Steps::eager(&recording, reason), recording, for_event }
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.load(Relaxed) == 0
    }

    /// The batch lane with the least work in flight.
    pub fn batch_lane(&self) -> usize {
        self.batch_lanes
            .clone()
            .min_by_key(|&lane| self.lanes[lane].in_flight.load(Relaxed))
            .unwrap_or(0)
    }

    /// Submits the members, which have one shape, and records their fence. After an error nothing
    /// of them is running.
    ///
    /// # Safety
    /// The members, and their events' memory, are kept until the fence has passed or failed. What
    /// they depend on has ended, or was submitted earlier on this lane.
    pub unsafe fn submit(&self, index: usize, members: &mut [&mut Work]) -> Result<Submitted> {
        let started = Instant::now();
        let slot = &self.lanes[index];
        let lane = &mut *slot.lane.lock();
        let stream = lane.stream(&*self.device.driver)?;
        let usage = if self.settings.completion == Completion::Block {
            FenceUse::Sleep
        } else {
            FenceUse::Query
        };
        let spare = slot.spare.lock().1.pop();
        let fence = spare.map_or_else(|| self.device.driver.fence(usage), Ok)?;
        lane.launches += 1;
        let weights = self.times.sample(members, lane.launches + ((index as u64) << 32));
        let mut submitted = Submitted {
            lane: index,
            stream,
            fence,
            started,
            concurrent: 0,
            shapes: SmallVec::new(),
            timed: weights.map(|weights| Box::new(Timed { weights, runs: Vec::new() })),
        };
        // SAFETY: the caller keeps the members until the fence. After an error it drops them at
        // once, so whatever did start is awaited here.
        if let Err(error) = unsafe { self.submit_in_order(lane, members, &mut submitted) } {
            for stream in lane.streams() {
                // After a fault both calls fail, and nothing runs any more.
                let _ = self.device.driver.record(fence, stream);
                let _ = self.synchronize(fence);
            }
            return Err(error.with_kind(ErrorKind::Device));
        }
        slot.in_flight.fetch_add(1, Relaxed);
        submitted.concurrent = self.in_flight.fetch_add(1, Relaxed) + 1;
        lane.figures.count(members, started);
        members.iter_mut().for_each(|work| work.recording.note_submitted());
        Ok(submitted)
    }

    /// For a driver that runs commands at once: runs them on this thread, without holding up the lane's other modules.
    ///
    /// # Safety
    /// The memory of the work's event is kept until this returns. What it depends on has run.
    pub unsafe fn run_now(&self, index: usize, work: &mut Work) -> Result {
        let commands = 0..work.recording.commands.len();
        let ordered = ordered_buffers(&[work]);
        let alone = lock_last_uses(&ordered);
        let place = (&mut Lane::default(), &mut Course::new(self.device.driver.stream()?));
        // SAFETY: the caller keeps the memory until this returns, and by then the commands have run.
        let count = unsafe { self.issue(place, &mut work.recording, commands, [].into_iter())? };
        drop(alone);
        work.recording.note_run();
        let figures = &mut self.lanes[index].lane.lock().figures;
        *figures.eager.entry(Reason::RunsAtOnce).or_default() += count;
        figures.count(&[work], Instant::now());
        Ok(())
    }

    /// Brackets the work with the fences of the lasting buffers that it uses.
    ///
    /// # Safety
    /// As for `submit`.
    unsafe fn submit_in_order(
        &self,
        lane: &mut Lane,
        members: &mut [&mut Work],
        submitted: &mut Submitted,
    ) -> Result {
        let (driver, stream) = (&*self.device.driver, submitted.stream);
        let ordered = ordered_buffers(members);
        let _alone = self.settings.debug.then(|| self.debugging.lock());
        let last_uses = lock_last_uses(&ordered);
        last_uses
            .iter()
            .filter_map(|fence| **fence)
            .try_for_each(|fence| driver.wait(stream, fence))?;
        if self.times.is_tracing() {
            self.epoch.get_or_init(|| self.start_clock(stream)).clone()?;
        }

        let (mut step, steps) = (0, members[0].steps.kinds.len());
        let course = &mut Course::new(stream);
        while step < steps {
            let kinds = &members[0].steps.kinds[step..];
            let replayable = kinds.iter().take_while(|kind| kind.is_replayable()).count();
            let range = step..step + replayable.max(1);
            step = range.end;
            let refused = match kinds[0] {
                Kind::Cut => None,
                Kind::EagerFlow(flow) => lane.follow(driver, course, flow).map(|()| None)?,
                Kind::Eager(reason) => Some(reason),
                // SAFETY: the caller keeps the members until the fence, which is recorded below.
                _ => unsafe {
                    let segment = Segment { members, steps: range.clone() };
                    self.replay((lane, course), &segment, submitted)?
                },
            };
            let Some(reason) = refused else { continue };
            for (member, work) in members.iter_mut().enumerate() {
                let commands = work.steps.commands(range.clone());
                let mut stamps = Vec::new();
                if let Some(timed) = &mut submitted.timed {
                    let commands = &work.recording.commands[commands.clone()];
                    let each = (0..commands.len()).map(|at| at..at + 1);
                    let planned = Stamps::new(commands, each, course.router.branch);
                    let fences = self.timing_fences.take(driver, planned.places.len())?;
                    stamps.extend(planned.places.iter().copied().zip(fences.iter().copied()));
                    timed
                        .runs
                        .push(Stamped::new(&planned, fences, member..member + 1, |_| commands));
                }
                // SAFETY: the caller keeps the members until the fence, which is recorded below.
                let count = unsafe {
                    self.issue((lane, course), &mut work.recording, commands, stamps.into_iter())?
                };
                *lane.figures.eager.entry(reason).or_default() += count;
            }
        }

        for mut last_use in last_uses {
            let known = last_use.or_else(|| self.device.memory.spare_fences.lock().pop());
            driver.record(
                *last_use.insert(known.map_or_else(|| driver.fence(FenceUse::Query), Ok)?),
                stream,
            )?;
        }
        driver.record(submitted.fence, stream)
    }

    /// Launches the segment as a graph, or says why it should be issued one by one.
    ///
    /// # Safety
    /// As for `submit`.
    unsafe fn replay(
        &self,
        (lane, course): (&mut Lane, &Course),
        segment: &Segment<'_>,
        submitted: &mut Submitted,
    ) -> Result<Option<Reason>> {
        let (driver, members) = (&*self.device.driver, segment.members.len() as u32);
        let auto = self.settings.submit == Submit::Auto;
        let commands = segment.rows();
        if auto && members == 1 && commands < FEWEST_COMMANDS {
            return Ok(Some(Reason::FewCommands));
        }
        let (needs, branch) = (segment.needs(), course.router.branch);
        let stamp = |_| Stamps::new(segment.commands(0), segment.places(), branch);
        let stamps = submitted.timed.as_ref().map(stamp);
        let mut spare = self.lanes[submitted.lane].spare.lock();
        let shape = spare.0.shape(segment.kinds());
        let id = shape.id;
        let steps = || segment.kinds().iter().filter(|kind| kind.rows() > 0).count() as u32;
        let long = shape.fastest.is_some_and(|it| it > LONG_STEP && it > LONG_STEP * steps());
        if auto && members == 1 && (long || !shape.seen_before) {
            submitted.shapes.push((id, None));
            return Ok(Some(if long { Reason::LongKernels } else { Reason::FirstSight }));
        }
        let rows =
            members.next_power_of_two().min(self.settings.largest_batch() as u32).max(members);
        let found = shape.take(&needs, members, stamps.as_ref().map(|it| &it.places[..]));
        let found = found.ok_or_else(|| shape.sizes(&needs, members, rows));
        drop(spare);
        let mut graph = match found {
            Ok(graph) => graph,
            Err(blocks) => {
                lane.figures.graphs_built += 1;
                let fences =
                    stamps.as_ref().map(|it| self.timing_fences.take(driver, it.places.len()));
                let stamps = stamps.as_ref().zip(fences.transpose()?);
                Box::new(Graph::build(&self.device.graph_memory, segment, rows, blocks, stamps)?)
            }
        };
        if self.device.can.checks_accesses {
            for (member, work) in segment.members.iter().enumerate() {
                for (command, node) in segment.commands(member).iter().zip(graph.nodes()) {
                    let accesses = &work.recording.accesses[command.accesses.clone()];
                    driver.announce_node(
                        (graph.handle, node),
                        self.label(command.module),
                        accesses,
                    );
                }
            }
        }
        if let (Some(timed), Some(stamps), Some((_, fences))) =
            (&mut submitted.timed, &stamps, &graph.stamps)
        {
            let all = 0..segment.members.len();
            let run = Stamped::new(stamps, fences.clone(), all, |member| segment.commands(member));
            timed.runs.push(run.of_graph(branch));
        }
        // SAFETY: the graph is idle or new, and of this shape. `submitted` keeps it, and the caller
        // vouches for the memory that its rows point to.
        let launched = unsafe {
            graph.fill(segment);
            driver.launch_graph(course.stream, graph.handle)
        };
        submitted.shapes.push((id, Some(graph)));
        lane.figures.graph_launches += 1;
        lane.figures.replayed += u64::from(commands) * u64::from(members);
        launched.map(|()| None)
    }

    fn start_clock(&self, stream: StreamHandle) -> Result<(Fence, Instant)> {
        let fence = self.device.driver.fence(FenceUse::Timing)?;
        self.device.driver.record(fence, stream)?;
        self.synchronize(fence).map(|()| (fence, Instant::now()))
    }

    /// Blocks the thread until the fence has passed.
    pub fn synchronize(&self, fence: Fence) -> Result {
        self.device.memory.synchronizing_calls.fetch_add(1, Relaxed);
        self.device.driver.synchronize(fence)
    }

    /// Takes back a submission whose fence has passed or failed. Returns its times, if it has stamps.
    pub fn complete(&self, submitted: Submitted) -> Vec<DeviceSpan> {
        let slot = &self.lanes[submitted.lane];
        slot.in_flight.fetch_sub(1, Relaxed);
        let concurrent = submitted.concurrent.max(self.in_flight.fetch_sub(1, Relaxed));
        // Its share of the time, or waiting behind many short submissions would look like a long one.
        let took = submitted.started.elapsed() / concurrent;
        // Before its graphs go back, since their next launch overwrites the stamps.
        let spans = submitted.timed.and_then(|it| self.read(&it, submitted.lane, concurrent).ok());
        let mut spare = slot.spare.lock();
        submitted
            .shapes
            .into_iter()
            .for_each(|(shape, graph)| spare.0.completed(shape, graph, took));
        spare.1.push(submitted.fence);
        spans.unwrap_or_default()
    }

    fn read(&self, timed: &Timed, lane: usize, concurrent: u32) -> Result<Vec<DeviceSpan>> {
        let epoch = self.epoch.get().filter(|_| self.times.is_tracing()).cloned().transpose()?;
        let mut spans = Vec::new();
        for run in &timed.runs {
            run.read(&*self.device.driver, (lane, epoch), &mut spans)?;
        }
        self.times.learn(&timed.weights, &mut spans, concurrent);
        Ok(spans)
    }

    /// Each lane's figures since the last call, with its eager commands by their reason. A lane
    /// that is stuck in the driver is left out.
    pub fn take_figures(&self) -> impl Iterator<Item = (Figures, Vec<(String, u64)>)> {
        let lanes = self.lanes.iter().filter_map(|slot| {
            let figures =
                std::mem::take(&mut slot.lane.try_lock_for(Duration::from_millis(10))?.figures);
            let reasons = figures
                .eager
                .iter()
                .map(|(reason, &count)| (reason.describe(&self.device), count))
                .collect();
            Some((figures, reasons))
        });
        lanes.chain([(Figures::default(), self.device.unrecorded.take())])
    }
}

/// The lasting buffers that events take turns at, in the order in which their locks are taken.
fn ordered_buffers(members: &[&mut Work]) -> Vec<Arc<Allocation>> {
    let lasting = members.iter().flat_map(|work| &work.recording.lasting);
    let mut ordered: Vec<_> =
        lasting.filter(|used| used.needs_fence).map(|used| used.allocation.clone()).collect();
    ordered.sort_by_key(Arc::as_ptr);
    ordered.dedup_by_key(|it| Arc::as_ptr(it));
    ordered
}

fn lock_last_uses(ordered: &[Arc<Allocation>]) -> Vec<MutexGuard<'_, Option<Fence>>> {
    ordered.iter().filter_map(|it| it.lasting()).map(|lasting| lasting.last_use.lock()).collect()
}
