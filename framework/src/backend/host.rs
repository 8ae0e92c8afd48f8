//! Running commands on host memory, for `cpu` and `sim`.

use std::alloc::{self, Layout};
use std::ptr::with_exposed_provenance_mut;

use super::{ALIGNMENT, Move, RawStream, RawWork};
use crate::error::{Error, ErrorKind, Result};

pub(super) fn pointer(address: u64) -> *mut u8 {
    with_exposed_provenance_mut(address as usize)
}

/// With room to align by hand. Asked for more than its usual alignment, the allocator would write
/// the zeros itself, and so make a whole slab resident at once.
fn layout(bytes: u64) -> Option<Layout> {
    Layout::from_size_align(usize::try_from(bytes.checked_add(ALIGNMENT)?).ok()?, 1).ok()
}

/// The byte before the address holds the number of bytes before that one.
pub(super) fn allocate(bytes: u64) -> Option<u64> {
    // SAFETY: the layout is not empty.
    let start = unsafe { alloc::alloc_zeroed(layout(bytes)?) }.expose_provenance() as u64;
    if start == 0 {
        return None;
    }
    let address = (start + 1).next_multiple_of(ALIGNMENT);
    // SAFETY: `address` is 1 to `ALIGNMENT` bytes into the allocation.
    unsafe { pointer(address - 1).write((address - 1 - start) as u8) };
    Some(address)
}

/// # Safety
/// The arguments are those of a call to `allocate`, whose memory nothing uses any more.
pub(super) unsafe fn free(address: u64, bytes: u64) {
    // SAFETY: `allocate` left the way to the allocation's start before `address`, outside what it
    // handed out, and `bytes` gives the layout that it used.
    unsafe {
        let start = address - 1 - u64::from(pointer(address - 1).read());
        alloc::dealloc(pointer(start), layout(bytes).expect("it was allocated"));
    }
}

pub(super) fn lend(work: RawWork) -> Result {
    run_raw(work, RawStream::new(None))
}

pub(super) fn run_raw(work: RawWork, stream: RawStream<'_>) -> Result {
    Error::catch(|| work(stream))
        .map_err(|error| error.context("a raw command").with_kind(ErrorKind::Device))
}

/// # Safety
/// The move's memory is live, and not in use elsewhere.
pub(super) unsafe fn transfer(what: &Move) {
    let mut bytes = what.bytes as usize;
    // SAFETY: these are the ranges of `Move::accesses`, which the caller vouches for.
    unsafe {
        if what.count != 0 {
            let count = pointer(what.count).cast::<u32>().read();
            pointer(what.to - Move::HEADER).cast::<u32>().write(count);
            bytes = bytes.min(count as usize * what.element_bytes as usize);
        }
        if bytes == 0 {
            return;
        }
        if what.kind != Move::FILL {
            return pointer(what.to).copy_from(pointer(what.from), bytes);
        }
        let pattern = what.from.to_ne_bytes();
        if pattern == [pattern[0]; 8] {
            return pointer(what.to).write_bytes(pattern[0], bytes);
        }
        for address in what.to..what.to + what.bytes {
            pointer(address).write(pattern[address as usize % 8]);
        }
    }
}
