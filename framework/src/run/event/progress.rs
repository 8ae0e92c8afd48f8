//! How far one event has got through the plan: which nodes have finished, and which paths still pass.
//!
//! Everything here is atomic, since several workers can hold an event. The relaxed accesses are ordered
//! by the countdowns: a node sees all that the nodes which it has waited for did.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use fixedbitset::FixedBitSet;
use smallvec::SmallVec;

use super::counters::Countdown;
use crate::config::Decision;
use crate::device::Lineage;
use crate::plan::{Action, Node, Plan};
use crate::run::observe::PathState;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Passed,
    Rejected,
    Failed,
    Skipped,
}

struct NodeProgress {
    arrivals: Countdown,
    /// The plan's, kept here so that an arrival touches one cache line.
    waits: u32,
    /// An [`Outcome`]. Until the node has finished, it is that of the stream's last event.
    outcome: AtomicU8,
    /// Of a conditional node: a path has reached it, or a consumer needs it.
    is_wanted: AtomicBool,
}

pub(super) struct Progress {
    nodes: Box<[NodeProgress]>,
    /// For each conditional producer: its consumers that have been skipped.
    skipped_consumers: Box<[Countdown]>,
    /// Each is a [`PathState`].
    paths: Box<[AtomicU8]>,
    has_failure: AtomicBool,
    has_skips: AtomicBool,
}

impl Progress {
    pub fn new(plan: &Plan) -> Self {
        let node = |node: &Node| NodeProgress {
            arrivals: Countdown::new(),
            waits: node.waits,
            outcome: 0.into(),
            is_wanted: false.into(),
        };
        Self {
            nodes: plan.nodes.iter().map(node).collect(),
            skipped_consumers: plan.nodes.iter().map(|_| Countdown::new()).collect(),
            paths: plan.path_names.iter().map(|_| AtomicU8::default()).collect(),
            has_failure: false.into(),
            has_skips: false.into(),
        }
    }

    /// Before each event. Other nodes' countdowns restart themselves, but a skipped node's never ends.
    #[inline]
    pub fn reset(&self, plan: &Plan) {
        self.has_failure.store(false, Relaxed);
        self.has_skips.store(false, Relaxed);
        self.paths.iter().for_each(|path| path.store(PathState::Passing as u8, Relaxed));
        for &node in &plan.conditional {
            self.nodes[node as usize].arrivals.reset();
            self.nodes[node as usize].is_wanted.store(false, Relaxed);
            self.skipped_consumers[node as usize].reset();
        }
    }

    /// Whether any module has failed in this event.
    #[inline]
    pub fn has_failure(&self) -> bool {
        self.has_failure.load(Relaxed)
    }

    /// Returns whether it is the event's first.
    pub fn note_failure(&self) -> bool {
        !self.has_failure.swap(true, Relaxed)
    }

    /// Whether `node`, which has finished, did so with this outcome.
    pub fn ended_as(&self, node: u32, outcome: Outcome) -> bool {
        self.nodes[node as usize].outcome.load(Relaxed) == outcome as u8
    }

    pub fn is_wanted(&self, node: u32) -> bool {
        self.nodes[node as usize].is_wanted.load(Relaxed)
    }

    pub fn is_passing(&self, path: u32) -> bool {
        self.paths[path as usize].load(Relaxed) == PathState::Passing as u8
    }

    #[inline]
    pub fn paths(&self) -> impl Iterator<Item = PathState> {
        const STATES: [PathState; 3] = [PathState::Passing, PathState::Rejected, PathState::Failed];
        self.paths.iter().map(|path| STATES[usize::from(path.load(Relaxed))])
    }

    /// Notes how a node has ended. This comes before its successors are told.
    #[inline(always)]
    pub fn set_outcome(&self, number: u32, node: &Node, outcome: Outcome) {
        self.nodes[number as usize].outcome.store(outcome as u8, Relaxed);
        if !node.plain && !matches!(node.action, Action::Reach(_)) {
            self.tell_paths(node, outcome);
        }
    }

    /// Like `set_outcome`, for a node that has passed and is on no path.
    #[inline(always)]
    pub fn pass_plain(&self, number: u32) {
        self.nodes[number as usize].outcome.store(Outcome::Passed as u8, Relaxed);
    }

    /// A module waits for its predecessors on all of its paths, so a path has one writer at a time.
    fn tell_paths(&self, node: &Node, outcome: Outcome) {
        for &(path, decision) in &node.paths {
            let state = match (outcome, decision) {
                (Outcome::Failed, _) => PathState::Failed,
                (Outcome::Rejected, Decision::Follow) | (Outcome::Passed, Decision::Invert) => {
                    PathState::Rejected
                }
                _ => continue,
            };
            if self.is_passing(path) {
                self.paths[path as usize].store(state as u8, Relaxed);
            }
        }
    }

    /// Counts a finished node off at those that wait for it, and reports those that become `ready`.
    /// `alone`: the caller is the event's only holder.
    #[inline(always)]
    pub fn tell_successors(
        &self,
        plan: &Plan,
        node: &Node,
        alone: bool,
        mut ready: impl FnMut(u32),
    ) {
        let nodes = &self.nodes[..];
        for &next in plan.list(&node.successors) {
            let state = &nodes[next as usize];
            if state.arrivals.arrive(state.waits, alone) {
                ready(next);
            }
        }
    }

    /// Lets a conditional node run once its inputs are there, and asks for those in turn.
    pub fn want(&self, plan: &Plan, target: u32, mut ready: impl FnMut(u32)) {
        let mut wanted = SmallVec::<[u32; 16]>::from_slice(&[target]);
        while let Some(number) = wanted.pop() {
            let (node, state) = (&plan.nodes[number as usize], &self.nodes[number as usize]);
            if !state.is_wanted.swap(true, Relaxed) {
                wanted.extend_from_slice(plan.list(&node.demands));
                if state.arrivals.arrive(node.waits, false) {
                    ready(number);
                }
            }
        }
    }

    /// Tells the conditional producers of a node that is skipped. One whose consumers are all skipped
    /// becomes `ready` without being wanted, and so is skipped too.
    pub fn give_up_inputs(&self, plan: &Plan, node: &Node, mut ready: impl FnMut(u32)) {
        self.has_skips.store(true, Relaxed);
        for &producer in plan.list(&node.demands) {
            let consumers = plan.nodes[producer as usize].consumers;
            if self.skipped_consumers[producer as usize].arrive(consumers, false) {
                ready(producer);
            }
        }
    }
}

/// Which nodes a node that is running, or has run, is certain to come after in this event.
///
/// Not every ancestor is one, because a skipped node does not wait for its inputs. Whether those have
/// happened to finish depends on the threads, and must not show in what is submitted.
pub(super) struct Ancestry<'a> {
    plan: &'a Plan,
    progress: &'a Progress,
    /// The last node that had to be searched from, with what was found.
    searched: RefCell<Option<(u32, FixedBitSet)>>,
}

impl<'a> Ancestry<'a> {
    #[inline]
    pub fn new(plan: &'a Plan, progress: &'a Progress) -> Self {
        Self { plan, progress, searched: RefCell::new(None) }
    }

    /// Whether the commands of `other` go with or before those of `node`.
    pub fn is_due(&self, other: u32, node: u32) -> bool {
        other == node || self.waited_for(other, node)
    }

    fn waited_for(&self, earlier: u32, node: u32) -> bool {
        if !self.plan.is_ancestor(earlier, node) {
            return false;
        }
        if !self.progress.has_skips.load(Relaxed) {
            return true;
        }
        let mut searched = self.searched.borrow_mut();
        searched.take_if(|(other, _)| *other != node);
        searched.get_or_insert_with(|| (node, self.search(node))).1.contains(earlier as usize)
    }

    fn search(&self, node: u32) -> FixedBitSet {
        let (mut found, mut unvisited) = (FixedBitSet::with_capacity(node as usize), vec![node]);
        while let Some(next) = unvisited.pop() {
            let is_skipped = next != node && self.progress.ended_as(next, Outcome::Skipped);
            let reach = if is_skipped { self.plan.reach_of(next) } else { None };
            let awaited = match is_skipped {
                true => reach.as_slice(),
                false => self.plan.list(&self.plan.nodes[next as usize].predecessors),
            };
            unvisited.extend(awaited.iter().filter(|&&other| !found.put(other as usize)));
        }
        found
    }

    fn nodes(&self, first: u32, second: u32) -> Option<(u32, u32)> {
        self.plan.modules[first as usize].node.zip(self.plan.modules[second as usize].node)
    }
}

impl Lineage for Ancestry<'_> {
    fn precedes(&self, earlier: u32, module: u32) -> bool {
        self.nodes(earlier, module).is_some_and(|(earlier, node)| self.waited_for(earlier, node))
    }

    fn feeds(&self, producer: u32, module: u32) -> bool {
        self.nodes(producer, module).is_some_and(|(producer, node)| {
            let producers = self.plan.list(&self.plan.nodes[node as usize].producers);
            producers.binary_search(&producer).is_ok()
                && !self.progress.ended_as(producer, Outcome::Skipped)
        })
    }
}
