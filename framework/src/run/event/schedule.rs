//! A stream's way from one event to the next: taking an event, running it, and going on.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::conditions::publish;
use super::costs::NodeCost;
use super::counters::ReadySet;
use super::ending::Ending;
use super::failures::Failures;
use super::handle::EventHandle;
use super::lineage::EventLineage;
use super::nodes::NodeRunner;
use super::progress::Ancestry;
use super::roster::Duty;
use super::services::Services;
use super::shared_modules::SharedModules;
use super::stream::{CurrentEvent, OwnInstances, Stream};
use super::task::{Step, Task, Waiter};
use super::unsettled::next_unsettled;
use crate::config::Process;
use crate::device::{Lifetime, Scope};
use crate::error::Result;
use crate::module::EventData;
use crate::run::input::{Hand, InputEvent, Next, Request, Share, Wakeups, put};
use crate::run::observe::{Heartbeat, ThreadStatistics};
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
            streams: Stream::all(plan.streams.streams, plan, &services.input.dealing),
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
            let (now, is_current, has_more) = unsafe { self.ending(worker).end_event(stream) };
            just_ended = is_current.then_some(now);
            // After a change of block the idle streams get a turn, or the old block would stay open.
            if !has_more && (changed_lumi || runner.should_yield(now, changed_hands)) {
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
        mut just_ended: Option<Instant>,
        worker: &Worker<'_>,
    ) -> Option<bool> {
        let Services { input, observer, status, roster, crowding, pool, hooks, .. } =
            &self.services;
        let mut event = None;
        let request = {
            // SAFETY: the caller has the stream, and these are last used before it can be queued.
            let (between, lumi) = unsafe { (&mut *stream.between.get(), &*stream.lumi.get()) };
            if between.may_have_parked {
                let mut parked = stream.parked.lock();
                between.may_have_parked = !parked.is_empty();
                if parked.holds_up_stream(stream.has_foreign_commands.load(Relaxed)) {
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
                unsafe { self.put_on_stream(stream, &mut event, (Share::OWN, has_more), now) };
                return Some(false);
            }
            if let Some(hand) = between.hand.take() {
                // SAFETY: the caller has the stream.
                return Some(unsafe { self.play(stream, hand, worker) });
            }
            // Its backlog has been taken from it.
            if !between.unclocked.is_empty() {
                let (history, now) = ((&mut between.unclocked, between.last_took), Instant::now());
                let began = observer.clock_events(stream.index, history, now, false);
                (between.last_took, just_ended) = (now - began, Some(now));
            }
            Request {
                stream: stream.index,
                lumi: lumi.as_ref().map_or(0, |lumi| lumi.number),
                last_took: between.last_took,
                last_sequence: between.last_sequence,
                had_backlog: between.has_backlog,
                just_ended,
                hand_size: between.hand_size,
                heartbeat: worker.heartbeat,
            }
        };
        if just_ended.is_none() && crowding.is_short(|| observer.statistics.busy_streams()) {
            pool.post_idle(roster.shed());
        }
        let may_rest = roster.concerns(request.lumi) && !request.had_backlog;
        // SAFETY: the caller has the stream.
        if may_rest && unsafe { self.is_relieved(stream, request.lumi, worker) } {
            return None;
        }
        let mut wakeups = Wakeups::default();
        // SAFETY: the caller has the stream.
        let next = unsafe { input.next(&request, &mut event, &mut wakeups) };
        self.services.wake(wakeups);
        let (lumi, has_backlog, now) = match next {
            Next::Event { lumi, has_backlog, now } => (lumi, has_backlog, now),
            // SAFETY: the stream is in no queue, so the caller still has it.
            Next::Hand(hand) => return Some(unsafe { self.play(stream, hand, worker) }),
            Next::Queued => return None,
            Next::Ended => {
                observer.statistics.set_busy(stream.index, false);
                // SAFETY: the stream is in no queue, so the caller still has it.
                unsafe { stream.change_lumi(None, hooks, worker.heartbeat) };
                pool.post_idle(roster.close());
                status.close_one();
                return None;
            }
        };
        let changes_lumi = lumi.is_some();
        if changes_lumi {
            // SAFETY: the stream is in no queue, so the caller still has it.
            unsafe { stream.change_lumi(lumi, hooks, worker.heartbeat) };
        }
        let began = now.filter(|_| !changes_lumi).unwrap_or_else(Instant::now);
        // SAFETY: the stream is in no queue, so the caller still has it.
        unsafe { self.put_on_stream(stream, &mut event, (Share::OWN, has_backlog), began) };
        Some(changes_lumi)
    }

    /// Puts on the stream the hand's next event that cannot be settled. Returns whether the stream has
    /// entered another luminosity block for this hand.
    ///
    /// # Safety
    /// The caller has the stream.
    #[inline(never)]
    unsafe fn play(&self, stream: &Stream, mut hand: Box<Hand>, worker: &Worker<'_>) -> bool {
        let thread = (worker.heartbeat, worker.statistics);
        // SAFETY: the caller has the stream.
        let (event, share) = unsafe { next_unsettled(&self.services, stream, &mut hand, thread) };
        // SAFETY: the caller has the stream.
        let between = unsafe { &mut *stream.between.get() };
        let has_changed_lumi = hand.has_changed_lumi;
        match hand.is_empty() {
            true => between.hand_size = hand.next_size(&self.services.input.dealing),
            false => between.hand = Some(hand),
        }
        // SAFETY: the caller has the stream.
        unsafe { self.put_on_stream(stream, &mut Some(event), (share, false), Instant::now()) };
        has_changed_lumi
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
        (share, has_backlog): (Share, bool),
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
        put(current, Some(CurrentEvent { header, sequence, share, stamp, watch }));
        if let Some(event) = current.as_mut().filter(|event| event.watch.is_watched) {
            event.watch.open_span(event.header.id, stream.index);
        }
        // SAFETY: the caller has the stream.
        unsafe { stream.progress.reset() };
    }

    /// Whether the roster has taken the stream from the caller.
    ///
    /// # Safety
    /// The caller has the stream, which is in the block of this number.
    #[cold]
    unsafe fn is_relieved(&self, stream: &Stream, block: u64, worker: &Worker<'_>) -> bool {
        let Services { roster, input, observer, pool, devices, status, hooks, .. } = &self.services;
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
            unsafe { stream.change_lumi(None, hooks, worker.heartbeat) };
            status.close_one();
        }
        true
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
        let lineage =
            EventLineage { ancestry, services, stream: stream.index, event: event.header.id };
        let scope = Scope {
            device: devices.of_stream(stream.index),
            lifetime: Lifetime::Event(&devices.placement(stream.index).arena, &lineage),
            stamp: event.stamp,
            event: event.header.id,
        };
        let data = &EventData {
            scope,
            slots: stream.store.slots(),
            stream: stream.index as usize,
            position: event.header.position,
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

    #[inline(always)]
    fn ending<'a>(&'a self, worker: &Worker<'a>) -> Ending<'a> {
        let (Self { services, failures, .. }, Worker { heartbeat, statistics, .. }) =
            (self, worker);
        Ending { services, failures, needs_order: self.needs_order, heartbeat, statistics }
    }

    /// Hands the outputs the events whose turn has come.
    pub fn write(&self, worker: &Worker<'_>) {
        self.ending(worker).write();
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
                unsafe { self.ending(worker).retire(*ended, Instant::now()) };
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
