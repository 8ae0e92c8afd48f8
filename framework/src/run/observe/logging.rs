//! Saying where a log line comes from.
//!
//! Each event and each call of a module is a `tracing` span, which any subscriber can show and filter
//! by. Making a span costs several times what a small module does, so they are at debug level, and
//! are not made otherwise. The command line names a line's origin at every level all the same: it
//! asks the worker's heartbeat, which is kept in any case.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};

use tracing::Span;
use tracing::level_filters::LevelFilter;
use tracing::span::EnteredSpan;

use super::activity::Activity;
use crate::id::EventId;
use crate::plan::{Plan, PlannedModule};

/// The target of both spans, for filters.
pub(crate) const SPAN_TARGET: &str = "beamfence::spans";

#[inline]
pub fn spans_are_on() -> bool {
    LevelFilter::current() >= LevelFilter::DEBUG
}

#[inline]
pub(super) fn event_span(id: EventId, stream: u32) -> Span {
    let EventId { run, lumi, event: number } = id;
    tracing::debug_span!(target: SPAN_TARGET, parent: None, "event", run, lumi, number, stream)
}

pub fn module_span(module: &PlannedModule) -> Span {
    tracing::debug_span!(target: SPAN_TARGET, "module", label = %module.full_label())
}

struct Worker {
    plan: Weak<Plan>,
    activity: Weak<Activity>,
    thread: usize,
}

thread_local! {
    static WORKER: RefCell<Option<Worker>> = const { RefCell::new(None) };
    static VISITED: Cell<Option<u32>> = const { Cell::new(None) };
}

/// While it lasts, this thread runs a module's code in the middle of other work, which its heartbeat
/// goes on showing.
pub struct Visit {
    outer: Option<u32>,
    _span: EnteredSpan,
}

impl Visit {
    pub fn new(module: &PlannedModule) -> Self {
        Self {
            outer: VISITED.replace(Some(module.who.module)),
            _span: module_span(module).entered(),
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        VISITED.set(self.outer);
    }
}

/// Lets [`log_origin`] find this thread's heartbeat. A thread works for one job all its life.
pub fn name_this_worker(plan: &Arc<Plan>, activity: &Arc<Activity>, thread: usize) {
    let (plan, activity) = (|| Arc::downgrade(plan), || Arc::downgrade(activity));
    WORKER.with_borrow_mut(|worker| {
        worker.get_or_insert_with(|| Worker { plan: plan(), activity: activity(), thread });
    });
}

/// The module that this thread is running, and the event if there is one.
pub(crate) fn log_origin() -> Option<String> {
    let describe = |worker: &RefCell<Option<Worker>>| {
        let worker = worker.borrow();
        let Worker { plan, activity, thread } = worker.as_ref()?;
        let (plan, activity) = (plan.upgrade()?, activity.upgrade()?);
        if let Some(module) = VISITED.get() {
            return Some(plan.modules[module as usize].title());
        }
        let pulse = activity.heartbeats[*thread].pulse();
        let title = plan.modules[pulse.module? as usize].title();
        let event = match pulse.stream {
            Some(stream) => Some(activity.streams[stream as usize].event.get()),
            None => pulse.is_writing.then(|| activity.heartbeats[*thread].written.get()),
        };
        Some(event.map_or(title.clone(), |event| format!("{title} in {event}")))
    };
    // A destructor can log while its thread's locals are being destroyed.
    WORKER.try_with(describe).ok()?
}
