//! Pixel tracking, through the command line.

mod accumulator;
mod backends;
mod job;
mod limits;
mod physics;
#[path = "../support/mod.rs"]
mod support;
