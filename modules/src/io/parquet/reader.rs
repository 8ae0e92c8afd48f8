//! Reads some columns of a row group, a few events at a time.

use std::ops::Range;
use std::sync::Arc;

use beamfence::table::{Schema, SharedTable};
use beamfence::{Context, Result, ensure};
use parquet::file::metadata::RowGroupMetaData;

use super::column::{ColumnCursor, Values};
use super::file::ParquetFile;
use super::leaves::Leaf;
use super::panics::decoding;
use crate::io::columnar::{converted, in_column};

/// A batch has at most this many events, and in each column this many values unless it is one event.
const BATCH_EVENTS: usize = 1024;
const BATCH_VALUES: usize = 1 << 14;
/// The most values that are read of one event.
const MAX_EVENT: usize = 1 << 26;
/// In reckoning memory, every number is taken to be of the widest type.
const VALUE_BYTES: usize = 8;

pub(super) struct Batch {
    /// In the file, from 0.
    pub first_row: u64,
    pub rows: usize,
    pub columns: Vec<Values>,
}

impl Batch {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        VALUE_BYTES * self.columns.iter().map(Values::size).sum::<usize>().max(1)
    }

    /// One table for some rising `rows`, of its `columns` at these positions, and each row's place in it.
    pub fn table(
        &self,
        schema: &Schema,
        columns: &[usize],
        rows: &[usize],
    ) -> Result<(SharedTable, Vec<Range<usize>>)> {
        let span = rows[0]..=rows[rows.len() - 1];
        let (all, place) = self.columns[columns[0]].rows(span.clone())?;
        let places = Vec::from_iter(rows.iter().map(|&row| place(row)));
        if schema.is_empty() {
            return Ok((SharedTable::without_columns(all.len()), places));
        }
        let mut copies = Vec::new();
        for (&column, (_, kind)) in columns.iter().zip(schema.iter()) {
            let (values, place) = self.columns[column].rows(span.clone())?;
            let is_even = rows.iter().zip(&places).all(|(&row, first)| place(row) == *first);
            ensure!(is_even, "the lists differ in length");
            copies.push((Arc::new(converted(values, kind)?), 0..values.len()));
        }
        Ok((SharedTable::new(schema, copies)?, places))
    }

    /// The same for all the batches of one column in a row group, if the footer is right.
    pub fn bytes_for(group: &RowGroupMetaData, leaf: Leaf) -> usize {
        let ends = if leaf.list.is_some() { group.num_rows() } else { 0 };
        let size = group.column(leaf.index).num_values().saturating_add(ends);
        usize::try_from(size).map_or(usize::MAX, |size| size.saturating_mul(VALUE_BYTES))
    }
}

/// Its batches have at least one row each. An error is its last item, and does not name the file.
pub(super) struct GroupReader {
    file: Arc<ParquetFile>,
    /// The columns to read, with their names.
    columns: Arc<[(String, Leaf)]>,
    group: usize,
    /// The bytes of pages that other threads may decompress ahead, in all columns together.
    pages_ahead: usize,
    is_open: bool,
    cursors: Vec<ColumnCursor>,
    rows_left: u64,
    /// The next row to read, or after an error the one at fault.
    row: u64,
}

impl Iterator for GroupReader {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Result<Batch>> {
        let batch = decoding(|| self.advance());
        if batch.is_err() {
            self.rows_left = 0;
        }
        batch.context(|| format!("row {} (row group {})", self.row, self.group)).transpose()
    }
}

impl GroupReader {
    /// It reads nothing yet. `row` is the group's first in the file.
    pub fn new(
        file: Arc<ParquetFile>,
        columns: Arc<[(String, Leaf)]>,
        group: usize,
        row: u64,
        pages_ahead: usize,
    ) -> Self {
        let cursors = Vec::new();
        Self { file, columns, group, pages_ahead, is_open: false, cursors, rows_left: 0, row }
    }

    fn open(&mut self) -> Result {
        let Some((group, rows)) = self.file.row_group(self.group)? else { return Ok(()) };
        // A column with any share at all has a whole page ahead, and writers make those about this large.
        const USUAL_PAGE: usize = 1 << 20;
        let share = self.pages_ahead / self.columns.len().max(1);
        let ahead = if share < USUAL_PAGE { 0 } else { share };
        let columns = self.columns.iter().filter(|_| rows > 0);
        let cursors = columns.map(|(_, leaf)| ColumnCursor::new(&self.file, group, *leaf, ahead));
        (self.cursors, self.rows_left) = (cursors.collect::<Result<_>>()?, rows);
        Ok(())
    }

    fn advance(&mut self) -> Result<Option<Batch>> {
        if !std::mem::replace(&mut self.is_open, true) {
            self.open()?;
        }
        if self.rows_left == 0 {
            return Ok(None);
        }
        let rows = self.batch_rows()?;
        self.rows_left -= rows as u64;
        let mut columns = Vec::with_capacity(self.cursors.len());
        for (cursor, (name, _)) in self.cursors.iter_mut().zip(&*self.columns) {
            let mut read = || {
                columns.push(cursor.read(rows)?);
                let has_too_many = self.rows_left == 0 && cursor.look_ahead(1, 0)?.0 > 0;
                ensure!(!has_too_many, "it has more rows than the footer states");
                Ok(())
            };
            read().map_err(|error| in_column(error, name))?;
        }
        self.row += rows as u64;
        Ok(Some(Batch { first_row: self.row - rows as u64, rows, columns }))
    }

    fn batch_rows(&mut self) -> Result<usize> {
        let (mut rows, mut values) = (self.rows_left.min(BATCH_EVENTS as u64) as usize, 0);
        for (cursor, (name, _)) in self.cursors.iter_mut().zip(&*self.columns) {
            let mut look = || {
                let (fitting, entries) = cursor.look_ahead(rows, BATCH_VALUES)?;
                ensure!(fitting > 0, "it has fewer rows than the footer states");
                // With several rows a column is within its share of a batch.
                (rows, values) = (fitting, values + if fitting == 1 { entries } else { 0 });
                ensure!(values <= MAX_EVENT, "the event is over the limit of {MAX_EVENT} values");
                Ok(())
            };
            if let Err(error) = look() {
                self.row += if values > MAX_EVENT { 0 } else { cursor.rows_ahead() as u64 };
                return Err(in_column(error, name));
            }
        }
        Ok(rows)
    }
}
