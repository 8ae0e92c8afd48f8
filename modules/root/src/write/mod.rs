//! Writes ROOT files with RNTuples of numbers and lists of numbers.
//!
//! ```
//! use beamfence_root::Kind;
//! use beamfence_root::write::{Entry, Field, FileWriter, Layout};
//!
//! # fn main() -> beamfence_root::Result<()> {
//! let layout = Layout::new(vec![Field { name: "hits".into(), kind: Kind::U8, depth: 1 }])?;
//! let mut entry = Entry::default();
//! entry.push(&[3, 1, 4]);
//! let mut ntuple = FileWriter::new(tempfile::tempfile()?)?.ntuple("Events", &layout)?;
//! ntuple.append(layout.encode(&[entry], 0..1)?)?;
//! ntuple.finish()?.finish()
//! # }
//! ```

mod compress;
mod container;
mod entry;
mod envelope;
mod layout;
mod ntuple;
mod pages;
mod streamed;
#[cfg(test)]
mod tests;
mod texts;

pub use self::container::FileWriter;
pub use self::entry::Entry;
pub use self::layout::{Field, Layout, is_forbidden};
pub use self::ntuple::NtupleWriter;
pub use self::pages::Pages;
pub use self::texts::{is_ours, texts};
pub use crate::ntuple::{Entries, Written};

fn checksum(bytes: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot(bytes)
}
