//! A list of commands with everything that they need kept alive.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use super::allocation::Allocation;
use super::staging::Staging;
use super::stream_pool::OwnedRegion;
use super::turn::{Earlier, Ending, Recorder, Turn};
use crate::backend::{Access, Args, Grid, Move, RawWork, Route};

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
    /// Between the commands of two calls that may overlap.
    Route(Route),
    /// Between those of two calls that must not share a graph.
    Cut,
}

impl Op {
    pub fn is_between_calls(&self) -> bool {
        matches!(self, Self::Route(_) | Self::Cut)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Command {
    pub op: Op,
    pub module: u32,
    /// Kept only inside a fork, and for a driver that checks accesses.
    pub accesses: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Recording {
    pub(super) commands: Vec<Command>,
    pub(super) args: Vec<MaybeUninit<u8>>,
    pub(super) accesses: Vec<Access>,
    pub(super) closures: Vec<Option<RawWork>>,
    pub(super) pinned: Vec<Arc<OwnedRegion>>,
    /// While a download is recorded whose copies share a region.
    pub(super) staging: Option<Staging>,
    pub(super) lasting: Vec<LastingUse>,
    /// One for each module's call that has used lasting memory, until that turn ends.
    turns: Vec<Arc<Turn>>,
    /// It has calls that would overlap if they took long enough.
    pub(super) has_independent_calls: bool,
    pub(super) is_foreign: bool,
}

#[derive(Clone)]
pub(super) struct LastingUse {
    pub allocation: Arc<Allocation>,
    /// Decided when the command is recorded, since the buffer may be shared before it is submitted.
    pub needs_fence: bool,
}

fn shifted(range: &Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

/// `Vec::append` calls `memcpy` even for nothing, and most of a recording's lists are empty.
#[inline]
fn append_if_any<T>(list: &mut Vec<T>, more: &mut Vec<T>) {
    if !more.is_empty() {
        list.append(more);
    }
}

const MOST_SPARES: usize = 256;

thread_local! {
    /// Those that were merged into another here. Unlike a stream's, they are in this core's cache.
    #[expect(clippy::vec_box, reason = "recordings travel as boxes")]
    static SPARES: RefCell<Vec<Box<Recording>>> = const { RefCell::new(Vec::new()) };
}

impl Recording {
    pub(super) fn take_spare() -> Option<Box<Self>> {
        SPARES.with_borrow_mut(Vec::pop)
    }

    /// Keeps recordings that have been appended to another, and so hold nothing, for this thread.
    pub fn keep_emptied(recordings: impl Iterator<Item = Box<Self>>) {
        SPARES.with_borrow_mut(|spares| spares.extend(recordings.take(MOST_SPARES - spares.len())));
    }

    pub fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    /// Whether it uses a lasting buffer that other events may write.
    pub fn needs_ordering(&self) -> bool {
        self.lasting.iter().any(|used| used.needs_fence)
    }

    /// Whether it has a raw command. That may use memory of its library which nothing declares, so
    /// it must not overlap the raw commands of the same instance for another event.
    pub fn has_raw_commands(&self) -> bool {
        !self.closures.is_empty()
    }

    /// Whether it has commands that declare nothing, and may use their instance's own memory.
    pub fn is_foreign(&self) -> bool {
        self.is_foreign
    }

    /// The turn of the call that is recording.
    pub(super) fn turn(&mut self, recorder: Recorder) -> &Arc<Turn> {
        if self.turns.is_empty() {
            self.turns.push(Turn::new(recorder));
        }
        &self.turns[0]
    }

    pub fn turns(&self) -> &[Arc<Turn>] {
        &self.turns
    }

    /// The turns that must end before it is submitted.
    pub fn earlier_turns(&self) -> Vec<Earlier> {
        self.turns.iter().flat_map(|turn| turn.earlier()).collect()
    }

    /// Its commands have been submitted, which ends an event's turns.
    pub(super) fn note_submitted(&mut self) {
        let of_event = |turn: &mut Arc<Turn>| matches!(turn.recorder, Recorder::Event { .. });
        self.turns.extract_if(.., of_event).for_each(|turn| turn.end(Ending::Ran));
    }

    /// Its commands have run, which ends all turns.
    pub fn note_run(&mut self) {
        self.end_turns(Ending::Ran);
    }

    fn end_turns(&mut self, ending: Ending) {
        self.turns.drain(..).for_each(|turn| turn.end(ending));
    }

    /// The module of its first command. It must have one.
    pub(super) fn first_module(&self) -> u32 {
        self.commands[0].module
    }

    /// Adds what goes between two calls, before or after all of its commands. It must have some.
    pub(super) fn add_marks(&mut self, in_front: bool, marks: impl Iterator<Item = Op>) {
        for (count, op) in marks.enumerate() {
            let at = if in_front { count } else { self.commands.len() };
            let module = self.commands[at.saturating_sub(1)].module;
            self.commands.insert(at, Command { op, module, accesses: 0..0 });
        }
    }

    /// Adds a command, with the accesses noted since the last one.
    #[inline(always)]
    pub(super) fn push(&mut self, op: Op, module: u32) {
        let start = self.commands.last().map_or(0, |last| last.accesses.end);
        self.commands.push(Command { op, module, accesses: start..self.accesses.len() });
    }

    pub(super) fn args(&self, range: &Range<usize>) -> &Args {
        &self.args[range.clone()]
    }

    /// Moves `other`'s commands to the end of these, which leaves it empty.
    pub(super) fn append(&mut self, other: &mut Self) {
        for command in &mut other.commands {
            command.accesses = shifted(&command.accesses, self.accesses.len());
            match &mut command.op {
                Op::Launch { args, .. } => *args = shifted(args, self.args.len()),
                Op::Raw(index) => *index += self.closures.len(),
                _ => {}
            }
        }
        self.commands.append(&mut other.commands);
        self.args.append(&mut other.args);
        append_if_any(&mut self.accesses, &mut other.accesses);
        append_if_any(&mut self.closures, &mut other.closures);
        append_if_any(&mut self.pinned, &mut other.pinned);
        append_if_any(&mut self.lasting, &mut other.lasting);
        append_if_any(&mut self.turns, &mut other.turns);
        self.is_foreign |= std::mem::take(&mut other.is_foreign);
    }

    pub fn clear(&mut self) {
        self.commands.clear();
        self.args.clear();
        self.accesses.clear();
        self.closures.clear();
        self.pinned.clear();
        self.staging = None;
        self.lasting.clear();
        self.has_independent_calls = false;
        self.is_foreign = false;
        self.end_turns(Ending::Dropped);
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.end_turns(Ending::Dropped);
    }
}
