//! The events that a stream has been dealt, to run them together.
//!
//! Most are *settled* without ever being on the stream. The others then go the usual way, in order.
//! The last always does, and carries the hand's one place in the admission.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dealing::{Dealing, USUAL_HAND};
use super::event::InputEvent;
use crate::id::EventId;
use crate::module::{Header, Item};
use crate::run::periods::Period;

/// Reading a large hand from slow files must not look like a module that hangs.
const LONGEST_DEAL: Duration = Duration::from_millis(500);

/// What an event stands for, beside itself.
#[derive(Clone, Copy)]
pub struct Share {
    /// So many events straight before it have been settled, and ordered outputs must not wait for them.
    pub settled_before: u32,
    /// Whether its end makes room for the input to read more.
    pub holds_place: bool,
}

impl Share {
    /// That of an event which was read by itself.
    pub const OWN: Self = Self { settled_before: 0, holds_place: true };
}

/// Events of one luminosity block that the source has decoded together.
pub struct Group {
    /// The first one's.
    pub item: Item,
    pub lumi: Arc<Period>,
    /// For each: how many of the input's events later than the first it is.
    pub later: Vec<u32>,
    pub headers: Vec<Header>,
    /// The first one's. The others' follow.
    sequence: u64,
    /// Once it has been looked at: the indices of the events that have to go the usual way.
    pub unsettled: Option<Vec<u32>>,
}

impl Group {
    /// It has no event yet, and room for so many.
    pub(super) fn new(item: Item, lumi: Arc<Period>, sequence: u64, room: usize) -> Self {
        let (later, headers) = (Vec::with_capacity(room), Vec::with_capacity(room));
        Self { item, lumi, later, headers, sequence, unsettled: None }
    }

    /// Gives up its events from `index` on. `item` is that of the first of them.
    pub fn split_off(&mut self, index: usize, item: Item) -> Self {
        let start = self.later[index];
        Self {
            item,
            lumi: self.lumi.clone(),
            later: self.later.drain(index..).map(|later| later - start).collect(),
            headers: self.headers.split_off(index),
            sequence: self.sequence + index as u64,
            unsettled: None,
        }
    }
}

pub struct Hand {
    groups: VecDeque<Group>,
    /// The events that could not be settled. They come before the groups, and are of the stream's block.
    left: VecDeque<InputEvent>,
    /// That of the first event which no [`Share`] has stood for.
    next_sequence: u64,
    /// The most events that it is to have, and how many it has been given.
    size: usize,
    given: usize,
    dealt: Instant,
    /// Whether its stream has entered another block for it.
    pub has_changed_lumi: bool,
    /// The most events to run together. It shrinks while a bad one is sought among them.
    pub most_together: usize,
}

impl Hand {
    pub(super) fn new(size: usize, next_sequence: u64, dealt: Instant) -> Self {
        let (groups, left) = Default::default();
        Self {
            groups,
            left,
            next_sequence,
            size,
            given: 0,
            dealt,
            has_changed_lumi: false,
            most_together: size,
        }
    }

    /// How many events its next group may have.
    pub(super) fn room(&self) -> usize {
        self.size - self.given
    }

    /// Room for less than half of it, or of a usual one, would only cut a stretch in two.
    pub(super) fn wants_more(&self) -> bool {
        let has_room = 2 * self.room() > self.size.min(USUAL_HAND);
        self.given == 0 || has_room && self.dealt.elapsed() < LONGEST_DEAL
    }

    pub(super) fn push(&mut self, group: Group) {
        self.given += group.headers.len();
        self.groups.push_back(group);
    }

    pub(super) fn first_event(&self) -> Option<EventId> {
        Some(self.groups.front()?.headers[0].id)
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.left.is_empty()
    }

    /// The next event that has to go the usual way, unless a group has to be looked at first.
    pub fn take_left(&mut self) -> Option<(InputEvent, Share)> {
        let event = self.left.pop_front()?;
        let first = std::mem::replace(&mut self.next_sequence, event.sequence + 1);
        let settled_before = (event.sequence - first) as u32;
        Some((event, Share { settled_before, holds_place: self.is_empty() }))
    }

    /// There is one as long as the hand's last event has not been left.
    pub fn take_group(&mut self) -> Group {
        self.groups.pop_front().expect("its last event is never settled")
    }

    /// Those after the ones that have been taken.
    pub fn groups(&mut self) -> &mut VecDeque<Group> {
        &mut self.groups
    }

    /// Takes back the group's event of this index, which could not be settled.
    pub fn leave(&mut self, group: &Group, index: usize, payload: Item) {
        let (header, sequence) = (group.headers[index], group.sequence + index as u64);
        self.left.push_back(InputEvent { payload, header, sequence });
    }

    /// Once it is used up: the size of the stream's next.
    pub fn next_size(&self, dealing: &Dealing) -> usize {
        dealing.next_size(self.size, self.dealt.elapsed())
    }
}
