//! The `cudaStream_t` that plug-ins are given, and noticing its use behind beamfence's back.
//!
//! It is no real stream, on which such a use would overtake the recording. It is the address of a page
//! of zeros, which the driver reads and refuses. `<<<>>>` drops that error, but the read leaves the page
//! mapped, and that can be seen.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result};

struct Page {
    address: usize,
    /// Some sandboxes report every page as mapped.
    shows_reads: bool,
}

static PAGE: LazyLock<Page> = LazyLock::new(|| {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: it asks for a new page anywhere, which is never unmapped.
    let page = unsafe { libc::mmap(std::ptr::null_mut(), 1, libc::PROT_READ, flags, -1, 0) };
    assert_ne!(page, libc::MAP_FAILED, "there is no memory for one page");
    Page { address: page as usize, shows_reads: !is_mapped(page as usize) }
});

static WAS_USED_OUTSIDE_CALL: AtomicBool = AtomicBool::new(false);

#[inline]
pub(super) fn address() -> usize {
    PAGE.address
}

fn is_mapped(page: usize) -> bool {
    let mut state = 0u8;
    // SAFETY: the call writes one byte for the one page.
    unsafe { libc::mincore(page as *mut c_void, 1, (&raw mut state).cast()) == 0 && state & 1 == 1 }
}

/// It has been used on a thread that is in no call of a plug-in, so the event is not known.
pub(super) fn note_use_outside_call() {
    WAS_USED_OUTSIDE_CALL.store(true, Relaxed);
}

/// Looking at the page is a system call. So a thread does it after each of its first calls, and then
/// seldom.
#[inline]
pub(super) fn is_time_to_look() -> bool {
    thread_local!(static CALLS: Cell<u64> = const { Cell::new(0) });
    let calls = CALLS.replace(CALLS.get() + 1);
    calls < 256 || calls.is_multiple_of(1024)
}

/// Any event may have been harmed by a misuse, so it ends the job as a device fault does.
#[inline]
pub(super) fn check(looks_at_page: bool) -> Result {
    if WAS_USED_OUTSIDE_CALL.load(Relaxed) && WAS_USED_OUTSIDE_CALL.swap(false, Relaxed) {
        return Err(Error::device(
            "a plug-in has used its stream on another thread, or after its call had returned; make \
             CUDA calls on the thread that beamfence calls the module on",
        ));
    }
    if looks_at_page && PAGE.shows_reads && is_mapped(PAGE.address) {
        // SAFETY: the page holds only zeros, as it will when it is next read.
        unsafe { libc::madvise(PAGE.address as *mut c_void, 1, libc::MADV_DONTNEED) };
        return Err(Error::device(
            "a plug-in has given its stream to code whose CUDA calls are not recorded, and they have not \
             run. Build a shared library of your own with `beamfence_record`, and call any other, or the \
             driver API, inside `event.with_real_stream`",
        ));
    }
    Ok(())
}
