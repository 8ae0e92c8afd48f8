//! The rows of many events in one table, so that no event needs a copy of its own.

use std::ops::Range;
use std::sync::Arc;

use super::{Column, ColumnData, DynTable, Schema};
use crate::error::Result;

/// The rows of several events, end to end. A source makes one of what it has decoded, and puts each
/// event's [`rows`](Self::rows), which neither copies nor allocates.
///
/// Its events count their references in one place, so give it a few hundred events at most.
///
/// ```
/// use std::sync::Arc;
/// use beamfence::table::{ColumnType, Schema, SharedTable};
///
/// let schema = Schema::from_iter([("pt", ColumnType::F32)]);
/// let decoded = Arc::new(vec![10.0f32, 20.0, 30.0, 40.0].into());
/// let jets = SharedTable::new(&schema, vec![(decoded, 1..4)])?;
/// assert_eq!(jets.rows(1..3).values::<f32>("pt")?, [30.0, 40.0]);
/// # beamfence::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct SharedTable(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    schema: Schema,
    /// Each with the position in it of the table's first row.
    columns: Vec<(Arc<ColumnData>, usize)>,
    rows: usize,
}

impl SharedTable {
    /// A table of a stretch of each of these columns. The stretches must match the schema and have
    /// one length. Panics if one reaches past the end of its column.
    pub fn new(schema: &Schema, columns: Vec<(Arc<ColumnData>, Range<usize>)>) -> Result<Self> {
        let stretches = columns.iter().map(|(column, rows)| column.slice(rows.clone()));
        schema.check(&stretches.collect::<Vec<_>>())?;
        let rows = columns.first().map_or(0, |(_, rows)| rows.len());
        let columns = columns.into_iter().map(|(column, rows)| (column, rows.start)).collect();
        Ok(Self(Arc::new(Parts { schema: schema.clone(), columns, rows })))
    }

    /// A table whose rows are only counted, like [`DynTable::without_columns`].
    pub fn without_columns(rows: usize) -> Self {
        Self(Arc::new(Parts { schema: Schema::none(), columns: Vec::new(), rows }))
    }

    /// A view of some rows, which keeps the whole columns alive. Panics unless it has these rows.
    #[inline]
    pub fn rows(&self, rows: Range<usize>) -> DynTable {
        assert!(rows.start <= rows.end && rows.end <= self.0.rows, "the table lacks these rows");
        DynTable::view(self.clone(), rows)
    }

    #[inline]
    pub(super) fn schema(&self) -> &Schema {
        &self.0.schema
    }

    #[inline]
    pub(super) fn column(&self, index: usize, first: usize, rows: usize) -> Option<Column<'_>> {
        let (column, start) = self.0.columns.get(index)?;
        Some(column.slice(start + first..start + first + rows))
    }
}
