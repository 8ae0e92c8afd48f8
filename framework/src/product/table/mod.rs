//! Tables of columns, with a host form, a device form and a written form.
//!
//! [`table!`](crate::table!) declares one whose columns are known when the code is compiled.
//! [`DynTable`] is one whose columns are known when the configuration is loaded.

mod by_name;
mod cast;
mod column;
mod declare;
mod device_source;
mod dynamic;
mod handles;
mod jagged;
mod on_device;
mod partial;
mod schema;
mod shared;

pub(crate) use by_name::HostConversion;
#[doc(hidden)]
pub use by_name::{FromColumns, NamedColumns};
pub(crate) use cast::CastKernel;
pub use column::{Column, ColumnData, ColumnType, Element};
pub use declare::Field;
#[doc(hidden)]
pub use declare::{Destructor, NoDestructor};
#[doc(hidden)]
pub use device_source::DeviceLists;
pub use dynamic::{DeviceDynTable, DynTable};
pub use jagged::{DeviceJagged, Jagged, JaggedColumn};
pub(crate) use on_device::{Converting, DeviceConversion};
#[doc(hidden)]
pub use on_device::{DeviceColumns, FromDeviceColumns};
pub(crate) use partial::PartialDownload;
pub use schema::Schema;
pub use shared::SharedTable;

use crate::device::{Rows, View};
use crate::error::Result;

/// A host product that can be read as columns.
pub trait Table {
    /// The column at this position of the type's [`Schema`].
    fn column(&self, index: usize) -> Option<Column<'_>>;

    /// The number of rows. Only a [`DynTable`] can have rows without columns.
    #[doc(hidden)]
    fn row_count(&self) -> usize {
        self.column(0).map_or(0, |column| column.len())
    }

    /// Itself, if it knows the names of its columns.
    #[doc(hidden)]
    fn as_dynamic(&self) -> Option<&DynTable> {
        None
    }
}

/// A device product that can be read as columns.
pub trait DeviceTable {
    /// How many rows are valid.
    fn rows(&self) -> &Rows;

    /// The bytes of the column at this position of the type's [`Schema`]. `None` if it is jagged.
    fn column(&self, index: usize) -> Option<View<'_, u8>>;

    /// The column at this position, if it is jagged.
    #[doc(hidden)]
    fn lists(&self, _index: usize) -> Option<DeviceLists<'_>> {
        None
    }

    /// Its columns, if they can differ from value to value.
    #[doc(hidden)]
    fn dynamic_schema(&self) -> Option<&Schema> {
        None
    }
}

#[inline]
fn position(picked: Option<&[usize]>, index: usize) -> Option<usize> {
    picked.map_or(Some(index), |positions| positions.get(index).copied())
}

/// A view is moved several times on its way to a module, so room for more would cost more than
/// allocating does.
type Columns<'e> = smallvec::SmallVec<[Column<'e>; 3]>;

/// Any table in an event, with columns of equal length that match its schema.
#[derive(Clone, Debug)]
pub struct TableView<'e> {
    names: &'e Schema,
    columns: Columns<'e>,
    rows: usize,
}

impl<'e> TableView<'e> {
    /// `picked` has the position in `table` of each column of `schema`, unless that is all of them.
    #[inline(always)]
    pub(crate) fn new(
        table: &'e dyn Table,
        schema: &'e Schema,
        picked: Option<&[usize]>,
    ) -> Result<Self> {
        let mut view = Self { names: schema, columns: Columns::new(), rows: 0 };
        view.fill(table, picked)?;
        Ok(view)
    }

    #[inline(never)]
    fn fill(&mut self, table: &'e dyn Table, picked: Option<&[usize]>) -> Result {
        if self.names.len() > self.columns.capacity() {
            self.columns = Columns::from_vec(Vec::with_capacity(self.names.len()));
        }
        if let Some((whole, rows)) = table.as_dynamic().and_then(DynTable::viewed) {
            self.rows = rows.len();
            if whole.pick((self.names, picked), rows, &mut self.columns) {
                return Ok(());
            }
            // What is wrong is found again below, and gets its message there.
            self.columns.clear();
        }
        while let Some(index) = position(picked, self.columns.len()) {
            let Some(column) = table.column(index) else { break };
            self.columns.push(column);
        }
        self.names.check(&self.columns)?;
        self.rows = self.columns.first().map_or_else(|| table.row_count(), Column::len);
        Ok(())
    }

    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        self.rows
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The columns, in the order of the schema.
    #[inline]
    pub fn columns(&self) -> &[Column<'e>] {
        &self.columns
    }

    /// The column of this name.
    pub fn column(&self, name: &str) -> Result<Column<'e>> {
        Ok(self.columns[self.names.find(name)?.0])
    }
}

/// Any device table in an event.
#[derive(Clone)]
pub struct DeviceTableView<'e> {
    names: Schema,
    table: &'e (dyn DeviceTable + Sync),
    picked: Option<&'e [usize]>,
}

impl<'e> DeviceTableView<'e> {
    pub(crate) fn new(
        table: &'e (dyn DeviceTable + Sync),
        schema: &Schema,
        picked: Option<&'e [usize]>,
    ) -> Self {
        Self { names: schema.clone(), table, picked }
    }

    /// How many rows are valid.
    pub fn rows(&self) -> &'e Rows {
        self.table.rows()
    }

    /// The column of this name, whose elements must be `T`s. It has at least the rows' capacity.
    pub fn column<T: Element>(&self, name: &str) -> Result<View<'e, T::Stored>> {
        let (index, kind) = self.names.find(name)?;
        let index = position(self.picked, index).filter(|_| kind == T::TYPE);
        let column = index.and_then(|index| self.table.column(index));
        let Some(column) = column else {
            crate::bail!("column `{name}` is {kind}, not {}", T::TYPE)
        };
        let column = column.cast::<T::Stored>()?;
        crate::ensure!(
            column.len() >= self.rows().capacity(),
            "column `{name}` is shorter than its table"
        );
        Ok(column)
    }
}
