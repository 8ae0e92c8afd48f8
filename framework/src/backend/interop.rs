//! What it takes to share a GPU with code that calls the CUDA runtime itself.

use std::ops::Range;

use super::{Loaded, Space};
use crate::error::Result;

/// A kernel that other code has loaded.
pub(crate) struct AdoptedKernel {
    /// As the linker knows it.
    pub symbol: String,
    pub loaded: Loaded,
    /// Where each argument is among the packed ones.
    pub params: Vec<Range<usize>>,
}

pub(crate) trait Interop {
    /// Makes this device the one that the CUDA runtime uses on this thread.
    fn make_current(&self) -> Result;

    /// Adds a kernel to those of [`Driver::load`](super::Driver::load), with the next index.
    ///
    /// # Safety
    /// `kernel` is a `CUkernel` that stays loaded.
    unsafe fn adopt(&self, kernel: usize) -> Result<AdoptedKernel>;

    /// Where the memory at `address` is, and its address for kernels. `None` if it is pageable.
    fn locate(&self, address: u64) -> Result<Option<(Space, u64)>>;
}
