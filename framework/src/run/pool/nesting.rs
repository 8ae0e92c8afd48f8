//! Telling whether rayon has started a job in the middle of another.
//!
//! While a module waits in `join` or `par_iter`, rayon runs other jobs on its thread, and on the
//! threads that are helping it. A runner there would hold that module up, and could deadlock on a
//! lock that it holds. rayon does not say whether a job is nested, but the job's depth in its thread's
//! stack does.
//!
//! Nothing is assumed about rayon's frames: both depths are measured once in each process. Where they
//! cannot be told apart, as under AddressSanitizer, which keeps locals off the stack, there is no
//! [`Nesting`], and threads.rs starts runners in a way that cannot nest.

use std::cell::Cell;
use std::sync::{OnceLock, mpsc};

const PROBES: usize = 8;

thread_local! {
    static STACK_BASE: Cell<usize> = const { Cell::new(0) };
}

#[inline(never)]
fn stack_position() -> usize {
    let marker = 0u8;
    std::hint::black_box(&raw const marker).addr()
}

/// The body of every thread whose jobs are measured. One copy, so that its frame has one size.
#[inline(never)]
pub(super) fn run_thread(thread: rayon::ThreadBuilder) {
    STACK_BASE.set(stack_position());
    thread.run();
}

/// Spawns `job`, and tells it its depth. Probes and runners share this one closure, and so its frame.
#[inline(never)]
pub(super) fn spawn(pool: &rayon::ThreadPool, job: Box<dyn FnOnce(usize) + Send>) {
    pool.spawn(move || job(STACK_BASE.get().abs_diff(stack_position())));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Nesting {
    /// Halfway between the depth of a job with nothing under it and that of the shallowest nested one.
    threshold: usize,
}

impl Nesting {
    pub fn measured() -> Option<Self> {
        static MEASURED: OnceLock<Option<Nesting>> = OnceLock::new();
        *MEASURED.get_or_init(|| Self::from_depths(&probe()?))
    }

    /// From pairs of a top-level and a nested depth. A real stack gives the same pair every time.
    fn from_depths(depths: &[(usize, usize)]) -> Option<Self> {
        let &(top, nested) = depths.first()?;
        let is_reliable = top < nested && depths.iter().all(|&pair| pair == (top, nested));
        is_reliable.then_some(Self { threshold: top.midpoint(nested) })
    }

    pub fn is_nested(self, depth: usize) -> bool {
        depth > self.threshold
    }
}

/// Runs jobs that do nothing but yield to a second, which is the least that can lie under a job.
fn probe() -> Option<Vec<(usize, usize)>> {
    let mut handle = None;
    let start = |thread| {
        handle = Some(std::thread::Builder::new().spawn(|| run_thread(thread))?);
        Ok(())
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).spawn_handler(start).build().ok()?;
    let measure = |_| {
        let (sender, depths) = mpsc::channel();
        let (inner_sender, (go, wait)) = (sender.clone(), mpsc::channel());
        let outer = move |depth| {
            let _ = sender.send(depth);
            let _ = wait.recv();
            rayon::yield_now();
        };
        spawn(&pool, Box::new(outer));
        let top = depths.recv().ok()?;
        spawn(&pool, Box::new(move |depth| _ = inner_sender.send(depth)));
        go.send(()).ok()?;
        let nested = depths.recv().ok()?;
        // The channel closes when the outer job has returned, so the next is not nested in it.
        let _ = depths.recv();
        Some((top, nested))
    };
    let depths = (0..PROBES).map(measure).collect();
    drop(pool);
    handle?.join().ok()?;
    depths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depths_that_vary_or_do_not_grow_are_not_trusted() {
        assert_eq!(Nesting::from_depths(&[(400, 600); 3]), Some(Nesting { threshold: 500 }));
        assert_eq!(Nesting::from_depths(&[(400, 600), (464, 664)]), None);
        assert_eq!(Nesting::from_depths(&[(400, 400); 3]), None);
    }
}
