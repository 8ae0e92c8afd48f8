//! Making one device table from another, by the names of their columns, without leaving the device.
//!
//! A column of the wanted type is shared, and one of another type is converted by a kernel. The host
//! is asked only what it has to know before a consumer runs: whether every number fits its new type,
//! and how many rows a dynamic table has, which its consumers count on as they do for a file's.

use std::ptr::null_mut;

use bytemuck::Pod;

use super::cast::{CastKernel, Check, Extent};
use super::device_source::{DeviceColumn, DeviceSource};
use super::{ColumnType, DeviceJagged, DeviceTableView, Element, Schema};
use crate::device::{Buffer, Done, ForeignQueue, Pending, Queue, Rows};
use crate::error::{Context, Result};
use crate::product::{Boxed, ProductType};

/// A device table type that can be made from any device table that has its columns.
#[doc(hidden)]
pub trait FromDeviceColumns: Sized {
    fn from_columns(columns: &mut DeviceColumns, queue: &mut Queue<'_>) -> Result<Self>;
}

/// A column that has its new type.
struct Converted {
    values: Buffer<u8>,
    /// The offsets and the total of a jagged column.
    lists: Option<(Buffer<u32>, Rows)>,
}

/// The columns for a new table, which takes them one by one in the order of its schema.
#[doc(hidden)]
pub struct DeviceColumns {
    pub(super) schema: Schema,
    /// `None` where the source has no such column.
    columns: std::vec::IntoIter<Option<Converted>>,
    rows: Rows,
}

impl DeviceColumns {
    pub fn rows(&self) -> Rows {
        self.rows.clone()
    }

    pub fn lacks_next(&self) -> bool {
        self.columns.as_slice().first().is_some_and(Option::is_none)
    }

    /// The next column. If the source lacks it, there is a `default` of one value to fill it with.
    pub(super) fn values<T: Element>(
        &mut self,
        default: Option<Vec<T>>,
        queue: &mut Queue<'_>,
    ) -> Result<Buffer<T::Stored>> {
        let Some(default) = default else { return Ok(self.next_flat(size_of::<T::Stored>())) };
        self.columns.next();
        let mut values = queue.alloc(self.rows.capacity())?;
        queue.fill(&mut values, T::stored(&default)[0])?;
        Ok(values)
    }

    /// The next column, whose elements have `width` bytes.
    pub(super) fn next_flat<T: Pod>(&mut self, width: usize) -> Buffer<T> {
        let mut values = self.next().values;
        values.truncate(self.rows.capacity() * width);
        values.into_elements()
    }

    pub(super) fn lists<T: Element>(&mut self) -> DeviceJagged<T> {
        let Converted { values, lists } = self.next();
        let (mut offsets, total) = lists.expect("a flat column is refused at load");
        offsets.truncate(self.rows.capacity() + 1);
        DeviceJagged { offsets, values: values.into_elements(), total }
    }

    fn next(&mut self) -> Converted {
        self.columns.next().flatten().expect("a missing column is refused at load")
    }
}

/// One column that both tables have.
struct Match {
    name: String,
    from: ColumnType,
    to: ColumnType,
}

/// From one device table type to another.
pub(crate) struct DeviceConversion {
    source: DeviceSource,
    wanted: Schema,
    /// For each wanted column.
    matches: Vec<Option<Match>>,
    needs_length: bool,
    make: fn(&mut DeviceColumns, &mut Queue<'_>) -> Result<Boxed>,
    /// Of the type that it makes.
    name: String,
}

/// A conversion whose commands are recorded, with the answers that it waits for.
pub(crate) struct Converting {
    columns: DeviceColumns,
    checks: Vec<(usize, Pending<Check>)>,
    length: Option<Pending<usize>>,
}

impl DeviceConversion {
    /// `None` unless `from` is a device table and `to` can be made from one. The caller checks the
    /// columns, with the conversion between the host forms.
    pub fn new(from: &ProductType, to: &ProductType) -> Option<Self> {
        let (source, wanted) = (DeviceSource::new(from)?, to.schema.clone()?);
        let find = |(name, to): (&str, ColumnType)| {
            let (_, from) = source.schema.find(name).ok()?;
            Some(Match { name: name.to_owned(), from, to })
        };
        let matches: Vec<_> = wanted.iter().map(find).collect();
        // A table type that is written by hand has no way to hand out its lists.
        let is_jagged = |it: &Match| matches!(it.from, ColumnType::Jagged(_));
        if !from.is_only_columns() && matches.iter().flatten().any(is_jagged) {
            return None;
        }
        let (needs_length, make) = (from.is_dynamic(), to.from_device_columns?);
        Some(Self { source, wanted, matches, needs_length, make, name: to.name() })
    }

    pub fn needs_kernel(&self) -> bool {
        self.matches.iter().flatten().any(|it| it.from != it.to)
    }

    fn needs_checks(&self) -> bool {
        self.matches.iter().flatten().any(|it| !it.to.holds_all_of(it.from))
    }

    /// Whether any table makes it wait for the device.
    pub fn may_wait(&self) -> bool {
        self.needs_checks() || self.needs_length
    }

    /// Whether this table does.
    ///
    /// # Safety
    /// `from` points to a live value of the type that this was made for.
    pub unsafe fn waits_for(&self, from: *const u8) -> bool {
        // SAFETY: the value has the source's type, and stays during this call.
        let table = unsafe { self.source.table(from) };
        self.needs_checks() || self.needs_length && table.rows().known().is_none()
    }

    /// `kernel` is there if it [is needed](Self::needs_kernel).
    ///
    /// # Safety
    /// `from` points to a live value of the type that this was made for.
    pub unsafe fn begin(
        &self,
        from: *const u8,
        kernel: Option<&CastKernel>,
        queue: &mut Queue<'_>,
    ) -> Result<Converting> {
        // SAFETY: the value has the source's type, and stays during this call.
        let table = unsafe { self.source.table(from) };
        let (mut columns, mut checks) = (Vec::with_capacity(self.matches.len()), Vec::new());
        for (index, found) in self.matches.iter().enumerate() {
            let Some(found) = found else {
                columns.push(None);
                continue;
            };
            let column = self.source.column(table, &found.name, found.from)?;
            let (column, check) =
                convert(column, table.rows(), [found.from, found.to], kernel, queue)?;
            columns.push(Some(column));
            checks.extend(check.map(|check| (index, check)));
        }
        let rows = table.rows().clone();
        let asks_length = self.needs_length && rows.known().is_none();
        let length = asks_length.then(|| rows.download(queue)).transpose()?;
        let (schema, columns) = (self.wanted.clone(), columns.into_iter());
        Ok(Converting { columns: DeviceColumns { schema, columns, rows }, checks, length })
    }

    /// Makes the table. `done` may be left out unless it [waits](Self::waits_for).
    pub fn finish(
        &self,
        Converting { mut columns, checks, length }: Converting,
        done: Option<&Done<'_>>,
        queue: &mut Queue<'_>,
    ) -> Result<Boxed> {
        let done = || done.expect("the plan has it wait");
        if let Some(length) = length {
            columns.rows = Rows::exactly(done().take(length)?);
        }
        for (index, check) in checks {
            let column = &self.matches[index].as_ref().expect("it was converted").name;
            done()
                .take(check)?
                .context(|| format!("making a `{}`: column `{column}`", self.name))?;
        }
        (self.make)(&mut columns, queue)
    }
}

fn convert(
    column: DeviceColumn<'_>,
    rows: &Rows,
    [from, to]: [ColumnType; 2],
    kernel: Option<&CastKernel>,
    queue: &mut Queue<'_>,
) -> Result<(Converted, Option<Pending<Check>>)> {
    let (values, offsets, lists) = match column {
        DeviceColumn::Flat(values) => (values.slice(..rows.capacity() * from.width()), None, None),
        DeviceColumn::Jagged(lists) => {
            let shared = (queue.pass_on(lists.offsets)?, lists.total.clone());
            (lists.values, Some(lists.offsets), Some(shared))
        }
    };
    if from == to {
        return Ok((Converted { values: queue.pass_on(values)?, lists }, None));
    }
    let kernel = kernel.expect("the plan declared it");
    let extent = Extent { rows, offsets };
    let (values, check) = kernel.cast(queue, values, extent, from.element(), to.element())?;
    Ok((Converted { values, lists }, check))
}

impl DeviceTableView<'_> {
    /// [Exposes](ForeignQueue::expose) the values of the column at `index`, as `to`, and its offsets if it
    /// is jagged. `to` holds all of the column's numbers, and `kernel` is there if it is another type.
    pub(crate) fn expose_column(
        &self,
        index: usize,
        to: ColumnType,
        kernel: Option<&CastKernel>,
        queue: &mut Queue<'_>,
    ) -> Result<(*mut u8, *mut u32)> {
        let (name, from) = self.names.at(index);
        let found = match self.table.dynamic_schema() {
            Some(schema) => schema.find(name)?,
            None => (self.picked.map_or(index, |picked| picked[index]), from),
        };
        let column = DeviceColumn::new(self.table, found, name, from)?;
        if let (DeviceColumn::Flat(values), true) = (&column, from == to) {
            return Ok((ForeignQueue(queue).expose(*values)?, null_mut()));
        }
        let (Converted { values, lists }, _) =
            convert(column, self.rows(), [from, to], kernel, queue)?;
        let mut queue = ForeignQueue(queue);
        let offsets = lists.map_or(Ok(null_mut()), |(offsets, _)| queue.expose(offsets.view()))?;
        Ok((queue.expose(values.view())?, offsets))
    }
}
