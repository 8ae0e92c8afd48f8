//! Pools of device and pinned memory, so that no event has to allocate from the driver.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use bytesize::ByteSize;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use range_alloc::RangeAllocator;

use crate::backend::{ALIGNMENT, Driver, Fence, Space};
use crate::error::{Error, Result};

const FINE_CLASSES_FROM: u64 = 1 << 20;
const LARGEST_REGION: u64 = 1 << 40;
const SMALLEST_SLAB: u64 = 16 << 20;
const CLASSES: usize = 4 * 41;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub address: u64,
    pub bytes: u64,
    pub space: Space,
}

/// Both pools of one device.
pub(crate) struct Memory {
    pub driver: Arc<dyn Driver>,
    pub device: Pool,
    pub pinned: Pool,
    pub spilled: AtomicU64,
    /// Device bytes that outlive events.
    pub lasting: AtomicU64,
    /// Calls that can make the driver synchronize.
    pub synchronizing_calls: AtomicU64,
    /// The fences of lasting buffers that have been dropped, for new ones to use.
    pub spare_fences: Mutex<Vec<Fence>>,
    /// Every region is an allocation of its own, so that a memory checker knows its bounds.
    exact: bool,
}

pub(crate) struct Pool {
    space: Space,
    pub limit: Option<u64>,
    /// Free regions by size class. Under a limit nothing is kept here.
    classes: Vec<CachePadded<Mutex<Vec<u64>>>>,
    slabs: Mutex<Vec<RangeAllocator<u64>>>,
    in_use: CachePadded<AtomicU64>,
    pub peak: AtomicU64,
    grown: AtomicUsize,
}

impl Pool {
    fn new(space: Space, limit: Option<u64>) -> Self {
        Self {
            space,
            limit,
            classes: (0..CLASSES).map(|_| CachePadded::default()).collect(),
            slabs: Mutex::default(),
            in_use: CachePadded::default(),
            peak: AtomicU64::new(0),
            grown: AtomicUsize::new(0),
        }
    }

    pub fn in_use(&self) -> u64 {
        self.in_use.load(Relaxed)
    }

    fn cache(&self, bytes: u64) -> Option<&Mutex<Vec<u64>>> {
        self.limit.is_none().then(|| &*self.classes[class_index(bytes)])
    }
}

/// Powers of two, with quarter steps between the large ones.
fn class_size(bytes: u64) -> u64 {
    let power = bytes.max(ALIGNMENT).next_power_of_two();
    if power <= FINE_CLASSES_FROM { power } else { bytes.next_multiple_of(power / 8) }
}

fn class_index(size: u64) -> usize {
    let log = size.ilog2();
    4 * log as usize + (size >> (log - 2) & 3) as usize
}

fn class_of_index(index: usize) -> u64 {
    (4 + index as u64 % 4) << (index / 4) >> 2
}

fn give_to_slab(slabs: &mut [RangeAllocator<u64>], address: u64, bytes: u64) {
    if let Some(slab) = slabs.iter_mut().find(|slab| slab.initial_range().contains(&address)) {
        slab.free_range(address..address + bytes);
    }
}

impl Memory {
    pub fn new(driver: Arc<dyn Driver>, limit: Option<u64>, exact: bool) -> Self {
        Self {
            driver,
            device: Pool::new(Space::Device, limit),
            pinned: Pool::new(Space::Pinned, None),
            spilled: AtomicU64::new(0),
            lasting: AtomicU64::new(0),
            synchronizing_calls: AtomicU64::new(0),
            spare_fences: Mutex::default(),
            exact,
        }
    }

    /// Whether it has neither a limit nor exact allocations.
    pub fn is_plain(&self) -> bool {
        self.device.limit.is_none() && !self.exact
    }

    /// The device memory that is left, if it has a limit or the driver can tell.
    pub fn free_bytes(&self) -> Option<u64> {
        let below_limit = self.device.limit.map(|it| it.saturating_sub(self.device.in_use()));
        [self.driver.free_bytes(), below_limit].into_iter().flatten().min()
    }

    fn pool(&self, space: Space) -> &Pool {
        match space {
            Space::Device => &self.device,
            Space::Pinned => &self.pinned,
        }
    }

    /// Which pool's slabs hold this address. An exact region is a slab of its own.
    pub fn space_of(&self, address: u64) -> Option<Space> {
        let holds =
            |pool: &&Pool| pool.slabs.lock().iter().any(|it| it.initial_range().contains(&address));
        [&self.device, &self.pinned].into_iter().find(holds).map(|pool| pool.space)
    }

    /// The size of the region that serves a request.
    pub fn region_size(&self, space: Space, bytes: u64) -> Result<u64> {
        crate::ensure!(bytes <= LARGEST_REGION, "cannot allocate {}", ByteSize(bytes));
        Ok(match self.pool(space).limit {
            _ if self.exact => bytes.max(1),
            Some(_) => bytes.max(1).next_multiple_of(ALIGNMENT),
            None => class_size(bytes),
        })
    }

    /// Refuses `size` more bytes for an event that holds `held`, if it could never get them.
    pub fn check_limit(&self, held: u64, size: u64) -> Result {
        let Some(limit) = self.device.limit else { return Ok(()) };
        let lasting = self.lasting.load(Relaxed);
        crate::ensure!(
            held + lasting + size <= limit,
            "cannot allocate {} within device.memory_limit = {}, even with no other event running: \
             this event holds {}, and {} outlive events",
            ByteSize(size),
            ByteSize(limit),
            ByteSize(held),
            ByteSize(lasting)
        );
        Ok(())
    }

    /// A region that must come back through [`give`](Self::give).
    ///
    /// A module cannot wait for memory without holding a thread, and two that wait for each other's
    /// would deadlock. So when the device has no room, pinned memory stands in: slower, but right.
    pub fn take(&self, space: Space, bytes: u64) -> Result<Region> {
        self.driver.handing_out()?;
        if let Some(region) = self.take_from(space, bytes)? {
            return Ok(region);
        }
        // More than the device holds now could exhaust the host, and would not fit alone either.
        let largest_spill = self.device.limit.unwrap_or(self.device.peak.load(Relaxed));
        if space == Space::Device
            && bytes <= largest_spill
            && let Some(region) = self.take_from(Space::Pinned, bytes)?
        {
            self.spilled.fetch_add(1, Relaxed);
            return Ok(region);
        }
        let kind = if space == Space::Device { "device" } else { "pinned" };
        let (asked, used) = (ByteSize(bytes), ByteSize(self.pool(space).in_use()));
        Err(Error::new(format_args!("out of {kind} memory: {asked} asked for, {used} in use")))
    }

    fn take_from(&self, space: Space, bytes: u64) -> Result<Option<Region>> {
        let pool = self.pool(space);
        let bytes = self.region_size(space, bytes)?;
        let address = if self.exact {
            let mut slabs = pool.slabs.lock();
            let fits = pool.limit.is_none_or(|limit| pool.in_use() + bytes <= limit);
            let address = if fits { self.allocate(space, bytes)? } else { None };
            slabs.extend(address.map(|address| RangeAllocator::new(address..address + bytes)));
            address
        } else {
            match pool.cache(bytes).and_then(|cache| cache.lock().pop()) {
                None => self.carve(pool, bytes)?,
                cached => cached,
            }
        };
        Ok(address.map(|address| {
            let in_use = pool.in_use.fetch_add(bytes, Relaxed) + bytes;
            if in_use > pool.peak.load(Relaxed) {
                pool.peak.fetch_max(in_use, Relaxed);
            }
            Region { address, bytes, space }
        }))
    }

    fn allocate(&self, space: Space, bytes: u64) -> Result<Option<u64>> {
        self.synchronizing_calls.fetch_add(1, Relaxed);
        self.driver.allocate(space, bytes)
    }

    fn carve(&self, pool: &Pool, bytes: u64) -> Result<Option<u64>> {
        let mut slabs = pool.slabs.lock();
        let fit = |slabs: &mut Vec<RangeAllocator<u64>>| {
            slabs.iter_mut().find_map(|slab| slab.allocate_range(bytes).ok()).map(|r| r.start)
        };
        if let Some(address) = fit(&mut slabs) {
            return Ok(Some(address));
        }
        if !self.grow(pool, &mut slabs, bytes)? {
            for (index, class) in pool.classes.iter().enumerate() {
                for address in class.lock().drain(..) {
                    give_to_slab(&mut slabs, address, class_of_index(index));
                }
            }
            if let Some(address) = fit(&mut slabs) {
                return Ok(Some(address));
            }
            for slab in slabs.extract_if(.., |slab| slab.is_empty()) {
                self.synchronizing_calls.fetch_add(1, Relaxed);
                self.free_slab(pool.space, &slab);
            }
            self.grow(pool, &mut slabs, bytes)?;
        }
        Ok(fit(&mut slabs))
    }

    /// Adds a slab for at least `bytes`. A device's slabs double, so a job soon stops calling the driver.
    fn grow(&self, pool: &Pool, slabs: &mut Vec<RangeAllocator<u64>>, bytes: u64) -> Result<bool> {
        let size =
            |slab: &RangeAllocator<u64>| slab.initial_range().end - slab.initial_range().start;
        let reserved: u64 = slabs.iter().map(size).sum();
        let room = pool.limit.map_or(u64::MAX, |limit| limit.saturating_sub(reserved));
        let usual = match pool.space {
            Space::Device => SMALLEST_SLAB << pool.grown.load(Relaxed).min(3),
            // Pinning takes half a millisecond for each MiB, and nothing is launched meanwhile.
            Space::Pinned => (4 * bytes).clamp(SMALLEST_SLAB, 8 * SMALLEST_SLAB),
        };
        let generous = usual.max(bytes).min(room);
        if bytes > room {
            return Ok(false);
        }
        for size in [generous, bytes] {
            if let Some(address) = self.allocate(pool.space, size)? {
                pool.grown.fetch_add(1, Relaxed);
                slabs.push(RangeAllocator::new(address..address + size));
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn free_slab(&self, space: Space, slab: &RangeAllocator<u64>) {
        let range = slab.initial_range();
        // SAFETY: the slab is one allocation. It is empty, or the pool is being dropped, which
        // every holder of a region prevents.
        unsafe { self.driver.free(space, range.start, range.end - range.start) };
    }

    /// # Safety
    /// The region came from `take`, and neither the host nor the device will use it again.
    pub unsafe fn give(&self, region: Region) {
        let Region { address, bytes, space } = region;
        let pool = self.pool(space);
        pool.in_use.fetch_sub(bytes, Relaxed);
        if self.exact {
            pool.slabs.lock().retain(|slab| slab.initial_range().start != address);
            self.synchronizing_calls.fetch_add(1, Relaxed);
            // SAFETY: an exact region is one allocation, and the caller is done with it.
            return unsafe { self.driver.free(space, address, bytes) };
        }
        // SAFETY: the region lies in a slab, and the caller is done with it.
        unsafe { self.driver.recycled(address, bytes) };
        match pool.cache(bytes) {
            Some(cache) => cache.lock().push(address),
            None => give_to_slab(&mut pool.slabs.lock(), address, bytes),
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        for pool in [&self.device, &self.pinned] {
            pool.slabs.lock().iter().for_each(|slab| self.free_slab(pool.space, slab));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_classes_cover_a_request_and_are_told_apart() {
        for bytes in
            (0..40).flat_map(|log| [1 << log, (1 << log) + 1, 3 << log >> 1, 7 << log >> 2])
        {
            let size = class_size(bytes);
            assert!(size >= bytes && size.is_multiple_of(ALIGNMENT));
            assert!(bytes < FINE_CLASSES_FROM || size <= bytes + bytes / 4);
            assert_eq!(class_of_index(class_index(size)), size);
        }
    }
}
