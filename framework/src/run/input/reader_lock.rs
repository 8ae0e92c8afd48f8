//! The reader's lock, which nobody waits for. loom checks this file.
//!
//! A stream that does not get the lock joins a queue, and then looks at the lock again. The holder
//! unlocks, and then looks at the queue. Both have a sequentially consistent fence between their two
//! steps, so at least one of them sees the other's first step, and wakes a stream. That stream tries
//! the lock in turn, so the queue is emptied one by one.

use crossbeam_utils::CachePadded;

use crate::sync::Ordering::SeqCst;
use crate::sync::{LOCK_TRIES, SegQueue, TryLock, fence, spin_loop};

pub struct ReaderLock<T> {
    /// Streams that spin on the lock would take its cache line from the holder, so the reader is on others.
    reader: CachePadded<TryLock<CachePadded<T>>>,
    /// The streams that found it held.
    queued: SegQueue<u32>,
}

impl<T> ReaderLock<T> {
    pub fn new(reader: T) -> Self {
        Self { reader: CachePadded::new(TryLock::new(reader.into())), queued: SegQueue::new() }
    }

    /// Runs `work` if the lock can be had soon, and otherwise queues `waiter()`. The second value is
    /// a stream that the caller must wake, which can be the one just queued.
    #[inline]
    pub fn try_with<R>(
        &self,
        work: impl FnOnce(&mut T) -> R,
        waiter: impl FnOnce() -> u32,
    ) -> (Option<R>, Option<u32>) {
        let mut guard = self.reader.try_lock();
        for _ in 1..LOCK_TRIES {
            if guard.is_some() {
                break;
            }
            (0..8).for_each(|_| spin_loop());
            guard = self.reader.try_lock();
        }
        let result = guard.map(|mut reader| work(&mut reader));
        if result.is_none() {
            self.queued.push(waiter());
        }
        fence(SeqCst);
        let can_wake = !self.queued.is_empty() && !self.reader.is_locked();
        (result, if can_wake { self.queued.pop() } else { None })
    }

    /// A stream to wake whether the lock is held or not. A stream that was woken and gets an event
    /// without trying the lock must call this, or those behind it would stay queued.
    pub fn take_queued(&self) -> Option<u32> {
        self.queued.pop()
    }

    /// For the time before the first task and after the last, when nobody else tries the lock.
    pub fn with_sole_use<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.reader.try_lock().expect("no stream is reading"))
    }
}
