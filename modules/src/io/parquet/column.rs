//! Reads one column of one row group, some rows at a time.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use beamfence::table::{Column, ColumnData, ColumnType};
use beamfence::{Error, Result, bail, ensure, spare};
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{DataType, FixedLenByteArray};
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::ColumnDescriptor;

use super::file::ParquetFile;
use super::leaves::Leaf;
use super::lengths::{Counted, Lengths};
use super::pages::{Pages, pages};

/// The most values that get memory before they have been seen.
const MOST_EXPECTED: usize = 1 << 21;

/// Some rows of a column.
pub(super) struct Values {
    /// End to end, without the nulls.
    data: ColumnData,
    /// Empty if each row has one value.
    ends: Vec<u32>,
    /// The rows that have a null, each with its number of elements. In order.
    nulls: Vec<(usize, usize)>,
}

impl Drop for Values {
    fn drop(&mut self) {
        std::mem::replace(&mut self.data, ColumnData::U8(Vec::new())).recycle();
    }
}

impl Values {
    /// How many values and rows it holds in memory.
    pub fn size(&self) -> usize {
        self.data.as_column().len() + self.ends.len() + 2 * self.nulls.len()
    }

    fn range(&self, row: usize) -> Range<usize> {
        let Some(&end) = self.ends.get(row) else { return row..row + 1 };
        row.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..end as usize
    }

    fn null(&self, row: usize) -> Option<usize> {
        self.nulls.binary_search_by_key(&row, |(row, _)| *row).ok().map(|at| self.nulls[at].1)
    }

    pub fn row(&self, row: usize) -> Result<Column<'_>> {
        ensure!(self.null(row).is_none(), "a value is null");
        Ok(self.data.slice(self.range(row)))
    }

    /// The values of several rows end to end, and where each row's are among those.
    pub fn rows(
        &self,
        rows: RangeInclusive<usize>,
    ) -> Result<(Column<'_>, impl Fn(usize) -> Range<usize>)> {
        ensure!(!self.nulls.iter().any(|(row, _)| rows.contains(row)), "a value is null");
        let (start, end) = (self.range(*rows.start()).start, self.range(*rows.end()).end);
        let place = move |row| {
            let range = self.range(row);
            range.start - start..range.end - start
        };
        Ok((self.data.slice(start..end), place))
    }

    /// How many elements the row has, null or not.
    pub fn count(&self, row: usize) -> usize {
        self.null(row).unwrap_or_else(|| self.range(row).len())
    }
}

/// The repetition levels are taken off each page and counted ahead, so that `decoder` sees a column
/// without lists, and decodes just as many entries as it is told to.
pub(super) struct ColumnCursor {
    leaf: Leaf,
    /// The definition level of a value that is there.
    present: i16,
    pages: Pages,
    lengths: Lengths,
    counted: Counted,
    to_decoder: Sender<Page>,
    decoder: ColumnReader,
    definitions: Vec<i16>,
}

impl ColumnCursor {
    /// Other threads decompress up to `bytes_ahead` of its pages before they are needed.
    pub fn new(
        file: &ParquetFile,
        group: &RowGroupMetaData,
        leaf: Leaf,
        bytes_ahead: usize,
    ) -> Result<Self> {
        let chunk = group.column(leaf.index);
        let column = chunk.column_descr();
        let present = column.max_def_level();
        let flat = ColumnDescriptor::new(column.self_type_ptr(), present, 0, column.path().clone());
        let (to_decoder, passed) = channel();
        Ok(Self {
            leaf,
            present,
            pages: pages(&file.bytes, chunk, bytes_ahead)?,
            lengths: Lengths::default(),
            counted: Counted::default(),
            to_decoder,
            decoder: get_column_reader(Arc::new(flat), Box::new(PassedPages(passed))),
            definitions: Vec::new(),
        })
    }

    /// How many of the next `rows` have no more than `entries` between them, and how many entries
    /// that is. The first row always counts, so only at the column's end are there none.
    pub fn look_ahead(&mut self, rows: usize, entries: usize) -> Result<(usize, usize)> {
        if self.leaf.list.is_none() {
            while self.counted.entries < rows && self.next_page()? {}
            return Ok((rows.min(self.counted.entries), rows.min(self.counted.entries)));
        }
        while self.counted.rows.len() < rows && self.counted.entries <= entries {
            if !self.lengths.count_row(&mut self.counted)? && !self.next_page()? {
                self.lengths.end_row(&mut self.counted);
                break;
            }
        }
        let (mut fitting, mut sum) = (0, 0);
        for &length in self.counted.rows.iter().take(rows) {
            if fitting > 0 && sum + length as usize > entries {
                break;
            }
            (fitting, sum) = (fitting + 1, sum + length as usize);
        }
        Ok((fitting, sum))
    }

    /// The rows that have been counted and not read. After an error, the next is the one at fault.
    pub fn rows_ahead(&self) -> usize {
        if self.leaf.list.is_some() { self.counted.rows.len() } else { self.counted.entries }
    }

    /// False at the column's end.
    fn next_page(&mut self) -> Result<bool> {
        let Some(mut page) = self.pages.next().transpose()? else { return Ok(false) };
        let entries = page.num_values() as usize;
        if page.is_data_page() {
            if entries == 0 {
                // The decoder would take it for the column's end.
                return Ok(true);
            }
            match self.leaf.list {
                Some(_) => self.lengths.begin_page(take_repetitions(&mut page)?, entries),
                None => self.counted.entries += entries,
            }
        }
        self.to_decoder.send(page).expect("the decoder has the receiver");
        Ok(true)
    }

    /// Decodes rows that [`look_ahead`](Self::look_ahead) has found.
    pub fn read(&mut self, rows: usize) -> Result<Values> {
        let entries = match self.leaf.list {
            Some(_) => self.counted.rows.iter().take(rows).map(|&length| length as usize).sum(),
            None => rows,
        };
        self.counted.entries -= entries;
        self.definitions.clear();
        let data = decode(&mut self.decoder, self.leaf.kind, entries, &mut self.definitions)?;
        let is_full = data.as_column().len() == entries;
        let mut values = Values { data, ends: Vec::new(), nulls: Vec::new() };
        if is_full && self.leaf.list.is_none() {
            return Ok(values);
        }
        let (mut levels, mut end) = (&self.definitions[..], 0);
        for row in 0..rows {
            let length = self.counted.rows.pop_front().unwrap_or(1) as usize;
            let own = levels.split_off(..length).expect("there is a level for each entry");
            let present = match is_full {
                true => length,
                false => own.iter().filter(|&&level| level == self.present).count(),
            };
            end += present as u32;
            values.ends.push(end);
            match (self.leaf.list, own) {
                _ if present == length => {}
                (Some(list), &[level]) if (list.empty..list.element).contains(&level) => {}
                (Some(list), &[level]) if level < list.empty => values.nulls.push((row, 0)),
                _ => values.nulls.push((row, length)),
            }
        }
        Ok(values)
    }
}

/// Leaves `page` with its definition levels and its values.
fn take_repetitions(page: &mut Page) -> Result<bytes::Bytes> {
    let (bytes, start, length) = match page {
        Page::DataPageV2 { buf, rep_levels_byte_len, .. } => {
            (buf, 0, Some(std::mem::take(rep_levels_byte_len)))
        }
        Page::DataPage { buf, rep_level_encoding: Encoding::RLE, .. } => {
            let length = buf.first_chunk().copied().map(u32::from_le_bytes);
            (buf, size_of::<u32>(), length)
        }
        _ => bail!("its lists are in an encoding that is not supported"),
    };
    let end = length.map(|length| start + length as usize).filter(|&end| end <= bytes.len());
    let end = end.ok_or_else(|| Error::new("a page ends within its levels"))?;
    Ok(bytes.split_to(end).slice(start..))
}

/// The values among the next `entries`.
fn decode(
    decoder: &mut ColumnReader,
    kind: ColumnType,
    entries: usize,
    definitions: &mut Vec<i16>,
) -> Result<ColumnData> {
    fn stored<T: DataType>(
        decoder: &mut ColumnReaderImpl<T>,
        entries: usize,
        definitions: &mut Vec<i16>,
    ) -> Result<Vec<T::T>> {
        // The entries may all be null.
        let mut values = spare::take(entries.min(MOST_EXPECTED));
        let (read, ..) = decoder.read_records(entries, Some(definitions), None, &mut values)?;
        ensure!(read == entries, "a page has fewer values than it claims");
        Ok(values)
    }
    fn cast<A: Clone, B>(values: Vec<A>, convert: impl Fn(A) -> B) -> ColumnData
    where
        Vec<B>: Into<ColumnData>,
    {
        let mut converted = spare::take(values.len());
        converted.extend(values.iter().cloned().map(convert));
        spare::give(values);
        converted.into()
    }
    Ok(match decoder {
        ColumnReader::BoolColumnReader(it) => stored(it, entries, definitions)?.into(),
        ColumnReader::FloatColumnReader(it) => stored(it, entries, definitions)?.into(),
        ColumnReader::DoubleColumnReader(it) => stored(it, entries, definitions)?.into(),
        // Unsigned integers are stored as the signed ones with the same bits.
        ColumnReader::Int32ColumnReader(it) => match (stored(it, entries, definitions)?, kind) {
            (values, ColumnType::U8) => cast(values, |value| value as u8),
            (values, ColumnType::U16) => cast(values, |value| value as u16),
            (values, ColumnType::U32) => cast(values, |value| value as u32),
            (values, ColumnType::I8) => cast(values, |value| value as i8),
            (values, ColumnType::I16) => cast(values, |value| value as i16),
            (values, _) => values.into(),
        },
        ColumnReader::Int64ColumnReader(it) => match (stored(it, entries, definitions)?, kind) {
            (values, ColumnType::U64) => cast(values, |value| value as u64),
            (values, _) => values.into(),
        },
        ColumnReader::FixedLenByteArrayColumnReader(it) => {
            cast(stored(it, entries, definitions)?, |value: FixedLenByteArray| {
                half::f16::from_le_bytes([value.data()[0], value.data()[1]]).to_f32()
            })
        }
        _ => unreachable!("only columns of numbers have a leaf"),
    })
}

/// The pages that the cursor has passed on. The decoder asks again when it needs more.
struct PassedPages(Receiver<Page>);

impl Iterator for PassedPages {
    type Item = parquet::errors::Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.try_recv().ok().map(Ok)
    }
}

impl PageReader for PassedPages {
    fn get_next_page(&mut self) -> parquet::errors::Result<Option<Page>> {
        self.next().transpose()
    }

    fn peek_next_page(&mut self) -> parquet::errors::Result<Option<PageMetadata>> {
        unreachable!("a decoder peeks only to skip, or to find the end of a list")
    }

    fn skip_next_page(&mut self) -> parquet::errors::Result<()> {
        unreachable!("no rows are skipped")
    }
}
