//! The products of events that are run together.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::id::EventId;
use crate::module::RunKey;
use crate::product::Product;
use crate::product::table::{DynTable, Table};

/// The rows of an event that lacks the product.
pub(super) const MISSING: Range<u32> = u32::MAX..u32::MAX;

/// One product of all the events.
pub(super) struct Stored {
    pub table: DynTable,
    /// By event.
    pub rows: Vec<Range<u32>>,
}

pub(crate) struct BulkStore {
    pub ids: Vec<EventId>,
    pub(super) rng_of_run: RunKey,
    /// By slot, as far as they have been put.
    products: Vec<Option<Stored>>,
}

impl Drop for BulkStore {
    fn drop(&mut self) {
        self.products.drain(..).flatten().for_each(|it| DynTable::discard(it.table));
    }
}

impl BulkStore {
    pub fn new(ids: Vec<EventId>, rng_of_run: RunKey) -> Self {
        Self { ids, rng_of_run, products: Vec::new() }
    }

    pub(super) fn get(&self, slot: u32) -> Option<&Stored> {
        self.products.get(slot as usize)?.as_ref()
    }

    /// Gives each of `events` its `rows` of `table`. Other events may have the product already: a
    /// module is called again when another path reaches it.
    pub fn put(
        &mut self,
        slot: u32,
        table: DynTable,
        (events, rows): (&[u32], &[Range<u32>]),
    ) -> Result {
        if self.products.len() <= slot as usize {
            self.products.resize_with(slot as usize + 1, || None);
        }
        let place = &mut self.products[slot as usize];
        let (stored, first) = match place.take() {
            None => (Stored { table, rows: vec![MISSING; self.ids.len()] }, 0),
            Some(earlier) => {
                let first = row_number(earlier.table.row_count())?;
                (Stored { table: earlier.table.followed_by(&table)?, ..earlier }, first)
            }
        };
        row_number(stored.table.row_count())?;
        let stored = place.insert(stored);
        for (&event, rows) in events.iter().zip(rows) {
            let place = &mut stored.rows[event as usize];
            crate::ensure!(*place == MISSING, "a product was put twice");
            *place = first + rows.start..first + rows.end;
        }
        Ok(())
    }
}

pub(super) fn row_number(rows: usize) -> Result<u32> {
    let number = u32::try_from(rows).ok().filter(|&rows| rows < MISSING.start);
    number.ok_or_else(|| Error::new(format_args!("a table of {rows} rows is too long")))
}
