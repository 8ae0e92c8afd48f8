//! RNTuples that ROOT wrote with data/ntuples.C: their values, and what damage to them does.

mod absurd;
mod damage;
mod reading;
mod seal;
mod values;

use beamfence_root::{File, Result, Tree};

const COMPRESSED: &[u8] = include_bytes!("../data/ntuples.root");
/// Without compression, and without the pages' checksums.
const PLAIN: &[u8] = include_bytes!("../data/ntuples-plain.root");

fn saved(bytes: &[u8]) -> Result<File> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    File::open(&file)
}

fn open(bytes: &[u8], name: &str) -> Result<Box<dyn Tree>> {
    saved(bytes)?.trees()?.iter().find(|key| key.path == name).unwrap().open()
}
