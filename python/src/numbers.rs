//! Columns to and from the bytes of NumPy's arrays.

use std::ops::Range;

use beamfence::table::{Column, ColumnData, ColumnType};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

macro_rules! numbers {
    ($($variant:ident $type:ident,)*) => {
        /// Those of some `rows` of a column.
        pub fn bytes_of<'a>(column: &Column<'a>, rows: Range<usize>) -> &'a [u8] {
            match *column {
                Column::Bool(values) => bytemuck::cast_slice(&values[rows]),
                $(Column::$variant(values) => bytemuck::cast_slice(&values[rows]),)*
                _ => panic!("a column of {} cannot be given to Python", column.kind()),
            }
        }

        /// Copies an array whose numbers are of the type `kind`. Booleans come as bytes.
        pub fn copy_of(kind: &str, array: &Bound<'_, PyAny>) -> PyResult<ColumnData> {
            let py = array.py();
            Ok(match kind.parse() {
                Ok(ColumnType::Bool) => {
                    let bytes = PyBuffer::<u8>::get(array)?.to_vec(py)?;
                    Vec::from_iter(bytes.into_iter().map(|byte| byte != 0)).into()
                }
                $(Ok(ColumnType::$variant) => PyBuffer::<$type>::get(array)?.to_vec(py)?.into(),)*
                _ => return Err(PyTypeError::new_err(format!("{kind} is no column type"))),
            })
        }
    };
}

numbers! { U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64, F32 f32, F64 f64, }
