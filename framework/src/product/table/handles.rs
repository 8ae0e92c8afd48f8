//! References to shared tables that a thread has finished with, kept for its next events.
//!
//! Counting a reference up and down takes two atomic instructions for each table of each event, which
//! on some processors is a tenth of a light job. Events that follow each other view the same tables.

use std::cell::Cell;

use super::SharedTable;

/// Each place keeps the columns of one batch of events alive, until a later one takes it.
const PLACES: usize = 16;

thread_local! {
    static KEPT: [Cell<Option<SharedTable>>; PLACES] = const { [const { Cell::new(None) }; PLACES] };
}

/// Like `table.clone()`. Each of a source's tables has a `place` of its own.
#[inline(always)]
pub(super) fn take(table: &SharedTable, place: usize) -> SharedTable {
    let kept = KEPT.try_with(|kept| kept[place % PLACES].take()).ok().flatten();
    kept.filter(|kept| kept.is(table)).unwrap_or_else(|| table.clone_for(place))
}

/// Like `drop(table)`.
#[inline]
pub(super) fn give(table: SharedTable) {
    _ = KEPT.try_with(|kept| kept[table.place() % PLACES].set(Some(table)));
}
