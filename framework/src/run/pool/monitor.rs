//! The thread that looks around when all workers are asleep or busy.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::Thread;
use std::time::{Duration, Instant};

/// It sleeps for a sixteenth of the time since it was last woken, within these bounds.
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Monitor {
    thread: OnceLock<Thread>,
    /// It has been woken at least once, and looks at intervals from then on.
    is_ticking: AtomicBool,
    was_woken: AtomicBool,
    is_closed: AtomicBool,
}

impl Monitor {
    /// Names the thread that calls [`run`](Self::run). This comes before any task.
    pub fn attach(&self, thread: &Thread) {
        self.thread.get_or_init(|| thread.clone());
    }

    /// Calls `look` now and then, at most `patience` apart once it ticks, until it is closed.
    pub fn run(&self, patience: impl Fn() -> Duration, mut look: impl FnMut()) {
        let mut since = Instant::now();
        while !self.is_closed() {
            if self.was_woken.swap(false, Relaxed) {
                since = Instant::now();
            }
            if self.is_ticking.load(Relaxed) {
                let longest = LONGEST_NAP.min(patience());
                std::thread::park_timeout((since.elapsed() / 16).min(longest).max(SHORTEST_NAP));
            } else {
                std::thread::park();
            }
            look();
        }
    }

    /// Has it look soon, and then at growing intervals.
    pub fn wake(&self) {
        self.is_ticking.store(true, Relaxed);
        self.was_woken.store(true, Relaxed);
        self.unpark();
    }

    /// Has it look sooner or later. Once it ticks, this costs no system call.
    pub fn keep_ticking(&self) {
        if !self.is_ticking.load(Relaxed) {
            self.wake();
        }
    }

    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
        self.unpark();
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    fn unpark(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }
}
