//! Product types, and the copies that lead from one form of a product to another.

use std::alloc::Layout;
use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::conversion::{Boxed, Conversion};
use super::held::Held;
use super::spare;
use super::table::{
    DeviceColumns, DeviceDynTable, DeviceTable, DynTable, FromColumns, FromDeviceColumns,
    NamedColumns, Schema, Table,
};
use crate::device::{Buffer, HostBuffer, Pending, Queue};
use crate::error::Result;

/// A type that modules can put into an event: `impl Product for Mine {}`.
///
/// It may be any struct of [`Buffer`]s and host fields.
pub trait Product: Sized + Send + Sync + 'static {
    /// Declares the copies that the framework may insert for this type. The default is none.
    fn forms(_forms: &mut Forms<Self>) {}

    /// Drops a value that an event is done with. Tables give their columns to [`spare`].
    #[doc(hidden)]
    #[inline]
    fn discard(_value: Self) {}
}

/// A device product that can be copied to the host. Declare it with [`Forms::download`].
pub trait Download: Product {
    /// The host form.
    type Host: Product;

    /// Records the copies. [`Queue::later`] assembles several into one value.
    fn download(&self, queue: &mut Queue<'_>) -> Result<Pending<Self::Host>>;
}

/// A device product that can be made from the host form `H`. Declare it with [`Forms::upload`].
pub trait Upload<H>: Product {
    /// Records the copies.
    fn upload(host: &H, queue: &mut Queue<'_>) -> Result<Self>;
}

/// The forms of the product type `T`.
pub struct Forms<T>(ProductType, PhantomData<fn(T)>);

/// Another type, and the copy between it and this one.
pub(crate) type Scheme = (fn() -> ProductType, Conversion);

/// A type of another language. One Rust type holds them all, so this is what tells them apart.
#[derive(PartialEq, Eq)]
pub(crate) struct ForeignType {
    pub name: String,
    pub bytes: usize,
    /// Zero, unless the name means something else in each source file.
    pub identity: usize,
}

/// A product type with the type erased. Its functions take a pointer to a value of that type.
///
/// `layout`, `drop`, `into_box` and `from_box` are for a slot, which holds the value as a [`Held`].
#[derive(Clone)]
pub(crate) struct ProductType {
    pub id: TypeId,
    pub full_name: &'static str,
    pub foreign: Option<Arc<ForeignType>>,
    pub layout: Layout,
    pub drop: Option<unsafe fn(*mut u8)>,
    /// Moves the value out.
    pub into_box: unsafe fn(*mut u8) -> Boxed,
    /// Moves the value into uninitialized memory.
    pub from_box: unsafe fn(Boxed, *mut u8),
    pub schema: Option<Schema>,
    pub as_table: Option<fn(*const u8) -> *const dyn Table>,
    pub as_device_table: Option<fn(*const u8) -> *const (dyn DeviceTable + Sync)>,
    pub download: Option<Scheme>,
    pub uploads: Vec<Scheme>,
    /// What a host table becomes for a module that takes any device table.
    pub device_form: Option<fn() -> ProductType>,
    pub from_columns: Option<fn(&NamedColumns<'_>) -> Result<Boxed>>,
    pub from_device_columns: Option<fn(&mut DeviceColumns, &mut Queue<'_>) -> Result<Boxed>>,
    /// Whether `from_columns` looks at no other columns than those that `schema` names.
    pub needs_only_own_columns: bool,
}

impl ProductType {
    pub fn of<T: Product>() -> Self {
        let plain = Self {
            id: TypeId::of::<T>(),
            full_name: std::any::type_name::<T>(),
            foreign: None,
            layout: Held::<T>::LAYOUT,
            // SAFETY: the caller passes a slot that has been written, and does not use it again.
            drop: std::mem::needs_drop::<T>()
                .then_some(|at| unsafe { at.cast::<Held<T>>().drop_in_place() }),
            into_box: Held::<T>::into_box,
            from_box: |value, at| {
                let value = value.downcast::<T>().expect("the plan matched the types");
                // SAFETY: the caller passes an empty slot of this type.
                unsafe { Held::write(at, *value) }
            },
            schema: None,
            as_table: None,
            as_device_table: None,
            download: None,
            uploads: Vec::new(),
            device_form: None,
            from_columns: None,
            from_device_columns: None,
            needs_only_own_columns: false,
        };
        let mut forms = Forms(plain, PhantomData);
        T::forms(&mut forms);
        forms.0
    }

    /// Its columns, or those of its host form. `None` if it is no table.
    pub fn columns(&self) -> Option<Schema> {
        self.schema.clone().or_else(|| self.download.as_ref().and_then(|(host, _)| host().schema))
    }

    /// Whether it is a table whose columns come from the configuration, in either form.
    pub fn is_dynamic(&self) -> bool {
        [TypeId::of::<DynTable>(), TypeId::of::<DeviceDynTable>()].contains(&self.id)
    }

    /// Whether it is a device table that the framework has defined, and so nothing but its columns.
    pub fn is_only_columns(&self) -> bool {
        self.from_device_columns.is_some()
    }

    /// The foreign name, or the Rust name without module paths.
    pub fn name(&self) -> String {
        if let Some(foreign) = &self.foreign {
            return foreign.name.clone();
        }
        let pieces = self.full_name.split_inclusive(['<', '>', ',', ' ', '(', '[', ';']);
        pieces.map(|piece| piece.rsplit("::").next().unwrap_or(piece)).collect()
    }
}

impl<T: Product> Forms<T> {
    /// A module that consumes the host form gets a copy.
    pub fn download(&mut self) -> &mut Self
    where
        T: Download,
    {
        let copy = Conversion::Download(|product, queue| {
            // SAFETY: the caller passes a live `T`.
            let host = unsafe { &*product.cast::<T>() }.download(queue)?;
            Ok(queue.later(|done| Ok(Box::new(done.take(host)?) as Boxed)))
        });
        self.0.download = Some((ProductType::of::<T::Host>, copy));
        self
    }

    /// A module that consumes `T` gets a copy of a product or a condition of type `H`.
    pub fn upload<H: Product>(&mut self) -> &mut Self
    where
        T: Upload<H>,
    {
        let copy = Conversion::Upload(|host, queue| {
            // SAFETY: the caller passes a live `H`.
            Ok(Box::new(T::upload(unsafe { &*host.cast::<H>() }, queue)?))
        });
        self.0.uploads.push((ProductType::of::<H>, copy));
        self
    }

    /// Outputs and generic modules can read `T` as these columns. [`table!`](crate::table!) does this.
    pub fn table(&mut self, schema: Schema) -> &mut Self
    where
        T: Table,
    {
        self.0.schema = Some(schema);
        self.0.as_table = Some(|at| at.cast::<T>());
        self
    }

    /// Generic GPU modules can read `T` as these columns. [`table!`](crate::table!) does this.
    pub fn device_table(&mut self, schema: Schema) -> &mut Self
    where
        T: DeviceTable,
    {
        self.0.schema = Some(schema);
        self.0.as_device_table = Some(|at| at.cast::<T>());
        self
    }

    /// Generic GPU modules get this table as a `D`. [`table!`](crate::table!) does this.
    pub fn device_form<D: Upload<T> + DeviceTable>(&mut self) -> &mut Self {
        self.0.device_form = Some(ProductType::of::<D>);
        self
    }

    /// A module that consumes `T` gets it made from a [`DynTable`], or from one with the columns of
    /// any other table that are not jagged. At load the conversion is tried on an empty table.
    pub fn from_dyn_table(&mut self) -> &mut Self
    where
        T: for<'a> TryFrom<&'a DynTable, Error = crate::Error>,
    {
        self.0.from_columns = Some(|table| Ok(Box::new(T::try_from(&*table.flat_columns()?)?)));
        self
    }

    /// A module that consumes `T` gets it made from any other host table.
    #[doc(hidden)]
    pub fn by_column_names(&mut self) -> &mut Self
    where
        T: FromColumns,
    {
        self.0.from_columns = Some(|columns| Ok(Box::new(T::from_columns(columns)?)));
        self
    }

    /// A module that consumes `T` gets it made from any other device table.
    #[doc(hidden)]
    pub fn by_device_column_names(&mut self) -> &mut Self
    where
        T: FromDeviceColumns,
    {
        self.0.from_device_columns =
            Some(|columns, queue| Ok(Box::new(T::from_columns(columns, queue)?)));
        self
    }

    /// For [`table!`](crate::table!), whose conversion needs no other columns than the type's own.
    #[doc(hidden)]
    pub fn needs_only_own_columns(&mut self) -> &mut Self {
        self.0.needs_only_own_columns = true;
        self
    }
}

macro_rules! plain_products {
    ($($type:ty)*) => {$(impl Product for $type {})*};
}

plain_products!(() bool u8 u16 u32 u64 usize i8 i16 i32 i64 f32 f64 String);

impl<T: Send + Sync + 'static> Product for Vec<T> {
    fn discard(values: Self) {
        spare::give(values);
    }
}

impl<T: Send + Sync + ?Sized + 'static> Product for Arc<T> {}
impl<T: Pod + Send + Sync> Product for HostBuffer<T> {}

impl<T: Pod + Send + Sync> Product for Buffer<T> {
    fn forms(forms: &mut Forms<Self>) {
        forms.download().upload::<Vec<T>>().upload::<HostBuffer<T>>();
    }
}

impl<T: Pod + Send + Sync> Download for Buffer<T> {
    type Host = Vec<T>;

    fn download(&self, queue: &mut Queue<'_>) -> Result<Pending<Vec<T>>> {
        let values = queue.download(self)?;
        Ok(queue.later(|done| Ok(spare::copy_of(&done.take(values)?))))
    }
}

impl<T: Pod + Send + Sync> Upload<Vec<T>> for Buffer<T> {
    fn upload(host: &Vec<T>, queue: &mut Queue<'_>) -> Result<Self> {
        queue.upload(host)
    }
}

impl<T: Pod + Send + Sync> Upload<HostBuffer<T>> for Buffer<T> {
    fn upload(host: &HostBuffer<T>, queue: &mut Queue<'_>) -> Result<Self> {
        queue.upload_pinned(host)
    }
}
