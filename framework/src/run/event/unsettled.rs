//! Taking a stream through its hand, group by group.

use super::services::Services;
use super::sieve::sift;
use super::stream::Stream;
use crate::error::Error;
use crate::module::{Item, erase_item};
use crate::run::input::{Group, Hand, InputEvent, Share};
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
    thread: (&Heartbeat, &ThreadStatistics),
) -> (InputEvent, Share) {
    let mut player = Player { services, stream, hand, thread };
    loop {
        if let Some(left) = player.hand.take_left() {
            return left;
        }
        let mut group = player.hand.take_group();
        player.enter_block_of(&group);
        if services.status.has_failed() {
            // Only the last event is run, since the writer waits for it.
            let last = player.hand.groups().is_empty().then_some(group.headers.len() as u32 - 1);
            group.unsettled = Some(Vec::from_iter(last));
        }
        let Some(unsettled) = group.unsettled.take() else {
            player.look_at(group);
            continue;
        };
        for index in unsettled {
            let item = player.item_of(&group, index as usize);
            player.hand.leave(&group, index as usize, item);
        }
    }
}

/// It is made only by a worker that has the stream, and is gone before an event begins.
struct Player<'a> {
    services: &'a Services,
    stream: &'a Stream,
    hand: &'a mut Hand,
    thread: (&'a Heartbeat, &'a ThreadStatistics),
}

impl Player<'_> {
    fn enter_block_of(&mut self, group: &Group) {
        // SAFETY: a player has the stream.
        let current = unsafe { &*self.stream.lumi.get() }.as_ref().map(|it| it.number);
        if current != Some(group.lumi.number) {
            let (next, hooks) = (Some(group.lumi.clone()), &self.services.hooks);
            // SAFETY: a player has the stream.
            unsafe { self.stream.change_lumi(next, hooks, self.thread.0) };
            self.hand.has_changed_lumi = true;
        }
    }

    fn item_of(&mut self, group: &Group, index: usize) -> Item {
        // SAFETY: a player has the stream, and this is last used here.
        let source = unsafe { self.stream.instances() }.into_source().as_bulk_source();
        let item = Error::catch(|| Ok(source.item_after(&group.item, group.later[index])));
        item.unwrap_or_else(|error| {
            let when = format_args!("in {}", group.headers[index].id);
            self.services.status.fail(self.services.plan.modules[0].blame(when, error));
            erase_item(())
        })
    }

    /// Runs `first` and the groups that can go with it, and puts them back in the hand.
    fn look_at(&mut self, first: Group) {
        let gathers = self.services.input.dealing.gathers;
        let mut groups = if gathers { self.with_following(first) } else { vec![first] };
        let count: usize = groups.iter().map(|group| group.headers.len()).sum();
        let most_settled = count - usize::from(self.hand.groups().is_empty());
        // SAFETY: a player has the stream, and `sift` is done with these when it returns.
        let own = (self.stream.index, unsafe { self.stream.instances() });
        match sift(self.services, own, self.thread, (&groups, most_settled)) {
            // One at a time, so many could take minutes. Halving finds the bad one in a few calls.
            None if gathers => self.hand.most_together = count / 2,
            unsettled => {
                self.hand.most_together = self.hand.most_together.max(2 * count);
                let unsettled = unsettled.unwrap_or_else(|| Vec::from_iter(0..count as u32));
                share_out(&unsettled, &mut groups);
            }
        }
        groups.into_iter().rev().for_each(|group| self.hand.groups().push_front(group));
    }

    /// Takes as many events as may be run together. They can be of later blocks of the run if no
    /// instance would notice that it has not entered those.
    fn with_following(&mut self, mut first: Group) -> Vec<Group> {
        let most = self.hand.most_together;
        if first.headers.len() > most {
            let item = self.item_of(&first, most);
            self.hand.groups().push_front(first.split_off(most, item));
        }
        let (at, minds_blocks) = (first.lumi.at(), self.services.hooks.streams_mind_blocks());
        let (mut room, mut groups) = (most - first.headers.len(), vec![first]);
        while self.hand.groups().front().is_some_and(|next| {
            let its = next.lumi.at();
            next.headers.len() <= room && (its == at || its.run == at.run && !minds_blocks)
        }) {
            let next = self.hand.take_group();
            room -= next.headers.len();
            groups.push(next);
        }
        groups
    }
}

/// Tells each group which of the `unsettled` events, counted through all of them, are its own.
fn share_out(mut unsettled: &[u32], groups: &mut [Group]) {
    let mut first = 0;
    for group in groups {
        let end = first + group.headers.len() as u32;
        let (own, later) = unsettled.split_at(unsettled.partition_point(|&event| event < end));
        group.unsettled = Some(own.iter().map(|event| event - first).collect());
        (first, unsettled) = (end, later);
    }
}
