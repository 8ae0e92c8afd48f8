//! Modules that take many events in one call.
//!
//! A cut or a histogram entry takes less time than an event's way through the scheduler. So where the
//! source and all modules can, a job hands them a few hundred events at once. Elsewhere the same
//! methods get one event at a time.
//!
//! Such a module is a function of its inputs: what it gives an event does not depend on the other
//! events in the call, and a call leaves no trace. It may get an event twice. If a call fails, all
//! its events are run again one at a time, and only an error that comes again is reported.
//! docs/bulk.md has an example.

mod adapters;
mod events;
mod gathering;
mod source;
mod store;

pub(super) use self::adapters::{
    AsBulkExternalFilter, AsBulkExternalWork, AsBulkFilter, AsBulkProducer,
};
pub use self::events::{Events, Tables};
#[doc(hidden)]
pub use self::gathering::Gathering;
pub(crate) use self::source::AnyBulkSource;
pub use self::source::BulkSource;
pub(crate) use self::store::BulkStore;
use super::{Consumed, Module, UnorderedOutput};
use crate::error::Result;

/// Makes tables of tables.
#[allow(unused_variables)]
pub trait BulkProducer: Module {
    /// Runs for one or more events.
    fn produce(&mut self, events: &mut Events<'_>) -> Result;

    /// Called once the job is planned. This is where it learns which of its columns are consumed.
    fn narrow(&mut self, consumed: &mut Consumed<'_>) -> Result {
        Ok(())
    }
}

/// Decides from tables whether the paths that hold it go on.
pub trait BulkFilter: Module {
    /// Runs for one or more events. `passed` has a place for each, which is false at first.
    fn filter(&mut self, events: &Events<'_>, passed: &mut [bool]) -> Result;
}

/// An output that can add many events at once. It takes two steps, since the events are run again if
/// any other output refuses them. Single events still go to [`add`](UnorderedOutput::add).
pub trait BulkOutput: UnorderedOutput {
    /// Does all that can fail, and keeps the result aside, in place of what was staged before.
    fn stage(partial: &mut Self::Partial, events: &Events<'_>) -> Result;

    /// Adds what has just been staged.
    fn commit(partial: &mut Self::Partial);
}
