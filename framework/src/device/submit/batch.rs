//! Gathering the submissions of several events that can share their launches.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Work;

/// Part-filled batches, one for each shape. `T` is a submission with whatever waits for it.
pub(crate) struct Batcher<T> {
    size: usize,
    patience: Duration,
    groups: Mutex<Vec<(Instant, Vec<T>)>>,
    /// A hint that spares idle workers the lock.
    waiting: AtomicBool,
}

impl<T: AsRef<Work>> Batcher<T> {
    pub fn new(size: usize, patience: Duration) -> Self {
        Self { size, patience, groups: Mutex::default(), waiting: AtomicBool::new(false) }
    }

    /// Returns the batch that this fills.
    pub fn add(&self, member: T) -> Option<Vec<T>> {
        let mut groups = self.groups.lock();
        let kinds = &member.as_ref().steps.kinds;
        let index = groups
            .iter()
            .position(|(_, group)| group[0].as_ref().steps.kinds == *kinds)
            .unwrap_or_else(|| {
                groups.push((Instant::now(), Vec::with_capacity(self.size)));
                groups.len() - 1
            });
        groups[index].1.push(member);
        let full = (groups[index].1.len() >= self.size).then(|| groups.remove(index).1);
        self.waiting.store(!groups.is_empty(), Relaxed);
        full
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting.load(Relaxed)
    }

    /// The oldest batch, if it has waited long enough or `hurry` is set.
    pub fn overdue(&self, hurry: bool) -> Option<Vec<T>> {
        let mut groups = self.is_waiting().then(|| self.groups.try_lock())??;
        let due =
            groups.first().is_some_and(|(since, _)| hurry || since.elapsed() >= self.patience);
        let batch = due.then(|| groups.remove(0).1);
        self.waiting.store(!groups.is_empty(), Relaxed);
        batch
    }
}
