//! An open file: its header, and reading at any place from any thread.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::compression::decompress;
use crate::cursor::Cursor;
use crate::directory::{self, TreeKey};
use crate::error::{Place, Result, ensure};
use crate::key::Key;

/// An open ROOT file. Its clones, its trees and their columns share one descriptor.
#[derive(Clone, Debug)]
pub struct File {
    file: Arc<std::fs::File>,
    length: u64,
    /// Where the top directory's description is.
    pub(crate) directory: u64,
    /// Where the record that describes the file's classes is.
    pub(crate) streamers: u64,
}

impl File {
    /// Reads the header, and checks that the file is as long as that says, and no more was written.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        // Asked first, since opening a pipe waits for its writer.
        ensure!(
            std::fs::metadata(&path)?.is_file(),
            "it is not a regular file, which a ROOT file must be"
        );
        let file = std::fs::File::open(path)?;
        let length = file.metadata()?.len();
        let mut file = Self { file: Arc::new(file), length, directory: 0, streamers: 0 };
        let header = file.read_up_to(0, 64)?;
        ensure!(length > 0, "it is empty");
        ensure!(
            header.starts_with(b"root"),
            "it is not a ROOT file: it does not start with `root`"
        );
        file.parse_header(&mut Cursor::new(&header[4..])).place(|| "the header at byte 0")?;
        Ok(file)
    }

    fn parse_header(&mut self, cursor: &mut Cursor) -> Result<()> {
        let is_wide = cursor.big::<u32>()? >= 1_000_000;
        let begin: u32 = cursor.big()?;
        let end = cursor.seek(is_wide)?;
        let _free_list = (cursor.seek(is_wide)?, cursor.take(8)?);
        let name_size: u32 = cursor.big()?;
        let _units_and_compression = cursor.take(5)?;
        self.streamers = cursor.seek(is_wide)?;
        self.directory = u64::from(begin) + u64::from(name_size);
        ensure!(end <= self.length, "the file is truncated: it has {} bytes of {end}", self.length);
        // After an `AutoSave` the header describes only what was written until then.
        let is_data = |key: Key| matches!(&*key.class, "TBasket" | "RBlob");
        ensure!(
            end == self.length || !self.key_at(end).is_ok_and(is_data),
            "data follows its end at byte {end}: the program that wrote the file did not close it"
        );
        Ok(())
    }

    /// Every TTree and RNTuple, in subdirectories too, each in its latest cycle. None is read yet.
    pub fn trees(&self) -> Result<Vec<TreeKey>> {
        directory::trees(self, self.directory)
    }

    /// The file's size in bytes.
    pub fn size(&self) -> u64 {
        self.length
    }

    pub(crate) fn read(&self, start: u64, count: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_into(start, count, &mut bytes)?;
        Ok(bytes)
    }

    /// `bytes` must be empty.
    pub(crate) fn read_into(&self, start: u64, count: u64, bytes: &mut Vec<u8>) -> Result<()> {
        ensure!(
            start.checked_add(count).is_some_and(|end| end <= self.length),
            "{count} bytes at byte {start} are past the file's end at {}",
            self.length
        );
        bytes.try_reserve_exact(count as usize)?;
        bytes.resize(count as usize, 0);
        let read = self.file.read_exact_at(bytes, start);
        read.map_err(Into::into).place(|| format!("cannot read {count} bytes at byte {start}"))
    }

    /// For a header whose size is known only once it is read.
    pub(crate) fn read_up_to(&self, start: u64, count: u64) -> Result<Vec<u8>> {
        self.read(start, count.min(self.length.saturating_sub(start)))
    }

    /// The header of the record at `seek`.
    pub(crate) fn key_at(&self, seek: u64) -> Result<Key> {
        let header_size: u16 = Cursor::new(&self.read(seek, 16)?[14..]).big()?;
        let key = Key::parse(&mut Cursor::new(&self.read(seek, header_size.into())?))?;
        ensure!(key.seek == seek, "no record starts there");
        Ok(key)
    }

    /// What a record holds, decompressed.
    pub(crate) fn object(&self, key: &Key) -> Result<Vec<u8>> {
        let stored =
            self.read(key.seek.saturating_add(key.header_size.into()), key.stored_size()?.into())?;
        decompress(stored, key.object_size as usize)
    }
}
