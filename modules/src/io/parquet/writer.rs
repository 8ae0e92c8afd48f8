//! Gathers rows into batches, and has those encoded and compressed side by side.
//!
//! Where a batch or a row group ends follows from the rows alone, so the file's bytes do too.

use std::sync::Arc;

use beamfence::{Chunks, Result};
use parquet::file::properties::WriterPropertiesPtr;
use parquet::schema::types::ColumnDescPtr;

use super::groups::Groups;
use super::piece::Piece;
use super::row::Row;

/// One task takes about this many bytes of rows: all columns of a batch, or some of a large one.
const TASK_BYTES: usize = 1 << 20;
/// Each column's pages end with the batch, and small ones compress badly. So wide rows come in larger
/// batches.
const BATCH_BYTES_PER_COLUMN: usize = 64 << 10;
const MOST_BATCH_BYTES: usize = 64 << 20;

pub(super) struct Writer {
    chunks: Chunks<Groups>,
    columns: Arc<[ColumnDescPtr]>,
    properties: WriterPropertiesPtr,
    batch: Vec<Row>,
    batch_bytes: usize,
}

impl Writer {
    /// `chunks` chooses the threads that encode.
    pub fn new(groups: Groups, chunks: impl FnOnce(Groups) -> Chunks<Groups>) -> Self {
        let (columns, properties) = (groups.columns().into(), groups.properties().clone());
        Self { chunks: chunks(groups), columns, properties, batch: Vec::new(), batch_bytes: 0 }
    }

    pub fn add_row(&mut self, row: Row) -> Result {
        self.batch_bytes += row.size();
        self.batch.push(row);
        let most =
            (BATCH_BYTES_PER_COLUMN * self.columns.len()).clamp(TASK_BYTES, MOST_BATCH_BYTES);
        if self.batch_bytes >= most { self.end_batch() } else { Ok(()) }
    }

    fn end_batch(&mut self) -> Result {
        let rows: Arc<[Row]> = self.batch.drain(..).collect();
        let tasks = (std::mem::take(&mut self.batch_bytes) / TASK_BYTES).max(1);
        let at_once = self.columns.len().div_ceil(tasks);
        for first in (0..self.columns.len()).step_by(at_once) {
            let (rows, columns) = (rows.clone(), self.columns.clone());
            let properties = self.properties.clone();
            let encode = move || {
                let columns = (first..).zip(columns[first..].iter().cloned()).take(at_once);
                columns.map(|column| Piece::encode(&rows, column, properties.clone())).collect()
            };
            self.chunks.push(encode, move |groups, pieces| groups.add(first, pieces))?;
        }
        Ok(())
    }

    pub fn finish(mut self, metadata: impl IntoIterator<Item = (&'static str, String)>) -> Result {
        if !self.batch.is_empty() {
            self.end_batch()?;
        }
        self.chunks.finish()?.finish(metadata)
    }
}
