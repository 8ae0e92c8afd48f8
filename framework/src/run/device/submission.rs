//! Commands on their way to a device and back.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

use crate::device::submit::{Submitted, Work};
use crate::error::Result;
use crate::id::EventId;
use crate::run::observe::WaitId;

/// Commands of one event that go to the device together.
pub struct Submission<W> {
    pub(super) work: Work,
    pub stream: u32,
    pub(super) event: EventId,
    pub(super) wait: WaitId,
    /// `None` if it was sent early for another event's sake, and its own does not wait for it.
    pub(super) waiter: Option<W>,
    /// The stream's next submission waits on the host until this one has ended.
    pub(super) holds_up_next: bool,
}

impl<W> AsRef<Work> for Submission<W> {
    fn as_ref(&self) -> &Work {
        &self.work
    }
}

pub type Members<W> = SmallVec<[Submission<W>; 1]>;

/// One submission, or a batch of them, behind one fence.
pub struct Launch<W> {
    pub(super) device: usize,
    pub(super) submitted: Submitted,
    pub(super) members: Members<W>,
}

/// For each stream: whether the submission that holds up its next has yet to end on the device. This
/// is known before the task of its completion runs, which a worker that waits cannot count on.
#[derive(Clone)]
pub(super) struct StillRunning(Arc<[CachePadded<AtomicBool>]>);

impl StillRunning {
    pub fn new(streams: usize) -> Self {
        Self((0..streams).map(|_| CachePadded::default()).collect())
    }

    pub fn get(&self, stream: u32) -> bool {
        self.0[stream as usize].load(Acquire)
    }

    pub fn begin(&self, stream: u32) {
        self.0[stream as usize].store(true, Release);
    }

    /// Notes that a launch has ended, and returns its task.
    pub fn end<W>(&self, launch: Box<Launch<W>>, result: Result) -> Completion<W> {
        for member in launch.members.iter().filter(|member| member.holds_up_next) {
            self.0[member.stream as usize].store(false, Release);
        }
        Completion::Launch(launch, result)
    }
}

/// Device work that has ended, well or not. It is a task.
pub enum Completion<W> {
    Launch(Box<Launch<W>>, Result),
    /// One member of a launch. Each is a task of its own, so that a batch's events go on in parallel.
    Member(Submission<W>, Result),
}
