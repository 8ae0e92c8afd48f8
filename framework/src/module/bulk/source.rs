//! Sources that give many events at once.

use super::Events;
use crate::error::Result;
use crate::module::{Item, OWN_TYPE, Record, Source, erase_item};

/// A source that decodes *stretches* of events together. It names an event of a stretch by the item of
/// an earlier one, and how many events later it is.
///
/// Its `read` must never wait for another program, or for the answer to an event.
pub trait BulkSource: Source {
    /// Straight after `read` has given an event: passes over up to `most` more of that one's stretch,
    /// and adds to `records` the numbers that `read` would have given them.
    fn read_more(&mut self, most: usize, records: &mut Vec<Record<()>>);

    /// The item of the event that comes `later` events after `first`, in its stretch.
    fn item_after(first: &Self::Item, later: u32) -> Self::Item;

    /// How many events later than `first` it is, if `other` is of the same stretch and not earlier.
    fn distance(first: &Self::Item, other: &Self::Item) -> Option<u32>;

    /// Puts what `produce` would, for the events that come so many `later` than `first`. These rise.
    fn produce_many(
        &mut self,
        first: &Self::Item,
        later: &[u32],
        events: &mut Events<'_>,
    ) -> Result;
}

/// The same, with the items' type erased.
pub(crate) trait AnyBulkSource {
    fn read_more(&mut self, most: usize, records: &mut Vec<Record<()>>);
    fn item_after(&self, first: &Item, later: u32) -> Item;
    fn distance(&self, first: &Item, other: &Item) -> Option<u32>;
    fn produce_many(&mut self, first: &Item, later: &[u32], events: &mut Events<'_>) -> Result;
}

fn own<S: BulkSource>(item: &Item) -> &S::Item {
    item.downcast_ref().expect(OWN_TYPE)
}

impl<S: BulkSource> AnyBulkSource for S {
    fn read_more(&mut self, most: usize, records: &mut Vec<Record<()>>) {
        BulkSource::read_more(self, most, records);
        assert!(records.len() <= most, "it has passed over more events than it was to");
    }

    fn item_after(&self, first: &Item, later: u32) -> Item {
        erase_item(<S as BulkSource>::item_after(own::<S>(first), later))
    }

    fn distance(&self, first: &Item, other: &Item) -> Option<u32> {
        <S as BulkSource>::distance(own::<S>(first), own::<S>(other))
    }

    fn produce_many(&mut self, first: &Item, later: &[u32], events: &mut Events<'_>) -> Result {
        BulkSource::produce_many(self, own::<S>(first), later, events)
    }
}
