//! How far each node has got in one event.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use crate::own_lines::OwnLines;

/// The last four are outcomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub(super) enum NodeState {
    Idle,
    /// A consumer waits to learn whether a path will reach it.
    Awaited,
    /// It will run once its inputs are there, or is running.
    Wanted,
    Passed,
    Rejected,
    Failed,
    /// All of its paths have stopped before it. That is found out only for a consumer.
    Skipped,
}

impl NodeState {
    #[inline]
    pub fn has_ended(self) -> bool {
        self >= Self::Passed
    }
}

/// Only the event's [`Walk`](super::walk::Walk) writes these. Anyone may read the state of a node that
/// they have waited for. A counted node that nothing conditional waits for stays `Idle` unless it fails.
pub(super) struct NodeStates {
    nodes: OwnLines<AtomicU8>,
    has_skipped: AtomicBool,
}

impl NodeStates {
    pub fn new(nodes: usize) -> Self {
        let nodes = (0..nodes).map(|_| AtomicU8::new(NodeState::Idle as u8)).collect();
        Self { nodes, has_skipped: false.into() }
    }

    /// Makes these nodes idle again, which are all that are not.
    pub fn reset(&self, nodes: impl Iterator<Item = u32>) {
        nodes.for_each(|node| self.set(node, NodeState::Idle));
        self.has_skipped.store(false, Relaxed);
    }

    pub fn has_skipped(&self) -> bool {
        self.has_skipped.load(Relaxed)
    }

    #[inline]
    pub fn get(&self, node: u32) -> NodeState {
        match self.nodes[node as usize].load(Relaxed) {
            0 => NodeState::Idle,
            1 => NodeState::Awaited,
            2 => NodeState::Wanted,
            3 => NodeState::Passed,
            4 => NodeState::Rejected,
            5 => NodeState::Failed,
            _ => NodeState::Skipped,
        }
    }

    #[inline]
    pub fn set(&self, node: u32, state: NodeState) {
        self.nodes[node as usize].store(state as u8, Relaxed);
        if state == NodeState::Skipped {
            self.has_skipped.store(true, Relaxed);
        }
    }
}
