//! The `cudaStream_t`s that plug-ins are given, and noticing their use behind beamfence's back.
//!
//! They are no real streams, on which such a use would overtake the recording. They are addresses among
//! zeros, which the driver reads and refuses. `<<<>>>` drops that error, but the read leaves its page
//! mapped, and that can be seen.
//!
//! Each instance has its own, since code may keep a work area or a cache for each stream.

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::error::{Error, Result};

const SPACING: usize = 16;
/// They come round again after this many, which is more than a job has instances.
const HANDLES: usize = 1 << 21;
/// The smallest. There is one more than the handles need, as the driver reads on from a handle.
const PAGE: usize = 4096;

struct Zeros {
    start: usize,
    /// Some sandboxes report every page as mapped.
    shows_reads: bool,
}

static ZEROS: LazyLock<Zeros> = LazyLock::new(|| {
    let (bytes, flags) = (HANDLES * SPACING + PAGE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: it asks for new pages anywhere, which are never unmapped.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_READ, flags, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED, "there is no address space left");
    Zeros { start: start as usize, shows_reads: !has_mapped_page(start as usize, PAGE) }
});

/// The first is for a call that has no instance at hand.
static HANDED_OUT: AtomicUsize = AtomicUsize::new(1);
static WAS_USED_OUTSIDE_CALL: AtomicBool = AtomicBool::new(false);

#[inline]
pub(super) fn all() -> Range<usize> {
    ZEROS.start..ZEROS.start + HANDLES * SPACING
}

#[inline]
pub(super) fn is_one(stream: usize) -> bool {
    all().contains(&stream)
}

pub(in crate::plugin) fn fresh() -> usize {
    ZEROS.start + HANDED_OUT.fetch_add(1, Relaxed) % HANDLES * SPACING
}

fn has_mapped_page(start: usize, bytes: usize) -> bool {
    let mut pages = vec![0u8; bytes.div_ceil(PAGE)];
    // SAFETY: the call writes one byte for each page.
    let is_known = unsafe { libc::mincore(start as *mut c_void, bytes, pages.as_mut_ptr()) == 0 };
    is_known && pages.iter().any(|state| state & 1 == 1)
}

/// One has been used on a thread that is in no call of a plug-in, so the event is not known.
pub(super) fn note_use_outside_call() {
    WAS_USED_OUTSIDE_CALL.store(true, Relaxed);
}

/// Looking at the pages is a system call. So a thread does it after each of its first calls, and then
/// seldom.
#[inline]
pub(super) fn is_time_to_look() -> bool {
    thread_local!(static CALLS: Cell<u64> = const { Cell::new(0) });
    let calls = CALLS.replace(CALLS.get() + 1);
    calls < 256 || calls.is_multiple_of(1024)
}

/// Any event may have been harmed by a misuse, so it ends the job as a device fault does.
#[inline]
pub(super) fn check(looks_at_pages: bool) -> Result {
    if WAS_USED_OUTSIDE_CALL.load(Relaxed) && WAS_USED_OUTSIDE_CALL.swap(false, Relaxed) {
        return Err(Error::device(
            "a plug-in has used its stream on another thread, or after its call had returned; make \
             CUDA calls on the thread that beamfence calls the module on",
        ));
    }
    let used = || HANDED_OUT.load(Relaxed).min(HANDLES) * SPACING + PAGE;
    if looks_at_pages && ZEROS.shows_reads && has_mapped_page(ZEROS.start, used()) {
        // SAFETY: the pages hold only zeros, as they will when they are next read.
        unsafe { libc::madvise(ZEROS.start as *mut c_void, used(), libc::MADV_DONTNEED) };
        return Err(Error::device(
            "a plug-in has given its stream to code whose CUDA calls are not recorded, and they have not \
             run. Build a shared library of your own with `beamfence_record`, and call any other, or the \
             driver API, inside `event.with_real_stream`",
        ));
    }
    Ok(())
}
