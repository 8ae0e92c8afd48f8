//! A stream's own few free regions, in front of the pools that all streams contend for.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::pool::{Memory, Region};
use crate::backend::Space;
use crate::error::Result;

/// Only events this small come often enough for the pools' locks to matter.
const LARGEST_REGION: u64 = 2 << 20;
const MOST_BYTES: u64 = 8 << 20;
/// A region goes on to its pool once this many others have come in since it did.
const LONGEST_STAY: u64 = 256;

pub(crate) struct StreamPool {
    pub memory: Arc<Memory>,
    /// `None` keeps nothing.
    free: Option<Mutex<FreeRegions>>,
}

#[derive(Default)]
struct FreeRegions {
    /// The oldest is first. Each has the value that `arrivals` had when it came.
    regions: VecDeque<(Region, u64)>,
    bytes: u64,
    arrivals: u64,
}

impl StreamPool {
    pub fn new(memory: &Arc<Memory>, keeps_regions: bool) -> Arc<Self> {
        Arc::new(Self { memory: memory.clone(), free: keeps_regions.then(Mutex::default) })
    }

    /// As [`Memory::take`].
    pub fn take(&self, space: Space, bytes: u64) -> Result<Region> {
        let size = self.memory.region_size(space, bytes)?;
        if let Some(free) = self.free.as_ref().filter(|_| size <= LARGEST_REGION) {
            let mut free = free.lock();
            let found =
                free.regions.iter().rposition(|(it, _)| (it.space, it.bytes) == (space, size));
            if let Some((region, _)) = found.and_then(|index| free.regions.remove(index)) {
                free.bytes -= size;
                return Ok(region);
            }
        }
        self.memory.take(space, bytes)
    }

    /// # Safety
    /// As for [`Memory::give`], for each region.
    pub unsafe fn give(&self, regions: impl IntoIterator<Item = Region>) {
        let mut free = None;
        for region in regions {
            let Some(kept) = self.free.as_ref().filter(|_| region.bytes <= LARGEST_REGION) else {
                // SAFETY: the region is from this memory, and the caller is done with it.
                unsafe { self.memory.give(region) };
                continue;
            };
            let free = free.get_or_insert_with(|| kept.lock());
            free.push(region);
            while let Some(oldest) = free.pop_stale() {
                // SAFETY: it was free when it came here.
                unsafe { self.memory.give(oldest) };
            }
        }
    }

    /// Leaves what it keeps to the other streams.
    pub fn give_up(&self) {
        let Some(free) = &self.free else { return };
        let FreeRegions { regions, .. } = std::mem::take(&mut *free.lock());
        // SAFETY: each was free when it came here.
        regions.into_iter().for_each(|(region, _)| unsafe { self.memory.give(region) });
    }
}

impl FreeRegions {
    fn push(&mut self, region: Region) {
        self.arrivals += 1;
        self.bytes += region.bytes;
        self.regions.push_back((region, self.arrivals));
    }

    fn pop_stale(&mut self) -> Option<Region> {
        let &(oldest, arrived) = self.regions.front()?;
        if self.bytes <= MOST_BYTES && self.arrivals - arrived < LONGEST_STAY {
            return None;
        }
        self.regions.pop_front();
        self.bytes -= oldest.bytes;
        Some(oldest)
    }
}

impl Drop for StreamPool {
    fn drop(&mut self) {
        self.give_up();
    }
}

/// A region that goes back when its last holder lets go. Work in flight is one of the holders.
pub(crate) struct OwnedRegion {
    pub region: Region,
    pool: Arc<StreamPool>,
}

impl OwnedRegion {
    pub fn new(memory: &Arc<Memory>, space: Space, bytes: u64) -> Result<Self> {
        Self::from_pool(StreamPool::new(memory, false), space, bytes)
    }

    pub fn from_pool(pool: Arc<StreamPool>, space: Space, bytes: u64) -> Result<Self> {
        Ok(Self { region: pool.take(space, bytes)?, pool })
    }

    /// The region is from the pool's memory, and has no other owner.
    pub fn adopt(pool: Arc<StreamPool>, region: Region) -> Self {
        Self { region, pool }
    }

    pub fn memory(&self) -> &Arc<Memory> {
        &self.pool.memory
    }
}

impl Drop for OwnedRegion {
    fn drop(&mut self) {
        // SAFETY: every submission that uses the region holds it until its fence has passed.
        unsafe { self.pool.give([self.region]) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cpu::Cpu;

    #[test]
    fn it_reuses_regions_and_lets_a_rare_size_go() {
        let memory = Arc::new(Memory::new(Arc::new(Cpu::default()), None, false));
        let pool = StreamPool::new(&memory, true);
        let cycle = |bytes| {
            OwnedRegion::from_pool(pool.clone(), Space::Device, bytes).unwrap().region.address
        };
        cycle(512);
        let usual = cycle(4096);
        assert_eq!(memory.device.in_use(), 512 + 4096);
        assert!((0..LONGEST_STAY).all(|_| cycle(4000) == usual));
        assert_eq!(memory.device.in_use(), 4096);
        drop(pool);
        assert_eq!(memory.device.in_use(), 0);
    }
}
