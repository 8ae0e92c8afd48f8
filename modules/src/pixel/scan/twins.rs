//! The twins of `scan.cu`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Replaces `n` counts by the sum of those before each, and appends the total. No sum passes `capacity`.
fn clamped_sums(offsets: &mut [u32], n: u32, capacity: u32) -> u64 {
    let mut total = 0;
    for offset in &mut offsets[..n as usize] {
        let count = std::mem::replace(offset, total.min(u64::from(capacity)) as u32);
        total += u64::from(count);
    }
    offsets[n as usize] = total.min(u64::from(capacity)) as u32;
    total
}

pub fn scan(offsets: &mut [u32], n: u32) {
    clamped_sums(offsets, n, u32::MAX);
}

pub fn scan_within(
    offsets: &mut [u32],
    n: &[u32],
    capacity: u32,
    kept: &mut [u32],
    lost: &[AtomicU64],
) {
    let total = clamped_sums(offsets, n[0], capacity);
    kept[0] = total.min(u64::from(capacity)) as u32;
    lost[0].fetch_add(total - u64::from(kept[0]), Relaxed);
    lost[1].fetch_add(u64::from(total > u64::from(capacity)), Relaxed);
}

/// Writes the items of entry `index` to the slots that the scan gave it, as far as they fit.
pub fn fill<T>(output: &mut [T], offsets: &[u32], index: usize, items: impl Iterator<Item = T>) {
    for (slot, item) in
        output[offsets[index] as usize..offsets[index + 1] as usize].iter_mut().zip(items)
    {
        *slot = item;
    }
}
