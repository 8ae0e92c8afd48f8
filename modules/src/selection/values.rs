//! Moving the values of columns of any type.

use beamfence::spare;
use beamfence::table::{Column, ColumnData, ColumnType, Element, Schema};
use beamfence_expression::{self as expression, Type};

const NO_LISTS: &str = "a column of lists is refused at load";

macro_rules! for_each_type {
    ($($variant:ident)*) => {
        /// `None` for a column of lists.
        pub(super) fn type_of(kind: ColumnType) -> Option<Type> {
            match kind {
                $(ColumnType::$variant => Some(Type::$variant),)*
                _ => None,
            }
        }

        pub(super) fn column_type(kind: Type) -> ColumnType {
            match kind {
                $(Type::$variant => ColumnType::$variant,)*
            }
        }

        pub(super) fn for_evaluator(column: Column) -> expression::Column {
            match column {
                $(Column::$variant(values) => values.into(),)*
                _ => unreachable!("{NO_LISTS}"),
            }
        }

        /// The values at these positions.
        pub(super) fn gather(column: Column, rows: &[u32]) -> ColumnData {
            match column {
                $(Column::$variant(values) => gather_values(values, rows).into(),)*
                _ => unreachable!("{NO_LISTS}"),
            }
        }

        /// Writes `values` to these positions of a column of their type, which is first filled up
        /// to `length` with zeros.
        pub(super) fn scatter(values: Column, rows: &[u32], to: &mut ColumnData, length: usize) {
            match (values, to) {
                $((Column::$variant(values), ColumnData::$variant(to)) => {
                    to.resize(length, Default::default());
                    rows.iter().zip(values).for_each(|(&row, &value)| to[row as usize] = value);
                })*
                _ => unreachable!("the columns have one type"),
            }
        }
    };
}

for_each_type!(Bool U8 U16 U32 U64 I8 I16 I32 I64 F32 F64);

fn gather_values<T: Element>(values: &[T], rows: &[u32]) -> Vec<T> {
    let mut gathered = spare::take(rows.len());
    gathered.extend(rows.iter().map(|&row| values[row as usize]));
    gathered
}

pub(super) fn empty(kind: ColumnType) -> ColumnData {
    ColumnData::empty(kind).expect(NO_LISTS)
}

pub(super) fn no_columns() -> Schema {
    std::iter::empty::<(String, _)>().collect()
}
