//! The modules that the plan inserts between two forms of a product.
//!
//! Each has one input, of the type that its conversion starts from. Where that input is missing, so is
//! its product, which leaves the matter to the real consumers.

use std::sync::Arc;

use crate::device::{Done, Pending};
use crate::error::Result;
use crate::module::{Acquire, Acquired, Event, Instance, State};
use crate::product::table::{CastKernel, Converting, DeviceConversion};
use crate::product::{Boxed, Conversion};

/// The type name of an inserted download.
pub(super) const DOWNLOAD: &str = "download";

const OWN_STATE: &str = "it gets back the state that it made";

/// An upload, a download, or a conversion on the host.
pub(super) struct Convert(pub Conversion);

impl Instance for Convert {
    fn call(&mut self, event: &mut Event<'_>, _: &mut bool) -> Result {
        let Some(input) = event.sole_input() else { return Ok(()) };
        // SAFETY: the plan chose this conversion for the input's type.
        let converted = unsafe { self.0.apply(input, event.queue()) }?;
        event.put_sole(converted)
    }

    fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Acquired> {
        // SAFETY: the plan chose this conversion for the input's type.
        let pending =
            event.event.sole_input().map(|input| unsafe { self.0.download(input, event.queue()) });
        Ok(Acquired::State(Box::new(pending.transpose()?)))
    }

    fn resume(&mut self, event: &mut Event<'_>, state: State, done: &Done<'_>) -> Result<bool> {
        if let Some(pending) = *state.downcast::<Option<Pending<Boxed>>>().expect(OWN_STATE) {
            event.put_sole(done.take(pending)?)?;
        }
        Ok(true)
    }
}

/// A conversion between two device tables. It is external work if it may have to wait.
pub(super) struct ConvertOnDevice {
    pub conversion: Arc<DeviceConversion>,
    pub kernel: Option<CastKernel>,
}

impl ConvertOnDevice {
    fn begin(&self, event: &mut Event<'_>) -> Result<Option<Converting>> {
        let Some(input) = event.sole_input() else { return Ok(None) };
        // SAFETY: the plan chose this conversion for the input's type.
        unsafe { self.conversion.begin(input, self.kernel.as_ref(), event.queue()) }.map(Some)
    }
}

impl Instance for ConvertOnDevice {
    fn call(&mut self, event: &mut Event<'_>, _: &mut bool) -> Result {
        let Some(begun) = self.begin(event)? else { return Ok(()) };
        let table = self.conversion.finish(begun, None, event.queue())?;
        event.put_sole(table)
    }

    /// Whatever is recorded here is waited for, so a table that needs no answer is left to `resume`.
    fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Acquired> {
        // SAFETY: the plan chose this conversion for the input's type.
        let waits = |input| unsafe { self.conversion.waits_for(input) };
        let begun = match event.event.sole_input().is_some_and(waits) {
            true => self.begin(&mut event.event)?,
            false => None,
        };
        Ok(Acquired::State(Box::new(begun)))
    }

    fn resume(&mut self, event: &mut Event<'_>, state: State, done: &Done<'_>) -> Result<bool> {
        let Some(begun) = *state.downcast::<Option<Converting>>().expect(OWN_STATE) else {
            return self.call(event, &mut true).map(|()| true);
        };
        let table = self.conversion.finish(begun, Some(done), event.queue())?;
        event.put_sole(table).map(|()| true)
    }
}
