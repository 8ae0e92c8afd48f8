//! Putting one value into many events.

use std::sync::Arc;

use super::Event;
use crate::error::Result;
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
}
