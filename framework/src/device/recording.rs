//! A list of commands with everything that they need kept alive.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use super::allocation::Allocation;
use super::stream_pool::OwnedRegion;
use crate::backend::{Access, Args, Grid, Move, RawWork};

#[derive(Clone, Debug)]
pub(super) enum Op {
    Launch {
        kernel: u32,
        grid: Grid,
        args: Range<usize>,
    },
    Move(Move),
    /// An index into the recording's closures.
    Raw(usize),
    /// The following commands are on this side stream. The first one opens a fork.
    Branch(u8),
    Join,
}

#[derive(Clone, Debug)]
pub(super) struct Command {
    pub op: Op,
    pub module: u32,
    /// Kept under `sim` and inside a fork.
    pub accesses: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Recording {
    pub(super) commands: Vec<Command>,
    pub(super) args: Vec<MaybeUninit<u8>>,
    pub(super) accesses: Vec<Access>,
    pub(super) closures: Vec<Option<RawWork>>,
    pub(super) pinned: Vec<Arc<OwnedRegion>>,
    pub(super) lasting: Vec<Arc<Allocation>>,
}

fn shifted(range: &Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

impl Recording {
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    /// Whether it uses a lasting buffer that other events may write.
    pub fn needs_ordering(&self) -> bool {
        self.lasting.iter().any(|memory| memory.ordering().is_some())
    }

    /// Adds a command, with the accesses noted since the last one.
    pub(super) fn push(&mut self, op: Op, module: u32) {
        let start = self.commands.last().map_or(0, |last| last.accesses.end);
        self.commands.push(Command { op, module, accesses: start..self.accesses.len() });
    }

    pub(super) fn args(&self, range: &Range<usize>) -> &Args {
        &self.args[range.clone()]
    }

    /// Moves `other`'s commands to the end of these.
    pub fn append(&mut self, other: &mut Self) {
        self.commands.extend(other.commands.drain(..).map(|mut command| {
            command.accesses = shifted(&command.accesses, self.accesses.len());
            match &mut command.op {
                Op::Launch { args, .. } => *args = shifted(args, self.args.len()),
                Op::Raw(index) => *index += self.closures.len(),
                Op::Move(_) | Op::Branch(_) | Op::Join => {}
            }
            command
        }));
        self.args.append(&mut other.args);
        self.accesses.append(&mut other.accesses);
        self.closures.append(&mut other.closures);
        self.pinned.append(&mut other.pinned);
        self.lasting.append(&mut other.lasting);
    }

    pub fn clear(&mut self) {
        self.commands.clear();
        self.args.clear();
        self.accesses.clear();
        self.closures.clear();
        self.pinned.clear();
        self.lasting.clear();
    }

    /// The modules with commands here, in order.
    pub fn modules(&self) -> smallvec::SmallVec<[u32; 8]> {
        self.commands.chunk_by(|a, b| a.module == b.module).map(|run| run[0].module).collect()
    }
}
