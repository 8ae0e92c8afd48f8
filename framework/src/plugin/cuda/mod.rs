//! What surrounds every call into a plug-in's code.

use std::ffi::c_void;

use crate::device::{Device, Queue};
use crate::error::Result;

/// Runs a call in an event, which may record device work.
///
/// # Safety
/// `queue` is live, and is used only through this pointer until this returns.
pub(super) unsafe fn record<R>(_queue: *mut Queue<'_>, body: impl FnOnce() -> Result<R>) -> Result<R> {
    body()
}

/// Runs a call outside any event.
pub(super) fn direct<R>(_device: Option<&Device>, body: impl FnOnce() -> Result<R>) -> Result<R> {
    body()
}

/// The host table's member `cuda`.
pub(super) fn calls() -> *const c_void {
    std::ptr::null()
}
