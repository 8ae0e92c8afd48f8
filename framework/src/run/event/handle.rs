//! One worker's hold on an event.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crossbeam_utils::CachePadded;

use super::costs::{Cost, NodeCost};
use super::failures::Failures;
use super::progress::Ancestry;
use super::services::Services;
use super::shared_modules::SharedModules;
use super::stream::{CurrentEvent, Stream};
use crate::error::{Error, Result};
use crate::id::EventId;
use crate::module::{Event, EventData, Instance};
use crate::plan::{Node, Plan};
use crate::run::observe::{Call, Heartbeat, Phase, ThreadStatistics, module_span};
use crate::run::periods::Period;

/// It exists only while its worker is one of the event's holders.
pub(super) struct EventHandle<'a> {
    pub plan: &'a Plan,
    pub services: &'a Services,
    pub shared: &'a SharedModules,
    pub failures: &'a Failures,
    pub streams: &'a [CachePadded<Stream>],
    pub stream: &'a Stream,
    pub event: &'a CurrentEvent,
    pub lumi: &'a Period,
    pub ancestry: &'a Ancestry<'a>,
    pub data: &'a EventData<'a>,
    pub statistics: &'a ThreadStatistics,
    /// By node.
    pub costs: &'a [NodeCost],
    pub heartbeat: &'a Heartbeat,
}

impl<'a> EventHandle<'a> {
    #[inline]
    pub fn id(&self) -> EventId {
        self.event.header.id
    }

    #[inline]
    pub fn node(&self, node: u32) -> &'a Node {
        &self.plan.nodes[node as usize]
    }

    #[inline]
    pub fn count_run(&self, node: u32) {
        self.statistics.runs[node as usize].add(1);
    }

    /// The event as the node's module sees it. `awaited`: it will be resumed after its commands.
    ///
    /// # Safety
    /// The caller has the node's task, and drops the result before the node finishes.
    #[inline]
    pub unsafe fn view(&self, node: u32, awaited: bool) -> Event<'a> {
        let binding = &self.plan.calls[node as usize].binding;
        // SAFETY: a node has a task only once its producers have finished, and it holds its inputs
        // and its own products until it finishes itself.
        unsafe { Event::new(self.data, binding, &self.stream.nodes[node as usize].who, awaited) }
    }

    /// Calls the node's module, under the watchdog's eye and with panics caught.
    ///
    /// # Safety
    /// The caller has the node's task.
    #[inline]
    pub unsafe fn with_instance<T>(
        &self,
        node: u32,
        call: impl FnOnce(&mut dyn Instance) -> Result<T>,
    ) -> Result<T> {
        let module = self.node(node).module;
        self.heartbeat.enter(module);
        let mut serial;
        // SAFETY: by the stream's rule 3, the instance belongs to whoever has the node's task.
        let instance = match unsafe { &mut *self.stream.nodes[node as usize].instance.get() } {
            Some(own) => own,
            None => {
                serial = self.shared.instance(module).expect("a module has an instance");
                &mut *serial
            }
        };
        Error::catch(|| call(&mut **instance))
    }

    /// Runs one call of a node, in its span and timed if the event is watched.
    #[inline]
    pub fn watched<T>(&self, node: u32, phase: Phase, call: impl FnOnce() -> T) -> T {
        if !self.event.watch.is_watched {
            return call();
        }
        let _span = module_span(&self.plan.modules[self.node(node).module as usize]).entered();
        if !self.event.watch.is_timed() {
            return call();
        }
        let about = self.describe(node, phase, Some(self.heartbeat.thread));
        let (result, took) = self.services.observer.time_node(
            (node, self.statistics),
            (about, self.event.watch.weight),
            call,
        );
        self.stream.timed_nanos.fetch_add(took.as_nanos() as u64, Relaxed);
        if phase != Phase::Resume {
            self.costs[node as usize].set(Cost::of(took));
        }
        result
    }

    pub fn note_wait(&self, node: u32, since: Instant) {
        let about = self.describe(node, Phase::Wait, None);
        self.services.observer.note_wait(
            (node, self.statistics),
            (about, self.event.watch.weight),
            since,
        );
    }

    fn describe(&self, node: u32, phase: Phase, thread: Option<usize>) -> Call {
        let (module, stream) = (self.node(node).module, self.stream.index);
        Call { phase, module, stream, event: self.id(), thread }
    }
}
