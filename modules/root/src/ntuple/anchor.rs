//! The anchor, and reading the stored bytes that it and the envelopes point to.

use twox_hash::XxHash3_64;

use super::format::{CHECKSUM_BYTES, EPOCH};
use super::frame::{Link, Locator};
use crate::File;
use crate::compression::decompress;
use crate::cursor::Cursor;
use crate::error::{Place, Result, bail, ensure};

/// The page list of 2,000 columns in 3,000 clusters is smaller.
const MAX_ENVELOPE: u64 = 256 << 20;

pub(super) struct Anchor {
    pub header: Link,
    pub footer: Link,
    pub blobs: Blobs,
}

impl Anchor {
    /// `object` is what the RNTuple's key holds.
    pub fn parse(file: &File, object: &[u8]) -> Result<Self> {
        Self::parse_fields(file, object).place(|| "its anchor")
    }

    fn parse_fields(file: &File, object: &[u8]) -> Result<Self> {
        let mut cursor = Cursor::new(object);
        let _byte_count_and_class_version = cursor.take(6)?;
        let fields = cursor.rest();
        let epoch: u16 = cursor.big()?;
        ensure!(
            epoch == EPOCH,
            "it has format {epoch}, and only format {EPOCH} is read, which ROOT writes since 6.34"
        );
        let _rest_of_version = cursor.take(6)?;
        let mut link = || -> Result<Link> {
            let locator = Locator { start: cursor.big()?, size: cursor.big()? };
            Ok(Link { locator, length: cursor.big()? })
        };
        let (header, footer) = (link()?, link()?);
        let blobs = Blobs { file: file.clone(), max_key_size: cursor.big()? };
        cursor.take(CHECKSUM_BYTES)?;
        checked(fields, u64::from_be_bytes)?;
        Ok(Self { header, footer, blobs })
    }
}

/// Compares the checksum that `bytes` end with, and returns it.
fn checked(bytes: &[u8], stated: fn([u8; CHECKSUM_BYTES]) -> u64) -> Result<u64> {
    let Some((content, checksum)) = bytes.split_last_chunk() else { bail!("it has no checksum") };
    let checksum = stated(*checksum);
    ensure!(XxHash3_64::oneshot(content) == checksum, "its checksum is wrong; the file is damaged");
    Ok(checksum)
}

/// An RNTuple's envelopes and pages in its file.
pub(super) struct Blobs {
    file: File,
    /// A longer blob is spread over several keys. Zero is no limit.
    max_key_size: u64,
}

impl Blobs {
    /// Hands `parse` the payload of an envelope of type `sort`, and its checksum.
    pub fn envelope<T>(
        &self,
        link: Link,
        sort: u16,
        parse: impl FnOnce(&mut Cursor, u64) -> Result<T>,
    ) -> Result<T> {
        let Link { locator, length } = link;
        ensure!((16..=MAX_ENVELOPE).contains(&length), "it claims to hold {length} bytes");
        let bytes = decompress(self.read(locator)?, length as usize)?;
        let checksum = checked(&bytes, u64::from_le_bytes)?;
        let mut cursor = Cursor::new(&bytes[..bytes.len() - CHECKSUM_BYTES]);
        let head: u64 = cursor.little()?;
        ensure!(head == length << 16 | u64::from(sort), "another envelope is in its place");
        parse(&mut cursor, checksum)
    }

    /// The `length` bytes of a page, decompressed.
    pub fn page(&self, locator: Locator, has_checksum: bool, length: u64) -> Result<Vec<u8>> {
        decompress(self.stored_page(locator, has_checksum)?, length as usize)
    }

    pub fn stored_page(&self, locator: Locator, has_checksum: bool) -> Result<Vec<u8>> {
        let extra = if has_checksum { CHECKSUM_BYTES as u64 } else { 0 };
        let mut stored =
            self.read(Locator { size: locator.size.saturating_add(extra), ..locator })?;
        if has_checksum {
            checked(&stored, u64::from_le_bytes)?;
            stored.truncate(locator.size as usize);
        }
        Ok(stored)
    }

    fn read(&self, Locator { start, size }: Locator) -> Result<Vec<u8>> {
        let limit = self.max_key_size;
        if limit == 0 || size <= limit || size > self.file.size() {
            return self.file.read(start, size);
        }
        // The first key ends with the places of the others, for which one more may be needed.
        let mut others = size.div_ceil(limit) - 1;
        if size + 8 * others > limit * (others + 1) {
            others += 1;
        }
        ensure!(8 * others <= limit, "{size} bytes cannot be spread over keys of {limit}");
        let mut bytes = self.file.read(start, limit)?;
        let places = bytes.split_off((limit - 8 * others) as usize);
        bytes.try_reserve_exact(size as usize - bytes.len())?;
        for place in places.as_chunks().0 {
            let count = limit.min(size - bytes.len() as u64);
            bytes.extend(self.file.read(u64::from_le_bytes(*place), count)?);
        }
        ensure!(bytes.len() as u64 == size, "its keys do not hold its {size} bytes");
        Ok(bytes)
    }
}
