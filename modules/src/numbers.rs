//! Columns of numbers whose type is known only at load.

use beamfence::table::{Column, ColumnData, ColumnType};
use beamfence::{Result, bail};

macro_rules! for_each_type {
    ($($variant:ident $type:ty,)*) => {
        /// A copy of `column` with elements of its own type or of a [`common_type`]. None is rounded.
        pub fn converted(column: Column<'_>, kind: ColumnType) -> Result<ColumnData> {
            if let Some(value) = (kind == ColumnType::F64).then(|| beyond_f64(column)).flatten() {
                bail!("another input has floats in it, and no f64 is {value}");
            }
            Ok(match kind {
                $(ColumnType::$variant => column.convert::<$type>()?.into(),)*
                other => bail!("no file holds {other}"),
            })
        }
    };
}

for_each_type! {
    Bool bool, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64, F32 f32, F64 f64,
}

fn beyond_f64(column: Column) -> Option<i128> {
    let is_rounded = |value: &i128| *value as f64 as i128 != *value;
    match column {
        Column::I64(values) => values.iter().map(|&it| it.into()).find(is_rounded),
        Column::U64(values) => values.iter().map(|&it| it.into()).find(is_rounded),
        _ => None,
    }
}

/// The integer types, from the narrowest, with the least and the greatest value of each.
const INTEGERS: [(ColumnType, i128, i128); 9] = [
    (ColumnType::Bool, 0, 1),
    (ColumnType::U8, 0, u8::MAX as i128),
    (ColumnType::I8, i8::MIN as i128, i8::MAX as i128),
    (ColumnType::U16, 0, u16::MAX as i128),
    (ColumnType::I16, i16::MIN as i128, i16::MAX as i128),
    (ColumnType::U32, 0, u32::MAX as i128),
    (ColumnType::I32, i32::MIN as i128, i32::MAX as i128),
    (ColumnType::U64, 0, u64::MAX as i128),
    (ColumnType::I64, i64::MIN as i128, i64::MAX as i128),
];

/// The narrowest type for the values of both. No integer holds both `u64` and a signed type, so
/// that is `i64`, and a value beyond it fails its event.
pub fn common_type(first: ColumnType, second: ColumnType) -> ColumnType {
    if first == second {
        return first;
    }
    let range = |kind| INTEGERS.iter().find(|(other, ..)| *other == kind);
    let (Some(first), Some(second)) = (range(first), range(second)) else { return ColumnType::F64 };
    let (least, greatest) = (first.1.min(second.1), first.2.max(second.2));
    let holds_both = INTEGERS.iter().find(|(_, low, high)| *low <= least && greatest <= *high);
    holds_both.map_or(ColumnType::I64, |(kind, ..)| *kind)
}

#[cfg(test)]
mod tests {
    use beamfence::table::ColumnType::*;

    use super::common_type;

    #[test]
    fn the_common_type_holds_both() {
        for (first, second, common) in [
            (F32, F32, F32),
            (F32, F64, F64),
            (I32, F32, F64),
            (Bool, I8, I8),
            (U8, I8, I16),
            (U8, I32, I32),
            (U32, I16, I64),
            (U32, U64, U64),
            (U64, I8, I64),
        ] {
            assert_eq!((common_type(first, second), common_type(second, first)), (common, common));
        }
    }
}
