//! Bulk modules that hand their events to an interpreter. No part of the stable API.
//!
//! Such a module is [`ExternalWork`](crate::ExternalWork) too. It keeps the answers of its bulk calls, and
//! so has them ready for the events that are then run by themselves, on the same stream.

use crate::module::{Acquire, Setup};

/// How many events a module wants in a call. Either way they can be of several blocks of one run.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gathering {
    /// As many as take a few milliseconds, which may be only one.
    Few,
    /// A call is slow however few it has. The module joins the calls of several streams, up to so many events.
    Many(usize),
}

impl Setup<'_> {
    /// See [`Gathering`].
    #[doc(hidden)]
    pub fn gathers(&mut self, gathering: Gathering) {
        self.common.gathering = Some(gathering);
    }
}

impl Acquire<'_> {
    /// Its position in the input, as in [`Events::positions`](super::Events::positions).
    #[doc(hidden)]
    pub fn position(&self) -> u64 {
        self.event.position()
    }
}
