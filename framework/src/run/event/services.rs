//! The parts below this one that events use. None of them knows about streams' state.

use std::sync::Arc;

use super::roster::Roster;
use super::task::{Task, Waiter};
use crate::plan::Plan;
use crate::run::device::{Devices, Dispatcher};
use crate::run::input::{InputSource, Wakeups};
use crate::run::observe::Observer;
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
}

impl Services {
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
