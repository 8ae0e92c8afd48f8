//! Running an event's ready nodes on one worker: the scheduler's inner loop.

use std::sync::atomic::Ordering::Relaxed;

use super::call::{ModuleCall, Verdict};
use super::conditions::ConditionNode;
use super::counters::ReadySet;
use super::handle::EventHandle;
use super::progress::Outcome;
use super::stream::Cost;
use super::task::{Step, Task};
use crate::error::Result;
use crate::plan::{Action, Node};
use crate::product::table::DynTable;
use crate::run::pool::Poller;

pub(super) struct NodeRunner<'h, 'a> {
    handle: &'h EventHandle<'a>,
    /// The nodes whose tasks this worker has. They count as one holder of the event, together.
    ready: &'h mut ReadySet,
    notes_readiness: bool,
}

impl<'h, 'a> NodeRunner<'h, 'a> {
    /// Takes `step` of `node`, and then runs whatever that makes ready.
    ///
    /// # Safety
    /// The caller has that node's task, and `ready` is empty.
    #[inline]
    pub unsafe fn run(handle: &'h EventHandle<'a>, ready: &'h mut ReadySet, node: u32, step: Step) {
        let notes_readiness = handle.services.observer.has_timeline();
        let mut this = Self { handle, ready, notes_readiness };
        match step {
            Step::Ready => this.run_node(node),
            Step::Admitted => this.conclude(node, this.call(node).run_admitted()),
            Step::Resumed(outcome) => this.conclude(node, this.call(node).resume(outcome)),
        }
        this.run_ready();
    }

    /// Only for the node whose task is being performed.
    #[inline(always)]
    fn call(&self, node: u32) -> ModuleCall<'h, 'a> {
        // SAFETY: a node's task is given to `run` or put in `ready` once for each of its steps, and
        // `conclude` finishes it only on a decision.
        unsafe { ModuleCall::new(self.handle, node) }
    }

    #[inline(never)]
    fn run_ready(&mut self) {
        let EventHandle { plan, stream, event, statistics, .. } = *self.handle;
        // Looked up once and cut to one length, since a small module costs less than the look-ups.
        let (nodes, modules) = (&plan.nodes[..], &plan.modules[..]);
        let (own_nodes, runs) = (&stream.nodes[..nodes.len()], &statistics.runs[..nodes.len()]);
        let is_watched = event.watch.is_watched;
        while let Some(number) = self.ready.pop() {
            let (node, own) = (&nodes[number as usize], &own_nodes[number as usize]);
            if !own.costs(Cost::Trivial) && !self.share_work(number, own.costs(Cost::Heavy)) {
                return;
            }
            if !node.plain || node.conditional || is_watched || stream.progress.has_failure() {
                self.run_node(number);
                continue;
            }
            runs[number as usize].add(1);
            let binding = &modules[node.module as usize].binding;
            match self.call(number).run_plain(node.module, own, binding) {
                // It is on no path, and nobody notes readiness in an event that is not watched.
                Some(Ok(true)) => {
                    stream.progress.pass_plain(number);
                    let alone = self.release_products(node);
                    let ready = &mut *self.ready;
                    stream.progress.tell_successors(plan, node, alone, |next| ready.insert(next));
                }
                verdict => self.conclude(number, verdict),
            }
        }
    }

    /// Before a node that takes a while: offers the other ready nodes. If a task whose wait has ended
    /// is queued and no one else is free for it, offers this node too and returns false.
    #[inline(never)]
    fn share_work(&mut self, node: u32, is_heavy: bool) -> bool {
        let (pool, dispatcher) = (&self.handle.services.pool, &self.handle.services.dispatcher);
        let has_helpers = pool.is_searching() || pool.has_free_thread();
        let gives_way = is_heavy && !has_helpers && pool.has_mail();
        if gives_way {
            self.ready.insert(node);
        }
        // An event that stays on one thread stays in its cache, and needs no atomic updates.
        let is_in_demand = || gives_way || has_helpers || is_heavy && !pool.has_work_for_all();
        if self.ready.len() > 0 && is_in_demand() {
            self.offer_ready();
        } else if is_heavy && has_helpers && Poller::<Task>::needs_polling(dispatcher) {
            pool.notify(1);
        }
        !gives_way
    }

    fn offer_ready(&mut self) {
        let EventHandle { services, stream, event, .. } = self.handle;
        stream.holders.add(self.ready.len());
        services.pool.offer(event.sequence, stream.index, std::iter::from_fn(|| self.ready.pop()));
    }

    #[inline(never)]
    fn run_node(&mut self, number: u32) {
        let (handle, node) = (self.handle, self.handle.node(number));
        let (plan, progress) = (handle.plan, &handle.stream.progress);
        if node.conditional && !progress.is_wanted(number) {
            progress.give_up_inputs(plan, node, |producer| self.make_ready(producer));
            return self.finish(number, Outcome::Skipped);
        }
        let has_failed = |&producer: &u32| progress.ended_as(producer, Outcome::Failed);
        if progress.has_failure() && plan.list(&node.producers).iter().any(has_failed) {
            return self.finish(number, Outcome::Failed);
        }
        let verdict = match node.action {
            Action::Call | Action::Acquire => self.call(number).start(),
            Action::Unpack => self.call(number).unpack(),
            Action::Decisions => Some(self.put_decisions(number).map(|()| true)),
            Action::Reach(target) => {
                if node.paths.iter().any(|&(path, _)| progress.is_passing(path)) {
                    progress.want(plan, target, |ready| self.make_ready(ready));
                } else {
                    // Being ready without being wanted is what skips it.
                    self.make_ready(target);
                }
                self.pass_at_no_cost(number)
            }
            Action::Select(output) => {
                handle.stream.selected[output as usize].store(true, Relaxed);
                self.pass_at_no_cost(number)
            }
            Action::Condition { index, form } => {
                let condition = ConditionNode { handle, node: number, index: index as usize, form };
                // SAFETY: this is the node's task.
                match unsafe { condition.run(|| self.offer_ready()) } {
                    Some(Ok(())) => self.pass_at_no_cost(number),
                    lent => lent.map(|lent| lent.map(|()| true)),
                }
            }
        };
        self.conclude(number, verdict);
    }

    fn pass_at_no_cost(&self, node: u32) -> Verdict {
        self.handle.stream.nodes[node as usize].set_cost(Cost::Trivial);
        Some(Ok(true))
    }

    fn put_decisions(&self, node: u32) -> Result {
        let EventHandle { plan, stream, .. } = self.handle;
        let paths = 0..plan.path_names.len() as u32;
        let columns = paths.map(|path| vec![stream.progress.is_passing(path)].into()).collect();
        self.handle.count_run(node);
        let table = DynTable::new(&plan.decisions, columns)?;
        // SAFETY: this is the node's task, and the view is dropped here.
        unsafe { self.handle.view(node, false) }.put_sole(Box::new(table))
    }

    /// Finishes the node, unless it is waiting.
    #[inline(never)]
    fn conclude(&mut self, node: u32, verdict: Verdict) {
        let outcome = match verdict {
            None => return,
            Some(Ok(true)) => Outcome::Passed,
            Some(Ok(false)) => Outcome::Rejected,
            Some(Err(error)) => {
                let EventHandle { failures, stream, .. } = self.handle;
                failures.module_failed(
                    stream,
                    self.handle.node(node).module,
                    self.handle.id(),
                    error,
                );
                Outcome::Failed
            }
        };
        self.finish(node, outcome);
    }

    /// Every node finishes exactly once in each event, which is what restarts the countdowns.
    fn finish(&mut self, number: u32, outcome: Outcome) {
        let (EventHandle { plan, stream, .. }, node) = (self.handle, self.handle.node(number));
        stream.progress.set_outcome(number, node, outcome);
        let alone = self.release_products(node);
        stream.progress.tell_successors(plan, node, alone, |next| self.make_ready(next));
    }

    #[inline]
    fn make_ready(&mut self, node: u32) {
        if self.notes_readiness {
            self.handle.services.observer.note_ready(self.handle.stream.index, node);
        }
        self.ready.insert(node);
    }

    /// Drops the products that a node was the last to use. Returns whether this worker is the event's
    /// only holder.
    #[inline(always)]
    fn release_products(&self, node: &Node) -> bool {
        let alone = self.handle.stream.holders.is_alone();
        if !node.holds.is_empty() {
            self.release_held(node, alone);
        }
        alone
    }

    #[inline(never)]
    fn release_held(&self, node: &Node, alone: bool) {
        let EventHandle { plan, stream, failures, .. } = self.handle;
        for &slot in plan.list(&node.holds) {
            if stream.product_users[slot as usize].arrive(plan.slot_holders[slot as usize], alone) {
                // SAFETY: this was the last of its producer and consumers to finish.
                unsafe { failures.drop_product(stream, slot, self.handle.id()) };
            }
        }
    }
}
