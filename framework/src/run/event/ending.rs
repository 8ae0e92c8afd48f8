//! An event's way from the end of its host work to its outputs: at once, or parked behind its fence.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::ended::EndedEvent;
use super::failures::Failures;
use super::services::Services;
use super::stream::{BetweenEvents, CurrentEvent, Stream};
use super::task::{Task, Waiter};
use super::walk::Walk;
use crate::device::EventMemory;
use crate::error::Error;
use crate::id::EventId;
use crate::module::Products;
use crate::run::observe::{Heartbeat, ThreadStatistics};
use crate::run::output::{Finished, FinishedEvent};

/// One worker, as it ends events.
pub(super) struct Ending<'a> {
    pub services: &'a Services,
    pub failures: &'a Failures,
    /// Whether some output takes events in input order.
    pub needs_order: bool,
    pub heartbeat: &'a Heartbeat,
    pub statistics: &'a ThreadStatistics,
}

impl Ending<'_> {
    /// Takes the event off the stream. Returns the time of its end, whether next to nothing has been
    /// done since, and whether the stream has more events. With a backlog, the time may be a few tiny events old.
    ///
    /// # Safety
    /// The caller was the event's last holder.
    #[inline]
    pub unsafe fn end_event(&self, stream: &Stream) -> (Instant, bool, bool) {
        let Services { observer, input, pool, .. } = self.services;
        // SAFETY: the last holder has the stream.
        let (between, event) = unsafe { (&mut *stream.between.get(), &mut *stream.event.get()) };
        let current = event.as_mut().expect("an event has begun");
        // SAFETY: the caller was the last holder.
        between.last_nodes = unsafe { self.end_walk(stream, current.header.id) };
        let has_recorded = stream.has_recorded.load(Relaxed);
        stream.has_recorded.store(false, Relaxed);
        if has_recorded || self.needs_order {
            let now = self.read_clock(stream.index, between, current);
            if has_recorded && current.watch.is_timed() {
                between.last_worked =
                    Some(Duration::from_nanos(stream.timed_nanos.swap(0, Relaxed)));
            }
            // SAFETY: the last holder has the stream, and every node has finished.
            between.may_have_parked |= unsafe { self.hand_on(stream, event, has_recorded, now) };
            return (now, false, between.has_more());
        }
        // Nothing of it has to wait, so it is written and counted where it is.
        // SAFETY: the last holder has the stream, and every node has finished.
        let has_failed = unsafe { self.write_in_place(stream, current) };
        let history = (&mut between.unclocked, between.last_took);
        let may_spare_clock = between.has_backlog && !has_failed;
        let mut now = current.watch.began;
        if !(may_spare_clock && observer.end_unclocked(stream.index, &current.watch, history)) {
            now = self.read_clock(stream.index, between, current);
            let which = (stream.index, current.header.id);
            observer.end_event(which, current.watch.began, now, has_failed);
        }
        if current.share.holds_place
            && let Some(stalled) = input.release(stream.index, current.sequence, 0)
        {
            pool.post_idle([stalled]);
        }
        *event = None;
        (now, true, between.has_more())
    }

    /// For an event whose host work has ended. It takes the unclocked events' time out of that one's.
    #[inline]
    fn read_clock(
        &self,
        stream: u32,
        between: &mut BetweenEvents,
        event: &mut CurrentEvent,
    ) -> Instant {
        let now = Instant::now();
        if !between.unclocked.is_empty() {
            let history = (&mut between.unclocked, between.last_took);
            event.watch.began = self.services.observer.clock_events(stream, history, now, true);
        }
        between.last_took = now - event.watch.began;
        now
    }

    /// Gives an event to the outputs, none of which needs an order, and drops their products. Returns
    /// whether it has failed, now or before.
    ///
    /// # Safety
    /// The caller has the stream, and every node has finished.
    #[inline]
    unsafe fn write_in_place(&self, stream: &Stream, event: &CurrentEvent) -> bool {
        let Services { plan, writer, .. } = self.services;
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
            if let Err(error) = writer.parts.take_event(output, &event, self.heartbeat) {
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
    unsafe fn end_walk(&self, stream: &Stream, event: EventId) -> u32 {
        let plan = &self.services.plan;
        let end = |walk: &mut Walk| {
            self.statistics.count_stops(walk.stops());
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
    ) -> bool {
        let Services { devices, dispatcher, .. } = self.services;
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
        let (plan, CurrentEvent { header, sequence, share, stamp, watch }) =
            (&self.services.plan, event);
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
            share,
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
    pub unsafe fn retire(&self, ended: EndedEvent, now: Instant) {
        let Services { devices, observer, writer, pool, .. } = self.services;
        let EndedEvent { mut finished, watch, mut memory } = ended;
        finished.device_bytes = memory.bytes;
        memory.drop_kept();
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
            writer.prepare((&mut finished, &watch), self.heartbeat, failed);
        }
        drop(watch);
        if !self.needs_order {
            self.release(&finished);
        } else if writer.add(finished) {
            pool.post(Task::Write);
        }
    }

    /// Hands the outputs the events whose turn has come.
    pub fn write(&self) {
        let failed = |event: &mut _, error| self.output_failed(event, error);
        self.services.writer.write(self.heartbeat, failed, |event| self.release(event));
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
        let Services { input, pool, .. } = self.services;
        if event.share.holds_place {
            pool.post_idle(input.release(event.stream, event.sequence, event.device_bytes));
        }
    }
}
