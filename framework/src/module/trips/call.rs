//! An async module's call for one event, which the scheduler takes from one wait to the next.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use super::alarm::Alarm;
use super::errands::Errands;
use super::event::AsyncEvent;
use super::loan::LentModule;
use crate::device::{Lifetime, Lineage, Recording, Scope};
use crate::error::Result;
use crate::id::Identity;
use crate::module::{Event, EventData, Latch};
use crate::product::Binding;

/// Where a call has stopped.
pub(crate) enum Pause {
    /// It goes on once these commands have run.
    Trip(Box<Recording>),
    /// It goes on once the latch opens.
    Asleep(Arc<Latch>),
    /// It has ended, with the commands that follow its last trip.
    Ended { passed: bool, commands: Option<Box<Recording>> },
}

type WholeCall<'a> = Pin<Box<dyn Future<Output = Result<Pause>> + 'a>>;

pub(crate) struct AsyncCall {
    future: WholeCall<'static>,
    errands: Arc<Errands>,
    /// Weak, so that a future whose wakers are all gone fails instead of sleeping for ever.
    alarm: Weak<Alarm>,
    is_on_trip: bool,
}

// SAFETY: the future holds the module, its future and its event, which are `Send`, and that event's
// data: a lineage that is `Send`, and references to what all of the event's workers share.
unsafe impl Send for AsyncCall {}

impl AsyncCall {
    /// The lineage in `data` lasts only for the current task, so the call gets one of its own.
    ///
    /// # Safety
    /// Until the call is dropped, the contract of [`Event::new`] holds, and `binding`, `who`, and what
    /// `lineage` and `data` refer to, apart from the latter's lineage, stay in place.
    pub unsafe fn new<'a>(
        mut module: Box<dyn LentModule>,
        data: &EventData<'a>,
        lineage: impl Lineage + Send + 'a,
        binding: &'a Binding,
        who: &'a Arc<Identity>,
    ) -> Self {
        let EventData {
            scope: Scope { device, lifetime, stamp, event },
            slots,
            stream,
            position,
            rng_of_run,
            ..
        } = *data;
        let Lifetime::Event(arena, _) = lifetime else { unreachable!("it is an event's scope") };
        let errands = Arc::new(Errands::default());
        let shared = errands.clone();
        let future: WholeCall<'a> = Box::pin(async move {
            let scope = Scope { device, lifetime: Lifetime::Event(arena, &lineage), stamp, event };
            let data = EventData { scope, slots, stream, position, rng_of_run, item: None.into() };
            // SAFETY: the caller vouches for the inputs and the slots, and the lineage is this event's.
            let mut event =
                unsafe { AsyncEvent::new(Event::new(&data, binding, who, true), shared) };
            let passed = module.call(&mut event).await?;
            Ok(Pause::Ended { passed, commands: event.finish().await })
        });
        // SAFETY: the caller keeps all that the future borrows for as long as it exists. The module's
        // code is generic over the lifetime, and so cannot put a reference anywhere that lasts longer.
        let future = unsafe { std::mem::transmute::<WholeCall<'a>, WholeCall<'static>>(future) };
        Self { future, errands, alarm: Weak::new(), is_on_trip: false }
    }

    /// Runs the module's code up to its next wait. After an error or the end, the call is dropped.
    ///
    /// # Safety
    /// If it last stopped for a trip, those commands have run without error.
    pub unsafe fn advance(&mut self) -> Result<Pause> {
        let alarm = self.alarm.upgrade().unwrap_or_else(|| Arc::new(Alarm::new()));
        self.alarm = Arc::downgrade(&alarm);
        if std::mem::take(&mut self.is_on_trip) {
            self.errands.end_one(Ok(()));
        }
        alarm.reset();
        if let Some(trip) = self.next_trip()? {
            return Ok(trip);
        }
        let waker = Waker::from(alarm.clone());
        if let Poll::Ready(ended) = self.future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return ended;
        }
        Ok(self.next_trip()?.unwrap_or_else(|| Pause::Asleep(alarm.sleep())))
    }

    fn next_trip(&mut self) -> Result<Option<Pause>> {
        let commands = self.errands.next_commands()?;
        self.is_on_trip = commands.is_some();
        Ok(commands.map(Pause::Trip))
    }
}
