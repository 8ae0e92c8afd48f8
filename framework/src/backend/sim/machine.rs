//! The simulated device's streams, and the seeded choice of what runs next.

use std::collections::{BTreeMap, VecDeque};
use std::mem::MaybeUninit;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::races::{Clock, Races};
use super::unwritten::Unwritten;
use crate::backend::emulator::Reach;
use crate::backend::host_kernels::HostKernels;
use crate::backend::*;
use crate::error::Error;

pub(super) enum Task {
    Launch(u32, Grid, Vec<MaybeUninit<u8>>),
    Move(Move),
    Raw(RawWork),
    /// Its table is read when it runs, as on a GPU.
    Node(GraphNode),
    /// Until this many of another stream's operations have ended.
    Wait(usize, u64),
    Stamp(Arc<OnceLock<Instant>>),
    Callback(Callback),
}

#[derive(Default)]
pub(super) struct Stream {
    /// Each with what was announced for it.
    tasks: VecDeque<(Task, Vec<Access>)>,
    /// What the next task will access, if kernels are checked.
    pub announced: Vec<Access>,
    pub issued: u64,
    pub ended: u64,
    running: bool,
    busy_until: Option<Instant>,
    pub waited: Clock,
    /// The streams that its graphs' other tracks run on.
    sides: BTreeMap<u8, usize>,
}

pub(super) struct Graph {
    pub nodes: Arc<[GraphNode]>,
    /// What nodes will access in the next launch, and for which modules.
    pub announced: Vec<(usize, String, Vec<Access>)>,
}

/// A point in a stream.
#[derive(Clone)]
pub(super) struct Mark {
    pub stream: usize,
    pub count: u64,
    pub clock: Clock,
    pub time: Arc<OnceLock<Instant>>,
}

#[derive(Default)]
pub(super) struct Machine {
    pub seed: u64,
    pub kernels: Arc<HostKernels>,
    pub unwritten: Option<Arc<Unwritten>>,
    pub streams: Vec<Stream>,
    /// The streams with tasks left.
    pending: Vec<usize>,
    pub fences: Vec<Option<Mark>>,
    pub graphs: Vec<Option<Graph>>,
    pub races: Races,
    pub fault: Option<Error>,
    pub fail: Option<(Operation, u64)>,
    pub callbacks: usize,
    pub running: usize,
    pub closed: bool,
}

impl Machine {
    pub fn random(&mut self, bound: usize) -> usize {
        self.seed = self
            .seed
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (((self.seed >> 33) * bound as u64) >> 31) as usize
    }

    pub fn new_stream(&mut self) -> usize {
        self.streams.push(Stream::default());
        self.streams.len() - 1
    }

    /// Counts one operation, and says so if it is the one that is to fail.
    pub fn inject(&mut self, operation: Operation) -> Result {
        let Some((_, left)) = self.fail.as_mut().filter(|(kind, _)| *kind == operation) else {
            return Ok(());
        };
        *left = left.saturating_sub(1);
        if *left > 0 {
            return Ok(());
        }
        self.fail = None;
        crate::bail!("injected failure of {}", format!("{operation:?}").to_lowercase())
    }

    /// Like a real fault, it is final: nothing runs after it, and every call reports it.
    pub fn faulted(&mut self, result: Result) -> Result {
        if let Err(error) = result {
            self.fault.get_or_insert(error.with_kind(crate::ErrorKind::Device));
        }
        self.fault.clone().map_or(Ok(()), Err)
    }

    pub fn push(&mut self, index: usize, task: Task) {
        let stream = &mut self.streams[index];
        if stream.tasks.is_empty() {
            self.pending.push(index);
        }
        stream.tasks.push_back((task, std::mem::take(&mut stream.announced)));
        stream.issued += 1;
    }

    pub fn mark(&mut self, stream: usize) -> Mark {
        let time = Arc::new(OnceLock::new());
        self.push(stream, Task::Stamp(time.clone()));
        let Stream { issued: count, waited, .. } = &self.streams[stream];
        let mut clock = waited.clone();
        clock.advance(stream, *count);
        Mark { stream, count: *count, clock, time }
    }

    pub fn wait(&mut self, stream: usize, mark: &Mark) {
        self.streams[stream].waited.join(&mark.clock);
        self.push(stream, Task::Wait(mark.stream, mark.count));
    }

    /// The stream for a track of the graphs that are launched on `main`.
    fn track(&mut self, main: usize, track: u8) -> usize {
        if track == 0 {
            return main;
        }
        let known = self.streams[main].sides.get(&track).copied();
        let side = known.unwrap_or_else(|| self.new_stream());
        self.streams[main].sides.insert(track, side);
        side
    }

    /// Checks the accesses of the stream's next task.
    pub fn check(&mut self, stream: usize, module: &str, accesses: &[Access]) -> Result {
        let own = &self.streams[stream];
        let checked = self.races.check((stream, own.issued), &own.waited, module, accesses);
        self.faulted(checked)
    }

    pub fn launch_graph(&mut self, main: usize, graph: GraphHandle) -> Result {
        let graph = self.graphs[graph.0].as_mut().expect("a live graph");
        let (nodes, mut announced) = (graph.nodes.clone(), std::mem::take(&mut graph.announced));
        announced.sort_by_key(|it| it.0);
        let mut announced = announced.into_iter().peekable();
        let (mut on, mut signals) = (main, BTreeMap::new());
        for (index, &node) in nodes.iter().enumerate() {
            while let Some((_, module, accesses)) = announced.next_if(|it| it.0 == index) {
                self.check(on, &module, &accesses)?;
            }
            match node {
                GraphNode::Kernel { .. } => self.push_node(on, node, Operation::Launch)?,
                GraphNode::Moves(_) => self.push_node(on, node, Operation::Copy)?,
                GraphNode::Stamp(fence) => self.fences[fence.0] = Some(self.mark(on)),
                GraphNode::Route(Route::On(track)) => on = self.track(main, track),
                GraphNode::Route(Route::Signal(signal)) => {
                    drop(signals.insert(signal, self.mark(on)))
                }
                GraphNode::Route(Route::Await(signal)) => self.wait(on, &signals[&signal]),
                GraphNode::Route(Route::Join(track)) => {
                    let side = self.track(main, track);
                    let end = self.mark(side);
                    self.wait(on, &end);
                }
            }
        }
        Ok(())
    }

    fn push_node(&mut self, stream: usize, node: GraphNode, operation: Operation) -> Result {
        let injected = self.inject(operation);
        self.faulted(injected).map(|()| self.push(stream, Task::Node(node)))
    }

    fn can_run(&self, index: usize) -> bool {
        let stream = &self.streams[index];
        let blocked = match stream.tasks.front() {
            Some(&(Task::Wait(other, count), _)) => self.streams[other].ended < count,
            _ => stream.busy_until.is_some_and(|until| Instant::now() < until),
        };
        !stream.running && if self.fault.is_some() { self.running == 0 } else { !blocked }
    }

    /// Runs one task of a random stream, with the lock released. Returns whether there was one.
    pub fn step(this: &mut MutexGuard<'_, Self>) -> bool {
        let count = this.pending.len();
        let first = this.random(count);
        let chosen =
            (first..first + count).map(|at| at % count).find(|&at| this.can_run(this.pending[at]));
        let Some(at) = chosen else { return false };
        let index = this.pending[at];
        let (task, accesses) =
            this.streams[index].tasks.pop_front().expect("a pending stream has a task");
        if this.streams[index].tasks.is_empty() {
            this.pending.swap_remove(at);
        }
        let state = this.faulted(Ok(()));
        match task {
            Task::Callback(callback) => {
                this.callbacks -= 1;
                this.streams[index].ended += 1;
                MutexGuard::unlocked(this, || callback(state));
                return true;
            }
            _ if state.is_err() => return true,
            Task::Wait(..) => {}
            Task::Stamp(time) => drop(time.set(Instant::now())),
            task => {
                let (kernels, unwritten) = (this.kernels.clone(), this.unwritten.clone());
                (this.streams[index].running, this.running) = (true, this.running + 1);
                // SAFETY: whoever issued the task vouched for its memory until it has run.
                let ran = MutexGuard::unlocked(this, || unsafe {
                    let reach = unwritten.map(|it| follow(&it, &task, &accesses, &kernels));
                    run(task, &kernels, &reach.unwrap_or_default())
                });
                (this.streams[index].running, this.running) = (false, this.running - 1);
                let lasts = ran.as_ref().ok().filter(|time| !time.is_zero());
                let forever = Duration::from_secs(1 << 30);
                this.streams[index].busy_until =
                    lasts.map(|&time| Instant::now() + time.min(forever));
                let _ = this.faulted(ran.map(drop));
            }
        }
        this.streams[index].ended += 1;
        true
    }
}

/// Notes what the task writes. A checked kernel does that itself, with what this returns.
///
/// # Safety
/// As for [`run`].
unsafe fn follow(
    unwritten: &Unwritten,
    task: &Task,
    accesses: &[Access],
    kernels: &HostKernels,
) -> Vec<Reach> {
    match task {
        Task::Launch(kernel, ..) if kernels.is_checked(*kernel) => {
            return accesses.iter().map(|&access| unwritten.reach(access)).collect();
        }
        // SAFETY: the caller vouches for the task's memory.
        Task::Move(what) => unsafe { unwritten.note_move(what) },
        // SAFETY: the accesses are the task's, and the caller vouches for their memory.
        _ => unsafe { unwritten.note_writes(accesses) },
    }
    Vec::new()
}

/// Returns how much longer the task should last.
///
/// # Safety
/// The contract of [`Driver`] holds for the task.
unsafe fn run(task: Task, kernels: &HostKernels, reach: &[Reach]) -> Result<Duration> {
    let rows = |table: RowTable| {
        (0..table.rows).map(move |row| host::pointer(table.address + u64::from(row * table.stride)))
    };
    let mut lasts = Duration::ZERO;
    // SAFETY: the caller vouches for the memory, and the tables hold rows of these layouts.
    unsafe {
        match task {
            Task::Launch(kernel, grid, args) => {
                lasts = kernels.launch(kernel, &grid, &args, reach)?
            }
            Task::Move(what) => host::transfer(&what),
            Task::Raw(work) => host::lend(work)?,
            Task::Node(GraphNode::Moves(table)) => {
                rows(table).for_each(|row| host::transfer(&row.cast::<Move>().read()))
            }
            Task::Node(GraphNode::Kernel { kernel, threads, shared_bytes, table }) => {
                for row in rows(table) {
                    let grid =
                        Grid { blocks: row.cast::<[u32; 3]>().read(), threads, shared_bytes };
                    let blocks = grid.block_count();
                    crate::ensure!(
                        blocks <= table.blocks.into(),
                        "a graph has too few blocks for a launch"
                    );
                    if blocks > 0 {
                        let args = std::slice::from_raw_parts(
                            row.add(ROW_HEADER).cast(),
                            table.stride as usize - ROW_HEADER,
                        );
                        lasts = lasts.max(kernels.launch(kernel, &grid, args, &[])?);
                    }
                }
            }
            _ => unreachable!("the other tasks only order work"),
        }
    }
    Ok(lasts)
}
