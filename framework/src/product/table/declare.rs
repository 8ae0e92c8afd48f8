//! The `table!` macro, and what it needs to know about each kind of column.

use super::{
    Column, ColumnType, DeviceColumns, DeviceJagged, DeviceLists, Element, Jagged, NamedColumns,
};
use crate::device::{Buffer, Pending, Queue, Rows, View};
use crate::error::Result;
use crate::product::{Upload, spare};

mod sealed {
    pub trait Sealed {}
    impl<T: super::Element> Sealed for T {}
    impl<T: super::Element> Sealed for [T] {}
}

/// The type of a column in [`table!`](crate::table!): an [`Element`], or `[T]` for a list per row.
pub trait Field: sealed::Sealed {
    /// The field of the host form: `Vec<T>` or [`Jagged<T>`].
    type Host;
    /// The field of the device form: [`Buffer<T>`] or [`DeviceJagged<T>`].
    type Device;

    #[doc(hidden)]
    const TYPE: ColumnType;
    #[doc(hidden)]
    fn column(host: &Self::Host) -> Column<'_>;
    #[doc(hidden)]
    fn recycle(host: &mut Self::Host);
    #[doc(hidden)]
    fn bytes(device: &Self::Device) -> Option<View<'_, u8>>;
    #[doc(hidden)]
    fn alloc(queue: &mut Queue<'_>, rows: usize) -> Result<Self::Device>;
    #[doc(hidden)]
    fn upload(host: &Self::Host, queue: &mut Queue<'_>) -> Result<Self::Device>;
    #[doc(hidden)]
    fn download(
        device: &Self::Device,
        rows: &Rows,
        queue: &mut Queue<'_>,
    ) -> Result<Pending<Self::Host>>;
    #[doc(hidden)]
    fn lists(device: &Self::Device) -> Option<DeviceLists<'_>>;
    #[doc(hidden)]
    fn by_name(table: &NamedColumns<'_>, name: &str) -> Result<Self::Host>;
    /// `default` is one row, for a table that lacks the column.
    #[doc(hidden)]
    fn next_column(
        columns: &mut DeviceColumns,
        default: Option<Self::Host>,
        queue: &mut Queue<'_>,
    ) -> Result<Self::Device>;
}

impl<T: Element> Field for T {
    type Host = Vec<T>;
    type Device = Buffer<T::Stored>;
    const TYPE: ColumnType = <T as Element>::TYPE;

    fn column(host: &Vec<T>) -> Column<'_> {
        <T as Element>::column(host)
    }

    fn recycle(host: &mut Vec<T>) {
        spare::give(std::mem::take(host));
    }

    fn bytes(device: &Self::Device) -> Option<View<'_, u8>> {
        device.view().cast().ok()
    }

    fn alloc(queue: &mut Queue<'_>, rows: usize) -> Result<Self::Device> {
        queue.alloc(rows)
    }

    fn upload(host: &Vec<T>, queue: &mut Queue<'_>) -> Result<Self::Device> {
        queue.upload(T::stored(host))
    }

    fn download(
        device: &Self::Device,
        rows: &Rows,
        queue: &mut Queue<'_>,
    ) -> Result<Pending<Vec<T>>> {
        let values = queue.download_rows(device, rows)?;
        Ok(queue.later(|done| Ok(T::loaded(&done.take(values)?))))
    }

    fn lists(_: &Self::Device) -> Option<DeviceLists<'_>> {
        None
    }

    fn by_name(table: &NamedColumns<'_>, name: &str) -> Result<Vec<T>> {
        table.values(name)
    }

    fn next_column(
        columns: &mut DeviceColumns,
        default: Option<Vec<T>>,
        queue: &mut Queue<'_>,
    ) -> Result<Self::Device> {
        columns.values(default, queue)
    }
}

impl<T: Element> Field for [T] {
    type Host = Jagged<T>;
    type Device = DeviceJagged<T>;
    const TYPE: ColumnType = ColumnType::Jagged(&<T as Element>::TYPE);

    fn column(host: &Jagged<T>) -> Column<'_> {
        Column::Jagged(host)
    }

    fn recycle(host: &mut Jagged<T>) {
        host.recycle();
    }

    fn bytes(_: &Self::Device) -> Option<View<'_, u8>> {
        None
    }

    fn alloc(queue: &mut Queue<'_>, rows: usize) -> Result<Self::Device> {
        let (offsets, values) = (queue.alloc(rows.saturating_add(1))?, queue.alloc(0)?);
        Ok(DeviceJagged { offsets, values, total: Rows::exactly(0) })
    }

    fn upload(host: &Jagged<T>, queue: &mut Queue<'_>) -> Result<Self::Device> {
        DeviceJagged::upload(host, queue)
    }

    fn download(
        device: &Self::Device,
        rows: &Rows,
        queue: &mut Queue<'_>,
    ) -> Result<Pending<Jagged<T>>> {
        device.download_rows(rows, queue)
    }

    fn lists(device: &Self::Device) -> Option<DeviceLists<'_>> {
        let (offsets, values) = (device.offsets.view(), device.values.view().cast().ok()?);
        Some(DeviceLists { offsets, values, total: &device.total })
    }

    fn by_name(table: &NamedColumns<'_>, name: &str) -> Result<Jagged<T>> {
        table.lists(name)
    }

    fn next_column(
        columns: &mut DeviceColumns,
        _: Option<Jagged<T>>,
        _: &mut Queue<'_>,
    ) -> Result<Self::Device> {
        Ok(columns.lists())
    }
}

/// `Destructor::<T>::EXISTS` says whether `T` implements `Drop`: an inherent constant hides a trait's.
#[doc(hidden)]
pub struct Destructor<T>(std::marker::PhantomData<T>);

#[expect(drop_bounds, reason = "it asks for the trait itself")]
impl<T: Drop> Destructor<T> {
    pub const EXISTS: bool = true;
}

#[doc(hidden)]
pub trait NoDestructor {
    const EXISTS: bool = false;
}

impl<T> NoDestructor for Destructor<T> {}

/// Declares a table of columns: a host struct, a device struct, and the copies between them.
///
/// ```
/// beamfence::table! {
///     /// Calorimeter cells.
///     pub struct Cells / DeviceCells {
///         /// In GeV.
///         energy: f32,
///         /// Zero, where the table is made from another that lacks this column.
///         layer: i32 = 0,
///         /// A list in each row.
///         neighbours: [u32],
///     }
/// }
///
/// let mut cells = Cells::default();
/// cells.energy.push(1.5);
/// cells.layer.push(2);
/// cells.neighbours.push([7, 8]);
/// assert_eq!(cells.len(), 1);
/// ```
///
/// The host struct has a public `Vec` for each column. The device struct has a public
/// [`Buffer`](crate::device::Buffer) for each (of `u8` for a `bool`), and
/// [`rows`](crate::device::Rows). A module may consume either form of a product that was put in
/// the other, and outputs can write both. It may also consume either form of any other table that
/// has these columns, from a file or from a module.
#[macro_export]
macro_rules! table {
    (
        $(#[$meta:meta])*
        $vis:vis struct $host:ident / $device:ident {
            $($(#[$field_meta:meta])* $field:ident : $type:ty $(= $default:expr)?),+ $(,)?
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq)]
        $vis struct $host {
            $($(#[$field_meta])* pub $field: <$type as $crate::table::Field>::Host,)+
        }

        #[doc = concat!("The device form of [`", stringify!($host), "`].")]
        #[derive(Debug)]
        $vis struct $device {
            $($(#[$field_meta])* pub $field: <$type as $crate::table::Field>::Device,)+
            /// How many rows are valid.
            pub rows: $crate::device::Rows,
        }

        #[allow(dead_code)]
        const _: () = {
            use $crate::device::{Pending, Queue, Rows, View};
            use $crate::table::{Column, DeviceTable, DynTable, Field, Schema, Table};
            use $crate::{Download, Forms, Product, Result, Upload};

            impl $host {
                /// The names and types of the columns.
                pub fn schema() -> Schema {
                    [$((stringify!($field), <$type as Field>::TYPE)),+].into_iter().collect()
                }

                /// The number of rows, by the first column.
                pub fn len(&self) -> usize {
                    [$(self.$field.len()),+][0]
                }

                /// Whether it has no rows.
                pub fn is_empty(&self) -> bool {
                    self.len() == 0
                }
            }

            impl $device {
                /// Columns with room for `rows`, not cleared. A jagged column has no values yet.
                pub fn alloc(queue: &mut Queue<'_>, rows: Rows) -> Result<Self> {
                    Ok(Self { $($field: <$type as Field>::alloc(queue, rows.capacity())?,)+ rows })
                }
            }

            impl Table for $host {
                fn column(&self, index: usize) -> Option<Column<'_>> {
                    [$(<$type as Field>::column(&self.$field)),+].get(index).copied()
                }
            }

            impl DeviceTable for $device {
                fn rows(&self) -> &Rows {
                    &self.rows
                }

                fn column(&self, index: usize) -> Option<View<'_, u8>> {
                    *[$(<$type as Field>::bytes(&self.$field)),+].get(index)?
                }

                fn lists(&self, index: usize) -> Option<$crate::table::DeviceLists<'_>> {
                    [$(<$type as Field>::lists(&self.$field)),+].into_iter().nth(index)?
                }
            }

            impl Product for $host {
                fn forms(forms: &mut Forms<Self>) {
                    forms.table(Self::schema()).device_form::<$device>();
                    forms.by_column_names().needs_only_own_columns();
                }

                fn discard(mut table: Self) {
                    #[allow(unused_imports)]
                    use $crate::table::NoDestructor as _;
                    // A destructor that the user has written must find the columns.
                    if !$crate::table::Destructor::<Self>::EXISTS {
                        $(<$type as Field>::recycle(&mut table.$field);)+
                    }
                }
            }

            // SAFETY: it has nothing but vectors.
            unsafe impl $crate::Shareable for $host {}

            impl Product for $device {
                fn forms(forms: &mut Forms<Self>) {
                    forms.device_table($host::schema()).download().upload::<$host>();
                    forms.by_device_column_names();
                }
            }

            impl TryFrom<&DynTable> for $host {
                type Error = $crate::Error;

                fn try_from(table: &DynTable) -> Result<Self> {
                    $crate::table::FromColumns::from_columns(&table.into())
                }
            }

            impl $crate::table::FromColumns for $host {
                fn from_columns(table: &$crate::table::NamedColumns<'_>) -> Result<Self> {
                    Ok(Self {
                        $($field: match stringify!($field) {
                            $(name if !table.contains(name) => table.filled($default),)?
                            name => <$type as Field>::by_name(table, name)?,
                        },)+
                    })
                }
            }

            impl $crate::table::FromDeviceColumns for $device {
                fn from_columns(
                    columns: &mut $crate::table::DeviceColumns,
                    queue: &mut Queue<'_>,
                ) -> Result<Self> {
                    Ok(Self {
                        $($field: {
                            let default = match () {
                                $(() if columns.lacks_next() => Some(vec![$default]),)?
                                () => None,
                            };
                            <$type as Field>::next_column(columns, default, queue)?
                        },)+
                        rows: columns.rows(),
                    })
                }
            }

            impl Upload<$host> for $device {
                fn upload(host: &$host, queue: &mut Queue<'_>) -> Result<Self> {
                    let len = host.len();
                    $($crate::ensure!(
                        host.$field.len() == len,
                        "column `{}` has {} rows, but the first has {len}",
                        stringify!($field),
                        host.$field.len()
                    );)+
                    Ok(Self { $($field: <$type as Field>::upload(&host.$field, queue)?,)+ rows: Rows::exactly(len) })
                }
            }

            impl Download for $device {
                type Host = $host;

                fn download(&self, queue: &mut Queue<'_>) -> Result<Pending<$host>> {
                    $(let $field = <$type as Field>::download(&self.$field, &self.rows, queue)?;)+
                    Ok(queue.later(|done| Ok($host { $($field: done.take($field)?,)+ })))
                }
            }
        };
    };
}
