//! Counting this process's memory, which on `sim` includes the device's, and its threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::pipeline::{Log, Pipeline};

/// For what the standard library and rayon keep of threads that have ended.
const SLACK: usize = 64 << 10;

struct Counting(AtomicUsize);

#[global_allocator]
static HEAP: Counting = Counting(AtomicUsize::new(0));

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), Relaxed);
        crate::allocations::note(layout);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), Relaxed);
        crate::allocations::note(layout);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").map_or(0, Iterator::count)
}

/// Runs `work` after `warm_up`. The test must have its process to itself.
#[track_caller]
pub fn assert_no_leak(warm_up: impl FnOnce(), work: impl FnOnce()) {
    let threads_before = threads();
    warm_up();
    let bytes_before = HEAP.0.load(Relaxed);
    work();
    // The kernel lists a thread for a moment after it has been joined.
    let since = Instant::now();
    while threads() > threads_before {
        assert!(
            since.elapsed() < Duration::from_secs(10),
            "{} threads leaked",
            threads() - threads_before
        );
        std::thread::yield_now();
    }
    let leaked = HEAP.0.load(Relaxed).saturating_sub(bytes_before);
    assert!(leaked < SLACK, "{leaked} bytes leaked");
}

/// Logs the memory in use at two events.
pub fn sample_at(pipeline: &mut Pipeline, events: [u64; 2]) -> Log<usize> {
    let samples = Log::new();
    let log = samples.clone();
    pipeline.analyzer("sample", move |_| {
        let log = log.clone();
        move |event| {
            if events.contains(&event.id().event) { log.note(HEAP.0.load(Relaxed)) } else { Ok(()) }
        }
    });
    samples
}

#[track_caller]
pub fn assert_flat(samples: &Log<usize>) {
    let samples = samples.take();
    assert!(samples[1] < samples[0] + 4 * SLACK, "{samples:?}");
}
