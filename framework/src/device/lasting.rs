//! Device memory that outlives events: that of hooks and conditions.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::Mutex;

use super::pool::Memory;
use super::stream_pool::OwnedRegion;
use super::turn::{Ending, Recorder, Turn, never_written};
use crate::backend::{Fence, Space};
use crate::error::Result;

pub(super) struct Lasting {
    pub owned: OwnedRegion,
    /// A condition: only its upload writes it.
    pub constant: bool,
    written_by_events: AtomicBool,
    /// Recorded after each submission that needs it, and awaited by the next.
    pub last_use: Mutex<Option<Fence>>,
    /// The recordings that use it and whose turns may still be open, each with whether it writes.
    users: Mutex<Vec<(Arc<Turn>, bool)>>,
    /// It is read-only and its last write has run, so readers can leave `users` alone.
    is_final: AtomicBool,
    /// Read and written under the lock of `users`, so that no write is listed behind a reader's back.
    is_read_only: AtomicBool,
}

impl Lasting {
    pub fn new(memory: &Arc<Memory>, bytes: u64, constant: bool) -> Result<Self> {
        memory.check_limit(0, memory.region_size(Space::Device, bytes)?)?;
        let owned = OwnedRegion::new(memory, Space::Device, bytes)?;
        memory.lasting.fetch_add(owned.region.bytes, Relaxed);
        Ok(Self {
            owned,
            constant,
            written_by_events: false.into(),
            last_use: Mutex::new(None),
            users: Mutex::default(),
            is_final: false.into(),
            is_read_only: false.into(),
        })
    }

    /// Whether a recording made now has to take turns with others at `last_use`.
    pub fn needs_fence(&self, shared: bool) -> bool {
        !self.constant && (!shared || self.written_by_events.load(Relaxed))
    }

    #[inline]
    pub fn is_final(&self) -> bool {
        self.is_final.load(Acquire)
    }

    /// Forgets the turns that have ended, so that only those open now count as its last writes.
    pub fn make_read_only(&self) {
        let mut users = self.users.lock();
        self.is_read_only.store(true, Relaxed);
        users.retain(|(turn, _)| turn.ending().is_none());
    }

    /// Notes a use by `turn` of memory that can still be written, after those that it conflicts
    /// with. `is_ordered` tells the recorders whose commands come first in any case.
    pub fn take_turn(
        &self,
        turn: &Arc<Turn>,
        write: bool,
        is_ordered: impl Fn(Recorder) -> bool,
    ) -> Result {
        let mut users = self.users.lock();
        crate::ensure!(
            !write || !self.is_read_only.load(Relaxed),
            "a buffer was shared by another thread while a write to it was being recorded"
        );
        if write && matches!(turn.recorder, Recorder::Event { .. }) {
            self.written_by_events.store(true, Relaxed);
        }
        users.retain(|(other, _)| other.ending().is_none());
        let mut is_listed = false;
        for (other, wrote) in users.iter_mut() {
            if Arc::ptr_eq(other, turn) {
                (*wrote, is_listed) = (*wrote || write, true);
            } else if (*wrote || write) && !is_ordered(other.recorder) && can_wait(turn, other) {
                // Where it cannot follow, `last_use` still keeps the two apart.
                turn.follow(other, false);
            }
        }
        if !is_listed {
            users.push((turn.clone(), write));
        }
        Ok(())
    }

    /// Like [`take_turn`](Self::take_turn), for a read of memory that is read-only.
    pub fn read_after_last_writes(
        &self,
        turn: &Arc<Turn>,
        is_ordered: impl Fn(Recorder) -> bool,
    ) -> Result {
        let mut users = self.users.lock();
        self.is_read_only.store(true, Relaxed);
        users.retain(|(other, wrote)| *wrote && other.ending() != Some(Ending::Ran));
        self.is_final.store(users.is_empty(), Release);
        for (other, _) in users.iter() {
            if other.ending() == Some(Ending::Dropped) {
                return Err(never_written());
            }
            let comes_first = Arc::ptr_eq(other, turn) || is_ordered(other.recorder);
            crate::ensure!(
                comes_first || can_wait(turn, other) && turn.follow(other, true),
                "it reads a shared buffer whose contents are recorded but not written yet, and it \
                 cannot wait for them here; fill a buffer that several streams read in a hook"
            );
        }
        Ok(())
    }
}

/// An event waits in a queue, and so can wait for anyone. A hook holds its thread, which an event
/// or a condition may need in order to get on, so it waits only for other hooks.
fn can_wait(turn: &Turn, other: &Turn) -> bool {
    matches!(
        (turn.recorder, other.recorder),
        (Recorder::Event { .. }, _) | (Recorder::Hook, Recorder::Hook)
    )
}

impl Drop for Lasting {
    fn drop(&mut self) {
        let memory = self.owned.memory();
        memory.lasting.fetch_sub(self.owned.region.bytes, Relaxed);
        memory.spare_fences.lock().extend(self.last_use.get_mut().take());
    }
}
