//! A file's metadata, which has a TObjString for each key.

use std::collections::BTreeMap;
use std::path::Path;

use beamfence::{Result, ensure};
use beamfence_root::write::{self, FileWriter};
use beamfence_root::{File, Format, TreeKey};

use super::EVENTS;
use crate::io::column_output::{Metadata, Stored, WrittenAs, key};

/// The metadata of a file that is read. A file of another program has none.
pub(crate) struct Texts(BTreeMap<String, String>);

impl Texts {
    pub fn read(file: &File) -> Result<Self> {
        let mut texts = Self(write::texts(file, "beamfence.")?.into_iter().collect());
        texts.check_format()?;
        let stated = texts.0.remove(key::CHECKSUMS);
        // hadd copies the texts of all its files.
        if write::is_ours(file) {
            let found = checksum(texts.0.iter().map(|(key, text)| (&**key, &**text)).collect());
            let is_intact = stated == Some(found);
            ensure!(is_intact, "its metadata fails its checksum; the file is corrupt");
        }
        Ok(texts)
    }
}

impl Stored for Texts {
    fn metadata(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }
}

/// For a source that reads `tree` of the file at `path`.
pub(crate) fn written_as(path: &Path, tree: &TreeKey) -> Result<WrittenAs> {
    if tree.format != Format::RNTuple || tree.path != EVENTS {
        return Ok(WrittenAs::default());
    }
    let texts = Texts::read(&File::open(path)?)?;
    texts.warn_if_interrupted(path);
    WrittenAs::read(&texts)
}

pub(super) fn write(file: &mut FileWriter, metadata: &Metadata) -> Result {
    metadata.iter().try_for_each(|(key, text)| file.text(key, text))?;
    let texts = metadata.iter().map(|(key, text)| (*key, &**text));
    Ok(file.text(key::CHECKSUMS, &checksum(texts.collect()))?)
}

/// ROOT has none for a TObjString.
fn checksum(texts: BTreeMap<&str, &str>) -> String {
    let mut crc = flate2::Crc::new();
    for (key, text) in texts {
        crc.update(key.as_bytes());
        crc.update(text.as_bytes());
    }
    crc.sum().to_string()
}
