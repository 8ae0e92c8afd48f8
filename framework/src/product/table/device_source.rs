//! Finding the columns of any device table by their names.

use super::{ColumnType, DeviceTable, Schema};
use crate::device::{Rows, View};
use crate::error::Result;
use crate::product::ProductType;

/// A [`DeviceJagged`](super::DeviceJagged) of any element type.
#[doc(hidden)]
pub struct DeviceLists<'a> {
    pub(super) offsets: View<'a, u32>,
    pub(super) values: View<'a, u8>,
    pub(super) total: &'a Rows,
}

/// It has room for all the rows that its table can have.
pub(super) enum DeviceColumn<'a> {
    Flat(View<'a, u8>),
    Jagged(DeviceLists<'a>),
}

/// A device table type, with the columns that its product was declared with.
pub(super) struct DeviceSource {
    as_table: fn(*const u8) -> *const (dyn DeviceTable + Sync),
    pub schema: Schema,
}

impl DeviceSource {
    pub fn new(kind: &ProductType) -> Option<Self> {
        let schema = kind.schema.clone().filter(|schema| !schema.is_empty())?;
        Some(Self { as_table: kind.as_device_table?, schema })
    }

    /// # Safety
    /// `value` points to a value of the source's type, which stays for `'a`.
    pub unsafe fn table<'a>(&self, value: *const u8) -> &'a dyn DeviceTable {
        // SAFETY: `as_table` belongs to that type.
        unsafe { &*(self.as_table)(value) }
    }

    /// The column of `table` that was declared with this name and type.
    pub fn column<'a>(
        &self,
        table: &'a dyn DeviceTable,
        name: &str,
        kind: ColumnType,
    ) -> Result<DeviceColumn<'a>> {
        let found = table.dynamic_schema().unwrap_or(&self.schema).find(name)?;
        DeviceColumn::new(table, found, name, kind)
    }
}

impl<'a> DeviceColumn<'a> {
    /// The column that `table` has at `index` with the type `found`, and was declared to have as `kind`.
    pub fn new(
        table: &'a dyn DeviceTable,
        (index, found): (usize, ColumnType),
        name: &str,
        kind: ColumnType,
    ) -> Result<Self> {
        crate::ensure!(found == kind, "column `{name}` is {found}, but was declared as {kind}");
        let (rows, width) = (table.rows().capacity(), kind.width());
        let column = match kind {
            ColumnType::Jagged(_) => table.lists(index).map(DeviceColumn::Jagged),
            _ => table.column(index).map(DeviceColumn::Flat),
        };
        let (is_long_enough, values) = match &column {
            Some(DeviceColumn::Flat(values)) => (values.len() / width >= rows, values),
            Some(DeviceColumn::Jagged(lists)) => (lists.offsets.len() > rows, &lists.values),
            None => crate::bail!("column `{name}` is declared, but its table does not give it"),
        };
        crate::ensure!(is_long_enough, "column `{name}` is shorter than its table");
        let is_aligned = values.device_ptr().as_ptr().addr().is_multiple_of(width);
        crate::ensure!(is_aligned, "column `{name}` is not aligned for its type");
        Ok(column.expect("it was matched above"))
    }
}
