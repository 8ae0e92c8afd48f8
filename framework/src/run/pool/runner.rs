//! One thread's loop over tasks.

use std::time::{Duration, Instant};

use super::queues::QueuedTask;
use super::sleep::Work;
use super::workers::{Poller, Pool};

/// How long an idle runner searches: about what it costs to wake a sleeping thread.
const SEARCH_TIME: Duration = Duration::from_micros(50);
/// Between a busy runner's looks at the devices.
const POLL_INTERVAL: Duration = Duration::from_micros(10);
/// The same while streams wait for a thread anyway. A look in vain costs most of a microsecond.
const LAZY_POLL_INTERVAL: Duration = Duration::from_micros(50);
/// Between a busy runner's turns at the jobs that modules have spawned on its thread.
const YIELD_INTERVAL: Duration = Duration::from_millis(5);

pub struct Runner<'a, T> {
    pool: &'a Pool<T>,
    poller: &'a dyn Poller<T>,
    last_poll: Instant,
    next_yield: Instant,
}

impl<'a, T: QueuedTask> Runner<'a, T> {
    pub fn new(pool: &'a Pool<T>, poller: &'a dyn Poller<T>) -> Self {
        let now = Instant::now();
        Self { pool, poller, last_poll: now, next_yield: now + YIELD_INTERVAL }
    }

    /// The index of the thread that it is on.
    pub fn thread(&self) -> usize {
        self.pool.threads.current_index()
    }

    /// Performs tasks until there are none. If rayon has started it in the middle of another job, so
    /// that it `is_nested`, it leaves them to a runner that the monitor will start.
    pub fn run(self, is_nested: bool, perform: impl FnMut(T, &mut Self)) {
        let (pool, poller) = (self.pool, self.poller);
        if is_nested {
            pool.sleep.decline();
        } else {
            pool.sleep.run(&mut Working { runner: self, perform });
        }
        if is_nested || poller.needs_polling() {
            pool.monitor.wake();
        }
    }

    /// Between two events of a stream: whether the runner should turn to other work first.
    ///
    /// `changed_hands`: the last event had waited, or had been run by several workers. The next will
    /// then probably wait too, and free this runner soon, so only offered nodes come before it.
    #[inline]
    pub fn should_yield(&mut self, now: Instant, changed_hands: bool) -> bool {
        let pool = self.pool;
        // The only thread must not go and wait for input while an answer is still to be written.
        let reads_mail = !changed_hands || pool.count == 1;
        // A stream that kept its thread would keep a late task from ever coming to the front.
        let is_needed = pool.queues.offered() > 0
            || pool.queues.has_late_task()
            || reads_mail && pool.has_mail();
        if is_needed && !pool.is_searching() {
            return true;
        }
        if changed_hands {
            return false;
        }
        let Some(task) = self.do_chores(now) else { return false };
        pool.post(task);
        true
    }

    /// What a runner that never goes idle must still do now and then.
    #[inline]
    fn do_chores(&mut self, now: Instant) -> Option<T> {
        if now >= self.next_yield {
            self.next_yield = now + YIELD_INTERVAL;
            while rayon::yield_local() == Some(rayon::Yield::Executed) {}
        }
        if !self.poller.needs_polling() {
            return None;
        }
        let has_other_work = self.pool.queues.idle_streams() > 0;
        if now - self.last_poll < if has_other_work { LAZY_POLL_INTERVAL } else { POLL_INTERVAL } {
            return None;
        }
        let found = self.poll(2);
        if found.is_none() {
            self.last_poll = now;
        }
        found
    }

    fn poll(&self, most: usize) -> Option<T> {
        self.poller.poll(most, &|| self.pool.is_idle())
    }
}

struct Working<'a, T, F> {
    runner: Runner<'a, T>,
    perform: F,
}

impl<'a, T: QueuedTask, F: FnMut(T, &mut Runner<'a, T>)> Work for Working<'a, T, F> {
    type Task = T;

    fn take(&mut self) -> Option<T> {
        let queues = &self.runner.pool.queues;
        (queues.pop_urgent())
            .or_else(|| self.runner.do_chores(Instant::now()))
            .or_else(|| queues.pop_idle())
    }

    fn search(&mut self) -> Option<T> {
        let Runner { pool, poller, .. } = self.runner;
        let since = Instant::now();
        loop {
            let queued = pool.queues.pop_urgent().or_else(|| pool.queues.pop_idle());
            if let Some(task) = queued.or_else(|| self.runner.poll(1)) {
                return Some(task);
            }
            let idle = since.elapsed();
            if idle > SEARCH_TIME
                && (pool.monitor.is_closed() || !poller.keeps_runner(idle, pool.sleep.searching()))
            {
                return None;
            }
            if idle > 4 * SEARCH_TIME {
                std::thread::yield_now();
            }
            (0..4).for_each(|_| std::hint::spin_loop());
        }
    }

    fn perform(&mut self, task: T) {
        (self.perform)(task, &mut self.runner);
    }

    fn queued(&self) -> usize {
        self.runner.pool.queued()
    }

    fn start_runner(&self) {
        self.runner.pool.start_runner();
    }
}
