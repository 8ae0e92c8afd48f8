//! The job's own copy of the columns that it consumes.

use std::ops::Range;
use std::sync::Arc;

use beamfence::table::{ColumnData, Element, Schema, SharedTable};
use beamfence::{Result, bail, ensure};

use super::{ArrayValues, Arrays};
use crate::io::columnar::{Listing, Needs, in_column};

pub(super) struct Loaded {
    pub tables: Vec<LoadedTable>,
    pub runs: Option<Vec<u32>>,
    pub lumis: Option<Vec<u32>>,
    pub numbers: Option<Vec<u64>>,
}

pub(super) struct LoadedTable {
    /// Its position in the dataset.
    pub index: usize,
    pub whole: SharedTable,
    schema: Schema,
    columns: Vec<Arc<ColumnData>>,
    /// `None` if each event has one row.
    offsets: Option<Vec<u64>>,
}

impl LoadedTable {
    pub fn rows_of(&self, event: usize) -> Range<usize> {
        match &self.offsets {
            Some(offsets) => offsets[event] as usize..offsets[event + 1] as usize,
            None => event..event + 1,
        }
    }

    /// A table of these rows alone.
    pub fn part(&self, rows: Range<usize>) -> Result<SharedTable> {
        if self.schema.is_empty() {
            return Ok(SharedTable::without_columns(rows.len()));
        }
        let columns = self.columns.iter().map(|column| (column.clone(), rows.clone()));
        SharedTable::new(&self.schema, columns.collect())
    }
}

pub(super) struct Loader<'a> {
    pub arrays: &'a dyn Arrays,
    pub listing: &'a Listing,
    pub events: usize,
}

impl Loader<'_> {
    pub fn load(&self, needs: &Needs) -> Result<Loaded> {
        let located = needs.tables.iter().zip(needs.locate(self.listing)?);
        let tables =
            located.map(|(table, columns)| self.table(table.index, &table.schema, &columns));
        let [run, lumi, event] = self.listing.ids();
        Ok(Loaded {
            tables: tables.collect::<Result<_>>()?,
            runs: self.ids(run)?,
            lumis: self.ids(lumi)?,
            numbers: self.ids(event)?,
        })
    }

    fn name(&self, column: usize) -> &str {
        &self.listing.columns[column].name
    }

    fn copy(&self, column: usize) -> Result<ArrayValues> {
        let copy = self.arrays.copy(column).map_err(|error| in_column(error, self.name(column)))?;
        let length = copy.values.as_column().len();
        let fits = copy.offsets.as_ref().map_or(length == self.events, |offsets| {
            offsets.len() == self.events + 1
                && offsets.is_sorted()
                && offsets[self.events] <= length as u64
        });
        ensure!(fits, "column `{}` does not have {} events", self.name(column), self.events);
        Ok(copy)
    }

    fn ids<T: Element>(&self, column: Option<usize>) -> Result<Option<Vec<T>>> {
        let Some(column) = column else { return Ok(None) };
        let ids = self.copy(column)?.values.as_column().convert();
        ids.map(Some).map_err(|error| in_column(error, self.name(column)))
    }

    fn table(&self, index: usize, schema: &Schema, positions: &[usize]) -> Result<LoadedTable> {
        let ArrayValues { values, offsets } = self.copy(positions[0])?;
        let (rows, mut columns) = (values.as_column().len(), vec![Arc::new(values)]);
        for &position in &positions[1..] {
            let other = self.copy(position)?;
            let mut ends = offsets.iter().flatten().zip(other.offsets.iter().flatten()).skip(1);
            if let Some(event) = ends.position(|(ours, theirs)| ours != theirs) {
                let (first, other) = (self.name(positions[0]), self.name(position));
                bail!(
                    "`{first}` and `{other}` are of one table, but their lists at index {event} differ in length"
                );
            }
            columns.push(Arc::new(other.values));
        }
        let (whole, schema) = (SharedTable::without_columns(0), schema.clone());
        let table = LoadedTable { index, whole, schema, columns, offsets };
        Ok(LoadedTable { whole: table.part(0..rows)?, ..table })
    }
}
