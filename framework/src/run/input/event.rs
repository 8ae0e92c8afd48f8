//! An event between the reader and its stream.

use crate::module::{Header, Item};

/// What the source has read, or under replay a [`KeptIndex`].
pub type Payload = Item;

/// One of the events that are kept for a replay.
pub(super) struct KeptIndex(pub usize);

/// An event that has been read and has not started. It is kept small, since backlogs of hundreds are
/// filled under the reader's lock, and is aligned as it is copied: 16 bytes at a time.
#[repr(align(16))]
pub struct InputEvent {
    pub payload: Payload,
    pub header: Header,
    /// Its place among this job's events, from 0. Unlike the position, it has no gaps in a shard.
    pub sequence: u64,
}

const _: () = assert!(size_of::<Option<InputEvent>>() <= 64);
