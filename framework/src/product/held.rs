//! A product as its slot holds it: the event's own, or one that several events share.

use std::alloc::Layout;
use std::mem::{ManuallyDrop, needs_drop};
use std::sync::Arc;

use super::conversion::Boxed;
use super::forms::Product;

/// A product that [`Event::put_shared`](crate::Event::put_shared) takes: a host table or a `Vec`.
/// Any other type can be shared as an `Arc`, which is a product too.
///
/// # Safety
/// A copy of the value's bytes reads as the value does, for as long as the value is borrowed. So the
/// value has no `Box`, and no cell, lock or atomic, other than behind a `Vec` or an `Arc`.
pub unsafe trait Shareable: Product {}

// SAFETY: it is a pointer and two lengths, which only a `&mut` changes.
unsafe impl<T: Send + Sync + 'static> Shareable for Vec<T> {}

/// The value comes first, so consumers read a slot as a `T`, and pay nothing for sharing.
/// The slot of a type without a destructor has only the `T`.
#[repr(C)]
pub(crate) struct Held<T: Product> {
    value: ManuallyDrop<T>,
    /// If there is one, it owns what `value` points to.
    original: Option<Arc<T>>,
}

impl<T: Product> Held<T> {
    pub const LAYOUT: Layout =
        if needs_drop::<T>() { Layout::new::<Self>() } else { Layout::new::<T>() };

    /// # Safety
    /// `slot` is room of [`LAYOUT`](Self::LAYOUT).
    #[inline]
    pub unsafe fn write(slot: *mut u8, value: T) {
        // SAFETY: the room has the layout of what is written.
        unsafe {
            match needs_drop::<T>() {
                true => slot.cast::<Self>().write(Self::new(value, None)),
                false => slot.cast::<T>().write(value),
            }
        }
    }

    /// # Safety
    /// `slot` is room of [`LAYOUT`](Self::LAYOUT).
    #[inline]
    pub unsafe fn write_shared(slot: *mut u8, original: Arc<T>)
    where
        T: Shareable,
    {
        // SAFETY: the copy is only read, and never dropped. `original` keeps alive and unchanged what
        // it points to, and without a destructor it owns nothing. The room has the right layout.
        unsafe {
            let copy = Arc::as_ptr(&original).read();
            match needs_drop::<T>() {
                true => slot.cast::<Self>().write(Self::new(copy, Some(original))),
                false => slot.cast::<T>().write(copy),
            }
        }
    }

    /// Moves the product to a box that starts with a `T`.
    ///
    /// # Safety
    /// `slot` has been written, and is treated as empty from now on.
    pub unsafe fn into_box(slot: *mut u8) -> Boxed {
        // SAFETY: this is what was written.
        unsafe {
            match needs_drop::<T>() {
                true => Box::new(slot.cast::<Self>().read()),
                false => Box::new(slot.cast::<T>().read()),
            }
        }
    }

    fn new(value: T, original: Option<Arc<T>>) -> Self {
        Self { value: ManuallyDrop::new(value), original }
    }
}

impl<T: Product> Drop for Held<T> {
    #[inline]
    fn drop(&mut self) {
        match self.original.take() {
            // SAFETY: the value is the slot's own, and is not used again.
            None => T::discard(unsafe { ManuallyDrop::take(&mut self.value) }),
            Some(original) => Arc::into_inner(original).into_iter().for_each(T::discard),
        }
    }
}
