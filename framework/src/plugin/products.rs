//! Getting and putting for a plug-in.
//!
//! Its commands declare no accesses, and it can hand any pointer on inside an object. So the event keeps
//! every object and device column that a plug-in has seen until its last fence.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use smallvec::SmallVec;

use super::abi;
use super::call::only_in;
use super::object::{Object, Owned};
use super::ports::{Input, Module, Output, Wanted, bad_token};
use crate::device::{Buffer, Device, ForeignQueue, Queue, Rows};
use crate::error::{Context, Error, Result};
use crate::id::LumiId;
use crate::module::{Acquire, Event, Promise};
use crate::product::TableToken;
use crate::product::table::{
    CastKernel, Column, ColumnData, DeviceDynTable, DeviceTable, DeviceTableView, DynTable, Schema,
};

/// The plug-in's room for the columns of one table.
#[repr(transparent)]
pub(super) struct Columns(*mut abi::Column);

impl Columns {
    /// # Safety
    /// It is called once for each column that the token's table was declared with, at most.
    unsafe fn push(&mut self, values: *const u8, offsets: *const u32) {
        // SAFETY: the plug-in gave room for that many.
        unsafe {
            self.0.write(abi::Column { values: values.cast_mut(), offsets });
            self.0 = self.0.add(1);
        }
    }
}

/// A product that the plug-in may still be filling.
pub(super) enum Made {
    Object(Object),
    Table(DynTable),
    DeviceTable(DeviceDynTable),
}

/// What one module has made for one event. It is put once the module has succeeded.
#[derive(Default)]
pub(super) struct Draft {
    products: SmallVec<[(u64, Made); 2]>,
    /// The row counts whose addresses the plug-in has been told.
    counts: Vec<Buffer<u32>>,
}

impl Draft {
    /// A second is refused here, since a failure after the plug-in's call would drop its commands.
    fn add(&mut self, token: u64, made: Made) -> Result {
        let is_first = self.products.iter().all(|(other, _)| *other != token);
        crate::ensure!(is_first, "a product was put twice");
        self.products.push((token, made));
        Ok(())
    }

    pub fn put(&mut self, module: &Module, event: &mut Event<'_>) -> Result {
        for (token, made) in self.products.drain(..) {
            match (module.ports.output(token)?, made) {
                (Output::Object(token), Made::Object(object)) => event.put(token, object),
                (Output::Table(token, _), Made::Table(table)) => event.put(token, table),
                (Output::DeviceTable(token, _), Made::DeviceTable(table)) => {
                    event.put(token, table)
                }
                _ => Err(bad_token(token)),
            }?;
        }
        Ok(())
    }
}

/// A module's call in an event.
pub(super) struct InEvent<'a, 'e> {
    /// A pointer, since the recording of CUDA calls uses its queue in between.
    event: *mut Event<'e>,
    /// What holds `event`, in `acquire`.
    acquire: Option<*mut Acquire<'e>>,
    borrow: PhantomData<&'a mut Event<'e>>,
    pub module: &'a Arc<Module>,
    device: &'a Arc<Device>,
    draft: &'a mut Draft,
}

impl<'a, 'e> InEvent<'a, 'e> {
    pub fn new(
        event: &'a mut Event<'e>,
        module: &'a Arc<Module>,
        device: &'a Arc<Device>,
        draft: &'a mut Draft,
    ) -> Self {
        Self { event, acquire: None, borrow: PhantomData, module, device, draft }
    }

    pub fn acquiring(
        acquire: &'a mut Acquire<'e>,
        module: &'a Arc<Module>,
        device: &'a Arc<Device>,
        draft: &'a mut Draft,
    ) -> Self {
        let acquire = std::ptr::from_mut(acquire);
        // SAFETY: it has just been a reference.
        let event = unsafe { &raw mut (*acquire).event };
        Self { event, acquire: Some(acquire), borrow: PhantomData, module, device, draft }
    }

    pub fn queue_pointer(&self) -> *mut Queue<'e> {
        // SAFETY: the event is borrowed for `'a`.
        unsafe { &raw mut (*self.event).queue }
    }

    pub fn event(&mut self) -> &mut Event<'e> {
        // SAFETY: the event is borrowed for `'a`. Its queue's other user runs only when the plug-in
        // calls it on this thread, which it cannot while it is in a function of the host.
        unsafe { &mut *self.event }
    }

    pub fn promise(&mut self) -> Result<Promise<()>> {
        let acquire = self.acquire.ok_or_else(|| only_in("`acquire`"))?;
        // SAFETY: it is borrowed as the event inside it is, to which there is no reference now.
        Ok(unsafe { &mut *acquire }.promise().0)
    }

    pub fn has(&mut self, token: u64) -> Result<bool> {
        Ok(match self.module.ports.input(token)? {
            Input::Object(token) => self.event().get(token)?.is_some(),
            Input::Table(token, _) => self.event().get(token)?.is_some(),
            Input::DeviceTable(token, ..) => self.event().get(token)?.is_some(),
        })
    }

    pub fn get_object(&mut self, token: u64) -> Result<*mut c_void> {
        let Input::Object(input) = self.module.ports.input(token)? else {
            return Err(bad_token(token));
        };
        let object = self.event().get(input.required())?;
        self.event().queue.keep(object.clone());
        Ok(object.pointer())
    }

    pub fn get_table(&mut self, token: u64, columns: Columns) -> Result<abi::Rows> {
        match self.module.ports.input(token)? {
            Input::Table(token, wanted) => self.get_host_table(token.required(), wanted, columns),
            Input::DeviceTable(token, wanted, kernel) => {
                let table = self.event().get(token.required())?;
                self.get_device_table(&table, wanted, kernel.as_ref(), columns)
            }
            Input::Object(_) => Err(bad_token(token)),
        }
    }

    fn get_host_table(
        &mut self,
        token: &TableToken,
        wanted: &[Wanted],
        mut columns: Columns,
    ) -> Result<abi::Rows> {
        let table = self.event().get(token)?;
        for &(index, kind) in wanted {
            let (flat, offsets) = match table.columns()[index] {
                Column::Jagged(lists) => (lists.flat(), lists.offsets().as_ptr()),
                flat => (flat, null()),
            };
            let mut values = flat.as_ptr();
            if flat.kind() != kind.element() {
                let name = || format!("column `{}`", token.schema().at(index).0);
                let converted = flat.convert_to(kind).context(name)?;
                values = converted.as_column().as_ptr();
                self.event().queue.keep(converted);
            }
            // SAFETY: `wanted` has the declared columns.
            unsafe { columns.push(values, offsets) };
        }
        Ok(abi::Rows { capacity: table.len(), count: null_mut() })
    }

    fn get_device_table(
        &mut self,
        table: &DeviceTableView<'_>,
        wanted: &[Wanted],
        kernel: Option<&CastKernel>,
        mut columns: Columns,
    ) -> Result<abi::Rows> {
        let queue = &mut self.event().queue;
        for &(index, kind) in wanted {
            let (values, offsets) = table.expose_column(index, kind, kernel, queue)?;
            // SAFETY: `wanted` has the declared columns.
            unsafe { columns.push(values, offsets) };
        }
        self.show_rows(table.rows())
    }

    fn show_rows(&mut self, rows: &Rows) -> Result<abi::Rows> {
        let capacity = check_rows(rows.capacity())?;
        if rows.known().is_some() {
            return Ok(abi::Rows { capacity, count: null_mut() });
        }
        let queue = &mut self.event().queue;
        let buffer = queue.pass_on(rows.count())?;
        let count = ForeignQueue(queue).expose(buffer.view())?;
        self.draft.counts.push(buffer);
        Ok(abi::Rows { capacity, count })
    }

    pub fn put_object(&mut self, token: u64, object: Owned) -> Result {
        let object = Object::new(object, Some(self.device), self.module.clone());
        self.event().queue.keep(object.clone());
        self.module.ports.output(token)?;
        self.draft.add(token, Made::Object(object))
    }

    pub fn make_table(
        &mut self,
        token: u64,
        is_counted: bool,
        rows: &mut abi::Rows,
        columns: Columns,
    ) -> Result {
        let made = match self.module.ports.output(token)? {
            Output::Table(_, schema) => Made::Table(host_table(schema, rows.capacity, columns)?),
            Output::DeviceTable(_, schema) => {
                let own_rows = self.new_rows(*rows, is_counted)?;
                *rows = self.show_rows(&own_rows)?;
                Made::DeviceTable(self.device_table(schema, own_rows, columns)?)
            }
            _ => return Err(bad_token(token)),
        };
        self.draft.add(token, made)
    }

    fn new_rows(&mut self, asked: abi::Rows, is_counted: bool) -> Result<Rows> {
        let capacity = check_rows(asked.capacity)?;
        if is_counted {
            return Ok(Rows::on_device(self.event().queue.zeros(1)?, capacity));
        } else if asked.count.is_null() {
            return Ok(Rows::exactly(capacity));
        }
        let counts = &self.draft.counts;
        let Some(count) = counts.iter().find(|it| it.device_ptr().as_ptr() == asked.count) else {
            crate::bail!(
                "it makes a table with the count of none that it has got or made in this event; use \
                 `make_counted`, and copy the count there"
            )
        };
        Ok(Rows::on_device(count.share(), capacity))
    }

    fn device_table(
        &mut self,
        schema: &Schema,
        rows: Rows,
        mut columns: Columns,
    ) -> Result<DeviceDynTable> {
        let queue = &mut self.event().queue;
        let table = DeviceDynTable::alloc(queue, schema, rows)?;
        for column in (0..schema.len()).filter_map(|index| table.column(index)) {
            let values = ForeignQueue(queue).expose(column)?;
            // SAFETY: `schema` has the declared columns.
            unsafe { columns.push(values, null()) };
        }
        Ok(table)
    }
}

/// A call that makes a condition's value.
pub(super) struct InCondition<'a> {
    pub at: LumiId,
    pub module: &'a Arc<Module>,
    /// That of an object.
    pub device: Option<&'a Arc<Device>>,
    /// More than one is a mistake, but the plug-in may use them all until it returns.
    pub made: &'a mut Vec<Made>,
}

impl InCondition<'_> {
    pub fn put_object(&mut self, token: u64, object: Owned) -> Result {
        self.made.push(Made::Object(Object::new(object, self.device, self.module.clone())));
        self.module.ports.output(token).map(drop)
    }

    pub fn make_table(&mut self, token: u64, rows: usize, columns: Columns) -> Result {
        let Output::Table(_, schema) = self.module.ports.output(token)? else {
            return Err(bad_token(token));
        };
        self.made.push(Made::Table(host_table(schema, rows, columns)?));
        Ok(())
    }
}

fn host_table(schema: &Schema, rows: usize, mut columns: Columns) -> Result<DynTable> {
    let rows = check_rows(rows)?;
    let zeros = |(_, kind)| {
        let mut column = ColumnData::zeros(kind, rows).expect("a jagged column is refused at load");
        // SAFETY: `schema` has the declared columns.
        unsafe { columns.push(column.as_mut_ptr(), null()) };
        column
    };
    DynTable::new(schema, schema.iter().map(zeros).collect())
}

/// A negative `int` arrives here as a huge number.
fn check_rows(rows: usize) -> Result<usize> {
    let too_many = || Error::new(format_args!("a table cannot have {} rows", rows as isize));
    u32::try_from(rows).map(|_| rows).map_err(|_| too_many())
}
