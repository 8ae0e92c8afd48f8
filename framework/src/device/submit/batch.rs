//! Gathering the submissions of several events that can share their launches.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::Work;

const NEVER: u64 = u64::MAX;

struct Group<T> {
    /// Comparing whole shapes under the lock would make it the limit.
    digest: u64,
    deadline: u64,
    members: Vec<T>,
}

/// Part-filled batches, one for each shape. `T` is a submission with whatever waits for it.
pub(crate) struct Batcher<T> {
    size: AtomicUsize,
    patience: Duration,
    epoch: Instant,
    /// The oldest is first.
    groups: CachePadded<Mutex<Vec<Group<T>>>>,
    /// The deadline of the oldest group, in nanoseconds from `epoch`. It spares pollers the lock.
    deadline: CachePadded<AtomicU64>,
}

impl<T: AsRef<Work>> Batcher<T> {
    pub fn new(size: usize, patience: Duration) -> Self {
        let (groups, deadline) = (CachePadded::default(), AtomicU64::new(NEVER).into());
        Self { size: size.into(), patience, epoch: Instant::now(), groups, deadline }
    }

    pub fn size(&self) -> usize {
        self.size.load(Relaxed)
    }

    /// A part-filled batch that is too large for the new size goes with its next member.
    pub fn resize(&self, size: usize) {
        self.size.store(size, Relaxed);
    }

    /// Returns the batch that this fills. Shapes with equal digests can still differ.
    pub fn add(&self, member: T) -> Option<Vec<T>> {
        let (digest, size) = (member.as_ref().steps.digest(), self.size());
        let mut groups = self.groups.lock();
        let index = groups.iter().position(|group| group.digest == digest).unwrap_or_else(|| {
            let deadline = (self.epoch.elapsed() + self.patience).as_nanos() as u64;
            groups.push(Group { digest, deadline, members: Vec::with_capacity(size) });
            self.deadline.store(groups[0].deadline, Relaxed);
            groups.len() - 1
        });
        groups[index].members.push(member);
        (groups[index].members.len() >= size).then(|| self.remove(&mut groups, index))
    }

    fn remove(&self, groups: &mut Vec<Group<T>>, index: usize) -> Vec<T> {
        let group = groups.remove(index);
        self.deadline.store(groups.first().map_or(NEVER, |next| next.deadline), Relaxed);
        group.members
    }

    pub fn is_waiting(&self) -> bool {
        self.deadline.load(Relaxed) != NEVER
    }

    /// The oldest batch, if it has waited long enough or `hurry` is set.
    pub fn overdue(&self, hurry: bool) -> Option<Vec<T>> {
        let now = if hurry { NEVER - 1 } else { self.epoch.elapsed().as_nanos() as u64 };
        let mut groups = (self.deadline.load(Relaxed) <= now).then(|| self.groups.try_lock())??;
        (groups.first()?.deadline <= now).then(|| self.remove(&mut groups, 0))
    }
}
