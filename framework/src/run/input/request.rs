//! What a stream asks of the input, and what it gets.

use std::sync::Arc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::event::InputEvent;
use super::hand::Hand;
use super::read_ahead::Taken;
use crate::run::observe::Heartbeat;
use crate::run::periods::Period;

/// A stream that is between events.
pub struct Request<'a> {
    pub stream: u32,
    /// The [number](Period::number) of the luminosity block that it is in, or zero.
    pub lumi: u64,
    /// The host time of its last event.
    pub last_took: Duration,
    /// The sequence number of its last event.
    pub last_sequence: Option<u64>,
    /// Whether it had a backlog left when it took that one.
    pub had_backlog: bool,
    /// The time, if it comes straight from ending that one. Reading the clock is much of a tiny event.
    pub just_ended: Option<Instant>,
    /// How many events it wants, if the job runs many at once.
    pub hand_size: usize,
    pub heartbeat: &'a Heartbeat,
}

pub enum Next {
    /// It is where the caller asked for it.
    Event {
        /// Its luminosity block, unless the stream is in that already.
        lumi: Option<Arc<Period>>,
        has_backlog: bool,
        /// The time, if it is known.
        now: Option<Instant>,
    },
    /// Events to run together.
    Hand(Box<Hand>),
    /// The stream is in a queue, and may be running on another thread already.
    Queued,
    /// There are no more events, for any stream.
    Ended,
}

impl Next {
    pub(super) fn taken((event, lumi): Taken, into: &mut Option<InputEvent>) -> Self {
        *into = Some(event);
        Self::Event { lumi, has_backlog: false, now: None }
    }
}

/// The streams that the caller has to post.
#[derive(Default)]
pub struct Wakeups {
    /// It has waited for the reader, which is idle until it comes, so it is urgent.
    pub for_reader: Option<u32>,
    pub stalled: SmallVec<[u32; 4]>,
}
