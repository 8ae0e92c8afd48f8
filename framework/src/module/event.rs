//! A module's views of one event.

mod shared;

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;

use super::{Item, Latch, Promise, Rng, RunKey};
use crate::device::{HostBuffer, Pending, Queue, Scope, View};
use crate::error::{Error, Result};
use crate::id::{EventId, Identity};
use crate::product::{Binding, Boxed, Input, OutputProduct, Product, PutToken, Settled, Slots};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Header {
    pub id: EventId,
    /// In the whole input, from 0, before it is split into shards.
    pub position: u64,
}

/// What all modules of one event share.
pub(crate) struct EventData<'e> {
    pub scope: Scope<'e>,
    pub slots: Slots<'e>,
    pub stream: usize,
    pub position: u64,
    pub rng_of_run: RunKey,
    /// What was read, while the source's instance is called like a producer's.
    pub item: Cell<Option<NonNull<Item>>>,
}

/// One event, as a module sees it.
pub struct Event<'e> {
    data: &'e EventData<'e>,
    binding: &'e Binding,
    pub(crate) queue: Queue<'e>,
}

impl<'e> Event<'e> {
    /// # Safety
    /// The binding and the store are of one plan. For all of `'e`, the producers of the module's inputs
    /// have ended, those inputs are not released, and nothing else touches the slots of its products.
    #[inline]
    pub(crate) unsafe fn new(
        data: &'e EventData<'e>,
        binding: &'e Binding,
        who: &'e Arc<Identity>,
        awaited: bool,
    ) -> Self {
        Self { data, binding, queue: Queue::new(&data.scope, who, awaited) }
    }

    /// Its run, luminosity block and number.
    #[inline]
    pub fn id(&self) -> EventId {
        self.data.scope.event
    }

    /// The index of the EDM stream that carries it.
    pub fn stream(&self) -> usize {
        self.data.stream
    }

    /// This module's random numbers for this event. Each call starts them again.
    #[inline]
    pub fn rng(&self) -> Rng {
        self.data.rng_of_run.for_event(self.id().event, self.binding.label())
    }

    /// An input. It is an error if the product is not there, unless the token is optional.
    #[inline]
    pub fn get<I: Input>(&self, token: &I) -> Result<I::Value<'e>> {
        let EventData { slots, scope, .. } = self.data;
        // SAFETY: by `new`'s contract the inputs are complete, and stay for `'e`.
        unsafe { self.binding.get(token, |slot| slots.get(slot, scope.stamp)) }
    }

    /// Hands over a product. Putting one twice is an error.
    #[inline]
    pub fn put<T: Product>(&mut self, token: &PutToken<T>, product: T) -> Result {
        let index = self.binding.check(&token.0)?;
        // SAFETY: the token is this module's, so the plan gave the slot the type `T`.
        unsafe { crate::product::Held::write(self.room_for(index)?, product) };
        Ok(())
    }

    /// The queue for this module's device work.
    #[inline]
    pub fn queue(&mut self) -> &mut Queue<'e> {
        &mut self.queue
    }

    /// # Safety
    /// The caller writes a value of the product's type at once.
    #[inline]
    unsafe fn room_for(&mut self, product: usize) -> Result<*mut u8> {
        let slot = self.binding.first_product + product as u32;
        // SAFETY: by `new`'s contract the slot is this module's alone.
        let room = unsafe { self.data.slots.fill(slot, self.data.scope.stamp) };
        room.ok_or_else(put_twice)
    }

    /// The same event for a shorter time, with a queue on which nothing may be recorded.
    #[inline]
    pub(super) fn reborrow(&mut self) -> Event<'_> {
        Event { data: self.data, binding: self.binding, queue: self.queue.blank() }
    }

    pub(super) fn binding(&self) -> &Binding {
        self.binding
    }

    pub(super) fn position(&self) -> u64 {
        self.data.position
    }

    /// Calls `unpack` with what the source has read.
    #[inline]
    pub(crate) fn with_item(&mut self, unpack: impl FnOnce(&Item, &mut Self) -> Result) -> Result {
        let item = self.data.item.get().expect("only a source is called for its item");
        // SAFETY: the scheduler keeps the item for as long as this call lasts, and then clears the field.
        unpack(unsafe { item.as_ref() }, self)
    }

    /// The only input of an inserted copy.
    pub(crate) fn sole_input(&self) -> Option<*const u8> {
        // SAFETY: by `new`'s contract the inputs are complete.
        let value =
            unsafe { self.data.slots.get(self.binding.input_slots()[0], self.data.scope.stamp) };
        value.map(|value| value.as_ptr().cast_const())
    }

    /// Puts the only product of a module that the framework inserted.
    pub(crate) fn put_sole(&mut self, value: Boxed) -> Result {
        let kind = self.data.slots.store.kind(self.binding.first_product).expect("an owning slot");
        assert_eq!((*value).type_id(), kind.id);
        // SAFETY: the value has the slot's type.
        unsafe { (kind.from_box)(value, self.room_for(0)?) };
        Ok(())
    }
}

#[cold]
fn put_twice() -> Error {
    Error::new("a product was put twice")
}

/// One event, as `acquire` sees it: it can read and start work, but not put.
pub struct Acquire<'e> {
    pub(crate) event: Event<'e>,
    pub(crate) latch: Option<Arc<Latch>>,
}

impl<'e> Acquire<'e> {
    /// See [`Event::id`].
    pub fn id(&self) -> EventId {
        self.event.id()
    }

    /// See [`Event::stream`].
    pub fn stream(&self) -> usize {
        self.event.stream()
    }

    /// See [`Event::rng`].
    pub fn rng(&self) -> Rng {
        self.event.rng()
    }

    /// See [`Event::get`].
    pub fn get<I: Input>(&self, token: &I) -> Result<I::Value<'e>> {
        self.event.get(token)
    }

    /// The queue for this module's device work. If anything is recorded on it, the module goes on
    /// once that and the device work of all the modules before it have ended.
    pub fn queue(&mut self) -> &mut Queue<'e> {
        self.event.queue()
    }

    /// Short for [`Queue::download`].
    pub fn download<'a, T: Pod + Send>(
        &mut self,
        from: impl Into<View<'a, T>>,
    ) -> Result<Pending<HostBuffer<T>>> {
        self.queue().download(from)
    }

    /// A promise for another thread to fulfil, and the value that it will deliver.
    pub fn promise<T: Send + 'static>(&mut self) -> (Promise<T>, Pending<T>) {
        let latch = self.latch.get_or_insert_with(|| Arc::new(Latch::new())).clone();
        let value = Arc::new(Mutex::new(None));
        let promise = Promise::new(latch, value.clone());
        let take =
            move || value.lock().take().ok_or_else(|| Error::new("its promise is not fulfilled"));
        (promise, self.queue().later(move |_| take()))
    }
}

/// Where the products of a finished event are.
#[derive(Clone, Copy)]
pub(crate) enum Products<'e> {
    /// Taken from its stream, and sorted by slot.
    Taken(&'e [(u32, OutputProduct)]),
    InStore(Settled<'e>),
}

/// A finished event, as an output sees it.
pub struct Written<'e> {
    header: &'e Header,
    binding: &'e Binding,
    products: &'e Products<'e>,
    not_send: PhantomData<*const ()>,
}

impl<'e> Written<'e> {
    /// The binding and the products are of one plan.
    #[inline]
    pub(crate) fn new(
        header: &'e Header,
        binding: &'e Binding,
        products: &'e Products<'e>,
    ) -> Self {
        Self { header, binding, products, not_send: PhantomData }
    }

    /// Its run, luminosity block and number.
    #[inline]
    pub fn id(&self) -> EventId {
        self.header.id
    }

    /// Its position in the whole input, from 0, before the split into shards. In a
    /// [range](crate::Split::Ranges) of files whose events nobody has counted, it is only in their order.
    #[inline]
    pub fn position(&self) -> u64 {
        self.header.position
    }

    pub(super) fn binding(&self) -> &Binding {
        self.binding
    }

    /// A product. An output should make its tokens optional, and write no rows for `None`.
    #[inline]
    pub fn get<I: Input>(&self, token: &I) -> Result<I::Value<'e>> {
        let find = |slot| match *self.products {
            Products::Taken(products) => {
                let at = products.binary_search_by_key(&slot, |(slot, _)| *slot).ok()?;
                Some(products[at].1.value)
            }
            Products::InStore(store) => store.get(slot),
        };
        // SAFETY: the values are those of these slots, and are borrowed for `'e`.
        unsafe { self.binding.get(token, find) }
    }
}
