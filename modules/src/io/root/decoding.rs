//! The input's baskets and pages, decoded ahead of the source on idle threads.
//!
//! Each is decoded by itself, whatever its cluster, and they arrive in the order of their first entries.
//! So the work divides finely, and memory does not depend on the size of a cluster or a file.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use beamfence::Result;
use beamfence::ahead::Ahead;
use beamfence_root::Unit;

use super::layout::{Layout, Request};
use super::part::{Branch, Part};

/// In bytes once decoded. Baskets are handed to a thread together until they have so many.
const TASK_BYTES: usize = 128 << 10;
const BYTES_AHEAD_PER_THREAD: usize = 8 << 20;
/// What a basket is taken to cost at the least.
const LEAST_BYTES: usize = 1 << 10;
/// How many files' headers are read ahead, side by side.
const FILES_AHEAD: usize = 16;

/// Pieces of one file that follow each other.
pub(super) struct Span {
    pub path: PathBuf,
    /// Of the whole file.
    pub entries: u64,
    pub pieces: Vec<Range<u64>>,
}

pub(super) enum Arrival {
    /// A piece begins. The parts up to the next piece are those that it needs and no earlier one did.
    Piece(Range<u64>, Result<Arc<Layout>>),
    /// The next part of the branch at this position.
    Part(usize, Part),
}

pub(super) type Arrivals = Box<dyn Iterator<Item = Arrival> + Send>;

enum Work {
    Done(Arrival),
    Decode(Arc<[Branch]>, usize, Unit),
}

impl Work {
    fn bytes(&self) -> usize {
        match self {
            // So that a task of tiny files does not hold many of them open.
            Self::Done(Arrival::Piece(entries, _)) if entries.start == 0 => TASK_BYTES,
            Self::Done(_) => LEAST_BYTES,
            Self::Decode(.., unit) => unit.bytes.try_into().unwrap_or(usize::MAX).max(LEAST_BYTES),
        }
    }

    fn finish(self) -> Arrival {
        match self {
            Self::Done(arrival) => arrival,
            Self::Decode(branches, at, unit) => Arrival::Part(at, branches[at].decode(&unit)),
        }
    }
}

pub(super) fn arrivals(
    spans: impl Iterator<Item = Span> + Send + 'static,
    request: Arc<Request>,
) -> Arrivals {
    let open = move |Span { path, entries, pieces }| {
        let opened = request.open(path.clone(), entries);
        (pieces, opened.map_err(|error| error.context(path.display())))
    };
    let opened = Ahead::new(FILES_AHEAD, spans.map(|span| (span, 1)), open);
    let mut work = opened.flat_map(|(pieces, opened)| {
        let mut file = opened.map(OpenFile::new);
        pieces.into_iter().flat_map(move |piece| match &mut file {
            Ok(file) => file.work_for(piece),
            Err(error) => vec![Work::Done(Arrival::Piece(piece, Err(error.clone())))],
        })
    });
    let tasks = std::iter::from_fn(move || next_task(&mut work));
    let finish = |task: Vec<Work>| Vec::from_iter(task.into_iter().map(Work::finish));
    Box::new(Ahead::uneven(BYTES_AHEAD_PER_THREAD, tasks, finish).flatten())
}

/// With its bytes.
fn next_task(work: &mut impl Iterator<Item = Work>) -> Option<(Vec<Work>, usize)> {
    let (mut task, mut bytes) = (Vec::new(), 0usize);
    while bytes < TASK_BYTES
        && let Some(next) = work.next()
    {
        bytes = bytes.saturating_add(next.bytes());
        task.push(next);
    }
    (!task.is_empty()).then_some((task, bytes))
}

struct OpenFile {
    layout: Arc<Layout>,
    branches: Arc<[Branch]>,
    /// For each branch, the entry up to which it has been given out to be decoded.
    given: Vec<u64>,
}

impl OpenFile {
    fn new((layout, branches): (Layout, Vec<Branch>)) -> Self {
        Self { layout: layout.into(), given: vec![0; branches.len()], branches: branches.into() }
    }

    fn work_for(&mut self, piece: Range<u64>) -> Vec<Work> {
        let mut by_start = Vec::new();
        for (at, (branch, given)) in self.branches.iter().zip(&mut self.given).enumerate() {
            let entries = piece.start.max(*given)..piece.end;
            if entries.is_empty() {
                continue;
            }
            match branch.stored.units(entries.clone()) {
                Ok(units) => by_start.extend(units.into_iter().map(|unit| {
                    *given = unit.entries.end;
                    (unit.entries.start, Work::Decode(self.branches.clone(), at, unit))
                })),
                Err(error) => {
                    let part = Part { entries: entries.clone(), decoded: Err(error.into()) };
                    by_start.push((entries.start, Work::Done(Arrival::Part(at, part))));
                }
            }
        }
        by_start.sort_by_key(|(start, _)| *start);
        let begin = Work::Done(Arrival::Piece(piece, Ok(self.layout.clone())));
        [begin].into_iter().chain(by_start.into_iter().map(|(_, work)| work)).collect()
    }
}
