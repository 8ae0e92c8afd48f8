//! A stream's way from one event to the next: beginning it, ending it, parking it and retiring it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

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
use crate::error::{Error, Result};
use crate::id::EventId;
use crate::module::{EventData, Products};
use crate::run::input::{InputEvent, Next, Request, Wakeups, put};
use crate::run::observe::{Heartbeat, ThreadStatistics};
use crate::run::output::{Finished, FinishedEvent};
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
    needs_order: bool,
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
            needs_order: plan.needs_order(),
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
        let mut just_ended = None;
        loop {
            let (changed_hands, mut changed_lumi) = (first.is_some(), false);
            if first.is_none() {
                // SAFETY: this worker has the stream, from the task or from ending its last event.
                let Some(changed) = (unsafe { self.begin_event(stream, just_ended, worker) })
                else {
                    return;
                };
                changed_lumi = changed;
            }
            let (node, step) = first.take().unwrap_or((0, Step::Ready));
            // SAFETY: a node's task holds the event, and whoever begins an event has the source's.
            unsafe { self.run_nodes(stream, node, step, worker) };
            if !stream.holders.release() {
                return;
            }
            // SAFETY: this worker was the event's last holder, and so has the stream.
            let (now, is_current, has_backlog) = unsafe { self.end_event(stream, worker) };
            just_ended = is_current.then_some(now);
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
    unsafe fn begin_event(
        &self,
        stream: &Stream,
        just_ended: Option<Instant>,
        worker: &Worker<'_>,
    ) -> Option<bool> {
        let Services { input, observer, status, roster, pool, .. } = &self.services;
        let mut event = None;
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
            if let Some(now) = just_ended.filter(|_| between.has_backlog)
                && let Some(has_more) =
                    // SAFETY: the caller has the stream.
                    unsafe { input.go_on_with_backlog(stream.index, &mut event) }
            {
                // SAFETY: the caller has the stream.
                unsafe { self.put_on_stream(stream, &mut event, has_more, now) };
                return Some(false);
            }
            Request {
                stream: stream.index,
                lumi: lumi.as_ref().map_or(0, |lumi| lumi.number),
                last_took: between.last_took,
                last_sequence: between.last_sequence,
                had_backlog: between.has_backlog,
                just_ended,
                heartbeat: worker.heartbeat,
            }
        };
        if roster.concerns(request.lumi)
 && !request.had_backlog
 // SAFETY: the caller has the stream.
 && unsafe { self.is_relieved(stream, request.lumi, worker) }
        {
            return None;
        }
        let mut wakeups = Wakeups::default();
        // SAFETY: the caller has the stream.
        let next = unsafe { input.next(&request, &mut event, &mut wakeups) };
        self.services.wake(wakeups);
        let (lumi, has_backlog, now) = match next {
            Next::Event { lumi, has_backlog, now } => (lumi, has_backlog, now),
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
        let began = now.filter(|_| !changes_lumi).unwrap_or_else(Instant::now);
        // SAFETY: the stream is in no queue, so the caller still has it.
        unsafe { self.put_on_stream(stream, &mut event, has_backlog, began) };
        Some(changes_lumi)
    }

    /// Takes the `event`.
    ///
    /// # Safety
    /// The caller has the stream.
    #[inline(never)]
    unsafe fn put_on_stream(
        &self,
        stream: &Stream,
        event: &mut Option<InputEvent>,
        has_backlog: bool,
        began: Instant,
    ) {
        // SAFETY: the caller has the stream, and no node of the event has started.
        let (between, current, own_payload) = unsafe {
            (&mut *stream.between.get(), &mut *stream.event.get(), &mut *stream.payload.get())
        };
        let InputEvent { payload, header, sequence } = event.take().expect("one has been read");
        put(own_payload, Some(payload));
        let stamp = between.begin_event();
        (between.last_sequence, between.has_backlog) = (Some(sequence), has_backlog);
        let history =
            (between.events, between.last_worked.unwrap_or(between.last_took), between.last_nodes);
        let watch = self.services.observer.begin_event(stream.index, header.id, began, history);
        put(current, Some(CurrentEvent { header, sequence, stamp, watch }));
        // SAFETY: the caller has the stream.
        unsafe { stream.progress.reset() };
    }

    /// Whether the roster has taken the stream from the caller.
    ///
    /// # Safety
    /// The caller has the stream, which is in the block of this number.
    #[cold]
    unsafe fn is_relieved(&self, stream: &Stream, block: u64, worker: &Worker<'_>) -> bool {
        let Services { roster, input, observer, pool, devices, status, .. } = &self.services;
        observer.statistics.set_busy(stream.index, false);
        let duty = roster.duty(stream.index, block);
        if duty == Duty::Work {
            return false;
        }
        devices.placement(stream.index).arena.give_up_spare_memory();
        self.services.wake(input.pass_turn());
        if let Duty::Rest(relief) = duty {
            pool.post_idle(relief);
        } else {
            // SAFETY: a stream that has to close is in no queue, so the caller still has it.
            unsafe { self.change_lumi(stream, None, worker) };
            status.close_one();
        }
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
        let Self { services, shared, costs, failures, streams, .. } = self;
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
            rng_of_run: lumi.rng_of_run,
            item: Cell::new(None),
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

    /// Takes the event off the stream. Returns the time of its end, whether next to nothing has been
    /// done since, and whether the stream has a backlog.
    ///
    /// # Safety
    /// The caller was the event's last holder.
    #[inline]
    unsafe fn end_event(&self, stream: &Stream, worker: &Worker<'_>) -> (Instant, bool, bool) {
        let Services { observer, input, pool, .. } = &self.services;
        // SAFETY: the last holder has the stream.
        let (between, event) = unsafe { (&mut *stream.between.get(), &mut *stream.event.get()) };
        let current = event.as_ref().expect("an event has begun");
        // SAFETY: the caller was the last holder.
        between.last_nodes = unsafe { self.end_walk(stream, current.header.id, worker) };
        let has_recorded = stream.has_recorded.load(Relaxed);
        stream.has_recorded.store(false, Relaxed);
        if has_recorded || self.needs_order {
            let now = Instant::now();
            between.last_took = now - current.watch.began;
            if has_recorded && current.watch.is_timed {
                between.last_worked =
                    Some(Duration::from_nanos(stream.timed_nanos.swap(0, Relaxed)));
            }
            // SAFETY: the last holder has the stream, and every node has finished.
            between.may_have_parked |=
                unsafe { self.hand_on(stream, event, has_recorded, now, worker) };
            return (now, false, between.has_backlog);
        }
        // Nothing of it has to wait, so it is written and counted where it is.
        // SAFETY: the last holder has the stream, and every node has finished.
        let has_failed = unsafe { self.write_in_place(stream, current, worker) };
        let now = Instant::now();
        between.last_took = now - current.watch.began;
        observer.end_event((stream.index, current.header.id), current.watch.began, now, has_failed);
        if let Some(stalled) = input.release(stream.index, current.sequence, 0) {
            pool.post_idle([stalled]);
        }
        *event = None;
        (now, true, between.has_backlog)
    }

    /// Gives an event to the outputs, none of which needs an order, and drops their products. Returns
    /// whether it has failed, now or before.
    ///
    /// # Safety
    /// The caller has the stream, and every node has finished.
    #[inline]
    unsafe fn write_in_place(
        &self,
        stream: &Stream,
        event: &CurrentEvent,
        worker: &Worker<'_>,
    ) -> bool {
        let Services { plan, writer, .. } = &self.services;
        let CurrentEvent { ref header, stamp, ref watch, .. } = *event;
        let (mut has_failed, mut is_written) = (stream.progress.has_failure(), false);
        for output in 0..plan.outputs.len() as u32 {
            // SAFETY: the caller has the stream, and every node has finished.
            if !unsafe { self.take_selection(stream, output, stamp) } {
                continue;
            }
            is_written = true;
            // SAFETY: the producers have finished, and outputs' products are released only below.
            let products = &Products::InStore(unsafe { stream.store.settled(stamp) });
            let event = Finished { stream: stream.index, header, products, watch };
            if let Err(error) = writer.parts.take_event(output, &event, worker.heartbeat) {
                self.failures.output_failed(error, !std::mem::replace(&mut has_failed, true));
            }
        }
        for &slot in &plan.written_slots {
            if is_written {
                // SAFETY: every node has finished, and none of them releases an output's product.
                writer.drop_written(header.id, || unsafe { stream.store.release(slot) });
            } else {
                // SAFETY: every node has finished, and none of them releases an output's product.
                unsafe { self.failures.drop_product(stream, slot, header.id) };
            }
        }
        has_failed || stream.progress.has_failure()
    }

    /// Whether an output is to write the stream's event. It can be asked once.
    ///
    /// # Safety
    /// The caller has the stream, and every node has finished.
    #[inline]
    unsafe fn take_selection(&self, stream: &Stream, output: u32, stamp: u64) -> bool {
        let (plan, selected) = (&self.services.plan, &stream.selected[output as usize]);
        let is_selected = selected.load(Relaxed);
        selected.store(false, Relaxed);
        if !is_selected || !stream.progress.has_failure() {
            return is_selected;
        }
        // An output may write a failed event only if it has all its products, since a missing one may
        // have been stopped by the error. Its own node cannot decide that: it may run before the error.
        let module = &plan.modules[plan.outputs[output as usize] as usize];
        let node = &plan.nodes[module.node.expect("an output has a node") as usize];
        // SAFETY: the producers have finished, and outputs' products are not released before this.
        let is_there = |&slot: &u32| unsafe { stream.store.slots().get(slot, stamp) }.is_some();
        !stream.progress.has_failed(0)
            && !stream.progress.has_failed_input(plan, node)
            && module.binding.input_slots().iter().all(is_there)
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
    #[inline(never)]
    unsafe fn hand_on(
        &self,
        stream: &Stream,
        event: &mut Option<CurrentEvent>,
        has_recorded: bool,
        now: Instant,
        worker: &Worker<'_>,
    ) -> bool {
        let Services { devices, dispatcher, .. } = &self.services;
        let event = event.take().expect("an event has begun");
        let parks = has_recorded && dispatcher.has_last_submission(stream.index);
        let arena = &devices.placement(stream.index).arena;
        // SAFETY: the caller has the stream, and every node has finished.
        let mut ended = unsafe { self.collect(stream, event, parks) };
        if has_recorded {
            ended.memory = arena.close();
        }
        if !parks {
            // SAFETY: a node has waited for every submission of the event.
            unsafe { self.retire(ended, now, worker) };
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
        // SAFETY: the caller has the stream, and every node has finished.
        let is_selected = |&output: &u32| unsafe { self.take_selection(stream, output, stamp) };
        let selected: SmallVec<_> = (0..plan.outputs.len() as u32).filter(is_selected).collect();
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
        let outlives_stream = parks || self.needs_order;
        let finished = FinishedEvent {
            stream: stream.index,
            sequence,
            header,
            has_failed: stream.progress.has_failure(),
            selected,
            prepared: Vec::new(),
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
    unsafe fn retire(&self, ended: EndedEvent, now: Instant, worker: &Worker<'_>) {
        let Services { devices, observer, writer, pool, .. } = &self.services;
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
        if !finished.selected.is_empty() {
            let failed = |event: &mut _, error| self.output_failed(event, error);
            writer.prepare((&mut finished, &watch), worker.heartbeat, failed);
        }
        drop(watch);
        if !self.needs_order {
            self.release(&finished);
        } else if writer.add(finished) {
            pool.post(Task::Write);
        }
    }

    /// Hands the outputs the events whose turn has come.
    pub fn write(&self, worker: &Worker<'_>) {
        let failed = |event: &mut _, error| self.output_failed(event, error);
        self.services.writer.write(worker.heartbeat, failed, |event| self.release(event));
    }

    /// For an event that has been counted.
    #[cold]
    fn output_failed(&self, event: &mut FinishedEvent, error: Error) {
        let is_first = !std::mem::replace(&mut event.has_failed, true);
        if is_first {
            self.services.observer.statistics.streams[event.stream as usize].recount_as_failed();
        }
        self.failures.output_failed(error, is_first);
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
                unsafe { self.retire(*ended, Instant::now(), worker) };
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
