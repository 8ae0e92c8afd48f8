//! A plug-in's calls to the CUDA runtime.
//!
//! include/beamfence_cuda.cpp brings them to the [`table`]. Within one call of a plug-in they take
//! effect in the order in which they are made, whether they are recorded or not ([`call`]).

mod call;
mod handle;
mod table;

use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use self::call::{Call, Mode};
pub(super) use self::handle::fresh as fresh_stream;
use crate::device::{Device, ForeignQueue, Queue};
use crate::error::Result;

/// Opening a GPU takes half a second, which plug-ins without CUDA code are spared.
static IS_USED: AtomicBool = AtomicBool::new(false);

/// The interface's table of functions, `bf_cuda`.
pub(super) fn calls() -> *const c_void {
    std::ptr::from_ref(&*table::TABLE).cast()
}

/// Whether any library of this process has CUDA code. Which of its modules use it cannot be told.
#[inline]
pub(super) fn is_used() -> bool {
    IS_USED.load(Relaxed)
}

pub(super) fn make_current(device: &Device) -> Result {
    device.driver.interop().filter(|_| is_used()).map_or(Ok(()), |gpu| gpu.make_current())
}

/// Calls a plug-in in an event, and records its CUDA calls on `queue`.
///
/// # Safety
/// The queue is live during the call, and is used only through this pointer.
pub(super) unsafe fn record<R>(
    queue: *mut Queue<'_>,
    body: impl FnOnce() -> Result<R>,
) -> Result<R> {
    // SAFETY: the caller vouches for the queue.
    let device = unsafe { &*queue }.scope().device;
    make_current(device)?;
    // SAFETY: the caller vouches for the queue, and the call ends with this function.
    let result = unsafe { Call::run(Mode::Recording(queue.cast()), Some(device), body) };
    if is_used() {
        // SAFETY: the plug-in has returned, and so has let go of the queue.
        ForeignQueue(unsafe { &mut *queue }).wait_in_any_case();
    }
    handle::check(handle::is_time_to_look()).and(result)
}

/// Calls a plug-in outside an event. Its CUDA calls are not recorded, and have run when this returns.
pub(super) fn direct<R>(device: Option<&Device>, body: impl FnOnce() -> Result<R>) -> Result<R> {
    device.map_or(Ok(()), make_current)?;
    // SAFETY: this mode has no queue.
    unsafe { Call::run(Mode::Direct, device, body) }
}

/// Whether a plug-in has misused its stream since an event's call last looked. A job asks as it ends.
pub(super) fn check_use_of_stream() -> Result {
    handle::check(true)
}
