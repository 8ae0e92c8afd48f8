//! The host's side of ranks.cuh, which numbers chosen rows in their order.

use beamfence::device::Cuda;
use beamfence::prelude::*;

/// `kBlock` in rows.cuh, and the block of [`Grid::covering`].
pub(super) const BLOCK: usize = 256;

/// Turns each block's count of chosen rows into the number chosen before it.
pub(super) struct BlockOffsets(Kernel<(Out<u32>, u32)>);

fn block_offsets(totals: &mut [u32], blocks: u32) {
    let mut sum = 0;
    for total in &mut totals[..blocks as usize] {
        sum += std::mem::replace(total, sum);
    }
    totals[blocks as usize] = sum;
}

impl BlockOffsets {
    /// `source` includes ranks.cuh.
    pub(super) fn new(source: Cuda, setup: &mut Setup) -> Self {
        // SAFETY: `launch` runs one block of `BLOCK` threads, on a buffer of `blocks + 1`.
        Self(unsafe { setup.kernel(source, "block_offsets", block_offsets) })
    }

    /// Room for a count from each block that covers `rows`, and for the sum of all.
    pub(super) fn alloc(queue: &mut Queue, rows: usize) -> Result<Buffer<u32>> {
        queue.alloc(rows.div_ceil(BLOCK) + 1)
    }

    pub(super) fn launch(&self, queue: &mut Queue, totals: &mut Buffer<u32>) -> Result {
        let blocks = totals.len() as u32 - 1;
        queue.launch(&self.0, Grid::new(1, BLOCK as u32), (totals, blocks))
    }
}
