//! The queue by which a job's threads have its Python thread do something.

use std::collections::VecDeque;
use std::sync::mpsc;

use beamfence::table::ColumnData;
use beamfence::{Error, Result};
use parking_lot::{Condvar, Mutex};

use crate::function::Call;

/// What Python gives back.
pub struct Reply {
    pub text: String,
    pub columns: Vec<ColumnData>,
}

pub enum Task {
    /// Something that is needed once, while the job is made.
    Question { topic: &'static str, details: String, asker: mpsc::Sender<Result<Reply>> },
    /// One or more calls of one function, to be made as one.
    Calls(Vec<Call>),
}

#[derive(Default)]
pub struct Bridge {
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Task>,
    /// The one that Python is at.
    current: Option<Task>,
    is_closed: bool,
}

fn closed() -> Error {
    Error::new("Python has left the job")
}

impl Task {
    /// Returns the calls that have to be made again, each by itself.
    fn finish(self, reply: Result<Reply>) -> Vec<Call> {
        match self {
            Self::Question { asker, .. } => _ = asker.send(reply),
            // The error is of only some of them.
            Self::Calls(calls) if reply.is_err() && calls.len() > 1 => return calls,
            Self::Calls(calls) => Call::answer_all(calls, reply),
        }
        Vec::new()
    }

    fn refuse(self) {
        match self {
            Self::Question { asker, .. } => _ = asker.send(Err(closed())),
            Self::Calls(calls) => Call::answer_all(calls, Err(closed())),
        }
    }
}

impl Bridge {
    /// Waits for the answer.
    pub fn ask(&self, topic: &'static str, details: serde_json::Value) -> Result<Reply> {
        let (asker, reply) = mpsc::channel();
        self.post(Task::Question { topic, details: details.to_string(), asker });
        reply.recv()?
    }

    /// It joins a waiting call of its function, if that has room.
    pub fn call(&self, call: Call) {
        let mut state = self.state.lock();
        for task in &mut state.waiting {
            if let Task::Calls(calls) = task
                && call.can_join(calls)
            {
                return calls.push(call);
            }
        }
        drop(state);
        self.post(Task::Calls(vec![call]));
    }

    fn post(&self, task: Task) {
        let mut state = self.state.lock();
        if state.is_closed {
            drop(state);
            return task.refuse();
        }
        state.waiting.push_back(task);
        self.has_work.notify_one();
    }

    /// Waits for a task. `None` once the bridge is closed.
    pub fn take(&self) -> Option<Task> {
        let mut state = self.state.lock();
        self.has_work.wait_while(&mut state, |it| it.waiting.is_empty() && !it.is_closed);
        state.waiting.pop_front()
    }

    /// Keeps a task that has been taken until Python replies, so that closing can still refuse it.
    pub fn begin(&self, task: Task) {
        let mut state = self.state.lock();
        if state.is_closed {
            drop(state);
            return task.refuse();
        }
        state.current = Some(task);
    }

    pub fn finish(&self, reply: Result<Reply>) {
        let Some(task) = self.state.lock().current.take() else { return };
        for call in task.finish(reply) {
            self.post(Task::Calls(vec![call.apart()]));
        }
    }

    /// From now on every task fails.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        let current = state.current.take();
        let open = Vec::from_iter(state.waiting.drain(..).chain(current));
        drop(state);
        self.has_work.notify_all();
        open.into_iter().for_each(Task::refuse);
    }
}
