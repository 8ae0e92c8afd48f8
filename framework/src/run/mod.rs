//! The scheduler: the only user of rayon.
//!
//! A stream is in one of these states, and each arrow is a [`Task`](engine::Task) or follows inline:
//!
//! ```text
//! idle --feed--> carrying an event --carry--> host work ended --finish--> idle
//!   |               |        ^                     |
//!   | no room       | waits  | resumed             +--> parked behind its fence --> written
//!   v               v        |
//! stalled        for a gate, a condition, a promise or a fence
//! ```
//!
//! No worker waits in any of them: what waits is a task in some queue, and whatever ends the wait
//! posts it.

mod blocks;
mod carry;
mod claims;
mod conditions;
mod counters;
mod engine;
mod feed;
mod finish;
mod flights;
mod gate;
mod job;
mod nvtx;
mod setup;
mod stats;
mod stream;
pub(crate) mod summary;
mod timing;
mod trace;
mod watchdog;
mod workers;

pub use job::{Control, Job};
