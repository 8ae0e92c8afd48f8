//! The element types of columns, and columns of any type.

use std::fmt;
use std::ops::Range;

use bytemuck::Pod;

use super::{Columns, Jagged, JaggedColumn};
use crate::error::{Error, Result};
use crate::product::spare;

mod sealed {
    pub trait Sealed {}
}

/// A type that a column can hold: `bool`, an integer or a float.
pub trait Element:
    sealed::Sealed + Copy + Default + fmt::Debug + PartialEq + Send + Sync + 'static
{
    /// The type on the device: the same, but `u8` for `bool`.
    type Stored: Pod + Send + Sync;

    /// Its entry in a [`Schema`](super::Schema).
    const TYPE: ColumnType;

    #[doc(hidden)]
    fn stored(values: &[Self]) -> &[Self::Stored];
    #[doc(hidden)]
    fn loaded(values: &[Self::Stored]) -> Vec<Self>;
    #[doc(hidden)]
    fn column(values: &[Self]) -> Column<'_>;
    #[doc(hidden)]
    fn data(values: Vec<Self>) -> ColumnData;
    #[doc(hidden)]
    fn values(column: Column<'_>) -> Option<&[Self]>;
    /// `None` if an integer type cannot hold the number.
    #[doc(hidden)]
    fn from_number(number: Number) -> Option<Self>;
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    #[inline]
    fn whole(self) -> Option<i128> {
        match self {
            Self::Integer(value) => Some(value),
            Self::Float(value) => (value.fract() == 0.0).then_some(value as i128),
        }
    }

    #[inline]
    pub(super) fn approximate(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

macro_rules! elements {
    ($($variant:ident $type:ident $stored:ty, $number:ident, $load:expr, $convert:expr;)*) => {
        /// The type of a column.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ColumnType {
            $(#[doc = concat!("`", stringify!($type), "`.")] $variant,)*
            /// A list of this type in each row.
            Jagged(&'static ColumnType),
        }

        /// A column of any type.
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        pub enum Column<'a> {
            $(#[doc = concat!("`", stringify!($type), "`.")] $variant(&'a [$type]),)*
            /// A list in each row.
            Jagged(&'a dyn JaggedColumn),
        }

        /// An owned column of any element type. Make one from a `Vec` with `into`.
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub enum ColumnData {
            $(#[doc = concat!("`", stringify!($type), "`.")] $variant(Vec<$type>),)*
        }

        impl fmt::Display for ColumnType {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant => f.pad(stringify!($type)),)*
                    Self::Jagged(element) => write!(f, "[{element}]"),
                }
            }
        }

        /// Parses the name of an element type, such as `f32`.
        impl std::str::FromStr for ColumnType {
            type Err = crate::Error;

            fn from_str(name: &str) -> crate::Result<Self> {
                match name {
                    $(stringify!($type) => Ok(Self::$variant),)*
                    _ => crate::bail!(
                        "`{name}` is no column type{}",
                        crate::error::suggest(name, [$(stringify!($type)),*])
                    ),
                }
            }
        }

        impl<'a> Column<'a> {
            /// The number of rows.
            pub fn len(&self) -> usize {
                match self {
                    $(Self::$variant(values) => values.len(),)*
                    Self::Jagged(lists) => lists.offsets().len() - 1,
                }
            }

            /// Its type.
            pub fn kind(&self) -> ColumnType {
                match self {
                    $(Self::$variant(_) => ColumnType::$variant,)*
                    Self::Jagged(lists) => lists.kind(),
                }
            }

            #[inline(always)]
            pub(super) fn number(&self, row: usize) -> Option<Number> {
                match self {
                    $(Self::$variant(values) => values.get(row).map(|&value| Number::$number(value.into())),)*
                    Self::Jagged(_) => None,
                }
            }

            /// Stops at the first number that is no `T`, and returns it with its row.
            fn append_converted<T: Element>(&self, to: &mut Vec<T>) -> Result<(), (usize, Number)> {
                match self {
                    $(Self::$variant(values) => {
                        for (row, &value) in values.iter().enumerate() {
                            let number = Number::$number(value.into());
                            to.push(T::from_number(number).ok_or((row, number))?);
                        }
                    })*
                    Self::Jagged(_) => {}
                }
                Ok(())
            }

            /// A copy. `None` if it is jagged.
            pub(super) fn to_data(self) -> Option<ColumnData> {
                match self {
                    $(Self::$variant(values) => Some(ColumnData::$variant(spare::copy_of(values))),)*
                    Self::Jagged(_) => None,
                }
            }

            /// Like [`convert`](Self::convert). If `to` is jagged, these are the values of its lists.
            pub(crate) fn convert_to(&self, to: ColumnType) -> Result<ColumnData> {
                let are_of_lists = to != to.element();
                match to.element() {
                    $(ColumnType::$variant => self.convert_values(are_of_lists).map(ColumnData::$variant),)*
                    ColumnType::Jagged(_) => crate::bail!("no table can hold {to}"),
                }
            }

            /// The first value. Null if it is jagged.
            pub(crate) fn as_ptr(&self) -> *const u8 {
                self.bytes().map_or(std::ptr::null(), <[u8]>::as_ptr)
            }

            pub(super) fn bytes(&self) -> Option<&'a [u8]> {
                match self {
                    $(Self::$variant(values) => Some(bytemuck::cast_slice(values)),)*
                    Self::Jagged(_) => None,
                }
            }
        }

        impl ColumnData {
            /// A column of this type with no rows. `None` for a jagged type.
            pub fn empty(kind: ColumnType) -> Option<Self> {
                Self::from_stored(kind, &[])
            }

            /// `None` for a jagged type.
            pub(crate) fn zeros(kind: ColumnType, rows: usize) -> Option<Self> {
                match kind {
                    $(ColumnType::$variant => {
                        let mut values = spare::take(rows);
                        values.resize(rows, $type::default());
                        Some(Self::$variant(values))
                    })*
                    ColumnType::Jagged(_) => None,
                }
            }

            pub(crate) fn as_mut_ptr(&mut self) -> *mut u8 {
                match self {
                    $(Self::$variant(values) => values.as_mut_ptr().cast(),)*
                }
            }

            /// The column, borrowed.
            pub fn as_column(&self) -> Column<'_> {
                match self {
                    $(Self::$variant(values) => Column::$variant(values),)*
                }
            }

            /// Some of its rows. Panics unless it has them.
            #[inline]
            pub fn slice(&self, rows: Range<usize>) -> Column<'_> {
                match self {
                    $(Self::$variant(values) => Column::$variant(&values[rows]),)*
                }
            }

            /// Adds these rows to `columns` if it is of the type `kind`, and returns whether it is.
            #[inline(always)]
            pub(super) fn push_slice<'a>(
                &'a self,
                kind: ColumnType,
                rows: Range<usize>,
                columns: &mut Columns<'a>,
            ) -> bool {
                match (self, kind) {
                    $((Self::$variant(values), ColumnType::$variant) => {
                        push_in_place(columns, || Column::$variant(&values[rows]))
                    })*
                    _ => return false,
                }
                true
            }

            /// Panics unless `rows` are of its type.
            pub(super) fn append(&mut self, rows: Column<'_>) {
                match self {
                    $(Self::$variant(values) => values.extend(rows.values::<$type>().expect("one type")),)*
                }
            }

            /// Hands its memory to [`spare::give`].
            pub fn recycle(self) {
                match self {
                    $(Self::$variant(values) => spare::give(values),)*
                }
            }

            pub(super) fn from_stored(kind: ColumnType, bytes: &[u8]) -> Option<Self> {
                match kind {
                    $(ColumnType::$variant => Some(Self::$variant(match bytemuck::try_cast_slice(bytes) {
                        Ok(stored) => $type::loaded(stored),
                        Err(_) => $type::loaded(&bytemuck::pod_collect_to_vec(bytes)),
                    })),)*
                    ColumnType::Jagged(_) => None,
                }
            }

            /// The values as those of a jagged column.
            pub(super) fn into_lists(self, offsets: Vec<u32>) -> Result<Box<dyn JaggedColumn + Send>> {
                match self {
                    $(Self::$variant(values) => Ok(Box::new(Jagged::from_parts(offsets, values)?)),)*
                }
            }
        }

        impl ColumnType {
            /// All but the jagged types.
            pub(super) const ELEMENTS: &[Self] = &[$(Self::$variant),*];

            /// Writes a number to the bytes of one element. Returns false if the type cannot hold it.
            pub(super) fn store(self, number: Number, to: &mut [u8]) -> bool {
                match self {
                    $(Self::$variant => $type::from_number(number)
                        .map(|value| to.copy_from_slice(bytemuck::bytes_of(&value)))
                        .is_some(),)*
                    Self::Jagged(_) => false,
                }
            }

            /// The bytes of one element.
            pub(super) fn width(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$stored>(),)*
                    Self::Jagged(element) => element.width(),
                }
            }
        }

        $(
            impl sealed::Sealed for $type {}

            impl Element for $type {
                type Stored = $stored;
                const TYPE: ColumnType = ColumnType::$variant;

                fn stored(values: &[Self]) -> &[$stored] {
                    bytemuck::cast_slice(values)
                }

                fn loaded(values: &[$stored]) -> Vec<Self> {
                    let mut loaded = spare::take(values.len());
                    loaded.extend(values.iter().copied().map($load));
                    loaded
                }

                fn column(values: &[Self]) -> Column<'_> {
                    Column::$variant(values)
                }

                fn data(values: Vec<Self>) -> ColumnData {
                    ColumnData::$variant(values)
                }

                fn values(column: Column<'_>) -> Option<&[Self]> {
                    if let Column::$variant(values) = column { Some(values) } else { None }
                }

                #[inline]
                fn from_number(number: Number) -> Option<Self> {
                    $convert(number)
                }
            }
        )*
    };
}

/// `push` would build the column on the stack in pieces and then copy it whole, which stalls the processor.
#[inline(always)]
fn push_in_place<'a>(columns: &mut Columns<'a>, make: impl FnOnce() -> Column<'a>) {
    let length = columns.len();
    assert!(length < columns.capacity(), "room has been reserved");
    // SAFETY: there is room for one more, and it is written before it is counted.
    unsafe {
        columns.as_mut_ptr().add(length).write(make());
        columns.set_len(length + 1);
    }
}

fn integer<T: TryFrom<i128>>(number: Number) -> Option<T> {
    number.whole()?.try_into().ok()
}

use std::convert::identity;

elements! {
    Bool bool u8, Integer, |byte| byte != 0, |n| integer::<u8>(n).filter(|&n| n < 2).map(|n| n == 1);
    U8 u8 u8, Integer, identity, integer;
    U16 u16 u16, Integer, identity, integer;
    U32 u32 u32, Integer, identity, integer;
    U64 u64 u64, Integer, identity, integer;
    I8 i8 i8, Integer, identity, integer;
    I16 i16 i16, Integer, identity, integer;
    I32 i32 i32, Integer, identity, integer;
    I64 i64 i64, Integer, identity, integer;
    F32 f32 f32, Float, identity, |n: Number| Some(n.approximate() as f32);
    F64 f64 f64, Float, identity, |n: Number| Some(n.approximate());
}

impl ColumnType {
    /// The type of one value: itself, unless it is jagged.
    pub(crate) fn element(self) -> Self {
        if let Self::Jagged(element) = self { *element } else { self }
    }

    /// Whether every value of `other` converts to this type without an error.
    pub(crate) fn holds_all_of(self, other: Self) -> bool {
        match (self.element().integers(), other.element().integers()) {
            (None, _) => true,
            (Some(_), None) => false,
            (Some(ours), Some(theirs)) => ours.start <= theirs.start && theirs.end <= ours.end,
        }
    }

    /// The values of a type that is no float.
    fn integers(self) -> Option<Range<i128>> {
        let count = 1 << (8 * self.width());
        match self {
            Self::Bool => Some(0..2),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => Some(0..count),
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => Some(-count / 2..count / 2),
            Self::F32 | Self::F64 | Self::Jagged(_) => None,
        }
    }
}

/// `position` is the row, or in a jagged column the position among all of its values.
pub(super) fn misfit_error(number: f64, position: usize, is_jagged: bool, to: ColumnType) -> Error {
    match is_jagged {
        true => Error::new(format_args!("{number} at position {position} of its lists is no {to}")),
        false => Error::new(format_args!("{number} in row {position} is no {to}")),
    }
}

impl<'a> Column<'a> {
    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The values, if they are `T`s.
    pub fn values<T: Element>(&self) -> Option<&'a [T]> {
        T::values(*self)
    }

    /// The value in `row` as a float; `true` is 1. `None` past the end, or if the column is jagged.
    #[inline(always)]
    pub fn get_f64(&self, row: usize) -> Option<f64> {
        self.number(row).map(Number::approximate)
    }

    /// The values as `T`s. Floats round; it is an error if an integer type cannot hold a value.
    pub fn convert<T: Element>(&self) -> Result<Vec<T>> {
        self.convert_values(false)
    }

    /// `are_of_lists`: the values are those of a jagged column, end to end.
    pub(super) fn convert_values<T: Element>(&self, are_of_lists: bool) -> Result<Vec<T>> {
        if let Some(values) = self.values() {
            return Ok(spare::copy_of(values));
        }
        crate::ensure!(self.bytes().is_some(), "it is {}, not {}", self.kind(), T::TYPE);
        let mut values = spare::take(self.len());
        self.append_converted(&mut values).map_err(|(row, number)| {
            misfit_error(number.approximate(), row, are_of_lists, T::TYPE)
        })?;
        Ok(values)
    }
}

impl<T: Element> From<Vec<T>> for ColumnData {
    fn from(values: Vec<T>) -> Self {
        T::data(values)
    }
}
