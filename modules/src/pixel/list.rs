//! The product of the stages whose kernels prefer an array of structs.

use beamfence::prelude::*;
use beamfence::{Download, Forms};
use bytemuck::Pod;

/// A struct that kernels read whole, and that reaches the host as a row of a table.
pub trait Row: Pod + Send + Sync {
    type Table: Product + Default;

    fn append_to(self, table: &mut Self::Table);
}

/// Rows on the device, with whatever `index` the next stage finds them by.
pub struct List<T, Index = ()> {
    pub items: Buffer<T>,
    pub rows: Rows,
    pub index: Index,
}

impl<T: Row, Index: Send + Sync + 'static> Product for List<T, Index> {
    fn forms(forms: &mut Forms<Self>) {
        forms.download();
    }
}

impl<T: Row, Index: Send + Sync + 'static> Download for List<T, Index> {
    type Host = T::Table;

    fn download(&self, queue: &mut Queue<'_>) -> Result<Pending<T::Table>> {
        let items = queue.download_rows(&self.items, &self.rows)?;
        Ok(queue.later(|done| {
            let mut table = T::Table::default();
            done.take(items)?.iter().for_each(|item| item.append_to(&mut table));
            Ok(table)
        }))
    }
}
