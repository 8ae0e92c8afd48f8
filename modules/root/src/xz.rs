//! The xz container around LZMA data, as ROOT and uproot write it: blocks with no other filter.
//!
//! The library's own reader of it computes checksums a byte at a time, which adds a tenth to a job.

use std::io::Read;

use crc::{CRC_32_ISO_HDLC, CRC_64_XZ, Crc, Table};
use lzma_rust2::Lzma2Reader;

use crate::cursor::Cursor;
use crate::error::{Result, bail, ensure};

static CRC32: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISO_HDLC);
static CRC64: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_XZ);

const MAGIC: &[u8] = b"\xfd7zXZ\0";
/// A block's one filter: the number of LZMA2, and the length of its properties.
const LZMA2: [u8; 2] = [0x21, 1];
const LEAST_DICTIONARY: usize = 4096;

/// Returns how much of `plain` it has filled. The index after the blocks is not needed.
pub(crate) fn decompress(stored: &[u8], plain: &mut [u8]) -> Result<usize> {
    let mut cursor = Cursor::new(stored);
    ensure!(cursor.take(MAGIC.len())? == MAGIC, "a block does not start as xz does");
    let check = checked(&mut cursor, 2)?[1];
    let mut written = 0;
    // A block starts with the size of its header, and the index with zero.
    while let Some(&words @ 1..) = cursor.rest().first() {
        check_filter(checked(&mut cursor, 4 * usize::from(words))?)?;
        let (used, length) = lzma2(cursor.rest(), &mut plain[written..])?;
        cursor.take(used.next_multiple_of(4))?;
        let block = &plain[written..written + length];
        let is_intact = match check {
            0 => true,
            1 => cursor.take(4)? == CRC32.checksum(block).to_le_bytes(),
            4 => cursor.take(8)? == CRC64.checksum(block).to_le_bytes(),
            _ => bail!("its kind of checksum, {check}, is not supported"),
        };
        ensure!(is_intact, "a block's checksum is wrong");
        written += length;
    }
    Ok(written)
}

/// A header of this length, which its checksum follows.
fn checked<'b>(cursor: &mut Cursor<'b>, length: usize) -> Result<&'b [u8]> {
    let header = cursor.take(length)?;
    ensure!(
        cursor.take(4)? == CRC32.checksum(header).to_le_bytes(),
        "a header's checksum is wrong"
    );
    Ok(header)
}

fn check_filter(header: &[u8]) -> Result<()> {
    let (flags, mut rest) = (header[1], &header[2..]);
    // Each of the two highest flags stands for a size, whose last byte is below 128.
    for _ in 0..(flags >> 6).count_ones() {
        let last = rest.iter().position(|byte| *byte < 128);
        rest = last.map_or(&[], |last| &rest[last + 1..]);
    }
    ensure!(flags & 0x3f == 0 && rest.starts_with(&LZMA2), "it has a filter other than LZMA2");
    Ok(())
}

/// Returns how many bytes it has used, and how many it has written.
fn lzma2(stored: &[u8], plain: &mut [u8]) -> Result<(usize, usize)> {
    // No match reaches back past the block's start, so no larger dictionary is ever needed.
    let (mut rest, dictionary) = (stored, plain.len().max(LEAST_DICTIONARY) as u32);
    let (mut reader, mut written) = (Lzma2Reader::new(&mut rest, dictionary, None), 0);
    while let count @ 1.. = reader.read(&mut plain[written..])? {
        written += count;
    }
    ensure!(reader.read(&mut [0])? == 0, "a block does not end where it should");
    drop(reader);
    Ok((stored.len() - rest.len(), written))
}
