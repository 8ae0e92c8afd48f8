//! Walking the paths of one event, and starting the conditional nodes that they need.
//!
//! Nothing here looks at a node or a step that no path has reached and no consumer has asked for, so an
//! event costs what it runs. In particular, nobody tells a module that it is skipped. A consumer that
//! needs to know leaves a *lookout* on a step from which a path could still get to the module, and the
//! module is skipped when there is no such step.
//!
//! One worker at a time is in here.

use fixedbitset::FixedBitSet;

use super::frontier::Frontier;
use super::states::{NodeState, NodeStates};
use super::sweep::{Sweep, Walked};
use crate::config::Decision;
use crate::plan::{Action, Plan};
use crate::run::observe::Stop;

/// What goes on when a node has ended.
#[derive(Clone, Copy)]
enum Waiter {
    /// The paths that have got to this step.
    Paths { step: u32 },
    /// A wanted node, whose producers before this one have ended.
    Consumer { node: u32, producer: u32 },
    /// A node that waits until no path can get to its steps any more. Only so many first ones are left.
    Lookout { node: u32, steps: u32 },
}

const NO_WAITER: u32 = u32::MAX;

pub(super) struct Walk {
    /// For each node, the start of its list in `waiters`.
    first_waiter: Box<[u32]>,
    /// Each with the next in its list.
    waiters: Vec<(Waiter, u32)>,
    /// Consumers and lookouts that can go on.
    due: Vec<Waiter>,
    frontier: Frontier,
    passed: FixedBitSet,
    stops: Vec<Stop>,
    /// The nodes that are not `Idle`, once the event's host work has ended.
    ended: Vec<u32>,
    sweep: Sweep,
}

impl Walk {
    pub fn new(plan: &Plan) -> Self {
        Self {
            first_waiter: vec![NO_WAITER; plan.nodes.len()].into(),
            waiters: Vec::new(),
            due: Vec::new(),
            frontier: Frontier::new(plan),
            passed: FixedBitSet::with_capacity(plan.paths.steps.len()),
            stops: Vec::new(),
            ended: Vec::new(),
            sweep: Sweep::default(),
        }
    }

    /// Before each event.
    #[inline]
    pub fn reset(&mut self, states: &NodeStates) {
        if self.ended.is_empty() {
            return;
        }
        debug_assert!(
            self.first_waiter.iter().all(|&it| it == NO_WAITER),
            "something was left waiting"
        );
        states.reset(self.ended.drain(..));
        self.waiters.clear();
        self.passed.clear();
        self.stops.clear();
        self.sweep.reset();
    }

    /// Reports nodes that will not run, each once: at least those that keep a product from being dropped.
    pub fn sweep(&mut self, plan: &Plan, states: &NodeStates, skipped: impl FnMut(u32)) {
        let Self { frontier, ended, stops, sweep, .. } = self;
        if !stops.is_empty() {
            sweep.run(Walked { plan, states, frontier, ended, stops: stops.len() }, skipped);
        }
    }

    pub fn ended(&self) -> &[u32] {
        &self.ended
    }

    pub fn stops(&self) -> &[Stop] {
        &self.stops
    }

    /// For a path that has ended.
    pub fn has_passed(&self, plan: &Plan, path: usize) -> bool {
        self.passed.contains(plan.paths.last_steps[path] as usize)
    }

    /// Whether an error has stopped a path that has ended.
    pub fn has_error(&self, plan: &Plan, path: usize) -> bool {
        let is_on_path = |stop: &Stop| plan.paths.leads_to(stop.step, plan.paths.last_steps[path]);
        self.stops.iter().any(|stop| stop.is_error && is_on_path(stop))
    }

    /// Notes a node's outcome, and reports the nodes that are `ready` because of it.
    #[inline]
    pub fn finish(
        &mut self,
        (plan, states): (&Plan, &NodeStates),
        (node, outcome): (u32, NodeState),
        ready: &mut dyn FnMut(u32),
    ) {
        let mut walker = Walker { walk: self, plan, states, ready };
        walker.end(node, outcome);
        if node == 0 {
            walker.begin();
        }
        // Paths have all moved on by now, so that a lookout finds none of them between two steps.
        while let Some(waiter) = walker.walk.due.pop() {
            match waiter {
                Waiter::Consumer { node, producer } => walker.await_inputs(node, producer),
                Waiter::Lookout { node, steps } => walker.look_out(node, steps),
                Waiter::Paths { .. } => unreachable!("paths go on at once"),
            }
        }
    }

    #[inline]
    fn wait_for(&mut self, node: u32, waiter: Waiter) {
        let first = &mut self.first_waiter[node as usize];
        let next = std::mem::replace(first, self.waiters.len() as u32);
        self.waiters.push((waiter, next));
    }
}

struct Walker<'a> {
    walk: &'a mut Walk,
    plan: &'a Plan,
    states: &'a NodeStates,
    ready: &'a mut dyn FnMut(u32),
}

impl Walker<'_> {
    fn begin(&mut self) {
        self.walk.passed.insert(0);
        self.go_through(1, self.plan.paths.steps[0].end);
        self.plan.wanted_always.iter().for_each(|&node| self.want(node));
    }

    #[inline]
    fn end(&mut self, node: u32, outcome: NodeState) {
        self.states.set(node, outcome);
        self.walk.ended.push(node);
        let mut next = std::mem::replace(&mut self.walk.first_waiter[node as usize], NO_WAITER);
        while next != NO_WAITER {
            let waiter;
            (waiter, next) = self.walk.waiters[next as usize];
            match waiter {
                Waiter::Paths { step } => {
                    self.walk.frontier.remove(step);
                    self.go_through(step, self.plan.paths.steps[step as usize].end);
                }
                _ => self.walk.due.push(waiter),
            }
        }
    }

    /// Takes the paths that have got to the step `next` as far as they can go before `end`.
    #[inline]
    fn go_through(&mut self, mut next: u32, end: u32) {
        while next < end {
            let step = &self.plan.paths.steps[next as usize];
            match (self.states.get(step.node), step.decision) {
                (NodeState::Idle | NodeState::Awaited | NodeState::Wanted, _) => {
                    self.walk.frontier.insert(next);
                    self.walk.wait_for(step.node, Waiter::Paths { step: next });
                    self.want(step.node);
                }
                (NodeState::Failed, _) => self.walk.stops.push(Stop { step: next, is_error: true }),
                (NodeState::Rejected, Decision::Follow) | (NodeState::Passed, Decision::Invert) => {
                    self.walk.stops.push(Stop { step: next, is_error: false });
                }
                _ => {
                    self.walk.passed.insert(next as usize);
                    next += 1;
                    continue;
                }
            }
            next = step.end;
        }
    }

    #[inline]
    fn want(&mut self, node: u32) {
        if self.states.get(node) < NodeState::Wanted {
            self.states.set(node, NodeState::Wanted);
            self.walk.due.push(Waiter::Consumer { node, producer: 0 });
        }
    }

    /// Waits for a wanted node's producers, one at a time, from the one at position `first`.
    #[inline]
    fn await_inputs(&mut self, number: u32, first: u32) {
        let (plan, node) = (self.plan, &self.plan.nodes[number as usize]);
        if first == 0 {
            plan.list(&node.demands).iter().for_each(|&producer| self.want(producer));
        }
        let producers = match node.action {
            // It writes after the event's end.
            Action::Select(_) => &[],
            Action::Decisions | Action::Decision(_) => {
                return self.look_out(number, node.steps.len() as u32);
            }
            _ => &plan.list(&node.awaited)[first as usize..],
        };
        for (&producer, next) in producers.iter().zip(first + 1..) {
            let state = self.states.get(producer);
            if state.has_ended() {
                continue;
            }
            self.walk.wait_for(producer, Waiter::Consumer { node: number, producer: next });
            let steps = plan.nodes[producer as usize].steps.len() as u32;
            if state == NodeState::Idle && steps > 0 {
                self.states.set(producer, NodeState::Awaited);
                self.walk.due.push(Waiter::Lookout { node: producer, steps });
            }
            return;
        }
        (self.ready)(number);
    }

    /// Waits while a path can get to one of the first `count` steps of a node. Then a module that no
    /// path has reached is skipped, and paths' decisions can be put.
    fn look_out(&mut self, number: u32, count: u32) {
        let (paths, node) = (&self.plan.paths, &self.plan.nodes[number as usize]);
        let puts_decisions = matches!(node.action, Action::Decisions | Action::Decision(_));
        if !puts_decisions && self.states.get(number) != NodeState::Awaited {
            return;
        }
        let goals = &self.plan.list(&node.steps)[..count as usize];
        if let Some((step, steps)) = self.walk.frontier.way_to(self.plan, goals) {
            let lookout = Waiter::Lookout { node: number, steps };
            return self.walk.wait_for(paths.steps[step as usize].node, lookout);
        }
        match puts_decisions {
            true => (self.ready)(number),
            false => self.end(number, NodeState::Skipped),
        }
    }
}
