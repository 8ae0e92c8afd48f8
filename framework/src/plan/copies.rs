//! The modules that the plan inserts between two forms of a product.
//!
//! Each has one input, of the type that its conversion starts from. Where that input is missing, so is
//! its product, which leaves the matter to the real consumers.

use std::sync::Arc;

use crate::device::{Done, Pending, Queue};
use crate::error::Result;
use crate::module::{Acquire, Acquired, Event, Instance, State};
use crate::product::table::{CastKernel, Converting, DeviceConversion};
use crate::product::{Boxed, Conversion};

/// The type name of an inserted download.
pub(super) const DOWNLOAD: &str = "download";

const OWN_STATE: &str = "it gets back the state that it made";

/// An upload, a download, or a conversion on the host.
pub(super) struct Convert {
    conversion: Conversion,
    /// The pinned memory that its last download shared among its copies.
    staged_bytes: u64,
}

impl Convert {
    pub fn new(conversion: Conversion) -> Self {
        Self { conversion, staged_bytes: 0 }
    }
}

impl Instance for Convert {
    fn call(&mut self, event: &mut Event<'_>, _: &mut bool) -> Result {
        let Some(input) = event.sole_input() else { return Ok(()) };
        // SAFETY: the plan chose this conversion for the input's type.
        let converted = unsafe { self.conversion.apply(input, event.queue()) }?;
        event.put_sole(converted)
    }

    fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Acquired> {
        let Self { conversion, staged_bytes } = self;
        let pending = event.event.sole_input().map(|input| {
            // SAFETY: the plan chose this conversion for the input's type.
            let download = |queue: &mut Queue<'_>| unsafe { conversion.download(input, queue) };
            event.queue().with_shared_staging(staged_bytes, download)
        });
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
