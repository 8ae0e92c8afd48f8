//! The pool as its users see it: posting tasks, and asking how busy the workers are.

use std::sync::Arc;
use std::time::Duration;

use super::monitor::Monitor;
use super::queues::{QueuedTask, Queues};
use super::sleep::Sleep;
use super::threads::Threads;

/// Turns a value into a task and posts it, from any thread. It does nothing once the job is gone.
pub type Post<T> = Arc<dyn Fn(T) + Send + Sync>;

/// Work outside the pool that becomes a task only when someone asks about it: the devices'.
pub trait Poller<T> {
    fn needs_polling(&self) -> bool;
    /// Asks about up to `most` things. `is_pool_idle` says whether any worker has something to do.
    fn poll(&self, most: usize, is_pool_idle: &dyn Fn() -> bool) -> Option<T>;
    /// Whether a runner that has been `idle` for so long, one of `searching`, should go on polling.
    fn keeps_runner(&self, idle: Duration, searching: usize) -> bool;
}

pub struct Pool<T> {
    pub threads: Threads,
    pub monitor: Arc<Monitor>,
    pub(super) queues: Queues<T>,
    pub(super) sleep: Sleep,
    /// The number of threads.
    pub(super) count: usize,
    /// Makes a [`Runner`](super::runner::Runner) and runs it. Its argument is as for `Runner::run`.
    runner: Post<bool>,
}

impl<T: QueuedTask> Pool<T> {
    pub fn new(threads: Threads, runner: Post<bool>) -> Self {
        let count = threads.count();
        let (monitor, queues, sleep) = (Arc::default(), Queues::new(), Sleep::new(count));
        Self { threads, monitor, queues, sleep, count, runner }
    }

    /// Queues a task whose wait has ended, ahead of all other work.
    pub fn post(&self, task: T) {
        self.post_all([task]);
    }

    pub fn post_all(&self, tasks: impl IntoIterator<Item = T>) {
        let mut count = 0;
        for task in tasks {
            self.queues.push(task);
            count += 1;
        }
        self.notify(count);
    }

    /// Queues ready nodes of the event with this sequence number, each of which holds that event.
    pub fn offer(&self, sequence: u64, stream: u32, nodes: impl Iterator<Item = u32>) {
        self.notify(self.queues.offer(sequence, stream, nodes));
    }

    /// Queues streams behind all work of the events in flight.
    pub fn post_idle(&self, streams: impl IntoIterator<Item = u32>) {
        let mut count = 0;
        for stream in streams {
            self.queues.push_idle(stream);
            count += 1;
        }
        self.notify(count);
    }

    /// Queues a task behind the streams that are idle now, each of which then begins an event first.
    pub fn post_last(&self, task: T) {
        self.queues.push_late(task);
        self.notify(1);
    }

    /// Sees to it that `runners` runners are searching, as far as there are threads for them.
    #[inline]
    pub fn notify(&self, runners: usize) {
        if runners > 0 {
            self.sleep.notify(runners, || self.start_runner());
        }
    }

    pub(super) fn start_runner(&self) {
        let runner = self.runner.clone();
        self.threads.start(move |is_nested| runner(is_nested));
    }

    pub fn queued(&self) -> usize {
        self.queues.len()
    }

    /// Whether a task whose wait has ended is queued.
    pub fn has_mail(&self) -> bool {
        self.queues.has_mail()
    }

    pub fn is_searching(&self) -> bool {
        self.sleep.searching() > 0
    }

    pub fn has_free_thread(&self) -> bool {
        self.sleep.active() < self.count
    }

    /// Whether every other thread would find a task, should it finish the one that it has.
    pub fn has_work_for_all(&self) -> bool {
        self.queues.offered() + self.queues.idle_streams() + 1 >= self.count
    }

    /// The share of the threads that have a task at this moment.
    pub fn busy_share(&self) -> f64 {
        self.sleep.active().saturating_sub(self.sleep.searching()) as f64 / self.count as f64
    }

    pub fn is_idle(&self) -> bool {
        self.sleep.searching() >= self.sleep.active() && self.queued() == 0
    }
}
