//! Sorting a recording's commands into the steps that make up its shape.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use smallvec::SmallVec;

use super::super::Device;
use super::super::recording::{Command, Op, Recording};
use super::tracks::Flow;
use crate::backend::{Grid, Move, Submit};

/// Larger copies between host and device go to a copy engine, which takes no multiprocessor.
const LARGEST_KERNEL_COPY: u64 = 1 << 20;
const MOST_MERGED_MOVES: usize = 32;
/// Beyond this the wrapper's cost per block outweighs the launch that it saves.
const MOST_WAVES: u64 = 4;

/// Why commands were issued one by one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    Asked,
    RunsAtOnce,
    Debug,
    Setup,
    Raw,
    LargeCopy,
    Unwrapped(u32),
    TooLarge(u32),
    Costly(u32),
    FewCommands,
    FirstSight,
    LongKernels,
}

impl Reason {
    pub fn describe(self, device: &Device) -> String {
        let name = |kernel: u32| device.kernels.name(kernel);
        match self {
            Self::Asked => "submit = \"eager\"".into(),
            Self::RunsAtOnce => "the cpu back end runs each command at once".into(),
            Self::Debug => "debug mode waits after each command".into(),
            Self::Setup => "hooks and conditions run once".into(),
            Self::Raw => "a raw command cannot be replayed".into(),
            Self::LargeCopy => "copies above 1 MiB go to a copy engine".into(),
            Self::Unwrapped(kernel) => {
                let why = device.kernels.loaded(kernel).wrapped.as_ref().err();
                format!(
                    "kernel `{}` cannot be wrapped: {}",
                    name(kernel),
                    why.map_or("", String::as_str)
                )
            }
            Self::TooLarge(kernel) => {
                format!("the wrapper of kernel `{}` does not fit the launch", name(kernel))
            }
            Self::Costly(kernel) => format!(
                "kernel `{}` fills the GPU, so its wrapper would cost more than its launch",
                name(kernel)
            ),
            Self::FewCommands => "too few commands for a graph to pay".into(),
            Self::FirstSight => "a shape's first appearance on a stream".into(),
            Self::LongKernels => "the kernels are so long that launches do not matter".into(),
        }
    }
}

/// What must be equal for two steps to share a graph node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Kernel {
        kernel: u32,
        threads: [u32; 3],
        shared_bytes: u32,
    },
    /// This many moves that do not depend on each other.
    Moves(u32),
    Flow(Flow),
    /// One that is followed between graphs, since some branch has an eager step.
    EagerFlow(Flow),
    /// Only ends a graph.
    Cut,
    Eager(Reason),
}

impl Kind {
    pub fn is_replayable(&self) -> bool {
        !matches!(self, Self::Cut | Self::Eager(_) | Self::EagerFlow(_))
    }

    /// The rows that it has in a graph's table, for each event.
    pub fn rows(&self) -> u32 {
        match self {
            Self::Kernel { .. } => 1,
            Self::Moves(count) => *count,
            _ => 0,
        }
    }
}

/// What some commands amount to.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub kernels: u64,
    pub uploaded: u64,
    pub downloaded: u64,
}

/// Where a step's commands end, and the most blocks that one of them has.
#[derive(Clone, Copy)]
struct Extent {
    end: u32,
    blocks: u32,
}

/// All that is asked about a recording on its way to the device. It is found in one pass, while the
/// commands are in the cache of the thread that recorded them.
#[derive(Default)]
pub(super) struct Steps {
    pub kinds: Vec<Kind>,
    extents: Vec<Extent>,
    /// Those with commands here, in order.
    pub modules: SmallVec<[u32; 8]>,
    pub load: Load,
}

impl Steps {
    pub fn commands(&self, steps: Range<usize>) -> Range<usize> {
        let end = |step: usize| self.extents[step].end as usize;
        steps.start.checked_sub(1).map_or(0, end)..end(steps.end - 1)
    }

    /// The blocks that each of `steps` needs.
    pub fn blocks(&self, steps: Range<usize>) -> impl Iterator<Item = u32> {
        self.extents[steps].iter().map(|extent| extent.blocks)
    }

    /// Equal for equal shapes. It leaves out what seldom tells two apart.
    pub fn digest(&self) -> u64 {
        let mut hasher = foldhash::fast::FixedState::default().build_hasher();
        for kind in &self.kinds {
            hasher.write_u64(match *kind {
                Kind::Kernel { kernel, threads: [x, y, _], shared_bytes } => {
                    u64::from(kernel + 1) << 44
                        ^ u64::from(x << 11 | y) << 22
                        ^ u64::from(shared_bytes)
                }
                Kind::Moves(count) => count.into(),
                Kind::Flow(_) => 1 << 8,
                Kind::EagerFlow(_) => 2 << 8,
                Kind::Cut => 3 << 8,
                Kind::Eager(_) => 4 << 8,
            });
        }
        hasher.finish()
    }

    #[inline]
    fn push(&mut self, kind: Kind, end: usize, blocks: u32) {
        self.kinds.push(kind);
        self.extents.push(Extent { end: end as u32, blocks });
    }

    #[inline]
    fn count(&mut self, command: &Command) {
        if self.modules.last() != Some(&command.module) {
            self.modules.push(command.module);
        }
        match &command.op {
            Op::Launch { .. } => self.load.kernels += 1,
            Op::Move(what) if what.kind == Move::UPLOAD => self.load.uploaded += what.bytes,
            Op::Move(what) if what.kind == Move::DOWNLOAD => self.load.downloaded += what.bytes,
            _ => {}
        }
    }

    pub fn eager(recording: &Recording, reason: Reason) -> Self {
        let mut steps = Self::default();
        recording.commands.iter().for_each(|command| steps.count(command));
        steps.push(Kind::Eager(reason), recording.commands.len(), 0);
        steps
    }

    /// Empty launches and moves keep their steps, so that an empty event has the usual shape.
    pub fn plan(recording: &Recording, device: &Device, submit: Submit) -> Self {
        let count = recording.commands.len();
        let (kinds, extents) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut steps = Self { kinds, extents, ..Self::default() };
        let (mut fork, mut has_routes) = (None, false);
        for (index, command) in recording.commands.iter().enumerate() {
            steps.count(command);
            let (kind, blocks) = match &command.op {
                Op::Launch { kernel, grid, .. } => {
                    (launch_kind(*kernel, grid, device, submit), grid.block_count() as u32)
                }
                Op::Move(what) if needs_copy_engine(what) => (Kind::Eager(Reason::LargeCopy), 0),
                Op::Move(what) => {
                    if let Some(Kind::Moves(merged)) = steps.kinds.last_mut()
                        && joins(what, recording, index - *merged as usize..index)
                        && let Some(extent) = steps.extents.last_mut()
                    {
                        (*merged, extent.end) = (*merged + 1, extent.end + 1);
                        extent.blocks = extent.blocks.max(what.blocks());
                        continue;
                    }
                    (Kind::Moves(1), what.blocks())
                }
                Op::Raw(_) => (Kind::Eager(Reason::Raw), 0),
                Op::Branch(side) => {
                    fork.get_or_insert(steps.kinds.len());
                    (Kind::Flow(Flow::Branch(*side)), 0)
                }
                Op::Join => (steps.close_fork(fork.take().unwrap_or(steps.kinds.len())), 0),
                Op::Route(route) => {
                    has_routes = true;
                    (Kind::Flow(Flow::Route(*route)), 0)
                }
                Op::Cut => (Kind::Cut, 0),
            };
            steps.push(kind, index + 1, blocks);
        }
        if has_routes {
            steps.kinds.split_mut(|kind| *kind == Kind::Cut).for_each(keep_routes_out_of_graphs);
        }
        steps
    }

    /// A graph cannot end inside a module's fork, so one command can make all of it one eager step.
    fn close_fork(&mut self, start: usize) -> Kind {
        let eager = self.kinds[start..].iter().copied().find(|kind| matches!(kind, Kind::Eager(_)));
        if eager.is_some() {
            self.kinds.truncate(start);
            self.extents.truncate(start);
        }
        eager.unwrap_or(Kind::Flow(Flow::Join))
    }
}

/// Does so if there is an eager step among them. Each branch then has graphs of its own.
fn keep_routes_out_of_graphs(kinds: &mut [Kind]) {
    let is_route = |kind: &Kind| matches!(kind, Kind::Flow(Flow::Route(_)));
    let ends = kinds.iter().position(is_route).zip(kinds.iter().rposition(is_route));
    if ends.is_some_and(|(first, last)| !kinds[first..last].iter().all(Kind::is_replayable)) {
        for kind in kinds {
            if let Kind::Flow(route @ Flow::Route(_)) = *kind {
                *kind = Kind::EagerFlow(route);
            }
        }
    }
}

fn needs_copy_engine(what: &Move) -> bool {
    matches!(what.kind, Move::UPLOAD | Move::DOWNLOAD)
        && what.count == 0
        && what.bytes > LARGEST_KERNEL_COPY
}

/// Whether `what` can run at the same time as the moves in `run`.
fn joins(what: &Move, recording: &Recording, run: Range<usize>) -> bool {
    let ours = what.accesses();
    let independent = |other: &Move| {
        // Each download that the queue records writes pinned memory of its own.
        [what.kind, other.kind] == [Move::DOWNLOAD; 2] && !recording.is_foreign
            || !other
                .accesses()
                .iter()
                .any(|theirs| ours.iter().any(|it| it.conflicts_with(theirs)))
    };
    run.len() < MOST_MERGED_MOVES
        && recording.commands[run]
            .iter()
            .all(|command| matches!(&command.op, Op::Move(other) if independent(other)))
}

#[inline]
fn launch_kind(kernel: u32, grid: &Grid, device: &Device, submit: Submit) -> Kind {
    let loaded = device.kernels.loaded(kernel);
    let Ok(wrapped) = &loaded.wrapped else { return Kind::Eager(Reason::Unwrapped(kernel)) };
    let (blocks, threads) = (grid.block_count(), grid.threads_per_block());
    if threads > wrapped.threads_per_block.into()
        || grid.shared_bytes > wrapped.shared_bytes
        || blocks > 1 << 30
    {
        return Kind::Eager(Reason::TooLarge(kernel));
    }
    let weaker = wrapped.resident_threads < loaded.plain.resident_threads
        || wrapped.local_bytes > loaded.plain.local_bytes;
    let waves = if weaker { 1 } else { MOST_WAVES };
    if submit == Submit::Auto && blocks * threads > waves * wrapped.resident_threads {
        return Kind::Eager(Reason::Costly(kernel));
    }
    Kind::Kernel { kernel, threads: grid.threads, shared_bytes: grid.shared_bytes }
}
