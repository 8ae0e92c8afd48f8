//! Makes the checksums of uncompressed RNTuples right again, so that a change reaches the parsers.

use std::ops::Range;

use twox_hash::XxHash3_64;

/// An anchor's byte count and class version, and the format's epoch.
const ANCHOR: [u8; 8] = [0x40, 0, 0, 0x42, 0, 2, 0, 1];
/// Where in an anchor the start, the size and the length of these envelopes are.
pub const HEADER: usize = 14;
pub const FOOTER: usize = 38;

pub fn positions(file: &[u8], word: [u8; 8]) -> Vec<usize> {
    memchr::memmem::find_iter(file, &word).collect()
}

pub fn anchors(file: &[u8]) -> Vec<usize> {
    positions(file, ANCHOR)
}

fn word(file: &[u8], at: usize) -> Option<[u8; 8]> {
    file.get(at..)?.first_chunk().copied()
}

/// The bytes of the envelope that an anchor's `link` points to.
pub fn linked(file: &[u8], link: usize) -> Option<Range<usize>> {
    let number = |at| word(file, at).map(usize::from_be_bytes);
    Some(number(link)?..number(link)?.checked_add(number(link + 8)?)?)
}

pub fn seal(file: &mut [u8]) {
    for anchor in anchors(file) {
        seal_envelopes(file, anchor);
        if let Some(fields) = file.get_mut(anchor + 6..anchor + 78) {
            end_with_checksum(fields, u64::to_be_bytes);
        }
    }
}

fn seal_envelopes(file: &mut [u8], anchor: usize) -> Option<()> {
    let header = linked(file, anchor + HEADER)?;
    let old = word(file, header.end.checked_sub(8)?)?;
    let new = end_with_checksum(file.get_mut(header)?, u64::to_le_bytes)?;
    // The footer and the page lists repeat the header's checksum, which shows where they are.
    for at in positions(file, old) {
        file[at..at + 8].copy_from_slice(&new);
        let start = at.checked_sub(8)?;
        let head = usize::from_le_bytes(word(file, start)?);
        if let (3, Some(page_list)) = (head as u16, file.get_mut(start..start + (head >> 16))) {
            end_with_checksum(page_list, u64::to_le_bytes);
        }
    }
    let footer = linked(file, anchor + FOOTER)?;
    end_with_checksum(file.get_mut(footer)?, u64::to_le_bytes).map(drop)
}

fn end_with_checksum(bytes: &mut [u8], encode: fn(u64) -> [u8; 8]) -> Option<[u8; 8]> {
    let (content, checksum) = bytes.split_last_chunk_mut()?;
    *checksum = encode(XxHash3_64::oneshot(content));
    Some(*checksum)
}
