//! An async module's view of one event.

use std::future::poll_fn;
use std::sync::Arc;

use bytemuck::Pod;

use super::errands::Errands;
use crate::device::{Done, HostBuffer, Pending, Queue, Recording, View};
use crate::error::Result;
use crate::id::EventId;
use crate::module::{Acquire, Batches, Event, Promise, Rng};
use crate::product::{Input, Product, PutToken};

/// One event, as an [`AsyncProducer`](crate::AsyncProducer) or an
/// [`AsyncFilter`](crate::AsyncFilter) sees it.
pub struct AsyncEvent<'e> {
    inner: Acquire<'e>,
    errands: Arc<Errands>,
    /// How many round trips have ended.
    trips: u32,
}

// SAFETY: an `Event` is kept on its thread because its lineage has a cache with no lock, which all
// modules of a task share. This one's lineage is `Send`, and only its own queue uses it.
unsafe impl Send for AsyncEvent<'_> {}
// SAFETY: the queue is reached only through `&mut self`. The other methods read plain values, and
// inputs, which are `Sync` and which nobody writes while their consumer runs.
unsafe impl Sync for AsyncEvent<'_> {}

impl<'e> AsyncEvent<'e> {
    /// # Safety
    /// The lineage in the event's scope is `Send`, and nothing else uses it.
    pub(super) unsafe fn new(event: Event<'e>, errands: Arc<Errands>) -> Self {
        Self { inner: Acquire { event, latch: None }, errands, trips: 0 }
    }

    /// See [`Event::id`].
    pub fn id(&self) -> EventId {
        self.inner.id()
    }

    /// See [`Event::stream`].
    pub fn stream(&self) -> usize {
        self.inner.stream()
    }

    /// See [`Event::rng`].
    pub fn rng(&self) -> Rng {
        self.inner.rng()
    }

    /// See [`Event::get`]. The input stays for the whole call, across its waits.
    pub fn get<I: Input>(&self, token: &I) -> Result<I::Value<'e>> {
        self.inner.get(token)
    }

    /// See [`Event::put`]. Consumers start when the call has ended.
    pub fn put<T: Product>(&mut self, token: &PutToken<T>, product: T) -> Result {
        self.inner.event.put(token, product)
    }

    /// For code that takes an [`Event`], such as [`Share::put`](crate::tally::Share::put). It cannot be
    /// kept across an `await`.
    pub fn as_event(&mut self) -> &mut Event<'e> {
        &mut self.inner.event
    }

    /// The queue for this module's device work. Ask for it again after each `await`.
    ///
    /// Its commands are submitted by the next round trip. Those after the last are left to later
    /// modules, like a [`Producer`](crate::Producer)'s.
    pub fn queue(&mut self) -> &mut Queue<'e> {
        self.inner.queue()
    }

    /// See [`Acquire::promise`]. The next round trip waits for it, whichever value that is for, and so
    /// does the call's end. Hand the promise over before then.
    pub fn promise<T: Send + 'static>(&mut self) -> (Promise<T>, Pending<T>) {
        self.inner.promise()
    }

    /// See [`Acquire::request`]. The next round trip waits for the answer.
    pub fn request<Q: Send + 'static, A: Send + 'static>(
        &mut self,
        batches: &Batches<Q, A>,
        request: Q,
    ) -> Pending<A> {
        self.inner.request(batches, request)
    }

    /// The value, after a round trip: all commands that are recorded so far run, and all promises
    /// that are made so far are fulfilled. A value that an earlier trip has brought takes no other.
    ///
    /// If a promise or the device fails, so does the module, and its future is dropped here.
    pub async fn wait<T>(&mut self, pending: Pending<T>) -> Result<T> {
        if !self.done().has_brought(&pending) {
            let (trip, commands) = self.inner.queue().begin_trip()?;
            if let Some(commands) = commands {
                self.errands.add_commands(commands);
            }
            self.wait_for_errands().await;
            self.trips = trip;
        }
        self.done().take(pending)
    }

    /// Copies a buffer or a view to the host, in one round trip: [`Queue::download`], and then
    /// [`wait`](Self::wait).
    pub async fn fetch<'a, T: Pod + Send>(
        &mut self,
        from: impl Into<View<'a, T>>,
    ) -> Result<HostBuffer<T>> {
        let copy = self.inner.download(from)?;
        self.wait(copy).await
    }

    /// Waits for what the module has left open. Returns the commands that follow its last trip.
    pub(super) async fn finish(&mut self) -> Option<Box<Recording>> {
        self.wait_for_errands().await;
        self.inner.queue().take_recording()
    }

    async fn wait_for_errands(&mut self) {
        if let Some(promises) = self.inner.latch.take() {
            self.errands.add_promises(&promises);
        }
        let errands = &*self.errands;
        poll_fn(|context| errands.poll_ended(context)).await
    }

    fn done(&self) -> Done<'e> {
        let queue = &self.inner.event.queue;
        Done::after_trips(self.trips, queue.who(), queue.scope().stamp, self.id())
    }
}
