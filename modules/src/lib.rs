//! The sources, modules and outputs that come with beamfence.
//!
//! [`register`] makes them available to configurations. What this crate exports beside it are the
//! types of their products, for your own modules to consume or to put.

pub mod basic;
mod bench;
pub mod calo;

use beamfence::Registry;

/// Adds every bundled type to `registry`.
pub fn register(registry: &mut Registry) {
    basic::register(registry);
    bench::register(registry);
    calo::register(registry);
}
