//! How batches of rows become the pieces of row groups.

use std::ops::Range;

use beamfence::{Chunks, Result};
use parquet::file::properties::WriterPropertiesPtr;
use parquet::schema::types::ColumnDescPtr;

use super::groups::Groups;
use super::piece::Piece;
use super::row::Row;
use crate::io::column_output::{Batches, Encoder};

pub(super) type Writer = Batches<Columns>;

pub(super) struct Columns {
    columns: Vec<ColumnDescPtr>,
    properties: WriterPropertiesPtr,
}

/// `chunks` chooses the threads that encode.
pub(super) fn writer(groups: Groups, chunks: impl FnOnce(Groups) -> Chunks<Groups>) -> Writer {
    let (columns, properties) = (groups.columns().into(), groups.properties().clone());
    Batches::new(Columns { columns, properties }, chunks(groups))
}

impl Encoder for Columns {
    type Row = Row;
    type Pages = Vec<Piece>;
    type File = Groups;

    fn columns(&self) -> usize {
        self.columns.len()
    }

    fn size(row: &Row) -> usize {
        row.size()
    }

    fn encode(&self, rows: &[Row], columns: Range<usize>) -> Result<Vec<Piece>> {
        let columns = columns.map(|index| (index, self.columns[index].clone()));
        columns.map(|column| Piece::encode(rows, column, self.properties.clone())).collect()
    }

    fn append(groups: &mut Groups, first_column: usize, pieces: Vec<Piece>) -> Result {
        groups.add(first_column, pieces)
    }
}
