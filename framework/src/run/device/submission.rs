//! Commands on their way to a device and back.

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

/// Device work that has ended, well or not. It is a task.
pub enum Completion<W> {
    Launch(Box<Launch<W>>, Result),
    /// One member of a launch. Each is a task of its own, so that a batch's events go on in parallel.
    Member(Submission<W>, Result),
}
