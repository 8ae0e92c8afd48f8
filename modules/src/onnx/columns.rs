//! The columns that a network takes, whatever their types.

use std::ops::Range;

use beamfence::prelude::*;
use beamfence::table::{Column, ColumnType};
use beamfence::{ColumnPicker, TableToken};

use super::params::Params;

/// One of the `inputs`.
pub(super) struct Input {
    pub name: String,
    /// Among the picked columns.
    pub position: usize,
    pub kind: ColumnType,
}

pub(super) fn pick(params: &Params, setup: &Setup) -> Result<(ColumnPicker, Vec<Input>)> {
    let mut columns = setup.pick_columns(&params.src)?;
    let pick = |(key, name): (String, &str)| {
        let wrong =
            |problem: &dyn std::fmt::Display| Error::parameter(&format!("inputs.{key}"), problem);
        if name.contains(['(', ' ', '*', '/']) && !columns.schema().contains(name) {
            return Err(wrong(
                &"is no column; to calculate one, put a `Define` before the network",
            ));
        }
        match columns.pick(name).map_err(|error| wrong(&format_args!("is wrong: {error}")))? {
            (_, ColumnType::Jagged(_)) => {
                Err(wrong(&format_args!("names `{name}`, which has a list in each row")))
            }
            (position, kind) => Ok(Input { name: name.to_owned(), position, kind }),
        }
    };
    let inputs = params.inputs.all().into_iter().map(pick).collect::<Result<_>>()?;
    Ok((columns, inputs))
}

/// What a network is given numbers as.
pub(super) trait Float: Copy + Default {
    /// Converts these rows into `to`, which has room for them and no more.
    fn convert(column: Column<'_>, rows: Range<usize>, to: &mut [Self]);
}

macro_rules! floats {
    ($($float:ty)*) => {$(floats!(@one $float: U8 U16 U32 U64 I8 I16 I32 I64 F32 F64);)*};
    (@one $float:ty: $($variant:ident)*) => {
        impl Float for $float {
            #[inline]
            fn convert(column: Column<'_>, rows: Range<usize>, to: &mut [Self]) {
                match column {
                    $(Column::$variant(from) => to.iter_mut().zip(&from[rows]).for_each(|(to, &it)| *to = it as Self),)*
                    Column::Bool(from) => to.iter_mut().zip(&from[rows]).for_each(|(to, &it)| *to = it.into()),
                    _ => unreachable!("lists are refused at load"),
                }
            }
        }
    };
}

floats!(f32 f64);

/// The inputs, to be read on the host.
pub(super) struct HostColumns {
    pub table: TableToken,
    positions: Vec<usize>,
}

impl HostColumns {
    /// Consumes what [`pick`] has given.
    pub fn new(columns: ColumnPicker, inputs: &[Input], setup: &mut Setup) -> Self {
        Self {
            table: setup.consumes_columns(columns),
            positions: inputs.iter().map(|it| it.position).collect(),
        }
    }

    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// Fills `to` with one input after another, each with these rows end to end.
    pub fn copy<T: Float>(&self, columns: &[Column<'_>], rows: &[Range<u32>], mut to: &mut [T]) {
        for &position in &self.positions {
            for rows in rows {
                let to = to.split_off_mut(..rows.len()).expect("the caller has counted them");
                T::convert(columns[position], rows.start as usize..rows.end as usize, to);
            }
        }
    }

    pub fn collect<T: Float>(&self, columns: &[Column<'_>], rows: &[Range<u32>]) -> Vec<T> {
        let mut values =
            vec![T::default(); self.len() * rows.iter().map(|it| it.len()).sum::<usize>()];
        self.copy(columns, rows, &mut values);
        values
    }
}
