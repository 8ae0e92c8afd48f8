//! Compiled kernels on disk. The cache only saves time: whatever goes wrong in it is a miss.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};

use beamfence_build::image::Image;
use sha2::{Digest, Sha256};

/// The file for one image, or one library for the CPU.
pub(super) struct Slot(PathBuf);

/// `BEAMFENCE_CACHE`, or the user's cache folder. An empty `BEAMFENCE_CACHE` turns the cache off.
pub(super) fn folder() -> Option<PathBuf> {
    if let Some(folder) = env::var_os("BEAMFENCE_CACHE") {
        return (!folder.is_empty()).then(|| folder.into());
    }
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")))?;
    Some(base.join("beamfence"))
}

impl Slot {
    /// `key` is everything that the image depends on.
    pub fn new(folder: &Path, key: &str) -> Self {
        Self(folder.join(crate::digest::of_text(key) + ".image"))
    }

    pub fn for_library(folder: &Path, key: &str) -> Self {
        Self(Self::new(folder, key).0.with_extension("library"))
    }

    pub fn load(&self) -> Option<Image> {
        Image::from_bytes(&std::fs::read(&self.0).ok()?)
    }

    pub fn store(&self, image: &Image) {
        self.publish(&image.to_bytes());
    }

    /// What [`store_bytes`](Self::store_bytes) was given, unless the file is damaged.
    pub fn load_bytes(&self) -> Option<Vec<u8>> {
        let mut bytes = std::fs::read(&self.0).ok()?;
        let digest = bytes.split_off(bytes.len().checked_sub(Sha256::output_size())?);
        (Sha256::digest(&bytes)[..] == digest[..]).then_some(bytes)
    }

    pub fn store_bytes(&self, bytes: &[u8]) {
        self.publish(&[bytes, &Sha256::digest(bytes)[..]].concat());
    }

    /// By a rename, so that other jobs see all of the file or none.
    fn publish(&self, bytes: &[u8]) {
        let write = || {
            let folder = self.0.parent().unwrap_or(Path::new("."));
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(bytes)?;
            file.persist(&self.0).map(drop).map_err(|error| error.error)
        };
        if let Err(error) = write() {
            tracing::debug!("cannot cache kernels in {}: {error}", self.0.display());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_or_unwritable_slot_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let image = Image { plain: vec![1, 2, 3], ..Image::default() };
        let slot = Slot::new(&folder.path().join("new"), "a");
        slot.store(&image);
        assert_eq!(slot.load().as_ref(), Some(&image));
        assert_eq!(Slot::new(&folder.path().join("new"), "b").load(), None);
        std::fs::write(&slot.0, b"beamfence image 1\nrubbish").unwrap();
        assert_eq!(slot.load(), None);
        let below_a_file = Slot::new(&slot.0, "a");
        below_a_file.store(&image);
        assert_eq!(below_a_file.load(), None);
    }
}
