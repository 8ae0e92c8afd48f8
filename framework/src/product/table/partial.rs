//! Copying to the host only those columns of a device table that are consumed there.

use super::device_source::{DeviceColumn, DeviceSource};
use super::dynamic::download_column;
use super::jagged::offsets_from;
use super::{Column, ColumnData, ColumnType, JaggedColumn, Schema, Table};
use crate::device::{Pending, Queue};
use crate::error::{Error, Result};
use crate::product::{Boxed, Forms, Product, ProductType};

enum HostColumn {
    Flat(ColumnData),
    Jagged(Box<dyn JaggedColumn + Send>),
}

/// Some columns of a table, each at the position that it has in the whole.
pub(super) struct PartialTable {
    columns: Vec<Option<HostColumn>>,
    rows: usize,
}

impl PartialTable {
    /// All the columns, with no rows.
    pub fn empty(schema: &Schema) -> Result<Self> {
        let column = |(name, kind): (&str, ColumnType)| {
            let Some(values) = ColumnData::empty(kind.element()) else {
                crate::bail!("column `{name}` is {kind}, which no table can hold")
            };
            Ok(Some(match kind {
                ColumnType::Jagged(_) => HostColumn::Jagged(values.into_lists(vec![0])?),
                _ => HostColumn::Flat(values),
            }))
        };
        Ok(Self { columns: schema.iter().map(column).collect::<Result<_>>()?, rows: 0 })
    }
}

impl Table for PartialTable {
    fn column(&self, index: usize) -> Option<Column<'_>> {
        Some(match self.columns.get(index)?.as_ref()? {
            HostColumn::Flat(values) => values.as_column(),
            HostColumn::Jagged(lists) => Column::Jagged(&**lists),
        })
    }

    fn row_count(&self) -> usize {
        self.rows
    }
}

impl Product for PartialTable {
    fn forms(forms: &mut Forms<Self>) {
        forms.table(Schema::none());
    }

    fn discard(table: Self) {
        for column in table.columns.into_iter().flatten() {
            match column {
                HostColumn::Flat(values) => values.recycle(),
                HostColumn::Jagged(lists) => lists.discard_boxed(),
            }
        }
    }
}

/// The download of some columns of one device table type.
pub(crate) struct PartialDownload {
    source: DeviceSource,
    /// For each of the table's columns.
    is_needed: Vec<bool>,
}

impl PartialDownload {
    /// The download, and the type that it puts in the place of `host`. `None` if all columns are
    /// needed, or if the type's own download may do more than copy its columns.
    pub fn new(
        from: &ProductType,
        host: &ProductType,
        is_needed: impl Fn(&str) -> bool,
    ) -> Option<(Self, ProductType)> {
        let source = DeviceSource::new(from).filter(|_| from.is_only_columns())?;
        let is_needed: Vec<bool> = source.schema.iter().map(|(name, _)| is_needed(name)).collect();
        let (schema, full_name) = (Some(source.schema.clone()), host.full_name);
        let kind = ProductType { schema, full_name, ..ProductType::of::<PartialTable>() };
        is_needed.contains(&false).then_some((Self { source, is_needed }, kind))
    }

    /// # Safety
    /// `from` points to a live value of the type that this was made for.
    pub unsafe fn record(&self, from: *const u8, queue: &mut Queue<'_>) -> Result<Pending<Boxed>> {
        // SAFETY: the value has the source's type, and stays during this call.
        let table = unsafe { self.source.table(from) };
        let rows = table.rows();
        let mut copies = Vec::with_capacity(self.is_needed.len());
        for (index, (name, kind)) in self.source.schema.iter().enumerate() {
            if !self.is_needed[index] {
                continue;
            }
            copies.push(match self.source.column(table, name, kind)? {
                DeviceColumn::Flat(values) => {
                    (index, None, download_column(queue, values, kind, rows)?)
                }
                DeviceColumn::Jagged(lists) => {
                    let ends = queue.download_rows(lists.offsets.slice(1..), rows)?;
                    let values = download_column(queue, lists.values, kind.element(), lists.total)?;
                    (index, Some(ends), values)
                }
            });
        }
        // Any column tells the number of rows.
        let count = copies.is_empty().then(|| rows.download(queue)).transpose()?;
        let width = self.is_needed.len();
        Ok(queue.later(move |done| {
            let mut table = PartialTable { columns: (0..width).map(|_| None).collect(), rows: 0 };
            for (index, ends, values) in copies {
                let values = done.take(values)?;
                table.columns[index] = Some(match ends {
                    None => HostColumn::Flat(values),
                    Some(ends) => {
                        let offsets = offsets_from(&done.take(ends)?);
                        HostColumn::Jagged(values.into_lists(offsets)?)
                    }
                });
                table.rows = table.column(index).map_or(0, |column| column.len());
            }
            if let Some(count) = count {
                table.rows = done.take(count)?;
            }
            Ok::<Boxed, Error>(Box::new(table))
        }))
    }
}
