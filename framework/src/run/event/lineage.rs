//! What a module's queue may ask of the scheduler during a call.

use super::progress::Ancestry;
use super::services::Services;
use crate::device::{Lineage, Recording};
use crate::error::Result;
use crate::id::EventId;
use crate::run::device::{AtOnce, Committed};

/// It exists only while its worker holds the event.
pub(super) struct EventLineage<'a> {
    pub ancestry: &'a Ancestry<'a>,
    pub services: &'a Services,
    pub stream: u32,
    pub event: EventId,
}

impl Lineage for EventLineage<'_> {
    fn precedes(&self, earlier: u32, module: u32) -> bool {
        self.ancestry.precedes(earlier, module)
    }

    fn feeds(&self, producer: u32, module: u32) -> bool {
        self.ancestry.feeds(producer, module)
    }

    fn run_now(&self, module: u32, recording: Box<Recording>) -> Result {
        let Self { services: Services { plan, devices, dispatcher, .. }, stream, event, .. } =
            *self;
        // The other event may need this very thread in order to get on.
        crate::ensure!(
            recording.earlier_turns().is_empty(),
            "it waits for the device inside its call, but an input is in a buffer that another event \
             has yet to write; wait between `acquire` and `produce` instead"
        );
        let node = plan.modules[module as usize].node.expect("it is running");
        // SAFETY: the event is held, and there are no earlier turns.
        match unsafe { devices.try_at_once(stream, recording, true) } {
            AtOnce::Done(outcome) => outcome?,
            AtOnce::Left(recording) => {
                let commands = Committed { node, segment: plan.segment(node, true), recording };
                // They are submitted at once, which is all that a follower of their turn asks for.
                dispatcher.commit(stream, event, commands);
            }
        }
        if devices.of_stream(stream).can.runs_at_once {
            return Ok(());
        }
        // SAFETY: the event is held, and a node's commands depend only on those that it has waited for.
        unsafe { dispatcher.run_now(stream, event, |other| self.ancestry.is_due(other, node)) }
    }
}
