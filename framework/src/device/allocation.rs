//! Who owns device memory, and when it may be used again.
//!
//! 1. An event's [`Arena`] owns every region allocated for it, whatever becomes of the handles. The
//!    regions go back to the pool only after the event's last fence.
//! 2. A handle is refused outside its event, so a stale one is never dereferenced.
//! 3. When the last handle is dropped, the region may serve the same event again, but only a module
//!    whose commands are certain to run after all of the region's users.
//! 4. Memory from a hook or a condition belongs to its handles, and work in flight holds one.
//!    Its users take turns: see turn.rs.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};

use super::handle::Target;
use super::lasting::Lasting;
use super::pool::Region;
use super::stream_pool::StreamPool;
use super::{Device, Recording};
use crate::backend::Space;
use crate::error::Result;
use crate::id::{EventId, Identity};

/// Recordings drift between streams and threads, so each keeps only so many.
const MOST_SPARE_RECORDINGS: usize = 16;

/// Module indices.
pub(super) type Users = SmallVec<[u32; 4]>;

pub(crate) struct Allocation {
    pub(super) address: u64,
    pub(super) bytes: u64,
    pub(super) owner: Arc<Identity>,
    /// The stamp of the event, hook call or upload that made it.
    pub(super) stamp: u64,
    pub(super) home: Home,
    /// Several handles exist, so none may write.
    pub(super) shared: AtomicBool,
    /// Commands that declare nothing may use it, so its region serves nothing else in this event.
    pub(super) is_exposed: AtomicBool,
    /// Whether `links` has targets. It spares most commands the lock.
    pub(super) has_targets: AtomicBool,
    pub(super) links: Mutex<Links>,
}

#[derive(Default)]
pub(super) struct Links {
    /// The modules other than the owner whose commands use it.
    pub readers: Users,
    /// What its first handle has retained.
    pub targets: Vec<Target>,
}

pub(super) enum Home {
    /// An empty buffer has no region.
    Event {
        arena: Arc<Arena>,
        region: Option<Region>,
        event: EventId,
    },
    Lasting(Lasting),
}

impl Allocation {
    pub(super) fn make_read_only(&self) {
        if !self.shared.swap(true, Relaxed)
            && let Some(lasting) = self.lasting()
        {
            lasting.make_read_only();
        }
    }

    pub(super) fn lasting(&self) -> Option<&Lasting> {
        match &self.home {
            Home::Event { .. } => None,
            Home::Lasting(lasting) => Some(lasting),
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Home::Event { arena, region: Some(region), .. } = &self.home
            && !*self.is_exposed.get_mut()
        {
            let mut users: Users = smallvec![self.owner.module];
            users.append(&mut self.links.get_mut().readers);
            let mut state = arena.state.lock();
            if state.stamp == self.stamp {
                state.idle.push((*region, users));
            }
        }
    }
}

/// The device memory of the event that a stream is carrying.
pub(crate) struct Arena {
    pub(super) stream: u32,
    pub(super) pool: Arc<StreamPool>,
    state: Mutex<ArenaState>,
}

#[derive(Default)]
struct ArenaState {
    stamp: u64,
    regions: Vec<Region>,
    bytes: u64,
    /// The regions that have no handle left.
    idle: Vec<(Region, Users)>,
    kept: Vec<Box<dyn Any + Send>>,
    #[expect(clippy::vec_box, reason = "recordings travel as boxes")]
    spare_recordings: Vec<Box<Recording>>,
}

impl Arena {
    pub fn new(device: &Device, stream: u32) -> Self {
        // Under a limit no stream may hoard, and a checking driver finds more when memory changes hands.
        let keeps = device.memory.is_plain() && !device.can.checks_accesses;
        Self { stream, pool: StreamPool::new(&device.memory, keeps), state: Mutex::default() }
    }

    /// `settled` says whether a module's commands so far will run before the caller's next one.
    pub(super) fn take(
        &self,
        stamp: u64,
        bytes: u64,
        settled: impl Fn(u32) -> bool,
    ) -> Result<Region> {
        let memory = &*self.pool.memory;
        let size = memory.region_size(Space::Device, bytes)?;
        let mut state = self.state.lock();
        state.stamp = stamp;
        let reusable = |(region, users): &(Region, Users)| {
            (size..=2 * size).contains(&region.bytes) && users.iter().all(|&user| settled(user))
        };
        if let Some(index) = state.idle.iter().rposition(reusable) {
            return Ok(state.idle.swap_remove(index).0);
        }
        memory.check_limit(state.bytes, size)?;
        let region = self.pool.take(Space::Device, bytes)?;
        state.regions.push(region);
        state.bytes += size;
        Ok(region)
    }

    pub(super) fn take_pinned(&self, bytes: u64) -> Result<Region> {
        let region = self.pool.take(Space::Pinned, bytes)?;
        self.state.lock().regions.push(region);
        Ok(region)
    }

    /// Like [`take`](Self::take), for a region that is no longer the event's.
    pub(super) fn lend(
        &self,
        stamp: u64,
        bytes: u64,
        settled: impl Fn(u32) -> bool,
    ) -> Result<Region> {
        let region = self.take(stamp, bytes, settled)?;
        let mut state = self.state.lock();
        state.regions.retain(|it| it.address != region.address);
        state.bytes = state.bytes.saturating_sub(region.bytes);
        Ok(region)
    }

    /// Makes a region the event's, and free for whatever comes after the commands of its `user`.
    pub(super) fn take_back(&self, stamp: u64, region: Region, user: u32) {
        let mut state = self.state.lock();
        state.stamp = stamp;
        state.regions.push(region);
        state.bytes += region.bytes;
        state.idle.push((region, smallvec![user]));
    }

    /// The value is dropped once the event's last fence has passed.
    pub(super) fn keep(&self, value: Box<dyn Any + Send>) {
        self.state.lock().kept.push(value);
    }

    /// Ends the event's allocations. Handles that are left over own nothing from here on.
    pub fn close(&self) -> EventMemory {
        let mut state = self.state.lock();
        state.stamp = 0;
        state.idle.clear();
        EventMemory {
            bytes: std::mem::take(&mut state.bytes),
            regions: state.regions.drain(..).collect(),
            kept: std::mem::take(&mut state.kept),
        }
    }

    /// Its stream is going to rest.
    pub fn give_up_spare_memory(&self) {
        self.pool.give_up();
    }

    pub(super) fn recording(&self) -> Box<Recording> {
        Recording::take_spare()
            .or_else(|| self.state.lock().spare_recordings.pop())
            .unwrap_or_default()
    }

    /// Takes back a recording whose commands have run or never will.
    pub fn recycle(&self, mut recording: Box<Recording>) {
        recording.clear();
        let spares = &mut self.state.lock().spare_recordings;
        spares.extend((spares.len() < MOST_SPARE_RECORDINGS).then_some(recording));
    }
}

/// The regions of an event whose host work has ended.
#[derive(Default)]
#[must_use]
pub(crate) struct EventMemory {
    regions: SmallVec<[Region; 4]>,
    kept: Vec<Box<dyn Any + Send>>,
    pub bytes: u64,
}

impl EventMemory {
    /// Drops what modules have kept for the device's sake. A value may refer to earlier ones, and to
    /// the regions, so the last goes first.
    pub fn drop_kept(&mut self) {
        self.kept.drain(..).rev().for_each(drop);
    }

    /// # Safety
    /// All of the event's submissions have ended, and the regions came from `arena`.
    pub unsafe fn release(&mut self, arena: &Arena) {
        // SAFETY: the device is done with the regions, and their handles are refused from now on.
        unsafe { arena.pool.give(self.regions.drain(..)) };
    }
}
