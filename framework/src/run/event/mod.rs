//! Streams, and running the nodes of the event that each carries.
//!
//! A stream is in one of these states. Each arrow is a [`Task`], or follows at once:
//!
//! ```text
//! idle --input--> carrying an event --nodes--> host work ended --> idle
//!   |                |        ^                     |
//!   | no room        | waits  | resumed             +--> parked behind its fence --> written
//!   v                v        |
//! stalled         for a gate, a condition, a promise, a turn or a fence
//! ```
//!
//! No worker waits in any of them: what waits is a task in some queue, and whatever ends the wait
//! posts it. An idle stream can also *rest*, while the job wants fewer than it has (roster.rs).

mod call;
mod conditions;
mod costs;
mod counters;
mod crowding;
mod ended;
mod ending;
mod event_set;
mod failures;
mod frontier;
mod gate;
mod handle;
mod lineage;
mod nodes;
mod progress;
mod roster;
mod schedule;
mod services;
mod shared_modules;
mod sieve;
mod states;
mod stream;
mod sweep;
mod task;
mod unsettled;
mod walk;

pub(super) use crowding::Crowding;
pub(super) use roster::Roster;
pub(super) use schedule::{Schedule, Worker};
pub(super) use services::Services;
pub(super) use task::{Task, Waiter};
