//! Taking a stream through its hand, block by block.

use super::services::Services;
use super::sieve::sift;
use super::stream::Stream;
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
        if services.status.has_failed() {
            hand.give_up();
        }
        let most_settled = hand.most_settled();
        let (events, lumi) = hand.next_block();
        // SAFETY: the caller has the stream.
        let current = unsafe { &*stream.lumi.get() }.as_ref().map(|it| it.number);
        let changes_lumi = current != Some(lumi.number);
        if changes_lumi {
            // SAFETY: the caller has the stream.
            unsafe { stream.change_lumi(Some(lumi.clone()), &services.hooks, heartbeat) };
        }
        // SAFETY: the caller has the stream, and `sift` is done with these before an event begins.
        let own = (stream.index, unsafe { stream.instances() });
        let (count, settled) =
            sift(services, own, (heartbeat, statistics), (events, lumi.rng_of_run, most_settled));
        hand.sort_out(count, |event| settled.contains(event));
        hand.has_changed_lumi |= changes_lumi;
    }
}
