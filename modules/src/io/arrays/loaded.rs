//! The job's own copy of the columns that it consumes.

use std::ops::Range;
use std::sync::Arc;

use beamfence::Result;
use beamfence::table::{Element, Schema, SharedTable};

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
}

pub(super) struct Loader<'a> {
    pub arrays: &'a dyn Arrays,
    pub listing: &'a Listing,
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

    fn ids<T: Element>(&self, column: Option<usize>) -> Result<Option<Vec<T>>> {
        let Some(column) = column else { return Ok(None) };
        let ids = self.arrays.copy(&[column])?.columns[0].as_column().convert();
        ids.map(Some).map_err(|error| in_column(error, &self.listing.columns[column].name))
    }

    fn table(&self, index: usize, schema: &Schema, positions: &[usize]) -> Result<LoadedTable> {
        let ArrayValues { columns, offsets } = self.arrays.copy(positions)?;
        let rows = columns[0].as_column().len();
        let columns = columns.into_iter().map(|column| (Arc::new(column), 0..rows));
        let whole = match schema.is_empty() {
            true => SharedTable::without_columns(rows),
            false => SharedTable::new(schema, columns.collect())?,
        };
        Ok(LoadedTable { index, whole, offsets })
    }
}
