//! When runners start and stop: the protocol that loses no wake-up. loom checks this file.
//!
//! Whoever queues a task then reads `searching` and `active`, and starts a runner unless one is
//! searching or no thread is free. A runner that lowers either count then looks at the queues. Both
//! sides have a sequentially consistent fence between their two steps, so at least one of them sees
//! the other's first step.
//!
//! Any number of tasks can be left to one searching runner, since each poster counts only its own.
//! So a runner that stops searching starts others for all that is still queued.

use crossbeam_utils::CachePadded;

use crate::sync::Ordering::{Relaxed, SeqCst};
use crate::sync::{AtomicUsize, fence};

/// A runner, as the protocol sees it.
pub trait Work {
    type Task;

    fn take(&mut self) -> Option<Self::Task>;
    /// Like `take`, but keeps trying for a while.
    fn search(&mut self) -> Option<Self::Task>;
    fn perform(&mut self, task: Self::Task);
    fn queued(&self) -> usize;
    /// Has some thread call [`Sleep::run`] or [`Sleep::decline`].
    fn start_runner(&self);
}

pub struct Sleep {
    threads: usize,
    /// The runners that have been started and have not stopped.
    active: CachePadded<AtomicUsize>,
    /// Those of them that are in [`Work::search`].
    searching: CachePadded<AtomicUsize>,
}

impl Sleep {
    pub fn new(threads: usize) -> Self {
        let zero = || CachePadded::new(AtomicUsize::new(0));
        Self { threads, active: zero(), searching: zero() }
    }

    pub fn active(&self) -> usize {
        self.active.load(Relaxed)
    }

    pub fn searching(&self) -> usize {
        self.searching.load(Relaxed)
    }

    /// Sees to it that runners look for `tasks` tasks that the caller has just queued.
    pub fn notify(&self, tasks: usize, start_runner: impl Fn()) {
        fence(SeqCst);
        for _ in self.searching()..tasks {
            if !self.activate() {
                return;
            }
            start_runner();
        }
    }

    /// A runner's whole life.
    pub fn run(&self, work: &mut impl Work) {
        loop {
            while let Some(task) = work.take().or_else(|| self.search(work)) {
                work.perform(task);
            }
            self.active.fetch_sub(1, SeqCst);
            fence(SeqCst);
            if work.queued() == 0 || !self.activate() {
                return;
            }
        }
    }

    /// Ends a runner that cannot run where it was started. Someone must call `notify` again later.
    pub fn decline(&self) {
        self.active.fetch_sub(1, SeqCst);
    }

    fn search<W: Work>(&self, work: &mut W) -> Option<W::Task> {
        self.searching.fetch_add(1, SeqCst);
        let found = work.search();
        self.searching.fetch_sub(1, SeqCst);
        fence(SeqCst);
        // Having found nothing, this runner looks at the queues once more in `run`, and takes one task.
        let left_to_others = work.queued().saturating_sub(usize::from(found.is_none()));
        if left_to_others > 0 {
            self.notify(left_to_others, || work.start_runner());
        }
        found
    }

    fn activate(&self) -> bool {
        let one_more = |active| (active < self.threads).then_some(active + 1);
        self.active.fetch_update(SeqCst, SeqCst, one_more).is_ok()
    }
}
