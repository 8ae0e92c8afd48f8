//! Where one column's numbers are among the bytes of an entry, and taking them out of a basket.

use super::basket::Basket;
use super::buffer::{BYTE_COUNT, IS_REFERENCED};
use super::encoding::Encoding;
use super::scratch::Scratch;
use crate::cursor::{Cursor, Number};
use crate::error::{Result, bail, ensure};
use crate::{Chunk, Shape};

/// A number of bytes that may grow with the length of an entry's list.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Size {
    pub fixed: usize,
    pub per_item: usize,
}

impl Size {
    pub fn with(self, items: usize) -> usize {
        self.fixed + self.per_item * items
    }
}

impl std::ops::Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { fixed: self.fixed + other.fixed, per_item: self.per_item + other.per_item }
    }
}

/// What stands before a list's items.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Header {
    None,
    /// A byte that is zero for a null pointer.
    Pointer,
    /// A byte count, a version and the number of items.
    Container,
}

#[derive(Clone)]
pub(super) struct Layout {
    pub encoding: Encoding,
    pub shape: Shape,
    header: Header,
    /// The header, or the earlier leaves of a leaf list.
    pub before: Size,
    pub own: Size,
    pub entry: Size,
}

impl Layout {
    /// For a column that has its branch to itself.
    pub fn new(encoding: Encoding, shape: Shape, header: Header) -> Result<Self> {
        let item = shape
            .dimensions
            .iter()
            .fold(encoding.size(), |bytes, &size| bytes.saturating_mul(size));
        ensure!((1..1 << 30).contains(&item), "it claims to be an array of {:?}", shape.dimensions);
        let own = if shape.is_list {
            Size { fixed: 0, per_item: item }
        } else {
            Size { fixed: item, per_item: 0 }
        };
        let fixed = match header {
            Header::None => 0,
            Header::Pointer => 1,
            Header::Container => 10,
        };
        let before = Size { fixed, per_item: 0 };
        Ok(Self { encoding, shape, header, before, own, entry: before + own })
    }

    /// Whether entries differ in size, so that a basket must say where each starts.
    pub fn varies(&self) -> bool {
        self.entry.per_item > 0
    }

    pub fn decode(&self, mut basket: Basket) -> Result<Chunk> {
        if self.encoding == Encoding::Bits {
            drop_references(&mut basket)?;
        }
        let offsets = if self.varies() { Some(self.offsets(&basket)?) } else { None };
        if offsets.is_none() {
            self.check_fixed(&basket)?;
        }
        let mut data = basket.data;
        if self.own != self.entry {
            match &offsets {
                Some(offsets) => self
                    .gather(&mut data, offsets.windows(2).map(|pair| (pair[1] - pair[0]) as usize)),
                None => self.gather(&mut data, std::iter::repeat_n(0, basket.entries)),
            }
        }
        Ok(Chunk {
            values: self.encoding.decode(&data),
            offsets: offsets.filter(|_| self.shape.is_list),
        })
    }

    fn check_fixed(&self, basket: &Basket) -> Result<()> {
        let (size, entries, bytes) = (self.entry.fixed, basket.entries, basket.data.len());
        ensure!(
            entries.checked_mul(size) == Some(bytes),
            "it has {bytes} bytes for {entries} entries of {size}"
        );
        let mut bounds = basket.bounds.iter().flatten().enumerate();
        ensure!(
            bounds.all(|(index, &bound)| bound as usize == index * size),
            "its entries differ in size"
        );
        Ok(())
    }

    /// The number of items before each entry, and after the last.
    fn offsets(&self, basket: &Basket) -> Result<Vec<u32>> {
        let Some(bounds) = &basket.bounds else { bail!("it does not say where its entries start") };
        let Size { fixed, per_item } = self.entry;
        // Dividing takes longer than all the rest.
        let shift = per_item.is_power_of_two().then(|| per_item.trailing_zeros());
        if let (Some(shift), 0, Header::None) = (shift, fixed, self.header)
            && bounds.iter().fold(0, |bits, bound| bits | bound).trailing_zeros() >= shift
        {
            // NanoAOD's lists are bare numbers, and this takes several entries in each instruction.
            return Ok(bounds.iter().map(|bound| bound.checked_shr(shift).unwrap_or(0)).collect());
        }
        let mut offsets = Vec::with_capacity(bounds.len());
        let mut total = 0;
        offsets.push(0);
        for (index, pair) in bounds.windows(2).enumerate() {
            let size = (pair[1] - pair[0]) as usize;
            let room = size.saturating_sub(fixed);
            let items = shift.map_or_else(|| room / per_item, |shift| room >> shift);
            ensure!(
                self.entry.with(items) == size,
                "its entry {index} has {size} bytes, which no list of its type has"
            );
            ensure!(
                self.header == Header::None
                    || self.header.fits(&basket.data[pair[0] as usize..pair[1] as usize], items),
                "its entry {index} has room for {items} items, but its header says otherwise"
            );
            total += items as u32;
            offsets.push(total);
        }
        Ok(offsets)
    }

    /// Leaves only the column's own bytes of entries that have lists of these lengths.
    fn gather(&self, data: &mut Vec<u8>, lengths: impl Iterator<Item = usize>) {
        let (mut entry, mut kept) = (0, 0);
        for items in lengths {
            let (start, size) = (entry + self.before.with(items), self.own.with(items));
            data.copy_within(start..start + size, kept);
            kept += size;
            entry += self.entry.with(items);
        }
        data.truncate(kept);
    }
}

impl Header {
    /// `entry` is at least as long as the header.
    fn fits(self, entry: &[u8], items: usize) -> bool {
        match self {
            Self::None => true,
            Self::Pointer => entry[0] == 1 || (entry[0] == 0 && items == 0),
            Self::Container => {
                u32::from_big(&entry[..4]) == BYTE_COUNT | (entry.len() - 4) as u32
                    && u32::from_big(&entry[6..10]) as usize == items
            }
        }
    }
}

/// Takes out the two bytes that follow the `fBits` of each referenced object.
fn drop_references(basket: &mut Basket) -> Result<()> {
    let mut whole = [0, basket.data.len() as u32];
    let bounds = basket.bounds.as_deref_mut().unwrap_or(&mut whole);
    let mut kept = Scratch::empty();
    let mut start = 0;
    for end in &mut bounds[1..] {
        let mut entry = Cursor::new(&basket.data[start..*end as usize]);
        while !entry.rest().is_empty() {
            let bits: u32 = entry.big()?;
            entry.take(if bits & IS_REFERENCED == 0 { 0 } else { 2 })?;
            kept.extend(bits.to_be_bytes());
        }
        start = std::mem::replace(end, kept.len() as u32) as usize;
    }
    basket.data = kept;
    Ok(())
}
