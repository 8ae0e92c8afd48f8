//! Pixel tracking, through the command line.

mod backends;
mod job;
mod limits;
mod physics;
#[path = "../support/mod.rs"]
mod support;
