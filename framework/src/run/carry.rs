//! Running an event's nodes on one worker: the scheduler's inner loop.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Instant;

use super::engine::{Engine, Task};
use super::flights::Then;
use super::stream::{Cost, Outcome, Own, PATH_ERROR, PATH_FAILED, PATH_PASSING, Progress, Stream};
use super::timing::Phase;
use super::watchdog::Waiting;
use super::workers::Runner;
use crate::backend::Backend;
use crate::config::Decision;
use crate::device::{Done, Lifetime, Recording, Scope};
use crate::error::{Error, Result};
use crate::module::{Acquire, Event, EventData, Instance, State};
use crate::plan::{Action, Node};
use crate::product::table::DynTable;

/// The state of a module that has returned, and waits only for its commands.
struct Decided(bool);

/// One holder of an event.
pub(super) struct Carry<'a, 'r> {
    pub engine: &'a Engine,
    pub stream: &'a Stream,
    pub own: &'a Own,
    pub data: &'a EventData<'a>,
    progress: &'a Progress<'a>,
    pub runner: &'a mut Runner<'r>,
}

impl Engine {
    /// Runs the task, or the source's node if there is none, and then whatever that makes ready.
    ///
    /// # Safety
    /// The caller holds the event on this stream, and the task is one of that event's.
    pub unsafe fn carry(&self, stream: &Stream, task: Option<Task>, runner: &mut Runner<'_>) {
        // SAFETY: `own` is not written while the event has a holder.
        let own = unsafe { &*stream.own.get() };
        let progress = &Progress { plan: &self.plan, stream, epoch: own.carried as u32 };
        let (device, lifetime) =
            (&self.devices[stream.device].device, Lifetime::Event(&stream.arena, progress));
        let scope = Scope { device, lifetime, stamp: own.stamp, event: own.header.id };
        let data = &EventData {
            scope,
            store: &stream.store,
            stream: stream.index as usize,
            seed: self.process.seed,
        };
        runner.beat.tick();
        let mut carry = Carry { engine: self, stream, own, data, progress, runner };
        match task {
            Some(Task::Node { node, .. }) => carry.step(node),
            Some(Task::Admitted { node, .. }) => carry.inside(node),
            Some(Task::Resume { node, outcome, .. }) => carry.resume(node, outcome),
            _ => carry.step(0),
        }
        carry.run_ready();
    }
}

impl<'a> Carry<'a, '_> {
    #[inline]
    pub fn node(&self, node: u32) -> &'a Node {
        &self.engine.plan.nodes[node as usize]
    }

    fn run_ready(&mut self) {
        while let Some(node) = self.runner.ready.pop() {
            let cost = self.stream.nodes[node as usize].cost.load(Relaxed);
            if cost != Cost::Trivial as u8 && !self.share_work(node, cost == Cost::Heavy as u8) {
                return;
            }
            let plan = self.node(node);
            if plan.plain
                && !plan.conditional
                && !self.own.sampled
                && !self.stream.failed.load(Relaxed)
            {
                self.count_run(node);
                let decision = self.invoke(node, |instance, event| instance.call(event));
                self.conclude(node, decision);
            } else {
                self.step(node);
            }
        }
    }

    /// Before a node that takes a while: offers the other ready nodes. If a completion is waiting
    /// and no one else is free, offers this node too and returns false.
    fn share_work(&mut self, node: u32, heavy: bool) -> bool {
        let (engine, workers) = (self.engine, &self.engine.workers);
        let helpers = workers.spinning() > 0 || workers.has_free_thread();
        let interrupted = heavy && !helpers && workers.has_mail();
        if interrupted {
            self.runner.ready.insert(node);
        }
        // An event that stays on one thread stays in its cache, and needs no atomic updates.
        let in_demand = || interrupted || helpers || heavy && !workers.has_work_for_all();
        if self.runner.ready.len() > 0 && in_demand() {
            self.stream.holders.add(self.runner.ready.len());
            engine.offer(self.own.sequence, self.stream.index, &mut self.runner.ready);
        } else if heavy && helpers && engine.flights.needs_watching() {
            engine.notify(1);
        }
        !interrupted
    }

    #[inline(never)]
    fn step(&mut self, node: u32) {
        let (plan, stream) = (self.node(node), self.stream);
        if plan.conditional && !stream.nodes[node as usize].wanted.load(Relaxed) {
            return self.skip(node);
        }
        let producers = self.engine.plan.list(&plan.producers);
        if stream.failed.load(Relaxed) && producers.iter().any(|&it| self.progress.has_failed(it)) {
            return self.finish(node, Outcome::Failed);
        }
        let passing = |path: u32| stream.paths[path as usize].load(Relaxed) == PATH_PASSING;
        match plan.action {
            Action::Call | Action::Acquire => {
                let waiter = || {
                    stream.holders.add(1);
                    Task::Admitted { stream: stream.index, node }
                };
                if self.engine.shared[plan.module as usize]
                    .gate
                    .as_ref()
                    .is_none_or(|gate| gate.enter(waiter))
                {
                    self.inside(node);
                }
            }
            Action::Unpack => {
                // SAFETY: the payload belongs to this node.
                let payload =
                    unsafe { &mut *stream.payload.get() }.take().expect("the event was just read");
                let feed = &self.engine.feed;
                self.count_run(node);
                let unpack = move |source: &mut dyn Instance, event: &mut Event<'_>| {
                    source.unpack(feed.item(&payload), event)
                };
                let unpacked = self.timed(node, Phase::Produce, |this| this.invoke(node, unpack));
                self.conclude(node, unpacked.map(|()| true));
            }
            Action::Reach(target) => {
                if plan.paths.iter().any(|&(path, _)| passing(path)) {
                    self.want(target)
                } else {
                    self.make_ready(target)
                }
                self.pass_through(node);
            }
            Action::Select(output) => {
                stream.selected[output as usize].store(true, Relaxed);
                self.pass_through(node);
            }
            Action::Decisions => {
                let columns =
                    (0..stream.paths.len() as u32).map(|path| vec![passing(path)].into()).collect();
                let table = DynTable::new(&self.engine.plan.decisions, columns);
                self.count_run(node);
                let put = table.and_then(|table| self.event(node, false).put_sole(Box::new(table)));
                self.conclude(node, put.map(|()| true));
            }
            Action::Condition { index, form } => self.condition(node, index, form),
        }
    }

    /// Ends a node that does no work of its own.
    pub fn pass_through(&mut self, node: u32) {
        self.stream.nodes[node as usize].cost.store(Cost::Trivial as u8, Relaxed);
        self.finish(node, Outcome::Passed);
    }

    /// Runs a module that has a place for this event.
    fn inside(&mut self, node: u32) {
        let plan = self.node(node);
        if self.engine.plan.modules[plan.module as usize].serial {
            // SAFETY: this task is inside the module's gate.
            unsafe { self.engine.read_notices(plan.module, self.runner.beat) };
        }
        self.count_run(node);
        if plan.action == Action::Acquire {
            return self.acquire(node);
        }
        let decision = self.timed(node, Phase::Produce, |this| {
            this.invoke(node, |instance, event| instance.call(event))
        });
        self.leave(node, decision);
    }

    fn leave(&mut self, node: u32, decision: Result<bool>) {
        let gate = self.engine.shared[self.node(node).module as usize].gate.as_ref();
        if let Some(gate) = gate {
            if let Ok(passed) = decision
                && self.stays_inside(node, passed)
            {
                return;
            }
            gate.leave().into_iter().for_each(|next| self.engine.post(next));
        }
        self.conclude(node, decision);
    }

    /// Events reach the device in any order, but a serial module's lasting buffers must see its
    /// commands in the order of its calls. So such an event keeps its place until they have run.
    fn stays_inside(&self, node: u32, passed: bool) -> bool {
        let (engine, stream) = (self.engine, self.stream);
        let lasts = |(other, it): &(u32, Box<Recording>)| *other == node && it.needs_ordering();
        let stays = engine.plan.modules[self.node(node).module as usize].serial
            && stream.recorded.load(Relaxed)
            && stream.committed.lock().iter().any(lasts);
        if stays {
            self.suspend(node, Box::new(Decided(passed)));
            engine.flush(stream, self.own, Some(node), Then::Resume(node));
        }
        stays
    }

    /// The caller then sees to it that the node is resumed, once.
    fn suspend(&self, node: u32, state: State) {
        // SAFETY: this worker has the node's task until the caller hands it on.
        unsafe {
            *self.stream.extras[node as usize].suspended.get() =
                Some((state, self.own.sampled.then(Instant::now)))
        };
        self.stream.holders.add(1);
    }

    #[inline]
    pub fn count_run(&self, node: u32) {
        let runs = &self.stream.nodes[node as usize].runs;
        runs.store(runs.load(Relaxed) + 1, Relaxed);
    }

    #[inline]
    fn event(&self, node: u32, awaited: bool) -> Event<'a> {
        let binding = &self.engine.plan.modules[self.node(node).module as usize].binding;
        // SAFETY: the node is ready, and it holds its inputs and products until it finishes, which
        // is after the module's call has returned.
        unsafe { Event::new(self.data, binding, &self.stream.nodes[node as usize].who, awaited) }
    }

    /// Calls the node's module, under the watchdog's eye and with panics caught.
    #[inline]
    fn with_instance<T>(
        &self,
        node: u32,
        call: impl FnOnce(&mut dyn Instance) -> Result<T>,
    ) -> Result<T> {
        let module = self.node(node).module;
        self.runner.beat.enter(Some(self.stream.index), module);
        // SAFETY: this worker has the node's task, and for a shared instance it is inside the gate.
        let instance = unsafe {
            match &mut *self.stream.nodes[node as usize].instance.get() {
                Some(own) => own,
                None => (*self.engine.shared[module as usize].instance.get())
                    .as_mut()
                    .expect("an instance"),
            }
        };
        Error::catch(|| call(&mut **instance))
    }

    /// Calls the module, and keeps what it recorded if it succeeds.
    #[inline(always)]
    fn invoke<T>(
        &self,
        node: u32,
        call: impl FnOnce(&mut dyn Instance, &mut Event<'a>) -> Result<T>,
    ) -> Result<T> {
        let mut event = self.event(node, false);
        let result = self.with_instance(node, |instance| call(instance, &mut event));
        match event.queue.take_recording() {
            None => result,
            Some(recording) => self.commit(node, recording, result),
        }
    }

    fn commit<T>(&self, node: u32, recording: Box<Recording>, result: Result<T>) -> Result<T> {
        let stream = self.stream;
        stream.recorded.store(true, Relaxed);
        if result.is_err() || recording.is_empty() {
            stream.arena.recycle(recording);
        } else if self.data.scope.device.backend == Backend::Cpu {
            let device = &self.engine.devices[stream.device];
            let mut work = device.plan(recording, true);
            // SAFETY: the event is held, and on `cpu` every earlier node has run its commands.
            let ran = unsafe { device.run_now(stream.lane, &mut work) };
            stream.arena.recycle(work.recording);
            ran?;
        } else {
            stream.committed.lock().push((node, recording));
        }
        result
    }

    fn acquire(&mut self, node: u32) {
        let (engine, stream) = (self.engine, self.stream);
        let (state, latch, on_device) = self.timed(node, Phase::Acquire, |this| {
            let mut event = Acquire { event: this.event(node, true), latch: None };
            let state = this.with_instance(node, |instance| instance.acquire(&mut event));
            let Some(recording) = event.event.queue.take_recording() else {
                return (state, event.latch, false);
            };
            let on_device = !recording.is_empty() && this.data.scope.device.backend != Backend::Cpu;
            (this.commit(node, recording, state), event.latch, on_device)
        });
        // After an error the latch is never armed, so the module's promises come to nothing.
        let state = match state {
            Ok(state) if latch.is_none() && !on_device => return self.produce(node, state),
            Ok(state) => state,
            Err(error) => return self.leave(node, Err(error)),
        };
        self.suspend(node, state);
        let Some(latch) = latch else {
            return engine.flush(stream, self.own, Some(node), Then::Resume(node));
        };
        if on_device {
            latch.expect();
            engine.flush(stream, self.own, Some(node), Then::Arrive(latch.clone()));
        }
        let wait =
            stream.waits.lock().add(self.own.header.id, Waiting::Promise(self.node(node).module));
        let (engine, stream) = (engine.me.clone(), stream.index);
        latch.then(Box::new(move |outcome| {
            if let Some(engine) = engine.upgrade() {
                engine.streams[stream as usize].waits.lock().remove(wait);
                engine.post(Task::Resume { stream, node, outcome });
            }
        }));
    }

    fn resume(&mut self, node: u32, outcome: Result) {
        // SAFETY: this worker has the node's task.
        let suspended = unsafe { &mut *self.stream.extras[node as usize].suspended.get() }.take();
        let (state, since) = suspended.expect("a module is resumed once");
        if let Some(since) = since {
            self.note_wait(node, since);
        }
        match outcome {
            Ok(()) => match state.downcast_ref() {
                Some(&Decided(passed)) => self.leave(node, Ok(passed)),
                None => self.produce(node, state),
            },
            Err(error) => {
                let _ = Error::catch_panic(|| drop(state));
                self.leave(node, Err(error));
            }
        }
    }

    fn produce(&mut self, node: u32, state: State) {
        let done =
            Done::new(&self.stream.nodes[node as usize].who, self.own.stamp, self.own.header.id);
        let resume = |instance: &mut dyn Instance, event: &mut Event<'a>| {
            instance.resume(event, state, &done)
        };
        let decision = self.timed(node, Phase::Resume, |this| this.invoke(node, resume));
        self.leave(node, decision);
    }

    #[inline(always)]
    pub fn conclude(&mut self, node: u32, decision: Result<bool>) {
        let outcome = match decision {
            Ok(true) => Outcome::Passed,
            Ok(false) => Outcome::Rejected,
            Err(error) => {
                self.engine.module_failed(
                    self.stream,
                    self.node(node).module,
                    self.own.header.id,
                    error,
                );
                Outcome::Failed
            }
        };
        self.finish(node, outcome);
    }

    /// Every node finishes exactly once in each event, which is what restarts the counters.
    #[inline(always)]
    fn finish(&mut self, node: u32, outcome: Outcome) {
        let (all, plan, stream) = (&self.engine.plan, self.node(node), self.stream);
        stream.nodes[node as usize].outcome.store(self.progress.encode(outcome), Release);
        if !plan.plain && !matches!(plan.action, Action::Reach(_)) {
            self.tell_paths(plan, outcome);
        }
        let alone = stream.holders.is_alone();
        if !plan.holds.is_empty() {
            self.release_products(plan, alone);
        }
        for &next in all.list(&plan.successors) {
            if stream.nodes[next as usize].arrivals.arrive(self.node(next).waits, alone) {
                self.make_ready(next);
            }
        }
    }

    #[inline]
    fn make_ready(&mut self, node: u32) {
        if self.engine.timeline.is_some() {
            self.note_ready(node);
        }
        self.runner.ready.insert(node);
    }

    /// A module waits for its predecessors on all of its paths, so a path has one writer at a time.
    fn tell_paths(&self, plan: &Node, outcome: Outcome) {
        for &(path, decision) in &plan.paths {
            let verdict = match (outcome, decision) {
                (Outcome::Failed, _) => PATH_ERROR,
                (Outcome::Rejected, Decision::Follow) | (Outcome::Passed, Decision::Invert) => {
                    PATH_FAILED
                }
                _ => continue,
            };
            let _ = self.stream.paths[path as usize].compare_exchange(
                PATH_PASSING,
                verdict,
                Relaxed,
                Relaxed,
            );
        }
    }

    #[inline(never)]
    fn release_products(&self, plan: &Node, alone: bool) {
        let (all, stream) = (&self.engine.plan, self.stream);
        for &slot in all.list(&plan.holds) {
            if stream.releases[slot as usize].arrive(all.slot_holders[slot as usize], alone) {
                // SAFETY: its producer and all its consumers have finished.
                unsafe { self.engine.release(stream, slot, self.own.header.id) };
            }
        }
    }

    /// Lets a conditional node run once its inputs are there, and asks for those.
    fn want(&mut self, target: u32) {
        let mut wanted = smallvec::SmallVec::<[u32; 16]>::from_slice(&[target]);
        while let Some(node) = wanted.pop() {
            let (plan, state) = (self.node(node), &self.stream.nodes[node as usize]);
            if !state.wanted.swap(true, Relaxed) {
                wanted.extend_from_slice(self.engine.plan.list(&plan.demands));
                if state.arrivals.arrive(plan.waits, false) {
                    self.make_ready(node);
                }
            }
        }
    }

    /// A node that is ready without being wanted is skipped, and waits for nothing.
    fn skip(&mut self, node: u32) {
        for &producer in self.engine.plan.list(&self.node(node).demands) {
            if self.stream.extras[producer as usize].skips.arrive(self.node(producer).votes, false)
            {
                self.make_ready(producer);
            }
        }
        self.finish(node, Outcome::Skipped);
    }
}
