//! The `Root` source. The crate `beamfence-root` reads the format, and this makes events of it.

mod batch;
mod decoding;
mod events;
mod file;
mod homes;
mod inspect;
mod layout;
mod names;
mod part;
mod rules;
mod runs;
mod source;
mod tables;

pub(super) use self::source::RootSource;
