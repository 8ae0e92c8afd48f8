//! Evaluates the corrections in [correctionlib](https://cms-nanoaod.github.io/correctionlib/)'s
//! JSON files, schema 2, on columns of numbers. It knows nothing of the framework.
//!
//! ```
//! use beamfence_correction::CorrectionSet;
//!
//! let set = CorrectionSet::parse(r#"{"schema_version": 2, "corrections": [{
//!     "name": "sf", "version": 1, "output": {"name": "weight", "type": "real"},
//!     "inputs": [{"name": "pt", "type": "real"}, {"name": "shift", "type": "string"}],
//!     "data": {"nodetype": "category", "input": "shift", "content": [
//!         {"key": "nominal", "value": 1.0},
//!         {"key": "up", "value": {"nodetype": "binning", "input": "pt", "flow": "clamp",
//!                                 "edges": [20.0, 50.0, "inf"], "content": [1.1, 1.02]}}]}
//! }]}"#.to_owned())?;
//!
//! let up = set.build("sf", &["up"])?;
//! let mut weights = [0.0; 3];
//! up.evaluate(&[&[10.0, 30.0, 90.0]], &mut weights)?;
//! assert_eq!(weights, [1.1, 1.1, 1.02]);
//! # Ok::<(), beamfence_correction::Error>(())
//! ```
//!
//! It serves beamfence-modules of the same version alone, and has no stable API.

#![forbid(unsafe_code)]

mod axis;
mod build;
mod compound;
mod correction;
mod error;
mod formula;
mod json;
mod network;
mod node;
mod random;
mod set;
mod signature;

pub use self::correction::Correction;
pub use self::error::{Error, Result};
pub use self::set::CorrectionSet;
pub use self::signature::{Input, Kind, Signature};
