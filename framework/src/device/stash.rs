//! A stream's own few free blocks, in front of the pools that all streams contend for.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use super::pool::{Block, Memory};
use crate::backend::Space;
use crate::error::Result;

/// Only events this small come often enough for the pools' locks to matter.
const LARGEST_BLOCK: u64 = 256 << 10;
const MOST_BYTES: u64 = 1 << 20;
/// A block goes on to its pool once this many others have come in since it did.
const LONGEST_STAY: u64 = 64;

pub(crate) struct Stash {
    pub memory: Arc<Memory>,
    /// `None` keeps nothing.
    kept: Option<Mutex<Kept>>,
}

#[derive(Default)]
struct Kept {
    /// The oldest is first. Each has the count of arrivals at its own.
    blocks: VecDeque<(Block, u64)>,
    bytes: u64,
    arrivals: u64,
}

impl Stash {
    pub fn new(memory: &Arc<Memory>, keeps: bool) -> Arc<Self> {
        Arc::new(Self { memory: memory.clone(), kept: keeps.then(Mutex::default) })
    }

    /// As [`Memory::take`].
    pub fn take(&self, space: Space, bytes: u64) -> Result<Block> {
        let size = self.memory.block_size(space, bytes)?;
        if let Some(kept) = self.kept.as_ref().filter(|_| size <= LARGEST_BLOCK) {
            let mut kept = kept.lock();
            let found =
                kept.blocks.iter().rposition(|(it, _)| (it.space, it.bytes) == (space, size));
            if let Some((block, _)) = found.and_then(|index| kept.blocks.remove(index)) {
                kept.bytes -= size;
                return Ok(block);
            }
        }
        self.memory.take(space, bytes)
    }

    /// # Safety
    /// As for [`Memory::give`].
    pub unsafe fn give(&self, block: Block) {
        let Some(kept) = self.kept.as_ref().filter(|_| block.bytes <= LARGEST_BLOCK) else {
            // SAFETY: the caller's promise is the same.
            return unsafe { self.memory.give(block) };
        };
        let Kept { blocks, bytes, arrivals } = &mut *kept.lock();
        *arrivals += 1;
        *bytes += block.bytes;
        blocks.push_back((block, *arrivals));
        while let Some(&(oldest, arrived)) = blocks.front()
            && (*bytes > MOST_BYTES || *arrivals - arrived >= LONGEST_STAY)
        {
            blocks.pop_front();
            *bytes -= oldest.bytes;
            // SAFETY: it was free when it came here.
            unsafe { self.memory.give(oldest) };
        }
    }
}

impl Drop for Stash {
    fn drop(&mut self) {
        for (block, _) in self.kept.take().into_iter().flat_map(|kept| kept.into_inner().blocks) {
            // SAFETY: it was free when it came here.
            unsafe { self.memory.give(block) };
        }
    }
}

/// A block that goes back when its last holder lets go. Work in flight is one of the holders.
pub(crate) struct Owned {
    pub block: Block,
    stash: Arc<Stash>,
}

impl Owned {
    pub fn new(memory: &Arc<Memory>, space: Space, bytes: u64) -> Result<Self> {
        Self::from_stash(Stash::new(memory, false), space, bytes)
    }

    pub fn from_stash(stash: Arc<Stash>, space: Space, bytes: u64) -> Result<Self> {
        Ok(Self { block: stash.take(space, bytes)?, stash })
    }

    pub fn memory(&self) -> &Arc<Memory> {
        &self.stash.memory
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: every submission that uses the block holds it until its fence has passed.
        unsafe { self.stash.give(self.block) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cpu::Cpu;

    #[test]
    fn it_reuses_blocks_and_lets_a_rare_size_go() {
        let memory = Arc::new(Memory::new(Arc::new(Cpu::default()), None, false));
        let stash = Stash::new(&memory, true);
        let cycle =
            |bytes| Owned::from_stash(stash.clone(), Space::Device, bytes).unwrap().block.address;
        cycle(512);
        let usual = cycle(4096);
        assert_eq!(memory.device.in_use(), 512 + 4096);
        assert!((0..LONGEST_STAY).all(|_| cycle(4000) == usual));
        assert_eq!(memory.device.in_use(), 4096);
        drop(stash);
        assert_eq!(memory.device.in_use(), 0);
    }
}
