//! Conditions: made once for an interval, uploaded once for a device, and lent to events.
//!
//! Each block holds its intervals, and each event holds its block until its last fence. So a value
//! is dropped after its last use. A device form is lent only once its upload has ended.

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::carry::Carry;
use super::engine::{Engine, Task};
use super::flights::Then;
use super::timing::Phase;
use crate::backend::Backend;
use crate::device::{Lifetime, Queue, Scope};
use crate::error::{Error, Result};
use crate::id::{LumiId, fresh_stamps};
use crate::plan::PlannedConditions;
use crate::product::{Boxed, Conversion};

pub(super) struct Interval {
    blocks: RangeInclusive<LumiId>,
    /// The value itself, then each device form on each device.
    cells: Vec<Cell>,
}

#[derive(Default)]
struct Cell {
    value: OnceLock<Result<Boxed>>,
    /// `Some` while one event is making the value.
    waiters: Mutex<Option<Vec<Task>>>,
}

impl Interval {
    /// Where there is no interval for `at`, the events that need the value fail.
    pub fn find(
        conditions: &PlannedConditions,
        at: LumiId,
        previous: Option<&Arc<Self>>,
        devices: usize,
    ) -> Arc<Self> {
        if let Some(previous) = previous.filter(|it| it.blocks.contains(&at)) {
            return previous.clone();
        }
        let cells: Vec<Cell> =
            (0..=conditions.uploads.len() * devices).map(|_| Cell::default()).collect();
        let blocks = Error::catch(|| conditions.maker.interval(at)).unwrap_or_else(|error| {
            cells[0].value.get_or_init(|| Err(error));
            at..=at
        });
        Arc::new(Self { blocks, cells })
    }

    /// Sets a form's value, and wakes the events that wait for it.
    pub fn settle(&self, cell: usize, value: Result<Boxed>, engine: &Engine) {
        let cell = &self.cells[cell];
        let mut waiters = cell.waiters.lock();
        cell.value.get_or_init(|| value);
        engine.post_all(waiters.take().into_iter().flatten());
    }
}

impl Carry<'_, '_> {
    pub fn condition(&mut self, node: u32, index: u32, form: u32) {
        let (engine, stream) = (self.engine, self.stream);
        let interval =
            &self.own.block.as_ref().expect("an event is in a block").intervals[index as usize];
        let position = (form as usize)
            .checked_sub(1)
            .map_or(0, |form| 1 + form * engine.devices.len() + stream.device);
        let cell = &interval.cells[position];
        match cell.value.get() {
            Some(Ok(value)) => {
                let slot =
                    engine.plan.modules[self.node(node).module as usize].binding.first_product;
                // SAFETY: the slot is this node's and has the value's type. The event's block
                // holds the interval.
                unsafe { stream.store.lend(slot, self.own.stamp, value) };
                return self.pass_through(node);
            }
            Some(Err(error)) => return self.conclude(node, Err(error.clone())),
            None => {}
        }

        // Even the event that makes the value comes back for it as a waiter.
        let mut waiters = cell.waiters.lock();
        if cell.value.get().is_some() {
            drop(waiters);
            return self.condition(node, index, form);
        }
        let is_maker = waiters.is_none();
        stream.holders.add(1);
        waiters.get_or_insert_default().push(Task::Node { stream: stream.index, node });
        drop(waiters);
        if !is_maker {
            return;
        }
        if self.runner.ready.len() > 0 {
            stream.holders.add(self.runner.ready.len());
            engine.offer(self.own.sequence, stream.index, &mut self.runner.ready);
        }
        self.count_run(node);
        self.runner.beat.enter(Some(stream.index), self.node(node).module);
        let conditions = &engine.plan.conditions[index as usize];
        let Some(upload) = form.checked_sub(1) else {
            let at = self.own.header.id.lumi_id();
            let value =
                self.timed(node, Phase::Produce, |_| Error::catch(|| conditions.maker.produce(at)));
            return interval.settle(0, value, engine);
        };
        self.upload(node, interval, position, conditions.uploads[upload as usize]);
    }

    fn upload(
        &mut self,
        node: u32,
        interval: &Arc<Interval>,
        position: usize,
        conversion: Conversion,
    ) {
        let (engine, stream) = (self.engine, self.stream);
        let (Conversion::Upload(upload), Some(Ok(host))) =
            (conversion, interval.cells[0].value.get())
        else {
            unreachable!("a device form is an upload, and comes after the value")
        };
        let scope =
            Scope { lifetime: Lifetime::Condition, stamp: fresh_stamps(1), ..self.data.scope };
        let mut queue = Queue::new(&scope, &stream.nodes[node as usize].who, false);
        // SAFETY: the plan chose this conversion for the value's type.
        let value =
            Error::catch(|| unsafe { upload(std::ptr::from_ref(&**host).cast(), &mut queue) });
        let device = &engine.devices[stream.device];
        let work =
            queue.take_recording().filter(|it| !it.is_empty()).map(|it| device.plan(it, false));
        match (value, work) {
            (Ok(value), Some(mut work)) if scope.device.backend == Backend::Cpu => {
                // SAFETY: the work holds all of its memory, and depends on nothing.
                let ran = unsafe { device.run_now(stream.lane, &mut work) };
                interval.settle(position, ran.map(|()| value), engine);
            }
            (Ok(value), Some(work)) => {
                let then = Then::Settle(interval.clone(), position, value);
                engine.launch(
                    stream.device,
                    stream.lane,
                    [engine.parcel(stream, self.own, work, then)].into(),
                );
            }
            (value, _) => interval.settle(position, value, engine),
        }
    }
}
