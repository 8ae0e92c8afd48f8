//! Getting tasks to rayon's threads.
//!
//! A spawn for each module would cost more than a small module does, and rayon takes jobs from
//! outside its pool last. So tasks wait in queues of ours, and rayon runs up to one *runner* per
//! thread, which takes tasks until there are none, spins briefly, and gives the thread back.
//!
//! No wake-up is lost: whoever posts a task then reads `spinning` and `active`, and a runner that
//! lowers either then looks for tasks, each with a sequentially consistent fence in between. So one
//! of the two sees the other.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, fence};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use crossbeam_queue::SegQueue;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::counters::ReadySet;
use super::engine::{Engine, Task};
use super::watchdog::Beat;
use crate::error::{Context, Error, Result};

/// About what it costs to wake a sleeping thread.
const SPIN: Duration = Duration::from_micros(50);
/// Between a busy runner's looks at the device.
const POLL_INTERVAL: Duration = Duration::from_micros(10);
/// Between a busy runner's turns at the jobs that modules have spawned on its thread.
const YIELD_INTERVAL: Duration = Duration::from_millis(5);
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static STACK_BASE: Cell<usize> = const { Cell::new(0) };
}

#[inline(never)]
fn stack_position() -> usize {
    let marker = 0u8;
    std::hint::black_box(&raw const marker).addr()
}

/// The event's sequence number, the node and the stream.
type Offer = Reverse<(u64, u32, u32)>;

pub(super) struct Workers {
    pub pool: rayon::ThreadPool,
    pub threads: usize,
    pub handles: Mutex<Vec<JoinHandle<()>>>,
    /// Completions and admissions, which come before all else.
    inbox: (Sender<Task>, Receiver<Task>),
    /// Offered nodes: the oldest event's first, and of those the most urgent.
    offers: CachePadded<Mutex<BinaryHeap<Offer>>>,
    offered: CachePadded<AtomicUsize>,
    idle_streams: SegQueue<u32>,
    /// Runners that are spawned or running, and those of them that have no task.
    active: CachePadded<AtomicUsize>,
    spinning: CachePadded<AtomicUsize>,
    /// How deep in its thread's stack a runner starts when the thread has nothing else under way.
    top_level: AtomicUsize,
    pub beats: Vec<CachePadded<Beat>>,
}

/// What a runner keeps from task to task.
pub(super) struct Runner<'a> {
    pub thread: usize,
    pub beat: &'a Beat,
    pub ready: ReadySet,
    last_poll: Instant,
    last_yield: Instant,
}

impl Workers {
    pub fn new(threads: usize) -> Result<Self> {
        let mut handles = Vec::new();
        let spawn = |thread: rayon::ThreadBuilder| {
            let builder = std::thread::Builder::new()
                .name(format!("worker-{}", thread.index()))
                .stack_size(STACK_BYTES);
            let work = || {
                STACK_BASE.set(stack_position());
                thread.run();
            };
            builder.spawn(work).map(|handle| handles.push(handle))
        };
        // Without a handler, a panic in a job that a module has spawned would abort the process.
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .panic_handler(drop)
            .spawn_handler(spawn)
            .build();
        Ok(Self {
            pool: pool.context(|| format!("cannot start {threads} threads"))?,
            threads,
            handles: Mutex::new(handles),
            inbox: crossbeam_channel::unbounded(),
            offers: CachePadded::default(),
            offered: CachePadded::default(),
            idle_streams: SegQueue::new(),
            active: CachePadded::default(),
            spinning: CachePadded::default(),
            top_level: usize::MAX.into(),
            beats: (0..threads).map(|_| CachePadded::default()).collect(),
        })
    }

    pub fn has_mail(&self) -> bool {
        !self.inbox.1.is_empty()
    }

    pub fn has_work(&self) -> bool {
        self.offered.load(Relaxed) > 0 || self.has_mail() || !self.idle_streams.is_empty()
    }

    /// Whether every other thread would find a task, should it finish the one that it has.
    pub fn has_work_for_all(&self) -> bool {
        self.offered.load(Relaxed) + self.idle_streams.len() + 1 >= self.threads
    }

    pub fn spinning(&self) -> usize {
        self.spinning.load(Relaxed)
    }

    pub fn has_free_thread(&self) -> bool {
        self.active.load(Relaxed) < self.threads
    }

    pub fn all_idle(&self) -> bool {
        self.spinning() >= self.active.load(Relaxed) && !self.has_work()
    }

    fn activate(&self) -> bool {
        self.active
            .fetch_update(SeqCst, SeqCst, |active| (active < self.threads).then_some(active + 1))
            .is_ok()
    }

    fn take_urgent(&self) -> Option<Task> {
        if self.has_mail()
            && let Ok(task) = self.inbox.1.try_recv()
        {
            return Some(task);
        }
        let mut offers = (self.offered.load(Relaxed) > 0).then(|| self.offers.lock())?;
        let Reverse((_, node, stream)) = offers.pop()?;
        self.offered.store(offers.len(), Relaxed);
        Some(Task::Node { stream, node })
    }

    /// While a module waits in `join` or `par_iter`, rayon runs other jobs on its stack. A runner
    /// there would hold that module up, and could deadlock on a lock that it holds. rayon does not
    /// tell, but the stack does: the first runner has nothing under it, and any deeper one has.
    fn is_nested(&self, position: usize) -> bool {
        let depth = STACK_BASE.get().abs_diff(position);
        depth > self.top_level.fetch_min(depth, Relaxed).saturating_add(128)
    }
}

impl Engine {
    pub fn post(&self, task: Task) {
        self.post_all([task]);
    }

    pub fn post_all(&self, tasks: impl IntoIterator<Item = Task>) {
        let mut count = 0;
        for task in tasks {
            // The receiver lives as long as the sender.
            let _ = self.workers.inbox.0.send(task);
            count += 1;
        }
        self.notify(count);
    }

    /// Queues streams behind all work of the events in flight.
    pub fn post_idle(&self, streams: impl IntoIterator<Item = u32>) {
        let mut count = 0;
        for stream in streams {
            self.workers.idle_streams.push(stream);
            count += 1;
        }
        self.notify(count);
    }

    /// Offers all of `ready`, each of which must hold the event already.
    pub fn offer(&self, sequence: u64, stream: u32, ready: &mut ReadySet) {
        let count = ready.len() as usize;
        let mut offers = self.workers.offers.lock();
        offers.extend(
            std::iter::from_fn(|| ready.pop()).map(|node| Reverse((sequence, node, stream))),
        );
        self.workers.offered.store(offers.len(), Relaxed);
        drop(offers);
        self.notify(count);
    }

    /// Sees to it that runners will look for `tasks` new tasks.
    pub fn notify(&self, tasks: usize) {
        fence(SeqCst);
        for _ in self.workers.spinning()..tasks {
            if !self.workers.activate() {
                return;
            }
            let Some(engine) = self.me.upgrade() else { return };
            self.workers.pool.spawn(move || {
                if let Err(error) = Error::catch_panic(|| engine.run_tasks()) {
                    engine.abandon(error.context("internal error in the scheduler"));
                }
            });
        }
    }

    #[inline(never)]
    fn run_tasks(&self) {
        let workers = &self.workers;
        if workers.is_nested(stack_position()) {
            workers.active.fetch_sub(1, SeqCst);
            return self.wake_monitor();
        }
        let (thread, now) = (workers.pool.current_thread_index().unwrap_or(0), Instant::now());
        let ready = ReadySet::new(self.plan.nodes.len());
        let runner = &mut Runner {
            thread,
            beat: &workers.beats[thread],
            ready,
            last_poll: now,
            last_yield: now,
        };
        loop {
            while let Some(task) = self.next_task(runner).or_else(|| self.spin()) {
                self.perform(task, runner);
                runner.beat.rest();
            }
            workers.active.fetch_sub(1, SeqCst);
            fence(SeqCst);
            if !workers.has_work() || !workers.activate() {
                break;
            }
        }
        if self.flights.needs_watching() {
            self.wake_monitor();
        }
    }

    fn next_task(&self, runner: &mut Runner<'_>) -> Option<Task> {
        let idle_stream = || self.workers.idle_streams.pop().map(Task::Start);
        self.workers
            .take_urgent()
            .or_else(|| self.do_chores(runner, Instant::now()))
            .or_else(idle_stream)
    }

    /// What a runner that never goes idle must still do now and then.
    fn do_chores(&self, runner: &mut Runner<'_>, now: Instant) -> Option<Task> {
        if now - runner.last_yield >= YIELD_INTERVAL {
            runner.last_yield = now;
            while rayon::yield_local() == Some(rayon::Yield::Executed) {}
        }
        if !self.flights.needs_watching() || now - runner.last_poll < POLL_INTERVAL {
            return None;
        }
        let found = self.poll(2);
        if found.is_none() {
            runner.last_poll = now;
        }
        found
    }

    /// Between two events of a stream: whether the runner should turn to other work first.
    ///
    /// If the last event `changed_hands`, the next will probably give the runner up too, so only
    /// the nodes of older events come first.
    pub fn should_yield(&self, runner: &mut Runner<'_>, now: Instant, changed_hands: bool) -> bool {
        let workers = &self.workers;
        let pressing = workers.offered.load(Relaxed) > 0 || !changed_hands && workers.has_mail();
        pressing && workers.spinning() == 0
            || !changed_hands && self.do_chores(runner, now).map(|task| self.post(task)).is_some()
    }

    fn spin(&self) -> Option<Task> {
        let workers = &self.workers;
        workers.spinning.fetch_add(1, SeqCst);
        let since = Instant::now();
        let found = loop {
            let idle_stream = || workers.idle_streams.pop().map(Task::Start);
            let found = workers.take_urgent().or_else(idle_stream).or_else(|| self.poll(1));
            let waited = since.elapsed();
            if found.is_some() || waited > SPIN && !self.keeps_polling(waited) {
                break found;
            }
            if waited > 4 * SPIN {
                std::thread::yield_now();
            }
            (0..4).for_each(|_| std::hint::spin_loop());
        };
        workers.spinning.fetch_sub(1, SeqCst);
        fence(SeqCst);
        // Others may have counted on this runner for their tasks.
        if found.is_some() && workers.has_work() {
            self.notify(1);
        }
        found
    }
}
