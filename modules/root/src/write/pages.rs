//! Encoding and compressing the columns of a cluster, on any thread.

use std::ops::Range;

use super::compress::compress;
use super::layout::INDEX;
use super::{Entry, Field, Layout, checksum};
use crate::error::{Result, ensure, quoted};
use crate::ntuple::format::{ColumnType, Element};

/// Before compression. Whoever interleaves files holds a page of each column of each.
const PAGE_BYTES: usize = 128 << 10;

/// The compressed pages of some fields of one cluster.
pub struct Pages {
    pub(super) entries: u64,
    pub(super) pages: Vec<Page>,
    /// Which of `pages` each column has. Lists of equal lengths share those of their index.
    pub(super) columns: Vec<Range<usize>>,
}

pub(super) struct Page {
    pub elements: u32,
    pub stored: Vec<u8>,
    pub checksum: [u8; 8],
}

/// One field's values in a cluster.
#[derive(Default)]
struct Gathered {
    /// For each level of lists, where each list ends.
    ends: [Vec<u64>; 2],
    values: Vec<u8>,
}

impl Layout {
    /// The pages of these `fields`, for a cluster that has all of `entries`.
    pub fn encode(&self, entries: &[Entry], fields: Range<usize>) -> Result<Pages> {
        let cells = |fields: &[Field]| fields.iter().map(Field::cells).sum::<usize>();
        let (all, mut cell) = (cells(&self.fields), cells(&self.fields[..fields.start]));
        ensure!(entries.iter().all(|it| it.pushes() == all), "an entry has other fields");
        let mut pages = Pages::new(entries.len() as u64);
        let (mut gathered, mut last_index) = (Gathered::default(), (Vec::new(), 0..0));
        for field in &self.fields[fields] {
            gathered.fill(field, entries, cell)?;
            cell += field.cells();
            for ends in &gathered.ends[..field.depth] {
                if *ends != last_index.0 {
                    let bytes = Vec::from_iter(ends.iter().flat_map(|end| end.to_le_bytes()));
                    last_index = (ends.clone(), pages.add(INDEX, &bytes)?);
                }
                pages.add_column(last_index.1.clone());
            }
            let own = pages.add(field.numbers(), &gathered.values)?;
            pages.add_column(own);
        }
        Ok(pages)
    }
}

impl Gathered {
    fn fill(&mut self, field: &Field, entries: &[Entry], cell: usize) -> Result<()> {
        let (Self { ends: [outer, inner], values }, size) = (self, field.kind.size());
        outer.clear();
        inner.clear();
        values.clear();
        for entry in entries {
            let (before, numbers) = (values.len() / size, entry.cell(cell + field.cells() - 1));
            values.extend_from_slice(numbers);
            let count = (values.len() / size) as u64;
            let fits = match field.depth {
                0 => numbers.len() == size,
                1 => {
                    outer.push(count);
                    numbers.len() % size == 0
                }
                _ => {
                    let ends = entry.cell(cell).as_chunks().0.iter();
                    inner.extend(
                        ends.map(|end| before as u64 + u64::from(u32::from_le_bytes(*end))),
                    );
                    outer.push(inner.len() as u64);
                    inner.last().map_or(0, |&end| end) == count
                }
            };
            ensure!(fits, "an entry's values do not fit the field {}", quoted(&field.name));
        }
        Ok(())
    }
}

impl Pages {
    pub(crate) fn new(entries: u64) -> Self {
        Self { entries, pages: Vec::new(), columns: Vec::new() }
    }

    /// Adds pages with these little-endian values, and says which they are.
    fn add(&mut self, column: ColumnType, values: &[u8]) -> Result<Range<usize>> {
        let size = usize::from(column.bits.div_ceil(8));
        let page =
            |values: &[u8]| Ok(((values.len() / size) as u32, compress(&pack(column, values))?));
        self.add_stored(values.chunks(PAGE_BYTES).map(page))
    }

    /// The same for compressed pages, each with its number of elements.
    pub(crate) fn add_stored(
        &mut self,
        pages: impl Iterator<Item = Result<(u32, Vec<u8>)>>,
    ) -> Result<Range<usize>> {
        let first = self.pages.len();
        for page in pages {
            let (elements, stored) = page?;
            self.pages.push(Page { elements, checksum: checksum(&stored).to_le_bytes(), stored });
        }
        Ok(first..self.pages.len())
    }

    /// Gives the next column pages that have been added.
    pub(crate) fn add_column(&mut self, pages: Range<usize>) {
        self.columns.push(pages);
    }
}

/// A page before compression.
fn pack(column: ColumnType, values: &[u8]) -> Vec<u8> {
    macro_rules! zigzag {
        ($type:ty) => {
            split(values, |bytes| {
                let number = <$type>::from_le_bytes(bytes);
                (number << 1 ^ number >> (<$type>::BITS - 1)).to_le_bytes()
            })
        };
    }
    let mut last = 0;
    match (column.element, column.bits) {
        (Element::Bit, _) => {
            let byte = |bits: &[u8]| bits.iter().rev().fold(0, |high, bit| high << 1 | bit & 1);
            values.chunks(8).map(byte).collect()
        }
        (_, 8) => values.to_vec(),
        (Element::Index, _) => split(values, |bytes| {
            let end = u64::from_le_bytes(bytes);
            end.wrapping_sub(std::mem::replace(&mut last, end)).to_le_bytes()
        }),
        (Element::Signed, 16) => zigzag!(i16),
        (Element::Signed, 32) => zigzag!(i32),
        (Element::Signed, _) => zigzag!(i64),
        (_, 16) => split::<2>(values, |bytes| bytes),
        (_, 32) => split::<4>(values, |bytes| bytes),
        _ => split::<8>(values, |bytes| bytes),
    }
}

/// The first bytes of all changed numbers, then their second bytes, and so on.
fn split<const N: usize>(values: &[u8], change: impl FnMut([u8; N]) -> [u8; N]) -> Vec<u8> {
    let numbers = Vec::from_iter(values.as_chunks().0.iter().copied().map(change));
    let mut page = Vec::with_capacity(values.len());
    for byte in 0..N {
        page.extend(numbers.iter().map(|number| number[byte]));
    }
    page
}
