//! How far one event has got through the plan.
//!
//! Several workers can hold an event. Counted nodes are ordered by their countdowns, and conditional ones
//! by the lock of the walk. Either way a node sees all that the nodes which it has waited for did.

use std::cell::RefCell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use fixedbitset::FixedBitSet;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::counters::Countdown;
use super::states::{NodeState, NodeStates};
use super::walk::Walk;
use crate::device::Lineage;
use crate::own_lines::OwnLines;
use crate::plan::{Node, Plan};

struct Arrivals {
    countdown: Countdown,
    /// The plan's, kept here so that an arrival touches one cache line.
    waits: u32,
}

pub(super) struct Progress {
    /// By node, up to the last counted one.
    arrivals: OwnLines<Arrivals>,
    states: NodeStates,
    walk: Mutex<Walk>,
    has_failure: AtomicBool,
}

impl Progress {
    pub fn new(plan: &Plan) -> Self {
        let counted = &plan.nodes[..plan.counted.last().map_or(0, |&last| last as usize + 1)];
        let arrivals = |node: &Node| Arrivals { countdown: Countdown::new(), waits: node.waits };
        Self {
            arrivals: counted.iter().map(arrivals).collect(),
            states: NodeStates::new(plan.nodes.len()),
            walk: Mutex::new(Walk::new(plan)),
            has_failure: false.into(),
        }
    }

    /// Before each event. Countdowns restart themselves.
    ///
    /// # Safety
    /// The caller has the stream.
    #[inline]
    pub unsafe fn reset(&self) {
        self.has_failure.store(false, Relaxed);
        // SAFETY: between events, the stream has no other user.
        unsafe { self.with_walk(true, |walk| walk.reset(&self.states)) };
    }

    /// # Safety
    /// The caller holds the event or has the stream, and if `alone`, nobody else does. `work` does not
    /// come here again.
    #[inline]
    pub unsafe fn with_walk<T>(&self, alone: bool, work: impl FnOnce(&mut Walk) -> T) -> T {
        let _guard = (!alone).then(|| self.walk.lock());
        // SAFETY: only holders touch the walk, and this is the only one or has the lock.
        work(unsafe { &mut *self.walk.data_ptr() })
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

    /// For a node that the caller has waited for.
    pub fn has_failed(&self, node: u32) -> bool {
        self.states.get(node) == NodeState::Failed
    }

    /// For a node whose producers the caller has waited for.
    pub fn has_failed_input(&self, plan: &Plan, node: &Node) -> bool {
        self.has_failure() && plan.list(&node.producers).iter().any(|&it| self.has_failed(it))
    }

    /// Tells the paths and the conditional nodes how a node has ended, and reports those that become
    /// `ready`.
    ///
    /// # Safety
    /// The caller holds the event, and if `alone`, nobody else does.
    #[inline]
    pub unsafe fn report(
        &self,
        plan: &Plan,
        ended: (u32, NodeState),
        alone: bool,
        ready: &mut dyn FnMut(u32),
    ) {
        // SAFETY: the caller vouches for `alone`, and `ready` cannot reach the walk, which is private.
        unsafe { self.with_walk(alone, |walk| walk.finish((plan, &self.states), ended, ready)) };
    }

    /// The nodes that have turned out to be skipped since the last call, as far as they hold products.
    ///
    /// # Safety
    /// The caller holds the event, and if `alone`, nobody else does.
    pub unsafe fn sweep(&self, plan: &Plan, alone: bool) -> SmallVec<[u32; 16]> {
        let mut holders = SmallVec::new();
        let note = |node: u32| {
            holders.extend((!plan.nodes[node as usize].holds.is_empty()).then_some(node));
        };
        // SAFETY: the caller vouches for `alone`, and `note` does not touch the walk.
        unsafe { self.with_walk(alone, |walk| walk.sweep(plan, &self.states, note)) };
        holders
    }

    /// Counts a finished node off at each of these `successors`, and reports those that become `ready`.
    /// `alone`: the caller is the event's only holder.
    #[inline(always)]
    pub fn count_down(&self, successors: &[u32], alone: bool, mut ready: impl FnMut(u32)) {
        let arrivals = &self.arrivals[..];
        for &next in successors {
            let Arrivals { countdown, waits } = &arrivals[next as usize];
            if countdown.arrive(*waits, alone) {
                ready(next);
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
        let precedence = self.plan.precedence();
        if !precedence.is_ancestor(earlier, node) {
            return false;
        }
        if !self.progress.states.has_skipped() {
            return true;
        }
        let mut searched = self.searched.borrow_mut();
        searched.take_if(|(other, _)| *other != node);
        let search = || (node, precedence.search(node, |other| !self.is_skipped(other)));
        searched.get_or_insert_with(search).1.contains(earlier as usize)
    }

    fn is_skipped(&self, node: u32) -> bool {
        self.progress.states.get(node) == NodeState::Skipped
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
            producers.binary_search(&producer).is_ok() && !self.is_skipped(producer)
        })
    }
}
