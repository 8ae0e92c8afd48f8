//! One stream's products, in memory that is laid out once.
//!
//! The store has no locks. The scheduler's dependency counters give each slot this order within an
//! event, and that order is the contract of every `unsafe` method here:
//!
//! 1. its producer alone may put;
//! 2. after the producer has ended, consumers may get;
//! 3. after all of them have ended, one thread may release or take it.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::Arc;

use super::{Boxed, ProductType};
use crate::own_lines::OwnLines;

struct Slot {
    /// The stamp of the event whose value this is.
    stamp: Cell<u64>,
    value: Cell<NonNull<u8>>,
}

impl Slot {
    #[inline]
    fn value_in(&self, stamp: u64) -> Option<NonNull<u8>> {
        (self.stamp.get() == stamp).then(|| self.value.get())
    }
}

pub(crate) struct Store {
    slots: OwnLines<Slot>,
    /// `None` for a slot that only borrows a condition.
    types: Arc<[Option<ProductType>]>,
    memory: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the store owns its memory, and products are `Send`.
unsafe impl Send for Store {}
// SAFETY: products are `Sync`, and the order above keeps writes apart from other accesses.
unsafe impl Sync for Store {}

/// A store as modules get and put through it, with one pointer less to follow.
#[derive(Clone, Copy)]
pub(crate) struct Slots<'s> {
    slots: &'s [Slot],
    pub store: &'s Store,
}

/// The products of an event whose producers have all ended, for an output to get where they are.
#[derive(Clone, Copy)]
pub(crate) struct Settled<'s> {
    slots: &'s [Slot],
    stamp: u64,
}

// No cell is written while it lasts, so a panic cannot leave one half changed.
impl std::panic::UnwindSafe for Settled<'_> {}
impl std::panic::RefUnwindSafe for Settled<'_> {}

impl Settled<'_> {
    #[inline]
    pub fn get(&self, slot: u32) -> Option<NonNull<u8>> {
        self.slots[slot as usize].value_in(self.stamp)
    }
}

/// A product that outlives its event's host work, for an output.
pub(crate) struct OutputProduct {
    pub value: NonNull<u8>,
    _owner: Option<Boxed>,
}

// SAFETY: it points into its own box, or to a condition that the event keeps; both are `Sync`.
unsafe impl Send for OutputProduct {}

impl Store {
    pub fn new(types: Arc<[Option<ProductType>]>) -> Self {
        // Whole cache lines, so that streams share none.
        let mut layout = Layout::from_size_align(1, 128).expect("a valid layout");
        let offsets: Vec<usize> = (types.iter())
            .map(|kind| {
                let field = kind.as_ref().map_or(Layout::new::<()>(), |kind| kind.layout);
                let offset;
                (layout, offset) = layout.extend(field).expect("products fit the address space");
                offset
            })
            .collect();
        let layout = layout.pad_to_align();
        // SAFETY: the layout is not empty.
        let memory = NonNull::new(unsafe { alloc::alloc(layout) });
        let memory = memory.unwrap_or_else(|| alloc::handle_alloc_error(layout));
        // SAFETY: each offset is within the layout.
        let slot = |offset| Slot { stamp: 0.into(), value: unsafe { memory.add(offset) }.into() };
        Self { slots: offsets.into_iter().map(slot).collect(), types, memory, layout }
    }

    pub fn kind(&self, slot: u32) -> Option<&ProductType> {
        self.types[slot as usize].as_ref()
    }

    #[inline]
    pub fn slots(&self) -> Slots<'_> {
        Slots { slots: &self.slots, store: self }
    }

    /// # Safety
    /// Step 2, for all slots, for as long as the result is used.
    #[inline]
    pub unsafe fn settled(&self, stamp: u64) -> Settled<'_> {
        Settled { slots: &self.slots, stamp }
    }

    /// # Safety
    /// Step 1, for a borrowing slot. `value` has the slot's type, and outlives the event.
    pub unsafe fn lend(&self, slot: u32, stamp: u64, value: &Boxed) {
        let slot = &self.slots[slot as usize];
        slot.value.set(NonNull::from(&**value).cast());
        slot.stamp.set(stamp);
    }

    /// Drops the value, if there is one.
    ///
    /// # Safety
    /// Step 3.
    pub unsafe fn release(&self, index: u32) {
        let slot = &self.slots[index as usize];
        if slot.stamp.replace(0) != 0
            && let Some(drop) = self.kind(index).and_then(|kind| kind.drop)
        {
            // SAFETY: a slot with a destructor is released in every event, so any stamp means a
            // live value, and the stamp is gone now.
            unsafe { drop(slot.value.get().as_ptr()) };
        }
    }

    /// # Safety
    /// Step 3.
    pub unsafe fn take(&self, slot: u32, stamp: u64) -> Option<OutputProduct> {
        // SAFETY: step 3 comes after step 2.
        let value = unsafe { self.slots().get(slot, stamp) }?;
        self.slots[slot as usize].stamp.set(0);
        let Some(kind) = self.kind(slot) else {
            return Some(OutputProduct { value, _owner: None });
        };
        // SAFETY: the value is live, and the slot is marked as empty.
        let owner = unsafe { (kind.into_box)(value.as_ptr()) };
        let mut kept = OutputProduct { value, _owner: Some(owner) };
        kept.value = kept._owner.as_deref().map_or(value, |value| NonNull::from(value).cast());
        Some(kept)
    }
}

impl Slots<'_> {
    /// # Safety
    /// Step 2, for a slot of the store's plan.
    #[inline]
    pub unsafe fn get(&self, slot: u32, stamp: u64) -> Option<NonNull<u8>> {
        // SAFETY: the store has every slot of its plan.
        unsafe { self.slots.get_unchecked(slot as usize) }.value_in(stamp)
    }

    /// Marks the slot as filled and returns its memory, unless it is filled already.
    ///
    /// # Safety
    /// Step 1, for a slot of the store's plan, and the caller writes a value of its type at once.
    #[inline]
    pub unsafe fn fill(&self, slot: u32, stamp: u64) -> Option<*mut u8> {
        // SAFETY: the store has every slot of its plan.
        let slot = unsafe { self.slots.get_unchecked(slot as usize) };
        (slot.stamp.replace(stamp) != stamp).then(|| slot.value.get().as_ptr())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // SAFETY: no one else can reach the store, and the memory came from `new`.
        unsafe {
            (0..self.slots.len() as u32).for_each(|slot| self.release(slot));
            alloc::dealloc(self.memory.as_ptr(), self.layout);
        }
    }
}
