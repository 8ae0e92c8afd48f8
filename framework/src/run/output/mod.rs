//! Putting finished events back in input order, writing them, and giving the files their names.

mod claims;
mod files;
mod writer;

pub(super) use claims::Claims;
pub(super) use files::{abandon_files, commit_files};
pub(super) use writer::{FinishedEvent, Writer};
