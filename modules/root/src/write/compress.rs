//! Compressing into ROOT's chain of blocks.

use std::cell::RefCell;

use zstd::bulk::Compressor;

use crate::error::Result;

/// zstd at ROOT's level 1, which is zstd's own level 2.
pub(super) const SETTING: u32 = 501;
const LEVEL: i32 = 2;
/// A block's sizes have three bytes.
const MOST_BLOCK_BYTES: usize = (1 << 24) - 1;
const HEADER_BYTES: usize = 9;

thread_local! {
    // Making one takes longer than compressing a small page.
    static ZSTD: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::new(LEVEL).expect("zstd has this level"));
}

/// `plain` itself unless it shrinks: a reader tells the two apart by the size alone.
pub(super) fn compress(plain: &[u8]) -> Result<Vec<u8>> {
    let mut stored = Vec::new();
    for block in plain.chunks(MOST_BLOCK_BYTES) {
        let packed = ZSTD.with_borrow_mut(|zstd| zstd.compress(block))?;
        if HEADER_BYTES + packed.len() >= block.len() {
            return Ok(plain.to_vec());
        }
        stored.reserve_exact(HEADER_BYTES + packed.len());
        stored.extend(b"ZS\x01");
        for size in [packed.len(), block.len()] {
            stored.extend(&size.to_le_bytes()[..3]);
        }
        stored.extend(packed);
    }
    Ok(stored)
}
