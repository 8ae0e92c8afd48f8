//! Results that have not arrived yet, and the proof that they have.

use std::marker::PhantomData;
use std::sync::Arc;

use crate::error::Result;
use crate::id::{EventId, Identity};

type Open<T> = Box<dyn FnOnce(&Done) -> Result<T> + Send>;

/// A value that is on its way. Only the [`Done`] of the same module and event opens it.
#[must_use = "the value is lost unless it is taken"]
pub struct Pending<T> {
    pub(super) open: Open<T>,
    pub(super) owner: Arc<Identity>,
    pub(super) stamp: u64,
    pub(super) event: EventId,
    /// Made where the framework waits for the commands afterwards.
    pub(super) awaited: bool,
}

/// Proof that everything that `acquire` started has ended.
pub struct Done<'a> {
    who: &'a Identity,
    stamp: u64,
    event: EventId,
    not_send: PhantomData<*const ()>,
}

impl<'a> Done<'a> {
    /// The caller has seen all awaited work of this module under this stamp end without error.
    pub(crate) fn new(who: &'a Identity, stamp: u64, event: EventId) -> Self {
        Self { who, stamp, event, not_send: PhantomData }
    }

    /// The value.
    pub fn take<T>(&self, pending: Pending<T>) -> Result<T> {
        crate::ensure!(
            pending.stamp == self.stamp && pending.owner.uid == self.who.uid,
            "a pending value of module `{}` in {} was taken by module `{}` in {}",
            pending.owner.label,
            pending.event,
            self.who.label,
            self.event
        );
        crate::ensure!(
            pending.awaited,
            "only a value that was asked for in `acquire` can be taken"
        );
        (pending.open)(self)
    }
}
