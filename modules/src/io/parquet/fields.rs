//! The fields of a file's schema.

use std::sync::Arc;

use beamfence::table::ColumnType;
use beamfence::{Result, bail};
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::schema::types::{Type, TypePtr};

use crate::io::column_output::Field;

pub(super) fn fields(columns: &[Field]) -> Result<Vec<TypePtr>> {
    let make = |Field { name, kind, is_list }: &Field| match is_list {
        true => list_field(name, *kind),
        false => field(name, *kind),
    };
    columns.iter().map(make).collect()
}

/// The field for a column of `kind`. Nothing in it can be null.
fn field(name: &str, kind: ColumnType) -> Result<TypePtr> {
    let integer = |bits, is_signed| Some(LogicalType::integer(bits, is_signed));
    let (physical, logical) = match kind {
        ColumnType::Jagged(element) => return list_field(name, *element),
        ColumnType::Bool => (Physical::BOOLEAN, None),
        ColumnType::U8 => (Physical::INT32, integer(8, false)),
        ColumnType::U16 => (Physical::INT32, integer(16, false)),
        ColumnType::U32 => (Physical::INT32, integer(32, false)),
        ColumnType::U64 => (Physical::INT64, integer(64, false)),
        ColumnType::I8 => (Physical::INT32, integer(8, true)),
        ColumnType::I16 => (Physical::INT32, integer(16, true)),
        ColumnType::I32 => (Physical::INT32, None),
        ColumnType::I64 => (Physical::INT64, None),
        ColumnType::F32 => (Physical::FLOAT, None),
        ColumnType::F64 => (Physical::DOUBLE, None),
        other => bail!("a column of {other} cannot be written"),
    };
    let leaf = Type::primitive_type_builder(name, physical).with_logical_type(logical);
    Ok(Arc::new(leaf.with_repetition(Repetition::REQUIRED).build()?))
}

pub(super) fn list_field(name: &str, element: ColumnType) -> Result<TypePtr> {
    let repeated = Type::group_type_builder("list").with_fields(vec![field("item", element)?]);
    let repeated = Arc::new(repeated.with_repetition(Repetition::REPEATED).build()?);
    let list = Type::group_type_builder(name).with_logical_type(Some(LogicalType::List));
    Ok(Arc::new(list.with_fields(vec![repeated]).with_repetition(Repetition::REQUIRED).build()?))
}
