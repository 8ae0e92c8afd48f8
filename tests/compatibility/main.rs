//! What earlier releases promised: see README.md beside this file.

mod plugin_v1;
#[path = "../support/mod.rs"]
mod support;
#[rustfmt::skip]
#[allow(deprecated, clippy::all)]
mod v0_1;
#[rustfmt::skip]
#[allow(deprecated, clippy::all)]
mod v0_2;
