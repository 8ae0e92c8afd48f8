//! Reads the numbers in ROOT files, from a TTree or an RNTuple, without ROOT.
//!
//! ```no_run
//! # fn main() -> beamfence_root::Result<()> {
//! let file = beamfence_root::File::open("events.root")?;
//! let tree = file.trees()?[0].open()?;
//! let first = tree.column(0)?;
//! for unit in first.units(0..tree.entries())? {
//!     let chunk = first.decode(&unit)?;
//!     println!("{}: {:?}", tree.schema().columns[0].name, chunk.values);
//! }
//! # Ok(()) }
//! ```
//!
//! Nothing that a file claims is trusted: what is wrong with it gives an [`Error`] with the place.
//!
//! It serves beamfence-modules of the same version alone, and has no stable API.

#![forbid(unsafe_code)]

mod compression;
mod cursor;
mod directory;
mod error;
mod file;
mod key;
mod ntuple;
mod schema;
mod tree;
mod ttree;
mod values;
pub mod write;

pub use self::directory::{Format, TreeKey};
pub use self::error::{Error, Result};
pub use self::file::File;
pub use self::schema::{Column, LeftOut, Schema, Shape};
pub use self::tree::{Chunk, StoredColumn, Tree, Unit};
pub use self::values::{Kind, Values};
