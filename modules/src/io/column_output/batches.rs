//! Gathers rows into batches, and has those encoded and compressed side by side.
//!
//! Where a batch ends follows from the rows alone, so the file's bytes do too.

use std::ops::Range;
use std::sync::Arc;

use beamfence::{Chunks, Result};

/// One task takes about this many bytes of rows: all columns of a batch, or some of a large one.
const TASK_BYTES: usize = 1 << 20;
/// Each column's pages end with the batch, and small ones compress badly. So wide rows come in larger
/// batches.
const BATCH_BYTES_PER_COLUMN: usize = 64 << 10;
const MOST_BATCH_BYTES: usize = 64 << 20;

/// Turns the rows of one format into pages.
pub trait Encoder: Send + Sync + 'static {
    type Row: Send + Sync + 'static;
    type Pages: Send + 'static;
    type File: Send + 'static;

    const LEAST_BATCH_BYTES: usize = TASK_BYTES;

    fn columns(&self) -> usize;

    /// About how much memory a row needs.
    fn size(row: &Self::Row) -> usize;

    fn encode(&self, rows: &[Self::Row], columns: Range<usize>) -> Result<Self::Pages>;

    /// Gets all columns of a batch in order, and then those of the next.
    fn append(file: &mut Self::File, first_column: usize, pages: Self::Pages) -> Result;
}

pub struct Batches<E: Encoder> {
    chunks: Chunks<E::File>,
    encoder: Arc<E>,
    batch: Vec<E::Row>,
    batch_bytes: usize,
}

impl<E: Encoder> Batches<E> {
    pub fn new(encoder: E, chunks: Chunks<E::File>) -> Self {
        Self { chunks, encoder: Arc::new(encoder), batch: Vec::new(), batch_bytes: 0 }
    }

    pub fn add_row(&mut self, row: E::Row) -> Result {
        self.batch_bytes += E::size(&row);
        self.batch.push(row);
        let most = (BATCH_BYTES_PER_COLUMN * self.encoder.columns())
            .clamp(E::LEAST_BATCH_BYTES, MOST_BATCH_BYTES);
        if self.batch_bytes >= most { self.end_batch() } else { Ok(()) }
    }

    fn end_batch(&mut self) -> Result {
        if self.batch.is_empty() {
            return Ok(());
        }
        let (rows, columns) = (Arc::from_iter(self.batch.drain(..)), self.encoder.columns());
        let tasks = (std::mem::take(&mut self.batch_bytes) / TASK_BYTES).max(1);
        let at_once = columns.div_ceil(tasks);
        for first in (0..columns).step_by(at_once) {
            let (rows, encoder): (Arc<[E::Row]>, _) = (rows.clone(), self.encoder.clone());
            self.chunks.push(
                move || encoder.encode(&rows, first..columns.min(first + at_once)),
                move |file, pages| E::append(file, first, pages),
            )?;
        }
        Ok(())
    }

    /// Gives the file back with all rows in it.
    pub fn finish(mut self) -> Result<E::File> {
        self.end_batch()?;
        self.chunks.finish()
    }
}
