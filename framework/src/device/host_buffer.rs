//! Pinned host memory, which the device copies from and to without staging.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::with_exposed_provenance_mut;
use std::sync::Arc;

use bytemuck::Pod;

use super::stream_pool::OwnedRegion;

/// Pinned host memory that reads and writes as a slice.
///
/// It may be changed or dropped while its upload is pending: the upload keeps the old contents.
pub struct HostBuffer<T>(Storage<T>);

enum Storage<T> {
    /// `len` elements at `address`, which no pending command writes.
    Pinned { memory: Arc<OwnedRegion>, address: u64, len: usize },
    /// The copy made by a write during an upload.
    Heap(Vec<T>),
}

impl<T: Pod> HostBuffer<T> {
    /// # Safety
    /// `len` aligned elements at `address` lie in `memory`. No pending command writes them, and no
    /// other `HostBuffer` has the same elements.
    pub(super) unsafe fn new(memory: Arc<OwnedRegion>, address: u64, len: usize) -> Self {
        Self(Storage::Pinned { memory, address, len })
    }

    pub(super) fn pinned(&self) -> Option<(&Arc<OwnedRegion>, u64)> {
        match &self.0 {
            Storage::Pinned { memory, address, .. } => Some((memory, *address)),
            Storage::Heap(_) => None,
        }
    }

    /// Keeps the first `len` elements, if there are more.
    pub fn truncate(&mut self, len: usize) {
        match &mut self.0 {
            Storage::Pinned { len: held, .. } => *held = len.min(*held),
            Storage::Heap(values) => values.truncate(len),
        }
    }
}

impl<T: Pod> Deref for HostBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.0 {
            // SAFETY: by `new`'s contract the elements are live and at most read by the device.
            Storage::Pinned { address, len, .. } => unsafe {
                std::slice::from_raw_parts(with_exposed_provenance_mut(*address as usize), *len)
            },
            Storage::Heap(values) => values,
        }
    }
}

impl<T: Pod> DerefMut for HostBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        if let Storage::Pinned { memory, .. } = &mut self.0
            && Arc::get_mut(memory).is_none()
        {
            self.0 = Storage::Heap(self.to_vec());
        }
        match &mut self.0 {
            // SAFETY: the elements are live and aligned, and no command holds their memory, so
            // the device neither reads nor writes them.
            Storage::Pinned { address, len, .. } => unsafe {
                std::slice::from_raw_parts_mut(with_exposed_provenance_mut(*address as usize), *len)
            },
            Storage::Heap(values) => values,
        }
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for HostBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self[..].fmt(f)
    }
}
