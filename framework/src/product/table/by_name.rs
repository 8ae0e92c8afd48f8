//! Making one host table from another, by the names of their columns.

use std::borrow::Cow;

use super::dynamic::jagged_in_dynamic;
use super::partial::PartialTable;
use super::{Column, ColumnType, DynTable, Element, Jagged, Schema, Table};
use crate::error::{Context, Result};
use crate::product::{Boxed, ProductType, spare};

/// A table type that can be made from any table that has its columns.
#[doc(hidden)]
pub trait FromColumns: Sized {
    fn from_columns(columns: &NamedColumns<'_>) -> Result<Self>;
}

/// Any host table, with the names of its columns.
#[doc(hidden)]
pub struct NamedColumns<'a> {
    table: &'a dyn Table,
    schema: &'a Schema,
}

impl<'a> From<&'a DynTable> for NamedColumns<'a> {
    fn from(table: &'a DynTable) -> Self {
        Self { table, schema: table.schema() }
    }
}

impl<'a> NamedColumns<'a> {
    pub fn contains(&self, name: &str) -> bool {
        self.schema.contains(name) || self.schema.why_left_out(name).is_some()
    }

    pub fn rows(&self) -> usize {
        self.table.row_count()
    }

    /// A column for one that the table lacks.
    pub fn filled<T: Element>(&self, value: T) -> Vec<T> {
        let mut values = spare::take(self.rows());
        values.resize(self.rows(), value);
        values
    }

    fn column(&self, name: &str) -> Result<Column<'a>> {
        let (index, _) = self.schema.find(name)?;
        let Some(column) = self.table.column(index) else {
            crate::bail!("column `{name}` is declared, but its table does not give it")
        };
        crate::ensure!(
            column.len() == self.rows(),
            "column `{name}` has {} rows, but the first has {}",
            column.len(),
            self.rows()
        );
        Ok(column)
    }

    pub(super) fn values<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        self.column(name)?.convert().context(|| format!("column `{name}`"))
    }

    pub(super) fn lists<T: Element>(&self, name: &str) -> Result<Jagged<T>> {
        if self.table.as_dynamic().is_some() && self.schema.why_left_out(name).is_none() {
            crate::bail!("column `{name}` is jagged, which no column of a DynTable is");
        }
        let column = self.column(name)?;
        let Column::Jagged(lists) = column else {
            crate::bail!("column `{name}`: it is {}, not [{}]", column.kind(), T::TYPE)
        };
        let values = lists.flat().convert_values(true).context(|| format!("column `{name}`"))?;
        Jagged::from_parts(spare::copy_of(lists.offsets()), values)
    }

    /// The table without its jagged columns, for a conversion that is the user's own code.
    pub(crate) fn flat_columns(&self) -> Result<Cow<'a, DynTable>> {
        if let Some(table) = self.table.as_dynamic() {
            return Ok(Cow::Borrowed(table));
        }
        let is_flat = |(_, kind): &(&str, ColumnType)| !matches!(kind, ColumnType::Jagged(_));
        let schema: Schema = self.schema.iter().filter(is_flat).collect();
        if schema.is_empty() {
            return Ok(Cow::Owned(DynTable::without_columns(self.rows())));
        }
        self.copy(&schema).map(Cow::Owned)
    }

    fn copy(&self, schema: &Schema) -> Result<DynTable> {
        let copy = |(name, _)| self.column(name)?.to_data().ok_or_else(|| jagged_in_dynamic(name));
        DynTable::new(schema, schema.iter().map(copy).collect::<Result<_>>()?)
    }
}

impl FromColumns for DynTable {
    fn from_columns(columns: &NamedColumns<'_>) -> Result<Self> {
        columns.copy(columns.schema)
    }
}

/// From one host table type to another.
pub(crate) struct HostConversion {
    as_table: fn(*const u8) -> *const dyn Table,
    schema: Schema,
    make: fn(&NamedColumns<'_>) -> Result<Boxed>,
    /// Of the type that it makes.
    name: String,
}

impl HostConversion {
    /// `None` unless `from` is a host table and `to` can be made from one.
    pub fn new(from: &ProductType, to: &ProductType) -> Option<Self> {
        Some(Self {
            as_table: from.as_table?,
            schema: from.schema.clone()?,
            make: to.from_columns?,
            name: to.name(),
        })
    }

    /// Tries to make a `to` from a table like `from`, on the host or on the device, with no rows.
    pub fn try_out(from: &ProductType, to: &ProductType) -> Result {
        let (Some(schema), Some(make)) = (&from.schema, to.from_columns) else { return Ok(()) };
        match from.is_dynamic() {
            true => make(&NamedColumns::from(&DynTable::empty(schema)?)),
            false => make(&NamedColumns { table: &PartialTable::empty(schema)?, schema }),
        }
        .map(drop)
    }

    /// # Safety
    /// `from` points to a live value of the type that this was made for.
    pub unsafe fn apply(&self, from: *const u8) -> Result<Boxed> {
        // SAFETY: `as_table` belongs to that type.
        let table = unsafe { &*(self.as_table)(from) };
        // A source may put fewer columns than it has declared.
        let schema = table.as_dynamic().map_or(&self.schema, DynTable::schema);
        (self.make)(&NamedColumns { table, schema }).context(|| format!("making a `{}`", self.name))
    }
}
