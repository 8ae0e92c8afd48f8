//! Between the columns of tables and Arrow's arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, BooleanArray, ListArray, PrimitiveArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use beamfence::table::{Column, ColumnData, ColumnType};
use beamfence::{Result, bail, ensure};

pub(super) fn list_of(element: DataType) -> DataType {
    DataType::new_list(element, false)
}

/// Cuts `values` into lists of these lengths.
pub(super) fn lists(
    values: ArrayRef,
    lengths: impl IntoIterator<Item = usize>,
) -> Result<ArrayRef> {
    ensure!(i32::try_from(values.len()).is_ok(), "a column has 2^31 values or more");
    let field = Arc::new(Field::new_list_field(values.data_type().clone(), false));
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), values, None)?))
}

macro_rules! conversions {
    ($($ours:ident $theirs:ident $marker:ident,)*) => {
        pub(super) fn arrow_type(kind: ColumnType) -> Result<DataType> {
            Ok(match kind {
                $(ColumnType::$ours => DataType::$theirs,)*
                ColumnType::Bool => DataType::Boolean,
                ColumnType::Jagged(element) => list_of(arrow_type(*element)?),
                other => bail!("a column of {other} cannot be written"),
            })
        }

        /// `None` for what is neither a number nor a boolean.
        pub(super) fn column_type(kind: &DataType) -> Option<ColumnType> {
            match kind {
                $(DataType::$theirs => Some(ColumnType::$ours),)*
                DataType::Boolean => Some(ColumnType::Bool),
                _ => None,
            }
        }

        pub(super) fn to_array(column: Column) -> Result<ArrayRef> {
            Ok(match column {
                $(Column::$ours(values) => Arc::new(PrimitiveArray::<$marker>::from(values.to_vec())),)*
                Column::Bool(values) => Arc::new(BooleanArray::from(values.to_vec())),
                Column::Jagged(rows) => {
                    let lengths = rows.offsets().windows(2).map(|ends| (ends[1] - ends[0]) as usize);
                    lists(to_array(rows.flat())?, lengths)?
                }
                other => bail!("a column of {} cannot be written", other.kind()),
            })
        }

        pub(super) fn from_array(array: &dyn Array, rows: Range<usize>) -> Result<ColumnData> {
            let has_null = array.null_count() > 0 && rows.clone().any(|row| array.is_null(row));
            ensure!(!has_null, "a value is null");
            Ok(match array.data_type() {
                $(DataType::$theirs => array.as_primitive::<$marker>().values()[rows].to_vec().into(),)*
                DataType::Boolean => {
                    rows.map(|row| array.as_boolean().value(row)).collect::<Vec<_>>().into()
                }
                other => bail!("it holds {other}, not numbers"),
            })
        }
    };
}

conversions! {
    U8 UInt8 UInt8Type,
    U16 UInt16 UInt16Type,
    U32 UInt32 UInt32Type,
    U64 UInt64 UInt64Type,
    I8 Int8 Int8Type,
    I16 Int16 Int16Type,
    I32 Int32 Int32Type,
    I64 Int64 Int64Type,
    F32 Float32 Float32Type,
    F64 Float64 Float64Type,
}
