//! Taking a stream through its hand, group by group.

use super::event_set::EventSet;
use super::services::Services;
use super::sieve::sift;
use super::stream::Stream;
use crate::error::Error;
use crate::module::erase_item;
use crate::run::input::{Hand, InputEvent, Share};
use crate::run::observe::{Heartbeat, ThreadStatistics};

/// Settles events until one has to go the usual way, as the last always does. The stream is then in that
/// event's luminosity block.
///
/// # Safety
/// The caller has the stream, which is between events.
pub(super) unsafe fn next_unsettled(
    services: &Services,
    stream: &Stream,
    hand: &mut Hand,
    (heartbeat, statistics): (&Heartbeat, &ThreadStatistics),
) -> (InputEvent, Share) {
    loop {
        if let Some(left) = hand.take_left() {
            return left;
        }
        let (group, most_settled) = hand.take_group();
        // SAFETY: the caller has the stream.
        let current = unsafe { &*stream.lumi.get() }.as_ref().map(|it| it.number);
        if current != Some(group.lumi.number) {
            // SAFETY: the caller has the stream.
            unsafe { stream.change_lumi(Some(group.lumi.clone()), &services.hooks, heartbeat) };
            hand.has_changed_lumi = true;
        }
        // After a failure only the last event is run, since the writer waits for it.
        let mut settled = EventSet::first(most_settled);
        if !services.status.has_failed() {
            // SAFETY: the caller has the stream, and `sift` is done with these when it returns.
            let own = (stream.index, unsafe { stream.instances() });
            settled = sift(services, own, (heartbeat, statistics), (&group, most_settled));
        }
        // SAFETY: the caller has the stream, and this is last used before an event begins.
        let source = unsafe { stream.instances() }.into_source().as_bulk_source();
        for index in (EventSet::first(group.later.len()) - settled).list() {
            let index = index as usize;
            let item = Error::catch(|| Ok(source.item_after(&group.item, group.later[index])));
            let item = item.unwrap_or_else(|error| {
                let when = format_args!("in {}", group.headers[index].id);
                services.status.fail(services.plan.modules[0].blame(when, error));
                erase_item(())
            });
            hand.leave(&group, index, item);
        }
    }
}
