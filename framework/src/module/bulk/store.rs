//! The products of events that are run together.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::module::Header;
use crate::product::Product;
use crate::product::table::{DynTable, Table};

/// The rows of an event that lacks the product.
pub(super) const MISSING: Range<u32> = u32::MAX..u32::MAX;

/// One product of all the events.
pub(super) struct Stored {
    pub table: DynTable,
    /// By event.
    pub rows: Vec<Range<u32>>,
    /// How many events have it.
    pub events: usize,
}

pub(crate) struct BulkStore<'h> {
    /// By event.
    pub headers: &'h [Header],
    /// By slot, as far as they have been put.
    products: Vec<Option<Stored>>,
}

impl Drop for BulkStore<'_> {
    fn drop(&mut self) {
        self.products.drain(..).flatten().for_each(|it| DynTable::discard(it.table));
    }
}

impl<'h> BulkStore<'h> {
    pub fn new(headers: &'h [Header]) -> Self {
        Self { headers, products: Vec::new() }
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
        (events, rows): (&[u32], Vec<Range<u32>>),
    ) -> Result {
        if self.products.len() <= slot as usize {
            self.products.resize_with(slot as usize + 1, || None);
        }
        let (place, all) = (&mut self.products[slot as usize], self.headers.len());
        let (stored, first) = match place.take() {
            None if events.len() == all => {
                *place = Some(Stored { table, rows, events: all });
                return Ok(());
            }
            None => (Stored { table, rows: vec![MISSING; all], events: 0 }, 0),
            Some(earlier) if earlier.table.is_same_view(&table) => (earlier, 0),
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
        stored.events += events.len();
        Ok(())
    }
}

pub(super) fn row_number(rows: usize) -> Result<u32> {
    let number = u32::try_from(rows).ok().filter(|&rows| rows < MISSING.start);
    number.ok_or_else(|| Error::new(format_args!("a table of {rows} rows is too long")))
}
