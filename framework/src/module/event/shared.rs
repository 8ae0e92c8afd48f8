//! Putting one value into many events.

use std::ops::Range;
use std::sync::Arc;

use super::Event;
use crate::error::Result;
use crate::product::table::{DynTable, SharedTable};
use crate::product::{Held, PutToken, Shareable};

impl Event<'_> {
    /// Like [`put`](Self::put), without a copy, for a table that the module keeps or that a source
    /// has in its item. Consumers see no difference. Its device form is still made for each event.
    #[inline]
    pub fn put_shared<T: Shareable>(&mut self, token: &PutToken<T>, product: Arc<T>) -> Result {
        let index = self.binding.check(&token.0)?;
        // SAFETY: the token is this module's, so the plan gave the slot the type `T`.
        unsafe { Held::write_shared(self.room_for(index)?, product) };
        Ok(())
    }

    /// Puts a view of some rows of `table`, without a copy. Panics unless it has these rows.
    #[inline(always)]
    pub fn put_rows(
        &mut self,
        token: &PutToken<DynTable>,
        table: &SharedTable,
        rows: Range<usize>,
    ) -> Result {
        let index = self.binding.check(&token.0)?;
        let make = table.view_maker(rows, index);
        // SAFETY: the token is this module's, so the slot is for a `DynTable`, and `make` cannot panic.
        unsafe { Held::write(self.room_for(index)?, make()) };
        Ok(())
    }
}
