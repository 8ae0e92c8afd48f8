//! Running an event's ready nodes on one worker: the scheduler's inner loop.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::call::{ModuleCall, Unfinished, Verdict};
use super::conditions::ConditionNode;
use super::costs::Cost;
use super::counters::ReadySet;
use super::handle::EventHandle;
use super::states::NodeState;
use super::task::{Step, Task};
use super::walk::Walk;
use crate::error::{Error, Result};
use crate::plan::{Action, Node};
use crate::product::Boxed;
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
            Step::Ready if node == 0 && !handle.event.watch.is_watched => this.run_in_order(),
            Step::Ready => this.run_node(node),
            Step::Admitted => this.conclude(node, this.call(node).run_admitted()),
            Step::Resumed(outcome) => this.conclude(node, this.call(node).resume(outcome)),
        }
        if this.ready.len() > 0 {
            this.run_ready();
        }
    }

    /// Only for the node whose task is being performed.
    #[inline(always)]
    fn call(&self, node: u32) -> ModuleCall<'h, 'a> {
        // SAFETY: a node's task is given to `run` or put in `ready` once for each of its steps, or is
        // taken by `run_in_order`, which sees to it that it is never put there. `conclude` finishes it
        // only on a decision.
        unsafe { ModuleCall::new(self.handle, node) }
    }

    /// Runs the source, and then the counted nodes by their numbers for as long as they are trivial
    /// and pass. Each has its producers before it, so nothing needs to be counted down until then.
    #[inline(never)]
    fn run_in_order(&mut self) {
        if !self.run_source() {
            return;
        }
        let plan = self.handle.plan;
        self.release_products(&plan.nodes[0]);
        let mut finished = 1;
        loop {
            // Not taken apart, which would copy what is seldom there.
            let ran = self.run_quickest(&plan.counted[finished..]);
            finished += ran.0;
            let Some(&number) = plan.counted.get(finished) else { break };
            let verdict = match ran.1 {
                None => {
                    let Action::Select(output) = plan.nodes[number as usize].action else {
                        return self.catch_up(finished, number);
                    };
                    self.select(output);
                    finished += 1;
                    if finished == plan.counted.len() {
                        break;
                    }
                    continue;
                }
                Some(Ok(passed)) => Some(Ok(passed)),
                Some(Err(unfinished)) => self.call(number).finish_plain(unfinished),
            };
            if !matches!(verdict, Some(Ok(true))) {
                self.catch_up(finished, number + 1);
                return self.conclude(number, verdict);
            }
            self.release_products(&plan.nodes[number as usize]);
            finished += 1;
        }
        if plan.nodes[0].is_reported {
            self.catch_up(finished, u32::MAX);
        }
    }

    /// The short cut for the source of an event that is not watched. Returns whether it has passed, and
    /// otherwise concludes it.
    #[inline(always)]
    fn run_source(&mut self) -> bool {
        let EventHandle { plan, services, stream, data, heartbeat, .. } = *self.handle;
        // SAFETY: by the stream's rule 3, the payload belongs to the source's task.
        let payload = unsafe { &mut *stream.payload.get() };
        self.handle.count_run(0);
        heartbeat.enter(0);
        data.item.set(payload.as_ref().map(|payload| services.input.item(payload).into()));
        // A panic in the payload's destructor is the source's failure.
        let mut drop_payload = || {
            data.item.set(None);
            Error::catch_panic(|| *payload = None)
        };
        let verdict = match self.call(0).run_plain(data, &stream.nodes[0], &plan.calls[0].binding) {
            Ok(_) => match drop_payload() {
                Ok(()) => return true,
                Err(error) => Some(Err(error)),
            },
            Err(unfinished) => match drop_payload() {
                Ok(()) => self.call(0).finish_plain(unfinished),
                Err(error) => {
                    // Its commands are dropped unseen, and the event's memory must be collected even so.
                    stream.has_recorded.store(true, Relaxed);
                    Some(Err(error))
                }
            },
        };
        if matches!(verdict, Some(Ok(_))) {
            return true;
        }
        self.conclude(0, verdict);
        false
    }

    /// Runs `numbers` for as long as they are trivial, pass, and leave nothing to do. Returns how many
    /// did, and what the next one has returned if it has run. A function of its own, so that its few
    /// values stay in registers.
    #[inline(never)]
    fn run_quickest(&self, numbers: &[u32]) -> (usize, Option<Result<bool, Unfinished>>) {
        let EventHandle { plan, stream, data, costs, statistics, heartbeat, .. } = *self.handle;
        // Looked up once and cut to one length, since a small module costs less than the look-ups.
        let calls = &plan.calls[..];
        let (own_nodes, runs) = (&stream.nodes[..calls.len()], &statistics.runs[..calls.len()]);
        let costs = &costs[..calls.len()];
        for (count, &number) in numbers.iter().enumerate() {
            let (call, own) = (&calls[number as usize], &own_nodes[number as usize]);
            if !costs[number as usize].is_trivial_and_plain() {
                return (count, None);
            }
            heartbeat.enter(call.module);
            runs[number as usize].add(1);
            match self.call(number).run_plain(data, own, &call.binding) {
                Ok(true) if !call.holds_slots => {}
                returned => return (count, Some(returned)),
            }
        }
        (numbers.len(), None)
    }

    /// Tells the nodes from `first_unstarted` on that so many first counted nodes have passed.
    #[inline(never)]
    fn catch_up(&mut self, finished: usize, first_unstarted: u32) {
        let plan = self.handle.plan;
        for &number in &plan.counted[..finished] {
            let node = &plan.nodes[number as usize];
            let successors = plan.list(&node.successors);
            let started = successors.partition_point(|&next| next < first_unstarted);
            self.tell(number, node, NodeState::Passed, &successors[started..]);
        }
    }

    #[inline(never)]
    fn run_ready(&mut self) {
        let EventHandle { plan, stream, event, data, costs, statistics, heartbeat, .. } =
            *self.handle;
        let (nodes, calls) = (&plan.nodes[..], &plan.calls[..plan.nodes.len()]);
        let (own_nodes, runs) = (&stream.nodes[..nodes.len()], &statistics.runs[..nodes.len()]);
        let (costs, is_watched) = (&costs[..nodes.len()], event.watch.is_watched);
        while let Some(number) = self.ready.pop() {
            let (node, cost) = (&nodes[number as usize], &costs[number as usize]);
            let call = &calls[number as usize];
            if plan.has_leftovers && (node.may_use_device || !cost.is(Cost::Trivial)) {
                self.release_leftovers();
            }
            if !cost.is(Cost::Trivial) {
                if !self.share_work(number, !cost.is(Cost::Modest)) {
                    return;
                }
                if cost.is(Cost::Unknown) && call.plain && !is_watched {
                    self.run_first_time(number);
                    continue;
                }
            }
            if !call.plain || is_watched || stream.progress.has_failure() {
                self.run_node(number);
                continue;
            }
            heartbeat.enter(call.module);
            runs[number as usize].add(1);
            match self.call(number).run_plain(data, &own_nodes[number as usize], &call.binding) {
                Ok(true) => self.finish(number, node, NodeState::Passed),
                Ok(false) => self.finish(number, node, NodeState::Rejected),
                Err(unfinished) => {
                    self.conclude(number, self.call(number).finish_plain(unfinished))
                }
            }
        }
    }

    /// A node behind a strict filter would take long to turn up in an event that is timed.
    #[cold]
    fn run_first_time(&mut self, node: u32) {
        let start = Instant::now();
        self.run_node(node);
        self.handle.costs[node as usize].set(Cost::of(start.elapsed()));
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
        // An output may not have waited for its inputs. They are looked at after the event's end.
        if !matches!(node.action, Action::Select(_)) && progress.has_failed_input(plan, node) {
            return self.finish(number, node, NodeState::Failed);
        }
        let verdict = match node.action {
            Action::Call | Action::Acquire => self.call(number).start(),
            Action::Unpack => self.call(number).unpack(),
            Action::Decisions => Some(self.put_decisions(number).map(|()| true)),
            Action::Decision(path) => {
                let path = path as usize;
                if progress.has_failure() && self.ask_walk(|walk| walk.has_error(plan, path)) {
                    return self.finish(number, node, NodeState::Failed);
                }
                let passed = self.ask_walk(|walk| walk.has_passed(plan, path));
                Some(self.put(number, Box::new(passed)).map(|()| true))
            }
            Action::Select(output) => {
                self.select(output);
                Some(Ok(true))
            }
            Action::Condition { index, form } => {
                let condition = ConditionNode { handle, node: number, index: index as usize, form };
                // SAFETY: this is the node's task.
                let lent = unsafe { condition.run(|| self.offer_ready()) };
                if let Some(Ok(())) = lent {
                    handle.costs[number as usize].set(Cost::Trivial);
                }
                lent.map(|lent| lent.map(|()| true))
            }
        };
        self.conclude(number, verdict);
    }

    #[inline(always)]
    fn select(&self, output: u32) {
        self.handle.stream.selected[output as usize].store(true, Relaxed);
    }

    fn ask_walk<T>(&self, question: impl FnOnce(&Walk) -> T) -> T {
        let stream = self.handle.stream;
        // SAFETY: this worker holds the event, and the questions in this file only read the walk.
        unsafe { stream.progress.with_walk(stream.holders.is_alone(), |walk| question(walk)) }
    }

    fn put_decisions(&self, node: u32) -> Result {
        let plan = self.handle.plan;
        let paths = 0..plan.paths.names.len();
        let columns =
            self.ask_walk(|walk| paths.map(|it| vec![walk.has_passed(plan, it)].into()).collect());
        self.handle.costs[node as usize].set(Cost::Trivial);
        self.put(node, Box::new(DynTable::new(&plan.decisions, columns)?))
    }

    /// Puts the product of a node that has no module.
    fn put(&self, node: u32, product: Boxed) -> Result {
        self.handle.count_run(node);
        // SAFETY: this is the node's task, and the view is dropped here.
        unsafe { self.handle.view(node, false) }.put_sole(product)
    }

    /// Finishes the node, unless it is waiting.
    #[inline(never)]
    fn conclude(&mut self, number: u32, verdict: Verdict) {
        let node = self.handle.node(number);
        let outcome = match verdict {
            None => return,
            Some(Ok(true)) => NodeState::Passed,
            Some(Ok(false)) => NodeState::Rejected,
            Some(Err(error)) => {
                let EventHandle { failures, stream, .. } = self.handle;
                failures.module_failed(stream, node.module, self.handle.id(), error);
                NodeState::Failed
            }
        };
        self.finish(number, node, outcome);
    }

    #[inline(always)]
    fn finish(&mut self, number: u32, node: &Node, outcome: NodeState) {
        self.release_products(node);
        self.tell(number, node, outcome, self.handle.plan.list(&node.successors));
    }

    /// Tells what waits for a node that it has ended.
    #[inline(always)]
    fn tell(&mut self, number: u32, node: &Node, outcome: NodeState, successors: &[u32]) {
        let EventHandle { plan, stream, .. } = *self.handle;
        let alone = stream.holders.is_alone();
        if node.is_reported || outcome == NodeState::Failed {
            let ready = &mut |next| self.make_ready(next);
            // SAFETY: this worker holds the event, and makes no other holder meanwhile.
            unsafe { stream.progress.report(plan, (number, outcome), alone, ready) };
        }
        stream.progress.count_down(successors, alone, |next| self.make_ready(next));
    }

    #[inline(always)]
    fn make_ready(&mut self, node: u32) {
        if self.notes_readiness {
            self.handle.services.observer.note_ready(self.handle.stream.index, node);
        }
        self.ready.insert(node);
    }

    /// Drops the products that a node was the last to use.
    #[inline(always)]
    fn release_products(&self, node: &Node) {
        if !node.holds.is_empty() {
            self.release_held(node);
        }
    }

    /// Drops the products that only skipped modules would still have used.
    #[inline(never)]
    fn release_leftovers(&self) {
        let EventHandle { plan, stream, .. } = *self.handle;
        // SAFETY: this worker holds the event, and makes no other holder meanwhile.
        let skipped = unsafe { stream.progress.sweep(plan, stream.holders.is_alone()) };
        skipped.into_iter().for_each(|node| self.release_held(&plan.nodes[node as usize]));
    }

    #[inline(never)]
    fn release_held(&self, node: &Node) {
        let EventHandle { plan, stream, failures, .. } = self.handle;
        let alone = stream.holders.is_alone();
        for &slot in plan.list(&node.holds) {
            if stream.product_users[slot as usize].arrive(plan.slot_holders[slot as usize], alone) {
                // SAFETY: this was the last of its producer and consumers to finish or be skipped.
                unsafe { failures.drop_product(stream, slot, self.handle.id()) };
            }
        }
    }
}
