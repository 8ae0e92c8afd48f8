//! The sources, modules and outputs that come with beamfence.
//!
//! [`register`] makes them available to configurations. What this crate exports beside it are the
//! types of their products, for your own modules to consume or to put.

mod analysis;
pub mod basic;
mod bench;
pub mod calo;
pub mod io;
pub mod jets;
mod kernel;
mod numbers;
#[cfg(feature = "onnx")]
mod onnx;
pub mod pixel;
mod selection;
mod trigger;

use beamfence::Registry;

/// What the Python package exchanges with a job in place of files. No part of the stable API.
#[doc(hidden)]
pub mod hosted {
    pub use crate::analysis::KeptHistograms;
    #[cfg(feature = "parquet")]
    pub use crate::io::arrays::{
        ArrayColumn, ArrayInput, ArrayListing, ArraySource, ArrayValues, Arrays,
    };
}

/// Adds every bundled type to `registry`.
pub fn register(registry: &mut Registry) {
    analysis::register(registry);
    basic::register(registry);
    bench::register(registry);
    calo::register(registry);
    pixel::register(registry);
    io::register(registry);
    jets::register(registry);
    kernel::register(registry);
    #[cfg(feature = "onnx")]
    onnx::register(registry);
    selection::register(registry);
    trigger::register(registry);
}
