//! From recordings to work in flight: one by one, as graphs, or merged across events.
//!
//! None of this knows a back end, so `sim` runs the same planning, merging and caching as `cuda`.

mod batch;
mod cache;
mod eager;
mod figures;
mod graph;
mod steps;

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

pub(crate) use self::batch::Batcher;
use self::cache::Cache;
use self::eager::Mark;
use self::figures::Figures;
use self::graph::{Graph, Segment};
use self::steps::{Kind, Reason, Steps};
use super::allocation::Allocation;
use super::{Device, Recording};
use crate::backend::*;
use crate::error::{ErrorKind, Result};

/// As many as a GPU has hardware queues.
const MOST_BATCH_LANES: usize = 32;
/// Under `auto`: fewer commands are quicker one by one than behind a table.
const FEWEST_COMMANDS: usize = 3;
/// Under `auto`: above this time per step, a launch is a few percent at most.
const LONG_STEP: Duration = Duration::from_micros(150);

/// One event's commands, ready to submit. It must be kept until they have run.
pub(crate) struct Work {
    pub recording: Box<Recording>,
    steps: Steps,
}

impl Work {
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
    marks: Vec<Mark>,
}

/// The time that a run of one module's commands took on the device.
pub(crate) struct DeviceSpan {
    pub module: u32,
    pub is_copy: bool,
    pub start: Instant,
    pub duration: Duration,
}

/// A CUDA stream with its side streams. Its lock keeps a submission's commands together.
#[derive(Default)]
struct Lane {
    stream: Option<StreamHandle>,
    sides: Vec<StreamHandle>,
    scratch_fence: Option<Fence>,
    debug_fence: Option<Fence>,
    figures: Figures,
}

impl Lane {
    fn stream(&mut self, driver: &dyn Driver) -> Result<StreamHandle> {
        Ok(*self.stream.insert(self.stream.map_or_else(|| driver.stream(), Ok)?))
    }

    fn side(&mut self, driver: &dyn Driver, index: usize) -> Result<StreamHandle> {
        while self.sides.len() <= index {
            self.sides.push(driver.stream()?);
        }
        Ok(self.sides[index])
    }

    fn scratch_fence(&mut self, driver: &dyn Driver) -> Result<Fence> {
        Ok(*self
            .scratch_fence
            .insert(self.scratch_fence.map_or_else(|| driver.fence(FenceUse::Query), Ok)?))
    }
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
    timing: bool,
    labels: Arc<[String]>,
    /// One for each EDM stream on this device, then those for batches.
    lanes: Vec<CachePadded<LaneSlot>>,
    batch_lanes: Range<usize>,
    in_flight: CachePadded<AtomicU32>,
    /// In debug mode one submission runs at a time, so that a fault is its own.
    debugging: Mutex<()>,
    timing_fences: Mutex<Vec<Fence>>,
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
            timing,
            labels,
            lanes: (0..streams + batches).map(|_| CachePadded::default()).collect(),
            batch_lanes: streams..streams + batches,
            in_flight: CachePadded::default(),
            debugging: Mutex::default(),
            timing_fences: Mutex::default(),
            epoch: OnceLock::new(),
        };
        if !this.device.kernels.is_empty() {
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
            _ if self.timing => Reason::Timing,
            submit => {
                return Work { steps: Steps::plan(&recording, &self.device, submit), recording };
            }
        };
        Work { steps: Steps::eager(&recording, reason), recording }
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
        let mut submitted = Submitted {
            lane: index,
            stream,
            fence,
            started,
            concurrent: 0,
            shapes: SmallVec::new(),
            marks: Vec::new(),
        };
        // SAFETY: the caller keeps the members until the fence. After an error it drops them at
        // once, so whatever did start is awaited here.
        if let Err(error) = unsafe { self.submit_in_order(lane, members, &mut submitted) } {
            for &stream in lane.sides.iter().chain([&stream]) {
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
        // SAFETY: the caller keeps the memory until this returns, and by then the commands have run.
        unsafe { self.issue(&mut Lane::default(), &mut work.recording, commands.clone(), None)? };
        drop(alone);
        work.recording.note_run();
        let figures = &mut self.lanes[index].lane.lock().figures;
        *figures.eager.entry(Reason::RunsAtOnce).or_default() += commands.len() as u64;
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
        if self.timing {
            self.epoch.get_or_init(|| self.start_clock(stream)).clone()?;
        }

        let (mut step, steps) = (0, members[0].steps.kinds.len());
        while step < steps {
            let kinds = &members[0].steps.kinds[step..];
            let replayable = kinds.iter().take_while(|kind| kind.is_replayable()).count();
            let range = step..step + replayable.max(1);
            step = range.end;
            let refused = match kinds[0] {
                Kind::Cut => continue,
                Kind::Eager(reason) => Some(reason),
                // SAFETY: the caller keeps the members until the fence, which is recorded below.
                _ => unsafe {
                    self.replay(lane, &Segment { members, steps: range.clone() }, submitted)?
                },
            };
            for work in members.iter_mut() {
                let commands = work.steps.commands(range.clone());
                let Some(reason) = refused else {
                    lane.figures.replayed += commands.len() as u64;
                    continue;
                };
                *lane.figures.eager.entry(reason).or_default() += commands.len() as u64;
                let marks = self.timing.then_some(&mut submitted.marks);
                // SAFETY: the caller keeps the members until the fence, which is recorded below.
                unsafe { self.issue(lane, &mut work.recording, commands, marks)? };
            }
        }

        if !submitted.marks.is_empty() {
            submitted.marks.push(Mark {
                fence: self.timing_fence(stream)?,
                module: 0,
                is_copy: false,
            });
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
        lane: &mut Lane,
        segment: &Segment<'_>,
        submitted: &mut Submitted,
    ) -> Result<Option<Reason>> {
        let (steps, members) = (segment.steps.len(), segment.members.len() as u32);
        let auto = self.settings.submit == Submit::Auto;
        let commands = segment.members[0].steps.commands(segment.steps.clone()).len();
        if auto && members == 1 && commands < FEWEST_COMMANDS {
            return Ok(Some(Reason::FewCommands));
        }
        let needs = segment.needs();
        let mut spare = self.lanes[submitted.lane].spare.lock();
        let shape = spare.0.shape(segment.kinds());
        let id = shape.id;
        let long = shape.fastest.is_some_and(|fastest| fastest > LONG_STEP * steps as u32);
        if auto && members == 1 && (long || !shape.seen_before) {
            submitted.shapes.push((id, None));
            return Ok(Some(if long { Reason::LongKernels } else { Reason::FirstSight }));
        }
        let rows =
            members.next_power_of_two().min(self.settings.largest_batch() as u32).max(members);
        let found = shape.take(&needs, members).ok_or_else(|| shape.sizes(&needs, members, rows));
        drop(spare);
        let mut graph = match found {
            Ok(graph) => graph,
            Err(blocks) => {
                lane.figures.graphs_built += 1;
                Box::new(Graph::build(&self.device.memory, segment, rows, blocks)?)
            }
        };
        if self.device.can.checks_accesses {
            for work in segment.members {
                for command in &work.recording.commands[work.steps.commands(segment.steps.clone())]
                {
                    let accesses = &work.recording.accesses[command.accesses.clone()];
                    self.device.driver.announce(
                        submitted.stream,
                        self.label(command.module),
                        accesses,
                    )?;
                }
            }
        }
        // SAFETY: the graph is idle or new, and of this shape. `submitted` keeps it, and the caller
        // vouches for the memory that its rows point to.
        let launched = unsafe {
            graph.fill(segment);
            self.device.driver.launch_graph(submitted.stream, graph.handle)
        };
        submitted.shapes.push((id, Some(graph)));
        lane.figures.graph_launches += 1;
        launched.map(|()| None)
    }

    fn start_clock(&self, stream: StreamHandle) -> Result<(Fence, Instant)> {
        let fence = self.timing_fence(stream)?;
        self.synchronize(fence).map(|()| (fence, Instant::now()))
    }

    /// Blocks the thread until the fence has passed.
    pub fn synchronize(&self, fence: Fence) -> Result {
        self.device.memory.synchronizing_calls.fetch_add(1, Relaxed);
        self.device.driver.synchronize(fence)
    }

    /// Takes back a submission whose fence has passed or failed. With timing, returns its device times.
    pub fn complete(&self, submitted: Submitted) -> Vec<DeviceSpan> {
        let slot = &self.lanes[submitted.lane];
        slot.in_flight.fetch_sub(1, Relaxed);
        // Its share of the time, or waiting behind many short submissions would look like a long one.
        let took = submitted.started.elapsed()
            / submitted.concurrent.max(self.in_flight.fetch_sub(1, Relaxed));
        let mut spare = slot.spare.lock();
        submitted
            .shapes
            .into_iter()
            .for_each(|(shape, graph)| spare.0.completed(shape, graph, took));
        spare.1.push(submitted.fence);
        drop(spare);
        let Some(Ok((epoch, zero))) = self.epoch.get() else { return Vec::new() };
        let driver = &self.device.driver;
        let span = |pair: &[Mark]| {
            let Mark { fence, module, is_copy } = pair[0];
            let (start, duration) =
                (driver.elapsed(*epoch, fence).ok()?, driver.elapsed(fence, pair[1].fence).ok()?);
            Some(DeviceSpan { module, is_copy, start: *zero + start, duration })
        };
        let spans = submitted.marks.windows(2).filter_map(span).collect();
        self.timing_fences.lock().extend(submitted.marks.iter().map(|mark| mark.fence));
        spans
    }

    /// Each lane's figures since the last call, with its eager commands by their reason. A lane
    /// that is stuck in the driver is left out.
    pub fn take_figures(&self) -> impl Iterator<Item = (Figures, Vec<(String, u64)>)> {
        self.lanes.iter().filter_map(|slot| {
            let figures =
                std::mem::take(&mut slot.lane.try_lock_for(Duration::from_millis(10))?.figures);
            let reasons = figures
                .eager
                .iter()
                .map(|(reason, &count)| (reason.describe(&self.device), count))
                .collect();
            Some((figures, reasons))
        })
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
