//! The step of a parallel or unordered output that the thread which ends an event takes itself.

use std::sync::Arc;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::id::EventId;
use crate::module::bulk::Events;
use crate::module::{Header, Instance, OutputKind, Products, State, ThreadPart, Written};
use crate::plan::{Plan, PlannedModule};
use crate::run::observe::{Call, EventWatch, Heartbeat, Observer, Phase, module_span};
use crate::run::status::Status;

/// An event whose host and device work have ended.
pub struct Finished<'e> {
    pub stream: u32,
    pub header: &'e Header,
    pub products: &'e Products<'e>,
    pub watch: &'e EventWatch,
}

type Place = CachePadded<Mutex<Option<Box<dyn ThreadPart>>>>;

pub struct ThreadParts {
    /// By output, then by thread. While the job runs, only that thread takes the lock.
    parts: Box<[Box<[Place]>]>,
    plan: Arc<Plan>,
    status: Arc<Status>,
    observer: Arc<Observer>,
}

impl ThreadParts {
    pub(super) fn new(plan: Arc<Plan>, status: Arc<Status>, observer: Arc<Observer>) -> Self {
        let places = |output| match plan.output_kind(output) {
            OutputKind::Serial => Box::default(),
            _ => observer.activity.heartbeats.iter().map(|_| Place::default()).collect(),
        };
        let parts = (0..plan.outputs.len() as u32).map(places).collect();
        Self { parts, plan, status, observer }
    }

    /// After the output's `begin_job`.
    pub(super) fn make(&self, output: usize, instance: &dyn Instance) {
        self.for_each(output, "at the beginning of the job", |part| {
            *part = Some(instance.thread_part());
            Ok(())
        });
    }

    /// Before the output's `end_job`.
    pub(super) fn merge(&self, output: usize, instance: &mut dyn Instance) {
        self.for_each(output, "at the end of the job", |part| {
            part.take().map_or(Ok(()), |part| instance.merge(part))
        });
    }

    fn for_each(
        &self,
        output: usize,
        when: &str,
        mut call: impl FnMut(&mut Option<Box<dyn ThreadPart>>) -> Result,
    ) {
        let module = &self.plan.modules[self.plan.outputs[output] as usize];
        let _span = module_span(module).entered();
        for place in self.parts[output].iter().take_while(|_| !self.status.has_failed()) {
            if let Err(error) = Error::catch(|| call(&mut place.lock())) {
                self.status.fail(module.blame(when, error));
            }
        }
    }

    /// Gives an event to this thread's part of an output that is not serial. Returns what is left to
    /// write in order, which is nothing for an unordered output, or once the job has failed.
    #[inline(always)]
    pub fn take_event(
        &self,
        output: u32,
        event: &Finished<'_>,
        heartbeat: &Heartbeat,
    ) -> Result<Option<State>> {
        if self.status.has_failed() {
            return Ok(None);
        }
        let (index, id) = (self.plan.outputs[output as usize], event.header.id);
        let module = &self.plan.modules[index as usize];
        let node = module.node.expect("an output has a node");
        let statistics = &self.observer.statistics.threads[heartbeat.thread];
        statistics.runs[node as usize].add(1);
        heartbeat.begin_writing(id);
        heartbeat.enter(index);
        let written = &Written::new(event.header, &module.binding, event.products);
        let mut part = self.parts[output as usize][heartbeat.thread].lock();
        let part = part.as_deref_mut().expect("the job has begun");
        let mut prepared = None;
        let mut take = || Error::catch(|| part.take_event(written, &mut prepared));
        let taken = match event.watch.is_watched {
            true => self.watch(module, event, heartbeat, &mut take),
            false => take(),
        };
        taken.map_err(|error| module.blame(format_args!("in {}", event.header.id), error))?;
        Ok(prepared)
    }

    /// Has a thread's part of a bulk output keep `events` aside.
    pub fn stage(&self, (output, thread): (u32, usize), events: &Events<'_>) -> Result {
        let mut part = self.parts[output as usize][thread].lock();
        part.as_deref_mut().expect("the job has begun").stage(events)
    }

    /// Has this thread's part add what it has just staged, from the event `first` on.
    pub fn commit(&self, output: u32, first: EventId, heartbeat: &Heartbeat) {
        heartbeat.begin_writing(first);
        heartbeat.enter(self.plan.outputs[output as usize]);
        let mut part = self.parts[output as usize][heartbeat.thread].lock();
        let part = part.as_deref_mut().expect("the job has begun");
        if let Err(error) = Error::catch_panic(|| part.commit()) {
            let when = format_args!("in {first} or one after it");
            self.status.fail(self.plan.output(output).blame(when, error));
        }
    }

    /// Runs `take` in its spans, and times it.
    #[inline(never)]
    fn watch(
        &self,
        module: &PlannedModule,
        event: &Finished<'_>,
        heartbeat: &Heartbeat,
        take: &mut dyn FnMut() -> Result,
    ) -> Result {
        let _event_span = event.watch.span.enter();
        let _module_span = module_span(module).entered();
        let node = module.node.expect("an output has a node");
        let statistics = &self.observer.statistics.threads[heartbeat.thread];
        let (module, stream, thread) = (module.who.module, event.stream, Some(heartbeat.thread));
        let call = Call { phase: Phase::Write, module, stream, event: event.header.id, thread };
        self.observer.time_node((node, statistics), (call, event.watch.weight), take).0
    }
}
