//! Compiles CUDA kernels for beamfence with nvcc, from a build script.
//!
//! Most kernels need no build step: beamfence compiles them with NVRTC when a job starts. Use this
//! crate for code that NVRTC cannot take, such as code that includes standard headers or Eigen.
//!
//! ```no_run
//! // build.rs
//! beamfence_build::Kernels::new("src/fit.cu").kernel("fit<4>").kernel("fit<5>").compile("fit");
//! ```
//!
//! The module then passes `beamfence::prebuilt!("fit")` where it would pass `cuda!("fit.cu")`.

mod entries;
#[doc(hidden)]
pub mod image;
mod kernels;
#[doc(hidden)]
pub mod launcher;
mod nvcc;
mod ptx;

pub use kernels::Kernels;
