//! A limit on how many are inside at once, where the others queue instead of blocking.

use std::collections::VecDeque;

use crate::sync::Mutex;

/// The lock is held only to count, and it orders each holder of a place after the one before.
pub(super) struct Gate<T>(Mutex<(usize, VecDeque<T>)>);

impl<T> Gate<T> {
    pub fn new(places: usize) -> Self {
        Self(Mutex::new((places, VecDeque::new())))
    }

    /// Takes a place, or else queues `waiter()`.
    pub fn enter(&self, waiter: impl FnOnce() -> T) -> bool {
        let (free, queue) = &mut *self.0.lock();
        let entered = *free > 0;
        if entered {
            *free -= 1
        } else {
            queue.push_back(waiter())
        }
        entered
    }

    /// Gives the place up, or to the first waiter, which the caller must then get to run.
    #[must_use]
    pub fn leave(&self) -> Option<T> {
        let (free, queue) = &mut *self.0.lock();
        let next = queue.pop_front();
        *free += usize::from(next.is_none());
        next
    }
}
