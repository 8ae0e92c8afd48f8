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
const MOST_BLOCKS: usize = 64;

pub(crate) struct Stash {
    pub memory: Arc<Memory>,
    /// The most recently freed is last, with the sum of all sizes. `None` keeps nothing.
    blocks: Option<Mutex<(VecDeque<Block>, u64)>>,
}

impl Stash {
    pub fn new(memory: &Arc<Memory>, keeps: bool) -> Arc<Self> {
        Arc::new(Self { memory: memory.clone(), blocks: keeps.then(Mutex::default) })
    }

    /// As [`Memory::take`].
    pub fn take(&self, space: Space, bytes: u64) -> Result<Block> {
        let size = self.memory.block_size(space, bytes)?;
        if let Some(kept) = self.blocks.as_ref().filter(|_| size <= LARGEST_BLOCK) {
            let (blocks, total) = &mut *kept.lock();
            let found =
                blocks.iter().rposition(|block| (block.space, block.bytes) == (space, size));
            if let Some(block) = found.and_then(|index| blocks.remove(index)) {
                *total -= size;
                return Ok(block);
            }
        }
        self.memory.take(space, bytes)
    }

    /// # Safety
    /// As for [`Memory::give`].
    pub unsafe fn give(&self, block: Block) {
        let Some(kept) = self.blocks.as_ref().filter(|_| block.bytes <= LARGEST_BLOCK) else {
            // SAFETY: the caller's promise is the same.
            return unsafe { self.memory.give(block) };
        };
        let (blocks, total) = &mut *kept.lock();
        blocks.push_back(block);
        *total += block.bytes;
        while (*total > MOST_BYTES || blocks.len() > MOST_BLOCKS)
            && let Some(oldest) = blocks.pop_front()
        {
            *total -= oldest.bytes;
            // SAFETY: it was free when it came here.
            unsafe { self.memory.give(oldest) };
        }
    }
}

impl Drop for Stash {
    fn drop(&mut self) {
        for block in self.blocks.take().into_iter().flat_map(|kept| kept.into_inner().0) {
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
