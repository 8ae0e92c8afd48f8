//! Time stamps among a launch's commands, and the times that are read from them.

use std::ops::{Deref, Range};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::super::recording::{Command, Op};
use super::tracks::{Flow, Router};
use crate::backend::{Driver, Fence, FenceUse};
use crate::error::Result;

/// Copies that run as one share its time by their bytes, plus this many for being there at all.
const BYTES_OF_ANY_COPY: u64 = 4096;

/// What the device was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doing {
    /// Of this module.
    Kernels(u32),
    Copies(u32),
    Graph,
}

/// The time that something took on the device.
pub(crate) struct DeviceSpan {
    pub doing: Doing,
    pub lane: usize,
    pub branch: u8,
    /// The members of the launch that it was for.
    pub members: Range<usize>,
    /// `None` unless a trace is being made.
    pub start: Option<Instant>,
    pub duration: Duration,
    /// How many launches it stands for, itself included.
    pub weight: u64,
}

/// Commands of one module and kind that follow each other on a track, with a stamp at each end.
struct Stretch {
    commands: Range<usize>,
    branch: u8,
    is_copy: bool,
}

/// Where a run of commands gets stamps.
pub(super) struct Stamps {
    /// The commands that have one before them, and the run's end.
    pub places: Vec<usize>,
    stretches: Vec<Stretch>,
}

impl Stamps {
    /// No stamp goes inside one of the `steps`, or inside a module's own fork.
    pub fn new(
        commands: &[Command],
        steps: impl Iterator<Item = Range<usize>>,
        branch: u8,
    ) -> Self {
        let (mut router, mut stretches, mut open) =
            (Router::default(), Vec::<Stretch>::new(), None);
        router.branch = branch;
        for step in steps {
            let (first, last) = (&commands[step.start], &commands[step.end - 1]);
            let is_copy = matches!(first.op, Op::Move(_));
            let key = Some((first.module, last.module, is_copy));
            match stretches.last_mut() {
                _ if first.op.is_between_calls() => open = None,
                Some(stretch) if router.is_in_fork() || open == key => {
                    stretch.commands.end = step.end
                }
                _ => {
                    stretches.push(Stretch { commands: step, branch: router.branch, is_copy });
                    open = key;
                }
            }
            if let Some(flow) = Flow::of(&first.op) {
                router.routes(flow);
            }
        }
        let ends = stretches.iter().flat_map(|it| [it.commands.start, it.commands.end]);
        let mut places: Vec<usize> = [0].into_iter().chain(ends).chain([commands.len()]).collect();
        places.dedup();
        Self { places, stretches }
    }
}

/// The timing fences that nothing uses.
#[derive(Clone, Default)]
pub(super) struct FencePool(Arc<Mutex<Vec<Fence>>>);

/// Timing fences, which go back to their pool.
pub(super) struct Fences {
    fences: Vec<Fence>,
    pool: FencePool,
}

impl FencePool {
    pub fn take(&self, driver: &dyn Driver, count: usize) -> Result<Arc<Fences>> {
        let mut taken = Fences { fences: Vec::with_capacity(count), pool: self.clone() };
        for _ in 0..count {
            let spare = self.0.lock().pop();
            taken.fences.push(spare.map_or_else(|| driver.fence(FenceUse::Timing), Ok)?);
        }
        Ok(Arc::new(taken))
    }
}

impl Deref for Fences {
    type Target = [Fence];

    fn deref(&self) -> &[Fence] {
        &self.fences
    }
}

impl Drop for Fences {
    fn drop(&mut self) {
        self.pool.0.lock().append(&mut self.fences);
    }
}

/// A part of the time between two stamps.
struct Share {
    doing: Doing,
    branch: u8,
    stamps: [usize; 2],
    /// From 0 to 1.
    part: Range<f64>,
}

/// A graph, or a run of eager commands, that has been launched with stamps.
pub(super) struct Stamped {
    fences: Arc<Fences>,
    members: Range<usize>,
    shares: Vec<Share>,
}

impl Stamped {
    /// `commands` gives the run's commands in each of the `members`.
    pub fn new<'a>(
        stamps: &Stamps,
        fences: Arc<Fences>,
        members: Range<usize>,
        commands: impl Fn(usize) -> &'a [Command],
    ) -> Self {
        let mut shares = Vec::new();
        for &Stretch { commands: ref range, branch, is_copy } in &stamps.stretches {
            // Members of one shape can have different modules, and one step the copies of several.
            let mut sizes: Vec<(u32, u64)> = Vec::new();
            for command in members.clone().flat_map(|member| &commands(member)[range.clone()]) {
                let size = match &command.op {
                    Op::Move(what) if is_copy => what.bytes + BYTES_OF_ANY_COPY,
                    _ => 1,
                };
                match sizes.iter_mut().find(|it| it.0 == command.module) {
                    Some(known) => known.1 += size,
                    None => sizes.push((command.module, size)),
                }
            }
            let total = sizes.iter().map(|it| it.1).sum::<u64>() as f64;
            let ends =
                [range.start, range.end].map(|at| stamps.places.partition_point(|&it| it < at));
            let mut start = 0.0;
            for (module, size) in sizes {
                let doing = if is_copy { Doing::Copies(module) } else { Doing::Kernels(module) };
                let part = start..start + size as f64 / total;
                start = part.end;
                shares.push(Share { doing, branch, stamps: ends, part });
            }
        }
        Self { fences, members, shares }
    }

    pub fn of_graph(mut self, branch: u8) -> Self {
        let stamps = [0, self.fences.len() - 1];
        self.shares.push(Share { doing: Doing::Graph, branch, stamps, part: 0.0..1.0 });
        self
    }

    /// Its fences must have passed. `epoch` is an earlier one, with the time at which it did.
    pub fn read(
        &self,
        driver: &dyn Driver,
        (lane, epoch): (usize, Option<(Fence, Instant)>),
        spans: &mut Vec<DeviceSpan>,
    ) -> Result {
        let first = self.fences[0];
        let zero = epoch.map(|(fence, time)| driver.elapsed(fence, first).map(|it| time + it));
        let (zero, mut times) = (zero.transpose()?, vec![Duration::ZERO]);
        for &fence in &self.fences[1..] {
            times.push(driver.elapsed(first, fence)?);
        }
        for &Share { doing, branch, stamps, ref part } in &self.shares {
            let [from, to] = stamps.map(|stamp| times[stamp]);
            let whole = to.saturating_sub(from);
            let start = zero.map(|zero| zero + from + whole.mul_f64(part.start));
            let (members, duration) = (self.members.clone(), whole.mul_f64(part.end - part.start));
            spans.push(DeviceSpan { doing, lane, branch, members, start, duration, weight: 1 });
        }
        Ok(())
    }
}
