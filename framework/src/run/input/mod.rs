//! Taking events from the source: choosing, numbering, shards, replay, warm-up and back-pressure.
//!
//! The source has one reading instance, behind a lock that is only ever tried. A stream that may not
//! read now joins a queue, and whoever changes that is told to wake it.

mod admission;
pub mod ahead;
mod backlog;
mod cursor;
mod dealing;
mod event;
mod filter;
mod hand;
mod intake;
mod numbering;
mod pieces;
mod pipe;
mod read_ahead;
mod reader;
mod reader_lock;
mod repeats;
mod replay;
mod request;
mod room;
mod source;

pub(super) use backlog::put;
pub(super) use dealing::{Dealing, LARGEST_HAND, USUAL_HAND};
pub(super) use event::{InputEvent, Payload};
pub(super) use hand::{Group, Hand, Share};
#[cfg(feature = "cli")]
pub(crate) use pipe::is_pipe;
pub(super) use request::{Next, Request, Wakeups};
pub(super) use source::InputSource;
