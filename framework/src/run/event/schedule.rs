//! A stream's way from one event to the next: beginning it, ending it, parking it and retiring it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

use super::conditions::publish;
use super::costs::NodeCost;
use super::counters::ReadySet;
use super::ended::EndedEvent;
use super::failures::Failures;
use super::handle::EventHandle;
use super::nodes::NodeRunner;
use super::progress::Ancestry;
use super::roster::Duty;
use super::services::Services;
use super::shared_modules::SharedModules;
use super::stream::{CurrentEvent, OwnInstances, Stream};
use super::task::{Step, Task, Waiter};
use super::walk::Walk;
use crate::config::Process;
use crate::device::{EventMemory, Lifetime, Scope};
use crate::error::Result;
use crate::id::EventId;
use crate::module::EventData;
use crate::run::input::{Next, Request, Wakeups};
use crate::run::observe::{Heartbeat, ThreadStatistics};
use crate::run::output::FinishedEvent;
use crate::run::periods::Period;
use crate::run::pool::Runner;

/// What a runner keeps from task to task.
pub struct Worker<'a> {
    pub heartbeat: &'a Heartbeat,
    statistics: &'a ThreadStatistics,
    ready: ReadySet,
}

/// All streams, and what they share.
pub struct Schedule {
    streams: Box<[CachePadded<Stream>]>,
    shared: SharedModules,
    costs: Box<[NodeCost]>,
    failures: Failures,
    seed: u64,
    pub services: Services,
}

impl Drop for Schedule {
    fn drop(&mut self) {
        Stream::drop_instances(&mut self.streams);
    }
}

impl Schedule {
    pub fn new(services: Services, process: &Process) -> Self {
        let Services { plan, devices, status, .. } = &services;
        Self {
            streams: Stream::all(plan.streams.streams, plan),
            shared: SharedModules::new(plan),
            costs: NodeCost::of_all(plan),
            failures: Failures::new(
                process.skip_errors,
                plan.clone(),
                devices.clone(),
                status.clone(),
            ),
            seed: process.seed,
            services,
        }
    }

    pub fn worker(&self, thread: usize) -> Worker<'_> {
        let Services { observer, plan, .. } = &self.services;
        let heartbeat = &observer.activity.heartbeats[thread];
        let statistics = &observer.statistics.threads[thread];
        Worker { heartbeat, statistics, ready: ReadySet::new(plan.nodes.len()) }
    }

    /// Takes a step of one of the stream's nodes, or with none begins an event. The worker that ends
    /// an event goes on with the stream's next, unless other work is more pressing.
    ///
    /// # Safety
    /// The arguments are those of a task, which is performed only this once.
    pub unsafe fn run(
        &self,
        stream: u32,
        mut first: Option<(u32, Step)>,
        worker: &mut Worker<'_>,
        runner: &mut Runner<'_, Task>,
    ) {
        let stream = &*self.streams[stream as usize];
        loop {
            let (changed_hands, mut changed_lumi) = (first.is_some(), false);
            if first.is_none() {
                // SAFETY: this worker has the stream, from the task or from ending its last event.
                let Some(changed) = (unsafe { self.begin_event(stream, worker) }) else { return };
                changed_lumi = changed;
            }
            let (node, step) = first.take().unwrap_or((0, Step::Ready));
            // SAFETY: a node's task holds the event, and whoever begins an event has the source's.
            unsafe { self.run_nodes(stream, node, step, worker) };
            if !stream.holders.release() {
                return;
            }
            // SAFETY: this worker was the event's last holder, and so has the stream.
            let (now, has_backlog) = unsafe { self.end_event(stream, worker) };
            // After a change of block the idle streams get a turn, or the old block would stay open.
            if !has_backlog && (changed_lumi || runner.should_yield(now, changed_hands)) {
                self.services.observer.statistics.set_busy(stream.index, false);
                return self.services.pool.post_idle([stream.index]);
            }
        }
    }

    /// Returns whether the event is in another luminosity block than the last. `None` means that
    /// there is no event now, and that the caller has the stream no longer.
    ///
    /// # Safety
    /// The caller has the stream.
    #[inline]
    unsafe fn begin_event(&self, stream: &Stream, worker: &Worker<'_>) -> Option<bool> {
        let Services { input, observer, status, roster, pool, .. } = &self.services;
        let request = {
            // SAFETY: the caller has the stream, and these are last used before it can be queued.
            let (between, lumi) = unsafe { (&mut *stream.between.get(), &*stream.lumi.get()) };
            if between.may_have_parked {
                let mut parked = stream.parked.lock();
                between.may_have_parked = !parked.is_empty();
                if parked.holds_up_stream() {
                    observer.statistics.set_busy(stream.index, false);
                    return None;
                }
            }
            Request {
                stream: stream.index,
                lumi: lumi.as_ref().map_or(0, |lumi| lumi.number),
                last_took: between.last_took,
                last_sequence: between.last_sequence,
                had_backlog: between.has_backlog,
                heartbeat: worker.heartbeat,
            }
        };
        if roster.concerns(request.lumi) && !request.had_backlog && self.rests(&request) {
            return None;
        }
        let mut wakeups = Wakeups::default();
        let next = input.next(request, &mut wakeups);
        self.services.wake(wakeups);
        let (event, lumi, has_backlog, now) = match next {
            Next::Event { event, lumi, has_backlog, now } => (event, lumi, has_backlog, now),
            Next::Queued => return None,
            Next::Ended => {
                observer.statistics.set_busy(stream.index, false);
                // SAFETY: the stream is in no queue, so the caller still has it.
                unsafe { self.change_lumi(stream, None, worker) };
                pool.post_idle(roster.close());
                status.close_one();
                return None;
            }
        };
        let changes_lumi = lumi.is_some();
        if changes_lumi {
            // SAFETY: the stream is in no queue, so the caller still has it.
            unsafe { self.change_lumi(stream, lumi, worker) };
        }
        // SAFETY: the caller still has the stream, and no node of the event has started.
        let (between, current, payload) = unsafe {
            (&mut *stream.between.get(), &mut *stream.event.get(), &mut *stream.payload.get())
        };
        let (stamp, began) =
            (between.begin_event(), now.filter(|_| !changes_lumi).unwrap_or_else(Instant::now));
        (between.last_sequence, between.has_backlog) = (Some(event.sequence), has_backlog);
        let history = (between.events, between.last_took, between.last_nodes);
        let watch = observer.begin_event(stream.index, event.header.id, began, history);
        *current =
            Some(CurrentEvent { header: event.header, sequence: event.sequence, stamp, watch });
        *payload = Some(event.payload);
        // SAFETY: the caller still has the stream.
        unsafe { stream.progress.reset() };
        Some(changes_lumi)
    }

    /// Whether the roster has taken the stream from the caller.
    #[cold]
    fn rests(&self, request: &Request<'_>) -> bool {
        let Services { roster, input, observer, pool, devices, .. } = &self.services;
        observer.statistics.set_busy(request.stream, false);
        let Duty::Rest(relief) = roster.duty(request.stream, request.lumi) else { return false };
        if relief.is_none() {
            devices.placement(request.stream).arena.give_up_spare_memory();
        }
        pool.post_idle(relief);
        self.services.wake(input.pass_turn());
        true
    }

    /// # Safety
    /// The caller has the stream.
    unsafe fn change_lumi(&self, stream: &Stream, next: Option<Arc<Period>>, worker: &Worker<'_>) {
        let hooks = &self.services.hooks;
        // SAFETY: the caller has the stream, and keeps it until this returns.
        let (lumi, mut instances) = unsafe { (&mut *stream.lumi.get(), stream.instances()) };
        let change = (lumi.as_deref(), next.as_deref());
        hooks.change_lumi(stream.index, &mut instances, change, worker.heartbeat);
        *lumi = next;
    }

    /// # Safety
    /// The caller has that node's task, and so holds the stream's event.
    #[inline]
    unsafe fn run_nodes(&self, stream: &Stream, node: u32, step: Step, worker: &mut Worker<'_>) {
        let Self { services, shared, costs, failures, streams, seed } = self;
        // SAFETY: by the stream's rule 2, nobody writes these while the event has a holder.
        let (event, lumi) = unsafe { (&*stream.event.get(), &*stream.lumi.get()) };
        let (event, lumi) = event.as_ref().zip(lumi.as_deref()).expect("an event has begun");
        let (plan, devices) = (&*services.plan, &services.devices);
        let ancestry = &Ancestry::new(plan, &stream.progress);
        let scope = Scope {
            device: devices.of_stream(stream.index),
            lifetime: Lifetime::Event(&devices.placement(stream.index).arena, ancestry),
            stamp: event.stamp,
            event: event.header.id,
        };
        let data = &EventData {
            scope,
            slots: stream.store.slots(),
            stream: stream.index as usize,
            seed: *seed,
        };
        let Worker { heartbeat, statistics, .. } = *worker;
        let handle = EventHandle {
            plan,
            services,
            shared,
            failures,
            streams,
            stream,
            event,
            lumi,
            ancestry,
            data,
            statistics,
            costs,
            heartbeat,
        };
        heartbeat.begin(Some(stream.index));
        let _span = event.watch.span.enter();
        // SAFETY: the caller has the node's task, and each run leaves the worker's set empty.
        unsafe { NodeRunner::run(&handle, &mut worker.ready, node, step) };
    }

    /// Takes the event off the stream. Returns the time, and whether the stream has a backlog.
    ///
    /// # Safety
    /// The caller was the event's last holder.
    #[inline]
    unsafe fn end_event(&self, stream: &Stream, worker: &Worker<'_>) -> (Instant, bool) {
        let Services { plan, observer, input, pool, .. } = &self.services;
        // SAFETY: the last holder has the stream.
        let (between, event) = unsafe { (&mut *stream.between.get(), &mut *stream.event.get()) };
        let current = event.as_ref().expect("an event has begun");
        // SAFETY: the caller was the last holder.
        between.last_nodes = unsafe { self.end_walk(stream, current.header.id, worker) };
        let has_recorded = stream.has_recorded.load(Relaxed);
        stream.has_recorded.store(false, Relaxed);
        let now = Instant::now();
        between.last_took = now - current.watch.began;
        if has_recorded || !plan.outputs.is_empty() {
            let current = event.take().expect("an event has begun");
            // SAFETY: the last holder has the stream, and every node has finished.
            between.may_have_parked |= unsafe { self.hand_on(stream, current, has_recorded, now) };
        } else {
            // Nothing of it is needed any more, so it is counted where it is.
            let id = (stream.index, current.header.id);
            observer.end_event(id, current.watch.began, now, stream.progress.has_failure());
            pool.post_idle(input.release(stream.index, current.sequence, 0));
            *event = None;
        }
        (now, between.has_backlog)
    }

    /// Counts where the paths have stopped, and drops the products that a module which has not run
    /// would have consumed. Returns about how many nodes have run.
    ///
    /// # Safety
    /// The caller was the event's last holder.
    #[inline]
    unsafe fn end_walk(&self, stream: &Stream, event: EventId, worker: &Worker<'_>) -> u32 {
        let plan = &self.services.plan;
        let end = |walk: &mut Walk| {
            worker.statistics.count_stops(walk.stops());
            for &node in walk.ended() {
                for &slot in plan.list(&plan.nodes[node as usize].holds) {
                    if stream.product_users[slot as usize].give_up() {
                        // SAFETY: no node is running, and the open countdown shows that none released it.
                        unsafe { self.failures.drop_product(stream, slot, event) };
                    }
                }
            }
            (plan.counted.len() + walk.ended().len()) as u32
        };
        // SAFETY: the last holder is alone, and a product's destructor cannot reach the walk.
        unsafe { stream.progress.with_walk(true, end) }
    }

    /// Retires an event whose host work has ended, or parks it behind its last fence and returns true.
    ///
    /// # Safety
    /// The caller has the stream, and every node has finished.
    unsafe fn hand_on(
        &self,
        stream: &Stream,
        event: CurrentEvent,
        has_recorded: bool,
        now: Instant,
    ) -> bool {
        let Services { devices, dispatcher, .. } = &self.services;
        let parks = has_recorded && dispatcher.has_last_submission(stream.index);
        let arena = &devices.placement(stream.index).arena;
        // SAFETY: the caller has the stream, and every node has finished.
        let mut ended = unsafe { self.collect(stream, event, parks) };
        if has_recorded {
            ended.memory = arena.close();
        }
        if !parks {
            // SAFETY: a node has waited for every submission of the event.
            unsafe { self.retire(ended, now) };
            return false;
        }
        if devices.of_stream(stream.index).can.ignores_fences {
            // SAFETY: this breaks the contract on purpose, for a driver that asks for it in order to
            // report the race. Its memory stays allocated, and no host reference points into it.
            unsafe { ended.memory.release(arena) };
        }
        stream.parked.lock().add();
        // SAFETY: the waiter holds the event's memory.
        unsafe { dispatcher.submit_last(stream.index, Waiter::Event(Box::new(ended))) };
        true
    }

    /// Takes from the stream what is still needed of its event, apart from device memory.
    ///
    /// # Safety
    /// The caller has the stream, and every node has finished.
    #[inline]
    unsafe fn collect(&self, stream: &Stream, event: CurrentEvent, parks: bool) -> EndedEvent {
        let (plan, CurrentEvent { header, sequence, stamp, watch }) = (&self.services.plan, event);
        let was_selected = |output: &u32| stream.selected[*output as usize].swap(false, Relaxed);
        let mut selected: SmallVec<_> =
            (0..plan.outputs.len() as u32).filter(was_selected).collect();
        // An output may write a failed event only if it has all its products, since a missing one may
        // have been stopped by the error. Its own node cannot decide that: it may run before the error.
        if stream.progress.has_failure() {
            // SAFETY: the producers have finished, and outputs' products are not released before this.
            let is_there = |&slot: &u32| unsafe { stream.store.slots().get(slot, stamp) }.is_some();
            selected.retain(|output| {
                let module = &plan.modules[plan.outputs[*output as usize] as usize];
                let node = &plan.nodes[module.node.expect("an output has a node") as usize];
                !stream.progress.has_failed(0)
                    && !stream.progress.has_failed_input(plan, node)
                    && module.binding.input_slots().iter().all(is_there)
            });
        }
        let mut products = Vec::new();
        for &slot in &plan.written_slots {
            if selected.is_empty() {
                // SAFETY: every node has finished, and none of them releases an output's product.
                unsafe { self.failures.drop_product(stream, slot, header.id) };
            } else {
                // SAFETY: every node has finished, and none of them releases an output's product.
                products.extend(unsafe { stream.store.take(slot, stamp) }.map(|it| (slot, it)));
            }
        }
        // SAFETY: the caller has the stream.
        let lumi = unsafe { &*stream.lumi.get() };
        let outlives_stream = parks || !plan.outputs.is_empty();
        let finished = FinishedEvent {
            stream: stream.index,
            sequence,
            header,
            has_failed: stream.progress.has_failure(),
            selected,
            products,
            device_bytes: 0,
            span: watch.span.clone(),
            _lumi: if outlives_stream { lumi.clone() } else { None },
        };
        EndedEvent { finished, watch, memory: EventMemory::default() }
    }

    /// Counts an event, frees its device memory, and hands it to the outputs.
    ///
    /// # Safety
    /// All of the event's device work has ended.
    #[inline]
    unsafe fn retire(&self, ended: EndedEvent, now: Instant) {
        let Services { plan, devices, observer, writer, pool, .. } = &self.services;
        let EndedEvent { mut finished, watch, mut memory } = ended;
        finished.device_bytes = memory.bytes;
        // SAFETY: the device is done with the memory, which came from this stream's arena.
        unsafe { memory.release(&devices.placement(finished.stream).arena) };
        observer.end_event(
            (finished.stream, finished.header.id),
            watch.began,
            now,
            finished.has_failed,
        );
        drop(watch);
        if plan.outputs.is_empty() {
            self.release(&finished);
        } else if writer.add(finished) {
            pool.post(Task::Write);
        }
    }

    /// Hands the outputs the events whose turn has come.
    pub fn write(&self, worker: &Worker<'_>) {
        let Services { writer, observer, .. } = &self.services;
        let failed = |event: &mut FinishedEvent, error| {
            let is_first = !std::mem::replace(&mut event.has_failed, true);
            if is_first {
                observer.statistics.streams[event.stream as usize].recount_as_failed();
            }
            self.failures.output_failed(error, is_first);
        };
        writer.write(worker.heartbeat, failed, |event| self.release(event));
    }

    /// Lets the input read another event in the place of one that is done with.
    #[inline]
    fn release(&self, event: &FinishedEvent) {
        let Services { input, pool, .. } = &self.services;
        pool.post_idle(input.release(event.stream, event.sequence, event.device_bytes));
    }

    /// Goes on with whatever waited for a submission of `stream`.
    ///
    /// # Safety
    /// The dispatcher has just given the waiter back, with this result.
    pub unsafe fn resume(
        &self,
        stream: u32,
        (waiter, result): (Waiter, Result),
        worker: &mut Worker<'_>,
        runner: &mut Runner<'_, Task>,
    ) {
        match waiter {
            // SAFETY: a suspended node has one waiter, which is its task.
            Waiter::Node(node) => unsafe {
                self.run(stream, Some((node, Step::Resumed(result))), worker, runner);
            },
            Waiter::Latch(latch) => latch.arrive(result),
            Waiter::Condition(form, value) => {
                publish(&form, result.map(|()| value), &self.services.pool)
            }
            Waiter::Event(mut ended) => {
                if result.is_err() {
                    ended.finished.has_failed = true;
                    ended.finished.selected.clear();
                }
                let was_held_up = self.streams[stream as usize].parked.lock().remove();
                // SAFETY: this was the event's last submission, which comes after all its others.
                unsafe { self.retire(*ended, Instant::now()) };
                self.services.pool.post_idle(was_held_up.then_some(stream));
            }
        }
    }

    /// Calls a serial module's due hooks, or queues for that.
    pub fn call_due_hooks(&self, module: u32, admitted: bool, worker: &Worker<'_>) {
        let Services { hooks, pool, .. } = &self.services;
        pool.post_all(self.shared.call_due_hooks(module, admitted, hooks, worker.heartbeat));
    }

    /// # Safety
    /// No stream has been posted yet or all have closed, and the stream's instances are not lent already.
    pub unsafe fn instances(&self, stream: u32) -> OwnInstances<'_> {
        // SAFETY: no worker has the stream, or can get it.
        unsafe { self.streams[stream as usize].instances() }
    }

    /// Calls `begin_job` or `end_job` of the instances that have no stream, and amid them `of_streams`.
    pub fn call_job_hooks<T>(&self, begins: bool, of_streams: impl FnOnce() -> T) -> T {
        let Services { hooks, input, writer, .. } = &self.services;
        input.with_reader(|reader| hooks.call_for_job(0, reader, begins));
        let result = of_streams();
        self.shared.call_job_hooks(hooks, begins);
        writer.call_job_hooks(begins);
        result
    }

    /// Under replay, loads the events, on the first `streams`.
    ///
    /// # Safety
    /// No stream has been posted yet.
    pub unsafe fn preload(&self, streams: usize) -> Result {
        let Services { input, pool, .. } = &self.services;
        // SAFETY: no worker has a stream, or can get one while this runs.
        let sources =
            (0..streams as u32).map(|stream| unsafe { self.instances(stream) }.into_source());
        input.preload(sources.collect(), &pool.threads)
    }
}
