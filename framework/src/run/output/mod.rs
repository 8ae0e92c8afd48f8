//! Putting finished events back in input order, writing them, and giving the files their names.

mod claims;
mod extensions;
mod files;
mod parts;
mod writer;

pub(super) use claims::Claims;
#[cfg(feature = "cli")]
pub(crate) use extensions::warn_if_misnamed;
pub(crate) use files::{Frame, JobFiles};
pub(super) use parts::Finished;
pub(super) use writer::{FinishedEvent, Writer};
