//! A stream's way from one event to the next: starting it, parking it, retiring it and writing it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::blocks::Block;
use super::engine::{Engine, Task};
use super::feed::Refill;
use super::flights::Then;
use super::gate::Gate;
use super::nvtx::Started;
use super::stream::{Own, Progress, Stream};
use super::timing::Phase;
use super::workers::Runner;
use crate::device::EventMemory;
use crate::error::Error;
use crate::id::EventId;
use crate::module::{Header, Written};
use crate::product::OutputProduct;

/// A stream starts no event while this many of its own wait for their fences. So its next event's
/// host work overlaps the last one's kernels, and a slow kernel holds up no other stream.
const MOST_PARKED: u32 = 2;

/// An event whose host work has ended.
pub(super) struct Ended {
    pub stream: u32,
    pub sequence: u64,
    pub header: Header,
    pub began: Instant,
    range: Option<Started>,
    pub failed: bool,
    pub paths: SmallVec<[u8; 16]>,
    /// The outputs that are to write it.
    pub selected: SmallVec<[u32; 4]>,
    products: Vec<(u32, OutputProduct)>,
    memory: EventMemory,
    /// Keeps its conditions alive, and its end hooks waiting.
    _block: Option<Arc<Block>>,
}

/// Puts retired events back in input order.
pub(super) struct Writer {
    /// The sequence number that is next, and the events that have retired.
    waiting: Mutex<(u64, BTreeMap<u64, Ended>)>,
    gate: Gate<Task>,
    /// For each output: events, and nanoseconds.
    pub written: Vec<[AtomicU64; 2]>,
}

impl Writer {
    pub fn new(outputs: usize) -> Self {
        Self {
            waiting: Mutex::default(),
            gate: Gate::new(1),
            written: (0..outputs).map(|_| Default::default()).collect(),
        }
    }

    fn next(&self) -> Option<Ended> {
        let (next, events) = &mut *self.waiting.lock();
        events.remove(next).inspect(|_| *next += 1)
    }
}

impl Engine {
    /// Runs a task of the stream's event, or with none starts an event. The worker that ends an
    /// event goes on with the stream's next, unless other work is more pressing.
    pub fn drive(&self, stream: &Stream, mut task: Option<Task>, runner: &mut Runner<'_>) {
        loop {
            let (mut changed_block, changed_hands) = (false, task.is_some());
            // SAFETY: with no task the stream is between events and this worker has it. A task
            // holds its event, and the last holder has the stream again.
            let now = unsafe {
                if task.is_none() {
                    let Some(changed) = self.begin_event(stream, runner) else { return };
                    changed_block = changed;
                }
                self.carry(stream, task.take(), runner);
                if !stream.holders.release() {
                    return;
                }
                self.end_event(stream)
            };
            // SAFETY: this worker has the stream.
            let own = unsafe { &mut *stream.own.get() };
            // After a change of block the idle streams get a turn, or the old block would stay open.
            if own.backlog.is_empty()
                && (changed_block || self.should_yield(runner, now, changed_hands))
            {
                self.set_busy(own, false);
                return self.post_idle([stream.index]);
            }
        }
    }

    /// Returns whether the event is in a new block, or `None` if the stream has no event now.
    ///
    /// # Safety
    /// The caller has the stream, and it is between events.
    unsafe fn begin_event(&self, stream: &Stream, runner: &Runner<'_>) -> Option<bool> {
        // SAFETY: the caller's promise is the same. Each borrow ends before the stream is queued.
        let own = || unsafe { &mut *stream.own.get() };
        if own().has_parked {
            let mut parked = stream.parked.lock();
            parked.stalled = parked.events >= MOST_PARKED;
            own().has_parked = parked.events > 0;
            if parked.stalled {
                self.set_busy(own(), false);
                return None;
            }
        }
        // Only events that nothing counts are taken several at a time, so these can just go.
        if self.is_halted() {
            own().backlog.clear();
        }
        if own().backlog.is_empty() {
            // SAFETY: the caller's promise is the same.
            match unsafe { self.refill(stream, runner) } {
                Refill::Done => {}
                Refill::Waiting => return None,
                Refill::Ended => {
                    self.set_busy(own(), false);
                    self.change_block(stream, own(), None, runner.beat);
                    self.close_one();
                    return None;
                }
            }
        }
        let own = own();
        let ticket = own.backlog.pop_front().expect("it was refilled");
        let changed_block = ticket.block.is_some();
        if changed_block {
            self.change_block(stream, own, ticket.block, runner.beat);
        }
        self.set_busy(own, true);
        (own.header, own.sequence, own.began) = (ticket.header, ticket.sequence, Instant::now());
        stream.begin(own, &self.plan);
        // Timing costs two clock readings a module, so where that would show, only a sample pays.
        let slow = own.last_took > Duration::from_micros(10) * self.plan.nodes.len() as u32;
        let drawn = own.carried.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 57 == 0;
        own.range = self.ranges.as_ref().map(|ranges| ranges.event(own.header.id));
        let watched = self.timeline.is_some() || own.range.is_some();
        own.sampled = slow || drawn || own.carried <= 4 || watched;
        // SAFETY: the source's node has not started.
        unsafe { *stream.payload.get() = Some(ticket.payload) };
        Some(changed_block)
    }

    pub fn set_busy(&self, own: &mut Own, busy: bool) {
        if std::mem::replace(&mut own.busy, busy) != busy {
            self.clock.count_busy(busy);
        }
    }

    /// Drops a product. A panic in its destructor fails the event.
    ///
    /// # Safety
    /// As for [`Store::release`](crate::product::Store::release).
    pub unsafe fn release(&self, stream: &Stream, slot: u32, event: EventId) {
        // SAFETY: the caller's promise is the same.
        if let Err(error) = Error::catch_panic(|| unsafe { stream.store.release(slot) }) {
            let producer =
                self.plan.modules.partition_point(|module| module.binding.first_product <= slot)
                    - 1;
            self.module_failed(
                stream,
                producer as u32,
                event,
                error.context("dropping its product"),
            );
        }
    }

    /// Returns the time.
    ///
    /// # Safety
    /// The caller was the event's last holder.
    unsafe fn end_event(&self, stream: &Stream) -> Instant {
        // SAFETY: the caller has the stream.
        let own = unsafe { &mut *stream.own.get() };
        let was_selected = |output: &u32| stream.selected[*output as usize].swap(false, Relaxed);
        let mut selected: SmallVec<_> =
            (0..stream.selected.len() as u32).filter(was_selected).collect();
        // Decided here and not at the output's node, which may run before or after the failure.
        if stream.failed.load(Relaxed) {
            // SAFETY: every node has finished.
            selected.retain(|output| unsafe { self.is_spared(stream, own, *output) });
        }
        let mut products = Vec::new();
        for &slot in &self.plan.written_slots {
            // SAFETY: every node has finished. Other products were released by their last holder.
            unsafe {
                if selected.is_empty() {
                    self.release(stream, slot, own.header.id);
                } else {
                    products.extend(stream.store.take(slot, own.stamp).map(|kept| (slot, kept)));
                }
            }
        }
        let recorded = stream.recorded.load(Relaxed);
        stream.recorded.store(false, Relaxed);
        let has_tail = recorded && !stream.committed.lock().is_empty();
        let mut ended = Ended {
            stream: stream.index,
            sequence: own.sequence,
            header: own.header,
            began: own.began,
            range: own.range.take(),
            failed: stream.failed.load(Relaxed),
            paths: stream.paths.iter().map(|path| path.load(Relaxed)).collect(),
            selected,
            products,
            memory: if recorded { stream.arena.close() } else { EventMemory::default() },
            _block: (has_tail || !self.plan.outputs.is_empty())
                .then(|| own.block.clone())
                .flatten(),
        };
        let now = Instant::now();
        own.last_took = now - own.began;
        if !has_tail {
            // SAFETY: every submission before the end was awaited by a node.
            unsafe { self.retire(ended, now) };
            return now;
        }
        if self.settings.sim.ignore_fences && self.info.backend == crate::Backend::Sim {
            // SAFETY: none. This is the fault that the setting exists to show, on simulated memory
            // that stays allocated.
            unsafe { ended.memory.release(&stream.arena) };
        }
        own.has_parked = true;
        stream.parked.lock().events += 1;
        self.flush(stream, own, None, Then::Retire(Box::new(ended)));
        now
    }

    /// Whether an output that was selected may write a failed event. A product that is absent may
    /// have been stopped by the error.
    ///
    /// # Safety
    /// Every node has finished, and the outputs' products are not released yet.
    #[cold]
    unsafe fn is_spared(&self, stream: &Stream, own: &Own, output: u32) -> bool {
        let progress = Progress { plan: &self.plan, stream, epoch: own.carried as u32 };
        let binding = &self.plan.modules[self.plan.outputs[output as usize] as usize].binding;
        // SAFETY: the caller's promise is the same.
        let is_there = |&slot: &u32| unsafe { stream.store.get(slot, own.stamp) }.is_some();
        !progress.has_failed(0) && binding.input_slots.iter().all(is_there)
    }

    /// Retires an event whose last fence has passed or failed, and wakes its stream if that waits.
    pub fn unpark(&self, ended: Ended) {
        let stream = &self.streams[ended.stream as usize];
        let mut parked = stream.parked.lock();
        parked.events -= 1;
        let stalled = std::mem::take(&mut parked.stalled);
        drop(parked);
        // SAFETY: this was the event's last submission.
        unsafe { self.retire(ended, Instant::now()) };
        if stalled {
            self.post_idle([stream.index]);
        }
    }

    /// # Safety
    /// All of the event's device work has ended.
    unsafe fn retire(&self, mut ended: Ended, now: Instant) {
        let stream = &self.streams[ended.stream as usize];
        // SAFETY: the caller's promise is the same.
        unsafe { ended.memory.release(&stream.arena) };
        stream.stats.lock().count(&ended, now, &self.clock);
        ended.range = None;
        self.trace(
            Phase::Event,
            0,
            (stream.index, ended.header.id),
            None,
            ended.began,
            now - ended.began,
        );
        if self.plan.outputs.is_empty() {
            return self.let_go(ended);
        }
        let mut waiting = self.writer.waiting.lock();
        let is_next = ended.sequence == waiting.0;
        waiting.1.insert(ended.sequence, ended);
        drop(waiting);
        if is_next {
            self.post(Task::Write { admitted: false });
        }
    }

    fn let_go(&self, ended: Ended) {
        if self.is_counted(ended.sequence) {
            self.readmit(self.streams[ended.stream as usize].device, Some(ended.memory.bytes));
        }
    }

    /// Writes the events whose turn has come, and runs the outputs' hooks.
    pub fn write(&self, admitted: bool, runner: &Runner<'_>) {
        if !admitted && !self.writer.gate.enter(|| Task::Write { admitted: true }) {
            return;
        }
        loop {
            // The event first: the notice that its block has begun is older than it.
            let next = self.writer.next();
            // SAFETY: this task is inside the gate of all outputs.
            self.plan
                .outputs
                .iter()
                .for_each(|&output| unsafe { self.read_notices(output, runner.beat) });
            let Some(mut ended) = next else { break };
            for &output in ended.selected.iter().take_while(|_| !self.is_halted()) {
                // SAFETY: as above.
                unsafe { self.write_one(output as usize, &ended, runner) };
            }
            let products = std::mem::take(&mut ended.products);
            if let Err(error) = Error::catch_panic(|| drop(products)) {
                self.fail(error.context(format_args!("dropping a product of {}", ended.header.id)));
            }
            self.let_go(ended);
        }
        self.post_all(self.writer.gate.leave());
    }

    /// # Safety
    /// The caller is inside the writer's gate.
    unsafe fn write_one(&self, output: usize, ended: &Ended, runner: &Runner<'_>) {
        let (module, id) = (self.plan.outputs[output], ended.header.id);
        // SAFETY: the caller's promise is the same.
        let instance = unsafe { &mut *self.shared[module as usize].instance.get() }
            .as_mut()
            .expect("an output");
        let binding = &self.plan.modules[module as usize].binding;
        let event = Written {
            header: ended.header,
            binding,
            products: &ended.products,
            not_send: Default::default(),
        };
        runner.beat.tick();
        runner.beat.enter(None, module);
        let _range = self.ranges.as_ref().map(|ranges| ranges.call(module, Phase::Write, id));
        let started = Instant::now();
        if let Err(error) = Error::catch(|| instance.write(&event)) {
            self.fail(self.blame(module, format_args!("in {id}"), error));
        }
        let took = started.elapsed();
        let [events, nanos] = &self.writer.written[output];
        events.fetch_add(1, Relaxed);
        nanos.fetch_add(took.as_nanos() as u64, Relaxed);
        self.trace(Phase::Write, module, (ended.stream, id), Some(runner.thread), started, took);
    }
}
