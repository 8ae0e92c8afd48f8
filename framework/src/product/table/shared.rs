//! The rows of many events in one table, so that no event needs a copy of its own.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{Column, ColumnData, Columns, DynTable, Schema, handles, position};
use crate::error::Result;

/// The rows of several events, end to end. A source makes one of what it has decoded, and puts each
/// event's with [`Event::put_rows`](crate::Event::put_rows), which neither copies nor allocates.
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
/// # Ok::<(), beamfence::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SharedTable(Arc<Parts>);

#[derive(Debug)]
struct Parts {
    schema: Schema,
    /// Each with the position in it of the table's first row.
    columns: Vec<(Arc<ColumnData>, usize)>,
    rows: usize,
    /// That of the product which it was last put as, so that the next batch takes its place.
    place: AtomicUsize,
}

impl SharedTable {
    /// A table of a stretch of each of these columns. The stretches must match the schema and have
    /// one length. Panics if one reaches past the end of its column.
    pub fn new(schema: &Schema, columns: Vec<(Arc<ColumnData>, Range<usize>)>) -> Result<Self> {
        let stretches = columns.iter().map(|(column, rows)| column.slice(rows.clone()));
        schema.check(&stretches.collect::<Vec<_>>())?;
        let rows = columns.first().map_or(0, |(_, rows)| rows.len());
        let columns = columns.into_iter().map(|(column, rows)| (column, rows.start)).collect();
        Ok(Self(Arc::new(Parts { schema: schema.clone(), columns, rows, place: 0.into() })))
    }

    /// A table whose rows are only counted, like [`DynTable::without_columns`].
    pub fn without_columns(rows: usize) -> Self {
        Self(Arc::new(Parts { schema: Schema::none(), columns: Vec::new(), rows, place: 0.into() }))
    }

    /// A view of some rows, which keeps the whole columns alive. Panics unless it has these rows.
    pub fn rows(&self, rows: Range<usize>) -> DynTable {
        self.check_rows(&rows);
        DynTable::view(self.clone(), rows)
    }

    /// Like [`rows`](Self::rows), for the product at `index` among its module's. It panics now, if at
    /// all, and the result never does.
    #[inline(always)]
    pub(crate) fn view_maker(&self, rows: Range<usize>, index: usize) -> impl FnOnce() -> DynTable {
        self.check_rows(&rows);
        let whole = handles::take(self, index);
        || DynTable::view(whole, rows)
    }

    pub(crate) fn whole(&self) -> DynTable {
        self.rows(0..self.0.rows)
    }

    #[inline(always)]
    fn check_rows(&self, rows: &Range<usize>) {
        assert!(rows.start <= rows.end && rows.end <= self.0.rows, "the table lacks these rows");
    }

    #[cold]
    pub(super) fn clone_for(&self, place: usize) -> Self {
        self.0.place.store(place, Relaxed);
        self.clone()
    }

    /// Where threads keep their references to it.
    #[inline(always)]
    pub(super) fn place(&self) -> usize {
        self.0.place.load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Adds `rows` of the picked columns to `columns`, which has room. Returns whether those are as
    /// `names` says.
    #[inline]
    pub(super) fn pick<'t>(
        &'t self,
        (names, picked): (&Schema, Option<&[usize]>),
        rows: Range<usize>,
        columns: &mut Columns<'t>,
    ) -> bool {
        let all = &self.0.columns;
        picked.map_or(all.len(), <[usize]>::len) == names.len()
            && names.iter().enumerate().all(|(index, (_, kind))| {
                let found = position(picked, index).and_then(|index| all.get(index));
                found.is_some_and(|(column, start)| {
                    column.push_slice(kind, start + rows.start..start + rows.end, columns)
                })
            })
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

#[cfg(test)]
mod tests {
    use super::super::{ColumnType, TableView};
    use super::*;

    #[test]
    fn a_view_has_its_own_rows_and_is_checked_like_any_table() {
        let schema: Schema = (0..5).map(|at| (format!("c{at}"), ColumnType::U32)).collect();
        let values = Arc::new(ColumnData::from(Vec::from_iter(0..20u32)));
        let columns = (0..5).map(|at| (values.clone(), at..at + 10)).collect();
        let table = SharedTable::new(&schema, columns).unwrap().rows(4..6);
        let whole = TableView::new(&table, &schema, None).unwrap();
        assert_eq!((whole.len(), whole.column("c4").unwrap().values()), (2, Some(&[8u32, 9][..])));

        let one = |kind| Schema::from_iter([("c3", kind)]);
        let (right, wrong) = (one(ColumnType::U32), one(ColumnType::F32));
        let picked = TableView::new(&table, &right, Some(&[3])).unwrap();
        assert_eq!(picked.columns()[0].values(), Some(&[7u32, 8][..]));
        for (schema, picked) in [(&wrong, Some(&[3][..])), (&right, Some(&[5])), (&right, None)] {
            assert!(TableView::new(&table, schema, picked).is_err());
        }

        let copy = table.clone();
        assert_eq!(copy, table);
        drop(whole);
        drop(picked);
        drop(table);
        assert_eq!(Arc::strong_count(&values), 1, "a clone keeps no other rows alive");
    }
}
