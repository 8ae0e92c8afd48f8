//! The columns of numbers among the leaves of a file's schema, with their names and their levels.

use beamfence::Result;
use beamfence::table::ColumnType;
use parquet::basic::{ConvertedType, LogicalType, Repetition, Type as Physical};
use parquet::schema::types::{ColumnDescriptor, Type};

use super::file::ParquetFile;
use crate::io::column_output::WrittenAs;
use crate::io::columnar::{FileColumn, Listing};

/// How to read one column.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    /// Its position among the schema's leaves.
    pub index: usize,
    pub kind: ColumnType,
    pub list: Option<ListLevels>,
}

/// What a list's definition levels mean. Below `empty`, a record around the list is null.
#[derive(Clone, Copy)]
pub(super) struct ListLevels {
    /// From here on the list is null or empty.
    pub empty: i16,
    /// From here on it has an element, which is null below the column's highest level.
    pub element: i16,
}

/// What the file holds, and a leaf for each of the listing's columns.
pub(super) fn list(file: &ParquetFile) -> Result<(Listing, Vec<Leaf>)> {
    let mut places = Vec::new();
    for field in file.schema().root_schema().get_fields() {
        walk(field, Place::default(), true, &mut places);
    }
    let written = WrittenAs::read(file)?;
    let mut listing = Listing { has_events: file.has_rows(), ..Listing::default() };
    let mut leaves = Vec::new();
    for (index, (place, column)) in places.iter().zip(file.schema().columns()).enumerate() {
        let (field, is_list) = (place.names[0], place.list.is_some());
        let is_readable = column.max_rep_level() <= 1 && !place.is_in_map;
        let kind = number_type(column);
        let stored = kind.or((is_list && is_untyped(column)).then_some(ColumnType::I32));
        let Some(stored) = stored.filter(|_| is_readable) else {
            if listing.left_out.last().is_none_or(|(last, _)| last != field) {
                listing.left_out.push((field.to_owned(), None));
            }
            continue;
        };
        let name = place.names.join("_");
        if written.is_position(&name) {
            continue;
        }
        let home = place.record_and_member().or_else(|| written.home(&name));
        let field = field.to_owned();
        listing.columns.push(FileColumn { name, spelling: None, field, home, kind, is_list });
        leaves.push(Leaf { index, kind: stored, list: place.list.map(|(levels, _)| levels) });
    }
    Ok((listing, leaves))
}

/// `None` for what is neither a number nor a boolean. Half floats are read as `f32`.
pub(super) fn number_type(column: &ColumnDescriptor) -> Option<ColumnType> {
    use ConvertedType as Older;
    let logical = column.logical_type_ref();
    if matches!(logical, Some(LogicalType::Float16)) && column.type_length() == 2 {
        return Some(ColumnType::F32);
    }
    // An integer's logical type has an older, converted form too, which the parquet crate fills in.
    if !matches!(logical, None | Some(LogicalType::Integer(_))) {
        return None;
    }
    Some(match (column.physical_type(), column.converted_type()) {
        (Physical::BOOLEAN, Older::NONE) => ColumnType::Bool,
        (Physical::INT32, Older::UINT_8) => ColumnType::U8,
        (Physical::INT32, Older::UINT_16) => ColumnType::U16,
        (Physical::INT32, Older::UINT_32) => ColumnType::U32,
        (Physical::INT64, Older::UINT_64) => ColumnType::U64,
        (Physical::INT32, Older::INT_8) => ColumnType::I8,
        (Physical::INT32, Older::INT_16) => ColumnType::I16,
        (Physical::INT32, Older::INT_32 | Older::NONE) => ColumnType::I32,
        (Physical::INT64, Older::INT_64 | Older::NONE) => ColumnType::I64,
        (Physical::FLOAT, Older::NONE) => ColumnType::F32,
        (Physical::DOUBLE, Older::NONE) => ColumnType::F64,
        _ => return None,
    })
}

/// Arrow's type `null`. Such a column has levels, and no values.
fn is_untyped(column: &ColumnDescriptor) -> bool {
    matches!(column.logical_type_ref(), Some(LogicalType::Unknown))
        && column.physical_type() == Physical::INT32
}

/// Where a node of the schema is.
#[derive(Clone, Default)]
struct Place<'s> {
    /// Of the fields that lead to it, without those that only spell out a list.
    names: Vec<&'s str>,
    /// The definition level at which it is there.
    level: i16,
    /// The outermost list that it is in, and how many of `names` lead to that list.
    list: Option<(ListLevels, usize)>,
    is_in_map: bool,
}

impl Place<'_> {
    /// A list of records is a table. So is a record of lists, or of single values.
    fn record_and_member(&self) -> Option<(String, String)> {
        let last = self.names.len() - 1;
        let split = self.list.map_or(last.min(1), |(_, names)| names.min(last));
        (split > 0).then(|| (self.names[..split].join("_"), self.names[split..].join("_")))
    }
}

/// Adds the places of the leaves under `node`, in the schema's order.
fn walk<'s>(node: &'s Type, mut place: Place<'s>, is_named: bool, leaves: &mut Vec<Place<'s>>) {
    let (info, around) = (node.get_basic_info(), place.level);
    place.names.extend(is_named.then(|| node.name()));
    place.level += i16::from(info.repetition() != Repetition::REQUIRED);
    if info.repetition() == Repetition::REPEATED {
        let levels = ListLevels { empty: around, element: place.level };
        place.list.get_or_insert((levels, place.names.len()));
    }
    if node.is_primitive() {
        return leaves.push(place);
    }
    let converted = info.converted_type();
    place.is_in_map |= matches!(converted, ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE);
    match node.get_fields() {
        [repeated]
            if is_list(node) && repeated.get_basic_info().repetition() == Repetition::REPEATED =>
        {
            let levels = ListLevels { empty: around, element: place.level + 1 };
            place.list.get_or_insert((levels, place.names.len()));
            match wrapped_element(node, repeated) {
                Some(element) => {
                    place.level += 1;
                    walk(element, place, false, leaves);
                }
                None => walk(repeated, place, false, leaves),
            }
        }
        fields => fields.iter().for_each(|field| walk(field, place.clone(), true, leaves)),
    }
}

fn is_list(node: &Type) -> bool {
    let info = node.get_basic_info();
    info.converted_type() == ConvertedType::LIST
        || matches!(info.logical_type_ref(), Some(LogicalType::List))
}

/// The element of a list. `None` in the older layouts, where the repeated node is itself the element.
/// These are the rules under "Backward-compatibility" in the specification's LogicalTypes.md.
fn wrapped_element<'s>(list: &Type, repeated: &'s Type) -> Option<&'s Type> {
    let name = repeated.name();
    if repeated.is_primitive()
        || name == "array"
        || name.strip_suffix("_tuple") == Some(list.name())
    {
        return None;
    }
    if let [element] = repeated.get_fields() { Some(element) } else { None }
}
