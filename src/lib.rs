//! The `beamfence` program as a library, so that a crate can add its own modules to it.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     beamfence_cli::main(|registry| {
//!         // registry.producer::<MyProducer>("MyProducer");
//!     })
//! }
//! ```

use std::process::ExitCode;

use beamfence::Registry;
use beamfence::cli::Bundle;

/// Runs the whole command line, with the bundled modules and the types that `register` adds.
/// A type with a bundled type's name replaces it.
pub fn main(register: impl FnOnce(&mut Registry)) -> ExitCode {
    let mut registry = Registry::new();
    beamfence_modules::register(&mut registry);
    register(&mut registry);
    beamfence::cli::main_with(registry, Some(bundle()))
}

#[doc(hidden)]
pub fn bundle() -> Bundle {
    let files: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/configs.rs"));
    Bundle { files, source: env!("CARGO_MANIFEST_DIR") }
}
