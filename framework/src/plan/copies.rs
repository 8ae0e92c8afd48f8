//! The modules that the plan inserts between two forms of a product.

use crate::device::{Done, Pending};
use crate::error::Result;
use crate::module::{Acquire, Event, Instance, State};
use crate::product::table::DynTable;
use crate::product::{Boxed, Conversion};

/// Its only input has the type that the conversion starts from. Where that input is missing, so is
/// its product, which leaves the matter to the real consumers.
pub(super) struct Convert(pub Conversion);

impl Instance for Convert {
    fn call(&mut self, event: &mut Event<'_>) -> Result<bool> {
        let Some(input) = event.sole_input() else { return Ok(true) };
        // SAFETY: the plan chose this conversion for the input's type.
        let converted = unsafe {
            match self.0 {
                Conversion::Upload(upload) => upload(input, event.queue()),
                Conversion::Columns(convert) => convert(&*input.cast::<DynTable>()),
                Conversion::Download(_) => unreachable!("a download is external work"),
            }
        };
        event.put_sole(converted?).map(|()| true)
    }

    fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<State> {
        let Conversion::Download(download) = self.0 else {
            unreachable!("only a download is external work")
        };
        // SAFETY: the plan chose this conversion for the input's type.
        let pending =
            event.event.sole_input().map(|input| unsafe { download(input, event.queue()) });
        Ok(Box::new(pending.transpose()?))
    }

    fn resume(&mut self, event: &mut Event<'_>, state: State, done: &Done<'_>) -> Result<bool> {
        if let Some(pending) = *state.downcast::<Option<Pending<Boxed>>>().expect("its own state") {
            event.put_sole(done.take(pending)?)?;
        }
        Ok(true)
    }
}
