//! The TFile around the RNTuples: a header, records, and one directory that lists some of them.

use std::fs::File;
use std::io::{BufWriter, Seek, SeekFrom, Write};

use super::compress::{SETTING, compress};
use super::streamed::{self, Streamed};
use super::{Layout, NtupleWriter, checksum};
use crate::error::{Result, ensure, quoted};

/// Where the top directory's record is, after the file's header.
pub(super) const BEGIN: u64 = 100;
/// Stands where ROOT has the name that a file was made with, and so marks the file as ours.
pub(super) const FILE_NAME: &str = "beamfence";
pub(super) const TEXT_CLASS: &str = "TObjString";
/// The class and the name of the records that describe the file itself.
const FILE: [&str; 2] = ["TFile", FILE_NAME];
/// The first ROOT that has RNTuple's format 1.
const ROOT_VERSION: u32 = 63400;
/// Past this size the file's header has places of 64 bits. Keys and the directory always do.
const NARROW_END: u64 = 2_000_000_000;
/// The version of a record has this added if its places have 64 bits.
const WIDE: u16 = 1000;
/// 1 January 1995, the earliest that ROOT can say. So equal contents give equal bytes.
const DATE: u32 = 1 << 22 | 1 << 17;
/// The most bytes in a record, with some left for its key.
const MOST_RECORD_BYTES: usize = (1 << 30) - (1 << 10);
const BYTES_AT_ONCE: usize = 256 << 10;

/// A ROOT file that is being written. It can be read only after [`finish`](Self::finish).
pub struct FileWriter {
    pub(super) file: BufWriter<File>,
    pub(super) end: u64,
    /// The keys that the directory lists.
    listed: Vec<Vec<u8>>,
    /// Of the contents so far, for the file's UUID.
    digest: u64,
}

/// Where a record is, and its bytes with those of its key.
#[derive(Clone, Copy, Default)]
struct Extent {
    start: u64,
    size: u32,
}

impl FileWriter {
    /// `file` is empty.
    pub fn new(mut file: File) -> Result<Self> {
        let end = BEGIN + directory(Extent::default(), &[0; 16]).0.len() as u64;
        ensure!(
            file.seek(SeekFrom::Start(end)).is_ok(),
            "a ROOT file's start is written last, so it cannot go through a pipe"
        );
        let file = BufWriter::with_capacity(BYTES_AT_ONCE, file);
        Ok(Self { file, end, listed: Vec::new(), digest: 0 })
    }

    /// Begins an RNTuple, which gives the file back when it is finished.
    pub fn ntuple(self, name: &str, layout: &Layout) -> Result<NtupleWriter> {
        NtupleWriter::new(self, name, layout)
    }

    /// Adds a TObjString.
    pub fn text(&mut self, name: &str, text: &str) -> Result<()> {
        self.object(TEXT_CLASS, name, &streamed::text(text))
    }

    /// Adds a record that the directory lists.
    pub(super) fn object(&mut self, class: &str, name: &str, object: &[u8]) -> Result<()> {
        ensure!(object.len() <= MOST_RECORD_BYTES, "{} is over the limit of 1 GiB", quoted(name));
        let stored = compress(object)?;
        let key = key([class, name], self.end, [stored.len(), object.len()]);
        self.write(&[&key, &stored])?;
        self.listed.push(key);
        Ok(())
    }

    /// Adds a record that is found by its place alone. Returns where the first of `parts` is.
    pub(super) fn blob(&mut self, parts: &[&[u8]]) -> Result<u64> {
        self.record(["RBlob", ""], parts)?;
        Ok(self.end - parts.iter().map(|part| part.len() as u64).sum::<u64>())
    }

    fn record(&mut self, class_and_name: [&str; 2], parts: &[&[u8]]) -> Result<Extent> {
        let (start, size) = (self.end, parts.iter().map(|part| part.len()).sum());
        ensure!(size <= MOST_RECORD_BYTES, "a record of {size} bytes is over the limit of 1 GiB");
        self.write(&[&key(class_and_name, start, [size; 2])])?;
        self.write(parts)?;
        Ok(Extent { start, size: (self.end - start) as u32 })
    }

    fn write(&mut self, parts: &[&[u8]]) -> Result<()> {
        for part in parts {
            self.file.write_all(part)?;
            self.end += part.len() as u64;
            self.digest = checksum(part) ^ self.digest.rotate_left(5).wrapping_mul(31);
        }
        Ok(())
    }

    /// Writes the directory and the header.
    pub fn finish(mut self) -> Result<()> {
        let keys = [(self.listed.len() as u32).to_be_bytes().to_vec(), self.listed.concat()];
        let keys = self.record(FILE, &[&keys.concat()])?;
        let streamers = self.record(["TList", "StreamerInfo"], &[&streamed::streamer_list()])?;
        // The free space is all that follows the file, which ends with the record that says so.
        let free_size = key(FILE, 0, [0; 2]).len() + free_space(0).len();
        let free = self.record(FILE, &[&free_space(self.end + free_size as u64)])?;

        let uuid = (u128::from(self.digest) << 64 | u128::from(self.end)).to_be_bytes();
        let (directory, name_size) = directory(keys, &uuid);
        let is_wide = self.end > NARROW_END;
        let mut header = Streamed::default();
        header.bytes(b"root").u32(ROOT_VERSION + if is_wide { 1_000_000 } else { 0 });
        header.u32(BEGIN as u32).seek(self.end, is_wide);
        header.seek(free.start, is_wide).u32(free.size).u32(1);
        header.u32(name_size).bytes(&[if is_wide { 8 } else { 4 }]).u32(SETTING);
        header.seek(streamers.start, is_wide).u32(streamers.size).u16(1).bytes(&uuid);
        header.0.resize(BEGIN as usize, 0);
        self.file.rewind()?;
        self.file.write_all(&header.bytes(&directory).0)?;
        Ok(self.file.flush()?)
    }
}

/// The header of the record at `start`. `sizes` are of what follows, as it is stored and plain.
fn key([class, name]: [&str; 2], start: u64, [stored, plain]: [usize; 2]) -> Vec<u8> {
    const NUMBERS_BYTES: usize = 34;
    const CYCLE: u16 = 1;
    let (mut names, mut key) = (Streamed::default(), Streamed::default());
    let size = NUMBERS_BYTES + names.string(class).string(name).string("").0.len();
    let directory = if start == BEGIN { 0 } else { BEGIN };
    key.u32((size + stored) as u32).u16(WIDE + 4).u32(plain as u32).u32(DATE);
    key.u16(size as u16).u16(CYCLE).u64(start).u64(directory).bytes(&names.0);
    key.0
}

/// The top directory's record, and how many of its bytes come before the description.
fn directory(keys: Extent, uuid: &[u8; 16]) -> (Vec<u8>, u32) {
    let mut object = Streamed::default();
    let name_size = key(FILE, BEGIN, [0; 2]).len() + object.string(FILE_NAME).string("").0.len();
    object.u16(WIDE + 5).u32(DATE).u32(DATE).u32(keys.size).u32(name_size as u32);
    object.u64(BEGIN).u64(0).u64(keys.start).u16(1).bytes(uuid);
    ([key(FILE, BEGIN, [object.0.len(); 2]), object.0].concat(), name_size as u32)
}

/// One stretch, from `end` to where ROOT would have it stop.
fn free_space(end: u64) -> Vec<u8> {
    let last = (end + 1).next_multiple_of(1_000_000_000).max(NARROW_END);
    std::mem::take(&mut Streamed::default().u16(WIDE + 1).u64(end).u64(last).0)
}
