//! Tables whose columns are known when the configuration is loaded.

use std::fmt;
use std::ops::Range;

use super::{
    Column, ColumnData, ColumnType, DeviceColumns, DeviceTable, Element, FromDeviceColumns, Schema,
    SharedTable, Table, handles,
};
use crate::device::{Buffer, Pending, Queue, Rows, View, ViewMut};
use crate::error::{Context, Result};
use crate::product::{Download, Forms, Product, Shareable, Upload};

/// A table whose columns are known at load: see
/// [`Setup::produces_table`](crate::Setup::produces_table).
///
/// A module that consumes a [`table!`](crate::table!) type gets it converted by column name.
pub struct DynTable {
    storage: Storage,
    rows: usize,
}

enum Storage {
    Own { schema: Schema, columns: Vec<ColumnData> },
    View { whole: SharedTable, first: usize },
}

/// The device form of a [`DynTable`].
#[derive(Debug)]
pub struct DeviceDynTable {
    schema: Schema,
    columns: Vec<Buffer<u8>>,
    /// How many rows are valid.
    pub rows: Rows,
}

fn flat(name: &str, kind: ColumnType) -> Result<ColumnData> {
    ColumnData::empty(kind).ok_or_else(|| jagged_in_dynamic(name))
}

pub(super) fn jagged_in_dynamic(name: &str) -> crate::Error {
    crate::Error::new(format_args!("column `{name}` of a DynTable cannot be jagged"))
}

impl DynTable {
    /// A table of these columns, which must match the schema and have one length.
    pub fn new(schema: &Schema, columns: Vec<ColumnData>) -> Result<Self> {
        schema.check(&columns.iter().map(ColumnData::as_column).collect::<Vec<_>>())?;
        let rows = columns.first().map_or(0, |column| column.as_column().len());
        Ok(Self { storage: Storage::Own { schema: schema.clone(), columns }, rows })
    }

    #[inline(always)]
    pub(super) fn view(whole: SharedTable, rows: Range<usize>) -> Self {
        Self { storage: Storage::View { whole, first: rows.start }, rows: rows.len() }
    }

    /// A table whose rows are only counted: see [`Consumed::narrow`](crate::Consumed::narrow).
    pub fn without_columns(rows: usize) -> Self {
        Self { storage: Storage::Own { schema: Schema::none(), columns: Vec::new() }, rows }
    }

    /// A table with no rows.
    pub fn empty(schema: &Schema) -> Result<Self> {
        Self::new(
            schema,
            schema.iter().map(|(name, kind)| flat(name, kind)).collect::<Result<_>>()?,
        )
    }

    /// Its columns' names and types.
    pub fn schema(&self) -> &Schema {
        match &self.storage {
            Storage::Own { schema, .. } => schema,
            Storage::View { whole, .. } => whole.schema(),
        }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The column of this name as `T`s: see [`Column::convert`].
    pub fn values<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        let column = self.column(self.schema().find(name)?.0).expect("it has its schema's columns");
        column.convert().context(|| format!("column `{name}`"))
    }

    /// Its rows, and then those of a table with the same columns.
    pub(crate) fn followed_by(self, other: &Self) -> Result<Self> {
        crate::ensure!(self.schema() == other.schema(), "the tables differ in their columns");
        let (schema, mut columns) = match self.storage {
            Storage::Own { schema, columns } => (schema, columns),
            Storage::View { .. } => (self.schema().clone(), self.copied_columns()),
        };
        columns.iter_mut().zip(other.columns()).for_each(|(ours, theirs)| ours.append(theirs));
        Ok(Self { storage: Storage::Own { schema, columns }, rows: self.rows + other.rows })
    }

    /// Whether both are views of the same rows of one table.
    pub(crate) fn is_same_view(&self, other: &Self) -> bool {
        let both = self.viewed().zip(other.viewed());
        both.is_some_and(|(ours, theirs)| ours.0.is(theirs.0) && ours.1 == theirs.1)
    }

    /// If it is a view: of which table, and of which rows.
    #[inline]
    pub(super) fn viewed(&self) -> Option<(&SharedTable, Range<usize>)> {
        let Storage::View { whole, first } = &self.storage else { return None };
        Some((whole, *first..first + self.rows))
    }

    fn columns(&self) -> impl Iterator<Item = Column<'_>> {
        (0..).map_while(|index| self.column(index))
    }

    fn copied_columns(&self) -> Vec<ColumnData> {
        self.columns().filter_map(Column::to_data).collect()
    }
}

/// The clone of a view has its own columns, so keeping it does not keep other events' rows.
impl Clone for DynTable {
    fn clone(&self) -> Self {
        let (schema, columns) = (self.schema().clone(), self.copied_columns());
        Self { storage: Storage::Own { schema, columns }, rows: self.rows }
    }
}

impl PartialEq for DynTable {
    fn eq(&self, other: &Self) -> bool {
        (self.rows, self.schema()) == (other.rows, other.schema())
            && self.copied_columns() == other.copied_columns()
    }
}

impl fmt::Debug for DynTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("DynTable").field("schema", self.schema()))
            .field("columns", &Vec::from_iter(self.columns()))
            .field("rows", &self.rows)
            .finish()
    }
}

impl Table for DynTable {
    fn column(&self, index: usize) -> Option<Column<'_>> {
        match &self.storage {
            Storage::Own { columns, .. } => columns.get(index).map(ColumnData::as_column),
            Storage::View { whole, first } => whole.column(index, *first, self.rows),
        }
    }

    fn row_count(&self) -> usize {
        self.rows
    }

    fn as_dynamic(&self) -> Option<&DynTable> {
        Some(self)
    }
}

impl Product for DynTable {
    fn forms(forms: &mut Forms<Self>) {
        forms.table(Schema::none()).device_form::<DeviceDynTable>().by_column_names();
    }

    #[inline]
    fn discard(table: Self) {
        match table.storage {
            Storage::Own { columns, .. } => columns.into_iter().for_each(ColumnData::recycle),
            Storage::View { whole, .. } => handles::give(whole),
        }
    }
}

// SAFETY: it has only numbers, a `Vec` and `Arc`s.
unsafe impl Shareable for DynTable {}

impl DeviceDynTable {
    /// Columns with room for `rows`, not cleared.
    pub fn alloc(queue: &mut Queue<'_>, schema: &Schema, rows: Rows) -> Result<Self> {
        let alloc = |(name, kind): (&str, ColumnType)| {
            flat(name, kind)?;
            queue.alloc(rows.capacity().saturating_mul(kind.width()))
        };
        let columns = schema.iter().map(alloc).collect::<Result<_>>()?;
        Ok(Self { schema: schema.clone(), columns, rows })
    }

    /// The bytes of each column, in the order of the schema. [`ViewMut::cast`] gives them a type.
    pub fn columns_mut(&mut self) -> impl Iterator<Item = ViewMut<'_, u8>> {
        self.columns.iter_mut().map(Buffer::view_mut)
    }
}

impl DeviceTable for DeviceDynTable {
    fn rows(&self) -> &Rows {
        &self.rows
    }

    fn column(&self, index: usize) -> Option<View<'_, u8>> {
        self.columns.get(index).map(Buffer::view)
    }

    fn dynamic_schema(&self) -> Option<&Schema> {
        Some(&self.schema)
    }
}

impl FromDeviceColumns for DeviceDynTable {
    fn from_columns(from: &mut DeviceColumns, _: &mut Queue<'_>) -> Result<Self> {
        let schema = from.schema.clone();
        let columns = schema.iter().map(|(_, kind)| from.next_flat(kind.width())).collect();
        Ok(Self { schema, columns, rows: from.rows() })
    }
}

impl Product for DeviceDynTable {
    fn forms(forms: &mut Forms<Self>) {
        forms.device_table(Schema::none()).download().upload::<DynTable>().by_device_column_names();
    }
}

impl Upload<DynTable> for DeviceDynTable {
    fn upload(host: &DynTable, queue: &mut Queue<'_>) -> Result<Self> {
        let upload = |column: Column| queue.upload(column.bytes().unwrap_or_default());
        let columns = host.columns().map(upload).collect::<Result<_>>()?;
        Ok(Self { schema: host.schema().clone(), columns, rows: Rows::exactly(host.len()) })
    }
}

impl Download for DeviceDynTable {
    type Host = DynTable;

    fn download(&self, queue: &mut Queue<'_>) -> Result<Pending<DynTable>> {
        let mut columns = Vec::new();
        for (bytes, (_, kind)) in self.columns.iter().zip(self.schema.iter()) {
            columns.push(download_column(queue, bytes.view(), kind, &self.rows)?);
        }
        let schema = self.schema.clone();
        Ok(queue.later(move |done| {
            let columns = columns.into_iter().map(|column| done.take(column));
            DynTable::new(&schema, columns.collect::<Result<_>>()?)
        }))
    }
}

/// Copies the valid rows of a column that is not jagged to the host.
pub(super) fn download_column(
    queue: &mut Queue<'_>,
    bytes: View<'_, u8>,
    kind: ColumnType,
    rows: &Rows,
) -> Result<Pending<ColumnData>> {
    fn fetch<W: bytemuck::Pod + Send>(
        queue: &mut Queue<'_>,
        (bytes, kind, rows): (View<'_, u8>, ColumnType, &Rows),
    ) -> Result<Pending<ColumnData>> {
        let words = queue.download_rows(bytes.cast::<W>()?, rows)?;
        Ok(queue.later(move |done| {
            let column = ColumnData::from_stored(kind, bytemuck::cast_slice(&done.take(words)?));
            Ok(column.expect("it is not jagged"))
        }))
    }
    let column = (bytes, kind, rows);
    match kind.width() {
        1 => fetch::<u8>(queue, column),
        2 => fetch::<u16>(queue, column),
        4 => fetch::<u32>(queue, column),
        _ => fetch::<u64>(queue, column),
    }
}
