//! The primitives under the scheduler's hand-offs. tests/proofs puts loom's in their place.

pub(crate) use std::hint::spin_loop;
pub(crate) use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering, fence};

pub(crate) use crossbeam_queue::SegQueue;
pub(crate) use parking_lot::Mutex;

/// A lock that is only ever tried, and asked whether it is held.
pub(crate) type TryLock<T> = parking_lot::Mutex<T>;

/// How often a [`TryLock`] is tried before its caller queues: for about as long as a quick read takes.
pub(crate) const LOCK_TRIES: usize = 40;

/// With the methods of loom's, which checks each access.
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline(always)]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}
