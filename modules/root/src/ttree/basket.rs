//! A basket: some entries of one branch, in a record of their own or within the tree's.

use super::scratch::Scratch;
use crate::File;
use crate::compression::append_blocks;
use crate::cursor::{Cursor, Number};
use crate::error::{Result, bail, ensure, quoted};
use crate::key::Key;

/// Of the features in `fIOBits`, the only one: the table of entries has sizes, or is left out.
const NO_OFFSETS: u8 = 1;

pub(super) struct Basket {
    pub entries: usize,
    pub data: Scratch,
    /// Where each entry starts in `data`, and then its length. They begin with zero and never fall.
    pub bounds: Option<Vec<u32>>,
}

struct Header {
    key: Key,
    features: u8,
    entries: usize,
    data_size: usize,
    /// Says what follows the header within a tree's record.
    flag: u8,
}

impl Header {
    fn parse(cursor: &mut Cursor, expected_entries: u64) -> Result<Self> {
        let key = Key::parse(cursor)?;
        ensure!(key.class == "TBasket", "it is a {} and no basket", quoted(&key.class));
        let _version_and_capacity = cursor.take(6)?;
        let has_features = cursor.big::<i32>()? < 0;
        let features = if has_features { cursor.big()? } else { 0 };
        ensure!(
            features & !NO_OFFSETS == 0,
            "it uses features that are not supported (fIOBits {features})"
        );
        let entries: u32 = cursor.big()?;
        ensure!(
            u64::from(entries) == expected_entries,
            "it has {entries} entries, but its branch says {expected_entries}"
        );
        let Some(data_size) = cursor.big::<u32>()?.checked_sub(key.header_size.into()) else {
            bail!("its data ends within its header");
        };
        Ok(Self {
            key,
            features,
            entries: entries as usize,
            data_size: data_size as usize,
            flag: cursor.big()?,
        })
    }

    /// Reads a table, which has the entries' starts from the start of the key, or else their sizes.
    fn bounds(&self, table: &mut Cursor, has_sizes: bool) -> Result<Vec<u32>> {
        let count = table.big::<u32>()? as usize;
        ensure!(count >= self.entries, "its table has {count} of its {} entries", self.entries);
        let stored = table.take(4 * count)?[..4 * self.entries].chunks_exact(4).map(u32::from_big);
        let mut bounds = Vec::with_capacity(self.entries + 1);
        if has_sizes {
            bounds.extend(stored.scan(0_u32, |sum, size| {
                *sum = sum.saturating_add(size);
                Some(*sum)
            }));
        } else {
            bounds.extend(stored.map(|start| start.wrapping_sub(self.key.header_size.into())));
        }
        bounds.push(self.data_size as u32);
        // Without an early exit the loop is vectorized.
        let falls =
            bounds.iter().zip(&bounds[1..]).fold(false, |falls, (one, next)| falls | (one > next));
        ensure!(bounds[0] == 0 && !falls, "its table of entries is damaged");
        Ok(bounds)
    }
}

impl Basket {
    /// The record of `size` bytes at `seek`, which must have so many `entries`.
    pub fn read(file: &File, seek: u64, size: u64, entries: u64) -> Result<Self> {
        let mut record = Scratch::empty();
        file.read_into(seek, size, &mut record)?;
        let header = Header::parse(&mut Cursor::new(&record), entries)?;
        let key = &header.key;
        ensure!(
            (key.seek, key.record_size.into()) == (seek, size),
            "it claims to be {} bytes at byte {}, but its branch says {size} bytes",
            key.record_size,
            key.seek
        );
        let stored = &record[record.len() - key.stored_size()? as usize..];
        let plain_size = key.object_size as usize;
        let mut data = Scratch::empty();
        if stored.len() == plain_size {
            data.extend_from_slice(stored);
        } else {
            append_blocks(stored, plain_size, &mut data)?;
        }
        let bounds = match data.get(header.data_size..) {
            None => bail!("it claims {} bytes of data, but has {plain_size}", header.data_size),
            Some([]) => None,
            Some(table) => {
                Some(header.bounds(&mut Cursor::new(table), header.features & NO_OFFSETS != 0)?)
            }
        };
        data.truncate(header.data_size);
        Ok(Self { entries: header.entries, data, bounds })
    }

    /// One that was still being filled when its tree was written.
    pub fn embedded(bytes: &[u8], entries: u64) -> Result<Self> {
        let mut cursor = Cursor::new(bytes);
        let header = Header::parse(&mut cursor, entries)?;
        let (has_table, has_displacements) = match header.flag {
            1 | 11 => (true, false),
            51 => (true, true),
            12 | 52 | 91 | 92 => (false, false),
            flag => bail!("it is stored in a way that is not supported (flag {flag})"),
        };
        let bounds = has_table.then(|| header.bounds(&mut cursor, false)).transpose()?;
        if has_displacements {
            let count = cursor.big::<u32>()? as usize;
            cursor.take(4 * count)?;
        }
        let _room_for_the_key = cursor.take(header.key.header_size.into())?;
        Ok(Self {
            entries: header.entries,
            data: Scratch::copy_of(cursor.take(header.data_size)?),
            bounds,
        })
    }
}
