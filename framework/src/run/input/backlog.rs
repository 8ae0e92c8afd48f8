//! The events that one stream has read ahead. loom checks this file.
//!
//! Its stream adds them while it holds the reader, for which other streams may be waiting. So that
//! takes no lock and no atomic instruction, and still anyone can take them away at any moment.
//!
//! 1. Only the *owner*, who has the stream, fills a slot, and then raises `filled` past it.
//! 2. Whoever raises `taken` past a filled slot empties it. All but the owner hold the lock for that.
//! 3. The counts go back to zero only under the lock, by the owner, so no slot is in use then.

use crate::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{AtomicUsize, Mutex, UnsafeCell};

/// Fills a place that is empty. An assignment would build the value elsewhere and copy it, in case the
/// old one's destructor panics, and such copies are much of a tiny event's time.
#[inline(always)]
pub fn put<T>(place: &mut Option<T>, value: Option<T>) {
    debug_assert!(place.is_none());
    std::mem::forget(std::mem::replace(place, value));
}

pub struct Backlog<T, L> {
    /// Replaced only as in rule 3.
    slots: UnsafeCell<Box<[UnsafeCell<Option<T>>]>>,
    filled: AtomicUsize,
    taken: AtomicUsize,
    locked: Mutex<Locked<L>>,
}

struct Locked<L> {
    /// The luminosity block that all its events are in. An empty backlog must not keep it open, unless
    /// it `is_filling`.
    lumi: Option<L>,
    is_filling: bool,
    /// What `taken` was at the supervisor's last look.
    last_seen: Option<usize>,
}

// SAFETY: the rules above give each slot to one thread at a time.
unsafe impl<T: Send, L: Send> Sync for Backlog<T, L> {}

impl<T, L: Clone> Backlog<T, L> {
    pub fn new() -> Self {
        Self {
            slots: UnsafeCell::new(Box::default()),
            filled: AtomicUsize::new(0),
            taken: AtomicUsize::new(0),
            locked: Mutex::new(Locked { lumi: None, is_filling: false, last_seen: None }),
        }
    }

    /// Makes an empty backlog ready for up to `most` events of one block.
    ///
    /// # Safety
    /// The caller is the owner.
    pub unsafe fn begin_filling(&self, lumi: L, most: usize) {
        let mut locked = self.locked.lock();
        assert_eq!(self.taken.load(Relaxed), self.filled.load(Relaxed), "events would be lost");
        self.slots.with_mut(|slots| {
            // SAFETY: by rule 3, nobody else is looking at the slots.
            let slots = unsafe { &mut *slots };
            if slots.len() < most {
                *slots = (0..most.next_power_of_two()).map(|_| UnsafeCell::new(None)).collect();
            }
        });
        self.taken.store(0, Relaxed);
        self.filled.store(0, Relaxed);
        *locked = Locked { lumi: Some(lumi), is_filling: true, last_seen: None };
    }

    /// Has `fill` put an event in an empty slot, where it is not moved until it is taken. Returns
    /// whether it did, and all that were added since `begin_filling` are still there.
    ///
    /// # Safety
    /// The caller is the owner, and `fill` does not act as such.
    #[inline(always)]
    pub unsafe fn push(&self, fill: impl FnOnce(&mut Option<T>)) -> bool {
        let at = self.filled.load(Relaxed);
        let fill = |slot: &mut Option<T>| {
            fill(slot);
            slot.is_some()
        };
        // SAFETY: the slot is the owner's by rule 1.
        if !unsafe { self.with_slot(at, fill) } {
            return false;
        }
        self.filled.store(at + 1, Release);
        self.taken.load(Relaxed) == 0
    }

    pub fn end_filling(&self) {
        self.locked.lock().is_filling = false;
    }

    /// The block of the events that it has now, if that `is_wanted`.
    pub fn lumi(&self, is_wanted: impl FnOnce(&L) -> bool) -> Option<L> {
        self.locked.lock().lumi.as_ref().filter(|lumi| is_wanted(lumi)).cloned()
    }

    /// Moves the next event to `into`, which is empty, and returns whether more follow. If there is
    /// none, whatever `take_all` has begun to do with the others is done.
    ///
    /// # Safety
    /// The caller is the owner.
    #[inline(always)]
    pub unsafe fn pop(&self, into: &mut Option<T>) -> Option<bool> {
        let filled = self.filled.load(Relaxed);
        let at = self.taken.fetch_update(Relaxed, Relaxed, |at| (at < filled).then_some(at + 1));
        let has_more = at.is_ok_and(|at| at + 1 < filled);
        if !has_more {
            self.leave_lumi();
        }
        // SAFETY: the slot is the caller's by rule 2.
        unsafe { self.with_slot(at.ok()?, |slot| put(into, slot.take())) };
        Some(has_more)
    }

    #[inline(never)]
    fn leave_lumi(&self) {
        let _dropped_after_unlocking = self.locked.lock().lumi.take();
    }

    /// Gives `take` the events that it has, if there are any. With `only_if_stuck`, that is only if the
    /// same one was first at the last such call.
    pub fn take_all(
        &self,
        only_if_stuck: bool,
        take: impl FnOnce(&mut dyn Iterator<Item = T>, &L),
    ) {
        let locked = &mut *self.locked.lock();
        let Some(lumi) = &locked.lumi else { return };
        let end = self.filled.load(Acquire);
        if only_if_stuck {
            let first = Some(self.taken.load(Relaxed)).filter(|&first| first < end);
            if std::mem::replace(&mut locked.last_seen, first) != first {
                return;
            }
        }
        let start = self.taken.fetch_max(end, Relaxed);
        if start < end {
            // SAFETY: the slots are the caller's by rule 2.
            let empty = |at| unsafe { self.with_slot(at, Option::take) };
            take(&mut (start..end).filter_map(empty), lumi);
        }
        if !locked.is_filling {
            locked.lumi = None;
        }
    }

    /// # Safety
    /// The slot is the caller's, who is the owner or holds the lock.
    #[inline(always)]
    unsafe fn with_slot<R>(&self, at: usize, work: impl FnOnce(&mut Option<T>) -> R) -> R {
        // SAFETY: the slots are replaced only by the owner, under the lock.
        let slot = self.slots.with(|slots| &unsafe { &*slots }[at]);
        // SAFETY: the caller vouches that nobody else touches this one.
        slot.with_mut(|slot| work(unsafe { &mut *slot }))
    }
}
