//! One stream's commands that modules have recorded and that are not submitted yet.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::devices::Devices;
use super::submission::Submission;
use crate::device::Recording;
use crate::device::submit::Layout;
use crate::id::EventId;
use crate::plan::Segment;

/// The commands of a module's call that has succeeded.
pub struct Committed {
    pub node: u32,
    pub segment: Segment,
    pub recording: Box<Recording>,
}

/// Its lock is held from taking commands out to submitting them, which keeps them in order.
pub(super) struct Outbox<W> {
    /// The event that the commands belong to.
    pub event: EventId,
    pub committed: Vec<Committed>,
    /// Some of the event's commands were sent early, and no node waits for them.
    pub sent_early: bool,
    /// Whether the event may join batches. That can change only from one event to the next.
    pub is_batched: bool,
    /// A batch can run on any CUDA stream, so nothing on the device orders an event's submissions.
    /// While one is out, the later ones are held here.
    pub is_held_up: bool,
    pub held: VecDeque<Submission<W>>,
}

impl<W> Outbox<W> {
    pub fn new() -> Self {
        let (event, committed, held) = Default::default();
        Self { event, committed, sent_early: false, is_batched: false, is_held_up: false, held }
    }

    /// Takes the commands of the nodes that are `due`, as one recording in the plan's order.
    pub fn take(
        &mut self,
        devices: &Devices,
        stream: u32,
        due: impl Fn(u32) -> bool,
    ) -> Box<Recording> {
        let mut taken: SmallVec<[Committed; 8]> =
            self.committed.extract_if(.., |it| due(it.node)).collect();
        // A node's two calls are never here together, so no two keys are equal.
        taken.sort_unstable_by_key(|it| (it.segment, it.node));
        // With nothing left, the submission is only a fence behind those that took the commands.
        if taken.len() <= 1 {
            return taken.pop().map(|it| it.recording).unwrap_or_default();
        }
        let (placement, precedence) = (devices.placement(stream), devices.plan.precedence());
        let mut layout = Layout::default();
        for calls in taken.chunk_by(|a, b| a.segment == b.segment) {
            let recordings: SmallVec<[_; 8]> = calls.iter().map(|it| &*it.recording).collect();
            // A node uses the products and the memory only of nodes that it has waited for.
            let follows = |earlier: usize, later: usize| {
                let (earlier, later) = (calls[earlier].node, calls[later].node);
                earlier == later || precedence.is_ancestor(earlier, later)
            };
            devices.submitter(placement.device).lay_out(&mut layout, &recordings, follows);
        }
        let mut all = taken.remove(0).recording;
        layout.merge(&mut all, taken.iter_mut().map(|it| &mut *it.recording));
        Recording::keep_emptied(taken.into_iter().map(|it| it.recording));
        all
    }
}
