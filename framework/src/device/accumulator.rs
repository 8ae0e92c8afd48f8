//! Sums that all of a job's events add to on the device.

use super::Buffer;

/// Integers in device memory that outlive events, and that kernels only update with atomics.
///
/// Events take turns at a [`Buffer`] from a hook, so their launches are never merged and are
/// submitted one at a time. They need no turns at this. [`Hook::accumulator`](crate::Hook::accumulator)
/// makes one, an [`Atomic`](super::Atomic) parameter takes it, and
/// [`Hook::totals`](crate::Hook::totals) reads it at the end of the job.
#[derive(Debug)]
pub struct Accumulator(
    /// Shared, and only ever declared as read, so that nothing orders its users.
    pub(crate) Buffer<u64>,
);
