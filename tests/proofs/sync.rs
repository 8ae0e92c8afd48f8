//! framework/src/sync.rs, made of loom's primitives. Each promises no more than the real one does.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};

pub use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicBool;
pub use loom::sync::atomic::{AtomicU32, AtomicUsize, Ordering, fence};

/// Two tries cover every way through the loop.
pub const LOCK_TRIES: usize = 2;

/// loom's own would make the thread yield, and so hide the orders in which it does not.
pub fn spin_loop() {}

pub struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }
}

/// Its length is relaxed, so a thread can see it empty until something orders it after a push. Even
/// `pop` goes by that first.
pub struct SegQueue<T> {
    items: Mutex<VecDeque<T>>,
    len: AtomicUsize,
}

impl<T> SegQueue<T> {
    pub fn new() -> Self {
        Self { items: Mutex::new(VecDeque::new()), len: AtomicUsize::new(0) }
    }

    pub fn push(&self, item: T) {
        let mut items = self.items.lock();
        items.push_back(item);
        self.len.store(items.len(), Ordering::Relaxed);
    }

    pub fn pop(&self) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let mut items = self.items.lock();
        let item = items.pop_front();
        self.len.store(items.len(), Ordering::Relaxed);
        item
    }

    pub fn len(&self) -> usize {
        self.len.load(Ordering::Relaxed)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// With the orderings of parking_lot's mutex. The inner lock is never contended, and only lends the
/// value.
pub struct TryLock<T> {
    is_locked: AtomicBool,
    value: std::sync::Mutex<T>,
}

pub struct Guard<'a, T>(Option<std::sync::MutexGuard<'a, T>>, &'a AtomicBool);

impl<T> TryLock<T> {
    pub fn new(value: T) -> Self {
        Self { is_locked: AtomicBool::new(false), value: value.into() }
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.is_locked.compare_exchange(false, true, Ordering::Acquire, Ordering::Relaxed).ok()?;
        Some(Guard(Some(self.value.try_lock().unwrap()), &self.is_locked))
    }

    pub fn is_locked(&self) -> bool {
        self.is_locked.load(Ordering::Relaxed)
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().unwrap()
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().unwrap()
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.0 = None;
        self.1.swap(false, Ordering::Release);
    }
}
