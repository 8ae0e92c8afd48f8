//! The parts below this one that events use. None of them knows about streams' state.

use std::sync::Arc;
use std::time::Instant;

use super::crowding::Crowding;
use super::roster::Roster;
use super::task::{Task, Waiter};
use crate::error::Error;
use crate::id::EventId;
use crate::module::{ModuleTask, Role};
use crate::plan::Plan;
use crate::run::device::{Devices, Dispatcher};
use crate::run::input::{InputSource, Wakeups};
use crate::run::observe::{Call, Heartbeat, Observer, Phase, module_span};
use crate::run::output::Writer;
use crate::run::periods::Hooks;
use crate::run::pool::{Pool, Post};
use crate::run::status::Status;

pub struct Services {
    pub plan: Arc<Plan>,
    pub status: Arc<Status>,
    pub pool: Pool<Task>,
    /// Like `pool.post`, for a closure that may outlive the job.
    pub post_later: Post<Task>,
    pub observer: Arc<Observer>,
    pub devices: Arc<Devices>,
    pub dispatcher: Dispatcher<Waiter>,
    pub hooks: Arc<Hooks>,
    pub input: InputSource,
    pub writer: Writer,
    pub roster: Roster,
    pub crowding: Crowding,
}

impl Services {
    pub fn perform(&self, task: ModuleTask, heartbeat: &Heartbeat) {
        let (module, start) = (&self.plan.modules[task.module as usize], Instant::now());
        let _span = module_span(module).entered();
        heartbeat.enter(task.module);
        // The task can be the last holder of a sink or a request, whose destructor is the module's code.
        if let Err(error) = Error::catch_panic(|| task.perform(&|| heartbeat.begin(None))) {
            self.status.fail(module.blame("while its chunks or requests were dropped", error));
        }
        let took = start.elapsed();
        if let Some(node) = module.node {
            self.observer.statistics.threads[heartbeat.thread].add_task_time(node, took);
        }
        let phase = if module.role == Some(Role::Output) { Phase::Write } else { Phase::Produce };
        let (module, event, thread) =
            (module.who.module, EventId::default(), Some(heartbeat.thread));
        self.observer.trace(Call { phase, module, stream: 0, event, thread }, start, took);
    }

    #[inline]
    pub fn wake(&self, Wakeups { for_reader, stalled }: Wakeups) {
        if let Some(stream) = for_reader {
            self.pool.post(Task::NextEvent(stream));
        }
        if !stalled.is_empty() {
            self.pool.post_idle(stalled);
        }
    }
}
