//! Running many events at once, module by module, and settling those that need nothing more.
//!
//! This is only a short cut: each module gets just the events in which it would run, and nothing is
//! counted or added to an output until all that can fail has succeeded. So an event that an output
//! wants by itself, and all of them after an error, can be run the usual way as if for the first time.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Instant;

use super::event_set::EventSet;
use super::services::Services;
use super::stream::OwnInstances;
use crate::config::Decision;
use crate::error::{Error, Result};
use crate::module::bulk::{BulkStore, Events};
use crate::module::{Header, Role, RunKey};
use crate::plan::{Action, Plan, Turn};
use crate::product::table::DynTable;
use crate::run::input::{Group, LARGEST_HAND, USUAL_HAND};
use crate::run::observe::{Call, Heartbeat, Phase, ThreadStatistics, spans_are_on};
use crate::run::periods::StreamInstances;

/// Fewer events are quicker one by one.
const FEWEST: usize = 3;

struct Sieve<'a, const WORDS: usize> {
    services: &'a Services,
    plan: &'a Plan,
    stream: u32,
    instances: OwnInstances<'a>,
    heartbeat: &'a Heartbeat,
    statistics: &'a ThreadStatistics,
    store: BulkStore<'a>,
    rng_of_run: RunKey,
    /// By node: the events for which it has run, or which it is to write.
    ran: Vec<EventSet<WORDS>>,
    /// By node: those of them that it has passed, if it is a filter.
    passed: Vec<EventSet<WORDS>>,
    /// By step: the events whose paths have gone on after it.
    went_on: Vec<EventSet<WORDS>>,
}

/// Returns the events that it has not settled, counted through all `groups`. It settles only the first
/// `most_settled`. After an error, which comes again in its own event, it returns `None`.
pub(super) fn sift<'a>(
    services: &'a Services,
    stream: (u32, OwnInstances<'a>),
    thread: (&'a Heartbeat, &'a ThreadStatistics),
    (groups, most_settled): (&'a [Group], usize),
) -> Option<Vec<u32>> {
    let headers = match groups {
        [only] => Cow::Borrowed(&only.headers[..]),
        _ => Vec::from_iter(groups.iter().map(|group| &group.headers[..])).concat().into(),
    };
    // Each event's log lines have a span of their own.
    if headers.len() < FEWEST || spans_are_on() {
        return Some(Vec::from_iter(0..headers.len() as u32));
    }
    let events = (&*headers, groups[0].lumi.rng_of_run);
    if headers.len() <= USUAL_HAND {
        Sieve::<{ USUAL_HAND / 64 }>::new(services, stream, thread, events)
            .settle(groups, most_settled)
    } else {
        Sieve::<{ LARGEST_HAND / 64 }>::new(services, stream, thread, events)
            .settle(groups, most_settled)
    }
}

impl<'a, const WORDS: usize> Sieve<'a, WORDS> {
    fn new(
        services: &'a Services,
        (stream, instances): (u32, OwnInstances<'a>),
        (heartbeat, statistics): (&'a Heartbeat, &'a ThreadStatistics),
        (headers, rng_of_run): (&'a [Header], RunKey),
    ) -> Self {
        let (plan, none) = (&*services.plan, EventSet::default());
        Self {
            services,
            plan,
            stream,
            instances,
            heartbeat,
            statistics,
            store: BulkStore::new(headers),
            rng_of_run,
            ran: vec![none; plan.nodes.len()],
            passed: vec![none; plan.nodes.len()],
            went_on: vec![none; plan.paths.steps.len()],
        }
    }

    fn settle(mut self, groups: &[Group], most: usize) -> Option<Vec<u32>> {
        let (observer, began) = (&self.services.observer, Instant::now());
        observer.begin_many(self.stream, self.store.headers[0].id);
        let stage = || self.run_modules(groups).and_then(|()| self.stage_outputs(most));
        let settled = Error::catch(stage).ok()?;
        if !settled.is_empty() {
            self.commit_outputs(settled);
            self.count(settled);
            observer.end_many(self.stream, settled.len(), began);
        }
        Some((self.ran[0] - settled).list())
    }

    fn run_modules(&mut self, groups: &[Group]) -> Result {
        let (plan, all) = (self.plan, EventSet::first(self.store.headers.len()));
        let mut first = 0;
        for Group { item, later, .. } in groups {
            let own = Vec::from_iter(first..first + later.len() as u32);
            first += own.len() as u32;
            self.call((0, Phase::Produce), &own, |instances, events| {
                let source = instances.at(0).expect("a stream has a source").as_bulk_source();
                source.produce_many(item, later, events)
            })?;
        }
        (self.ran[0], self.went_on[0]) = (all, all);
        for &turn in plan.bulk.iter().flatten() {
            let number = match turn {
                Turn::Step(number) => number as usize,
                Turn::Always(node) => {
                    self.reach(node, all)?;
                    continue;
                }
            };
            let step = plan.paths.steps[number];
            let reached = self.went_on[plan.paths.parents[number] as usize];
            self.reach(step.node, reached)?;
            self.went_on[number] = match step.decision {
                Decision::Follow => reached & self.passed[step.node as usize],
                Decision::Invert => reached - self.passed[step.node as usize],
                Decision::Ignore => reached,
            };
        }
        Ok(())
    }

    /// An output only takes note: which events it gets is known at the end.
    fn reach(&mut self, node: u32, events: EventSet<WORDS>) -> Result {
        if let Action::Select(_) = self.plan.nodes[node as usize].action {
            self.ran[node as usize] |= events;
            return Ok(());
        }
        self.run_with_producers(node, events)
    }

    /// Runs `node` for those of `events` that it has not had, after its producers that run on demand.
    fn run_with_producers(&mut self, node: u32, events: EventSet<WORDS>) -> Result {
        let plan = self.plan;
        let mut due = vec![(node, events - self.ran[node as usize])];
        while let Some(&(node, events)) = due.last() {
            let demands = plan.list(&plan.nodes[node as usize].demands).iter();
            let mut lacking = demands.map(|&it| (it, events - self.ran[it as usize]));
            if let Some(producer) = lacking.find(|(_, events)| !events.is_empty()) {
                due.push(producer);
                continue;
            }
            due.pop();
            if !events.is_empty() {
                self.run(node, &events.list())?;
                self.ran[node as usize] |= events;
            }
        }
        Ok(())
    }

    fn run(&mut self, node: u32, events: &[u32]) -> Result {
        let plan = self.plan;
        match plan.nodes[node as usize].action {
            Action::Decisions => self.put_decisions(node, 0..plan.paths.names.len(), events),
            Action::Decision(path) => {
                self.put_decisions(node, path as usize..path as usize + 1, events)
            }
            _ => {
                let mut passed = vec![false; events.len()];
                self.call((node, Phase::Produce), events, |instances, events| {
                    instances.at(node).expect("it is per stream").call_bulk(events, &mut passed)
                })?;
                let role = plan.modules[plan.nodes[node as usize].module as usize].role;
                if matches!(role, Some(Role::Filter | Role::ExternalFilter)) {
                    self.passed[node as usize] |= EventSet::of(events, &passed);
                }
                Ok(())
            }
        }
    }

    /// Puts a table with a row for each event and a column for each of `paths`.
    fn put_decisions(&mut self, node: u32, paths: Range<usize>, events: &[u32]) -> Result {
        let module = &self.plan.modules[self.plan.nodes[node as usize].module as usize];
        let schema = &module.declared.products[0].1.columns().expect("they are a table");
        let column = |path: usize| {
            let passed = &self.went_on[self.plan.paths.last_steps[path] as usize];
            Vec::from_iter(events.iter().map(|&event| passed.contains(event as usize))).into()
        };
        let table = match paths.is_empty() {
            true => DynTable::without_columns(0),
            false => DynTable::new(schema, paths.clone().map(column).collect())?,
        };
        let each = u32::from(!paths.is_empty());
        let rows = Vec::from_iter((0..events.len() as u32).map(|at| at * each..(at + 1) * each));
        self.store.put(module.binding.first_product, table, (events, rows))
    }

    /// Gives `work` a node's view of `events`, and times it.
    fn call(
        &mut self,
        (node, phase): (u32, Phase),
        events: &[u32],
        work: impl FnOnce(&mut OwnInstances<'a>, &mut Events<'_>) -> Result,
    ) -> Result {
        let Self { stream, heartbeat, statistics, .. } = *self;
        let (planned, event) =
            (&self.plan.calls[node as usize], self.store.headers[events[0] as usize].id);
        let (module, thread) = (planned.module, Some(heartbeat.thread));
        heartbeat.begin(Some(stream));
        heartbeat.enter(module);
        let call = (Call { phase, module, stream, event, thread }, events.len());
        let rng_of_run = (phase != Phase::Write).then_some(self.rng_of_run);
        self.services.observer.time_many((node, statistics), call, || {
            let work = |events: &mut Events<'_>| work(&mut self.instances, events);
            Events::with_many(&mut self.store, (&planned.binding, events, rng_of_run), work)
        })
    }

    /// The outputs, each with its node.
    fn outputs(&self) -> impl Iterator<Item = (u32, u32)> + use<'a, WORDS> {
        let modules = &self.plan.modules;
        let node = |&module: &u32| modules[module as usize].node.expect("an output has a node");
        (0..).zip(self.plan.outputs.iter().map(node))
    }

    /// Returns those of the first `most` events that no output wants by themselves.
    fn stage_outputs(&mut self, most: usize) -> Result<EventSet<WORDS>> {
        let (plan, parts, thread) = (self.plan, &self.services.writer.parts, self.heartbeat.thread);
        let mut settled = EventSet::first(most);
        for (_, node) in self.outputs().filter(|it| plan.output(it.0).takes_single_events()) {
            settled = settled - self.ran[node as usize];
        }
        for (output, node) in self.outputs() {
            let events = self.ran[node as usize] & settled;
            // A module that gathers keeps its answers for the events that are run again.
            let gathers = self.services.input.dealing.gathers;
            let to_produce = if gathers { self.ran[node as usize] } else { events };
            for &producer in plan.list(&plan.nodes[node as usize].demands) {
                self.run_with_producers(producer, to_produce)?;
            }
            if plan.output(output).common.is_bulk && !events.is_empty() {
                self.call((node, Phase::Write), &events.list(), |_, events| {
                    parts.stage((output, thread), events)
                })?;
            }
        }
        Ok(settled)
    }

    fn commit_outputs(&self, settled: EventSet<WORDS>) {
        let (parts, observer) = (&self.services.writer.parts, &self.services.observer);
        for (output, node) in self.outputs() {
            let is_staged = !(self.ran[node as usize] & settled).is_empty();
            if is_staged && self.plan.output(output).common.is_bulk {
                let (module, event) =
                    (self.plan.outputs[output as usize], self.store.headers[0].id);
                let (stream, thread) = (self.stream, Some(self.heartbeat.thread));
                let call = Call { phase: Phase::Write, module, stream, event, thread };
                let commit = || parts.commit(output, event, self.heartbeat);
                observer.time_many((node, self.statistics), (call, 0), commit);
            }
        }
    }

    fn count(&self, settled: EventSet<WORDS>) {
        for (runs, &ran) in self.statistics.runs.iter().zip(&self.ran) {
            runs.add((ran & settled).len());
        }
        let steps = self.plan.paths.parents.iter().zip(&self.went_on);
        let stopped = steps.map(|(&parent, &went_on)| self.went_on[parent as usize] - went_on);
        self.statistics.count_many_stops(settled.len(), stopped.map(|it| (it & settled).len()));
    }
}
