//! No task stays queued while a thread sleeps, and no stream stays queued while the reader is free.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use loom::thread::JoinHandle;

use crate::reader_lock::ReaderLock;
use crate::sleep::{Sleep, Work};
use crate::sync::SegQueue;
use crate::{Plain, fork};

/// Tries every order in which threads are interrupted at most so many times.
fn model(interruptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(interruptions);
    builder.check(body);
}

/// The standard library's locks and atomics are invisible to loom, so the bookkeeping orders nothing.
struct Pool {
    sleep: Sleep,
    tasks: SegQueue<()>,
    /// A task keeps its thread for good, as one does that waits for another task.
    tasks_never_end: bool,
    started: AtomicUsize,
    runners: Mutex<Vec<Started>>,
    performed: Mutex<usize>,
}

struct Runner(Arc<Pool>);

/// Unwinds a runner out of the protocol, with the counts left as they are while it is in a task.
struct Stuck;

impl Work for Runner {
    type Task = ();

    fn take(&mut self) -> Option<()> {
        self.0.tasks.pop()
    }

    fn search(&mut self) -> Option<()> {
        self.0.tasks.pop()
    }

    fn perform(&mut self, (): ()) {
        *self.0.performed.lock().unwrap() += 1;
        if self.0.tasks_never_end {
            resume_unwind(Box::new(Stuck));
        }
    }

    fn queued(&self) -> usize {
        self.0.tasks.len()
    }

    fn start_runner(&self) {
        let runner = Runner(self.0.clone());
        // loom has four threads besides the first. Later runners start late, on the first.
        let started = match self.0.started.fetch_add(1, Relaxed) {
            ..4 => Started::Thread(loom::thread::spawn(|| runner.run())),
            _ => Started::Late(runner),
        };
        self.0.runners.lock().unwrap().push(started);
    }
}

impl Runner {
    fn run(mut self) {
        let pool = self.0.clone();
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| pool.sleep.run(&mut self))) {
            assert!(panic.is::<Stuck>());
        }
    }
}

enum Started {
    Thread(JoinHandle<()>),
    Late(Runner),
}

/// Starts one runner with nothing to do, and posts tasks one by one while it goes to sleep. Returns how
/// many have been started once every runner has stopped or is stuck.
fn post(threads: usize, tasks: usize, tasks_never_end: bool) -> usize {
    let (started, runners, performed) = Default::default();
    let (sleep, queue) = (Sleep::new(threads), SegQueue::new());
    let pool = Arc::new(Pool { sleep, tasks: queue, tasks_never_end, started, runners, performed });
    let notify = || pool.sleep.notify(1, || Runner(pool.clone()).start_runner());
    notify();
    for _ in 0..tasks {
        pool.tasks.push(());
        notify();
    }
    let next = || pool.runners.lock().unwrap().pop();
    while let Some(runner) = next() {
        match runner {
            Started::Thread(thread) => thread.join().unwrap(),
            Started::Late(runner) => runner.run(),
        }
    }
    *pool.performed.lock().unwrap()
}

#[test]
fn a_task_is_performed_though_the_only_runner_is_going_to_sleep() {
    model(3, || assert_eq!(post(1, 2, false), 2));
}

#[test]
fn every_task_gets_a_thread_though_all_were_left_to_one_searching_runner() {
    model(2, || assert_eq!(post(2, 2, true), 2));
    model(1, || assert_eq!(post(3, 3, true), 3));
}

/// Each stream wants to read once. Whoever is told to wake a stream runs it.
fn read_once_each(streams: usize) {
    let state = Arc::new((ReaderLock::new(()), Plain::default(), Mutex::new(Vec::new())));
    fork(&state, streams, |(lock, reader, have_read), own| {
        let mut next = Some(own as u32);
        while let Some(stream) = next {
            let read = |(): &mut ()| {
                reader.bump();
                have_read.lock().unwrap().push(stream);
            };
            next = lock.try_with(read, || stream).1;
        }
    });
    let mut have_read = state.2.lock().unwrap().clone();
    have_read.sort_unstable();
    assert_eq!(have_read, Vec::from_iter(0..streams as u32));
}

#[test]
fn every_stream_that_finds_the_reader_busy_is_woken() {
    model(5, || read_once_each(2));
    model(2, || read_once_each(3));
}
