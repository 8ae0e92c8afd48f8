//! A slice on cache lines of its own.

use std::alloc::{self, Layout};
use std::ops::Deref;
use std::ptr::NonNull;

use crossbeam_utils::CachePadded;

/// Like `Box<[T]>`, for what one thread or stream writes in every event. Small boxes lie side by side
/// in memory, so the threads would take a cache line from each other with each write.
pub(crate) struct OwnLines<T>(NonNull<[T]>);

// SAFETY: it owns its values, as a box does.
unsafe impl<T: Send> Send for OwnLines<T> {}
// SAFETY: it gives out only shared references to its values.
unsafe impl<T: Sync> Sync for OwnLines<T> {}

impl<T> OwnLines<T> {
    /// Never empty.
    fn layout(len: usize) -> Layout {
        let line = align_of::<CachePadded<T>>();
        let layout = Layout::from_size_align((len * size_of::<T>()).max(1), line);
        layout.expect("a vector has held as many").pad_to_align()
    }
}

impl<T> FromIterator<T> for OwnLines<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let values = Vec::from_iter(values);
        let (len, layout) = (values.len(), Self::layout(values.len()));
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout) });
        let start = start.unwrap_or_else(|| alloc::handle_alloc_error(layout)).cast::<T>();
        for (index, value) in values.into_iter().enumerate() {
            // SAFETY: the layout has room for `len` values.
            unsafe { start.add(index).write(value) };
        }
        Self(NonNull::slice_from_raw_parts(start, len))
    }
}

impl<T> Deref for OwnLines<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: all values were written in `from_iter`, and stay until this is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Drop for OwnLines<T> {
    fn drop(&mut self) {
        // SAFETY: the values are live and its own, and the memory was allocated with this layout.
        unsafe {
            self.0.drop_in_place();
            alloc::dealloc(self.0.as_ptr().cast(), Self::layout(self.0.len()));
        }
    }
}
