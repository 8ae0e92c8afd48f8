//! Handing events to the outputs, one at a time and in input order.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tracing::Span;

use super::parts::{Finished, ThreadParts};
use crate::error::{Error, Result};
use crate::id::EventId;
use crate::module::{Header, Instance, OutputKind, Products, State, Written};
use crate::plan::Plan;
use crate::product::OutputProduct;
use crate::run::input::Share;
use crate::run::observe::{Call, EventWatch, Heartbeat, Observer, Phase, module_span};
use crate::run::periods::{Hooks, Period};
use crate::run::status::Status;

/// An event whose host and device work have ended.
pub struct FinishedEvent {
    pub stream: u32,
    pub sequence: u64,
    pub share: Share,
    pub header: Header,
    pub has_failed: bool,
    /// The outputs that are to write it.
    pub selected: SmallVec<[u32; 4]>,
    /// What each parallel one of those has prepared.
    pub prepared: Vec<Result<State>>,
    /// By slot, in order.
    pub products: Vec<(u32, OutputProduct)>,
    /// How much device memory it held.
    pub device_bytes: u64,
    pub span: Span,
    /// Keeps its conditions alive, and its end hooks waiting.
    pub _lumi: Option<Arc<Period>>,
}

#[derive(Default)]
struct Unwritten {
    next_sequence: u64,
    /// By the first sequence number that each stands for.
    waiting: BTreeMap<u64, FinishedEvent>,
    has_hooks_due: bool,
    /// A task to write has been asked for, and has not yet found this without work.
    has_task: bool,
}

impl Unwritten {
    /// Returns whether a task has to be posted for the work that has just come.
    fn ask_for_task(&mut self) -> bool {
        !std::mem::replace(&mut self.has_task, true)
    }
}

pub struct Writer {
    pub parts: ThreadParts,
    unwritten: Mutex<Unwritten>,
    /// In the order of the plan's outputs. There is one task at a time, so nobody waits for this lock.
    instances: Mutex<Vec<Box<dyn Instance>>>,
    plan: Arc<Plan>,
    hooks: Arc<Hooks>,
    status: Arc<Status>,
    observer: Arc<Observer>,
}

impl Writer {
    pub fn new(
        plan: Arc<Plan>,
        hooks: Arc<Hooks>,
        status: Arc<Status>,
        observer: Arc<Observer>,
    ) -> Self {
        let instance = |&module: &u32| {
            plan.modules[module as usize].instances.lock().pop().expect("an output has an instance")
        };
        let instances = Mutex::new(plan.outputs.iter().map(instance).collect());
        let parts = ThreadParts::new(plan.clone(), status.clone(), observer.clone());
        Self { parts, unwritten: Mutex::default(), instances, plan, hooks, status, observer }
    }

    /// Does all that needs no order, and leaves in the event only what is to be written in its turn.
    /// `failed` is given an unordered output's error.
    pub fn prepare(
        &self,
        (event, watch): (&mut FinishedEvent, &EventWatch),
        heartbeat: &Heartbeat,
        failed: impl Fn(&mut FinishedEvent, Error),
    ) {
        let (stream, header) = (event.stream, event.header);
        let mut needs_products = false;
        for output in std::mem::take(&mut event.selected) {
            let kind = self.plan.output_kind(output);
            if kind == OutputKind::Serial {
                needs_products = true;
                event.selected.push(output);
                continue;
            }
            let products = &Products::Taken(&event.products);
            let finished = Finished { stream, header: &header, products, watch };
            match self.parts.take_event(output, &finished, heartbeat).transpose() {
                None => {}
                Some(Err(error)) if kind == OutputKind::Unordered => failed(event, error),
                Some(prepared) => {
                    event.selected.push(output);
                    event.prepared.push(prepared);
                }
            }
        }
        if !needs_products {
            self.drop_written(header.id, || event.products = Vec::new());
        }
    }

    /// Calls `drop`, which drops what outputs have had of an event.
    #[inline]
    pub fn drop_written(&self, event: EventId, drop: impl FnOnce()) {
        if let Err(error) = Error::catch_panic(drop) {
            self.status.fail(error.context(format_args!("dropping a product of {event}")));
        }
    }

    /// Returns whether the caller must post a task that calls [`write`](Self::write).
    #[must_use]
    pub fn add(&self, event: FinishedEvent) -> bool {
        let mut unwritten = self.unwritten.lock();
        let first = event.sequence - u64::from(event.share.settled_before);
        let is_next = first == unwritten.next_sequence;
        unwritten.waiting.insert(first, event);
        is_next && unwritten.ask_for_task()
    }

    /// An output has end hooks due. Returns the same as [`add`](Self::add).
    #[must_use]
    pub fn note_due_hooks(&self) -> bool {
        let mut unwritten = self.unwritten.lock();
        unwritten.has_hooks_due = true;
        unwritten.ask_for_task()
    }

    /// Writes the events whose turn has come, and calls the outputs' due hooks. `failed` is given an
    /// output's error, and `done` each event after all outputs have had it.
    pub fn write(
        &self,
        heartbeat: &Heartbeat,
        failed: impl Fn(&mut FinishedEvent, Error),
        done: impl Fn(&FinishedEvent),
    ) {
        while let Some(next) = self.next() {
            let mut instances = self.instances.lock();
            // Only now: an event's begin hooks are due before it is read, so they cannot be missed.
            for (&module, instance) in self.plan.outputs.iter().zip(instances.iter_mut()) {
                self.hooks.call_due(module, &mut **instance, heartbeat);
            }
            let Some(mut event) = next else { continue };
            let selected = std::mem::take(&mut event.selected);
            let mut all_prepared = std::mem::take(&mut event.prepared).into_iter();
            for &output in selected.iter().take_while(|_| !self.status.has_failed()) {
                let prepared = match self.plan.output_kind(output) {
                    OutputKind::Parallel => all_prepared.next().transpose(),
                    _ => Ok(None),
                };
                let instance = &mut *instances[output as usize];
                let write =
                    |prepared| self.write_one(output, instance, &event, prepared, heartbeat);
                if let Err(error) = prepared.and_then(write) {
                    failed(&mut event, error);
                }
            }
            drop(instances);
            let products = std::mem::take(&mut event.products);
            self.drop_written(event.header.id, || drop((products, all_prepared)));
            self.hooks.note_written(event.sequence + 1);
            done(&event);
        }
    }

    /// The event whose turn it is, `Some(None)` if only hooks are due, or `None` to end the task.
    fn next(&self) -> Option<Option<FinishedEvent>> {
        let unwritten = &mut *self.unwritten.lock();
        let event = unwritten.waiting.remove(&unwritten.next_sequence);
        if let Some(event) = &event {
            unwritten.next_sequence = event.sequence + 1;
        }
        unwritten.has_task = std::mem::take(&mut unwritten.has_hooks_due) || event.is_some();
        unwritten.has_task.then_some(event)
    }

    fn write_one(
        &self,
        output: u32,
        instance: &mut dyn Instance,
        event: &FinishedEvent,
        prepared: Option<State>,
        heartbeat: &Heartbeat,
    ) -> Result {
        let (index, id) = (self.plan.outputs[output as usize], event.header.id);
        let module = &self.plan.modules[index as usize];
        let products = Products::Taken(&event.products);
        let written = Written::new(&event.header, &module.binding, &products);
        heartbeat.begin_writing(id);
        heartbeat.enter(index);
        let _event_span = event.span.enter();
        let _module_span = module_span(module).entered();
        let (stream, thread) = (event.stream, Some(heartbeat.thread));
        let call = Call { phase: Phase::Write, module: index, stream, event: id, thread };
        let write = || {
            Error::catch(|| match prepared {
                Some(prepared) => instance.write_prepared(prepared),
                None => instance.write(&written),
            })
        };
        let written = self.observer.time_write(output as usize, call, write);
        written.map_err(|error| module.blame(format_args!("in {id}"), error))
    }

    /// Calls each output's `begin_job` or `end_job`. The threads have their parts in between.
    pub fn call_job_hooks(&self, begins: bool) {
        for (output, instance) in self.instances.lock().iter_mut().enumerate() {
            if !begins {
                self.parts.merge(output, &mut **instance);
            }
            self.hooks.call_for_job(self.plan.outputs[output], &mut **instance, begins);
            if begins {
                self.parts.make(output, &**instance);
            }
        }
    }
}
