//! An RNTuple's fields, and the columns that store them.

use std::collections::HashSet;
use std::ops::Range;

use super::envelope::Frames;
use crate::Kind;
use crate::error::{Result, ensure, quoted};
use crate::ntuple::format::{ColumnType, Element, role};

/// The column that says where each list ends.
pub(super) const INDEX: ColumnType =
    ColumnType { element: Element::Index, bits: 64, is_split: true };

pub(super) const KINDS: [Kind; 11] = {
    use Kind::*;
    [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F32, F64]
};
const VECTOR: &str = "std::vector<";

/// Whether no name of a field may have this character.
pub fn is_forbidden(character: char) -> bool {
    character.is_control() || matches!(character, '.' | ' ' | '\\' | '/')
}

/// A field at the top of an RNTuple.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Not empty, and with nothing that [`is_forbidden`].
    pub name: String,
    /// The type of its numbers.
    pub kind: Kind,
    /// 0 for one number, 1 for a `std::vector` of them, and 2 for a vector of those.
    pub depth: usize,
}

impl Field {
    /// `None` unless the writer gives a field this type.
    pub(crate) fn of_type(name: &str, type_name: &str) -> Option<Self> {
        let depth = type_name.matches(VECTOR).count();
        let mut all = KINDS.into_iter().map(|kind| Self { name: name.to_owned(), kind, depth });
        all.find(|field| field.type_name(depth) == type_name)
    }

    /// How many pushes it takes of an [`Entry`](super::Entry).
    pub(super) fn cells(&self) -> usize {
        self.depth.max(1)
    }

    /// An index for each level of lists, and then the numbers.
    pub(crate) fn columns(&self) -> impl Iterator<Item = ColumnType> + use<> {
        std::iter::repeat_n(INDEX, self.depth).chain([self.numbers()])
    }

    pub(super) fn numbers(&self) -> ColumnType {
        let element = match self.kind {
            Kind::Bool => Element::Bit,
            Kind::U8 | Kind::U16 | Kind::U32 | Kind::U64 => Element::Unsigned,
            Kind::I8 | Kind::I16 | Kind::I32 | Kind::I64 => Element::Signed,
            Kind::F32 | Kind::F64 => Element::Real,
        };
        let bits = if element == Element::Bit { 1 } else { 8 * self.kind.size() as u16 };
        ColumnType { element, bits, is_split: bits > 8 }
    }

    /// In C++, with so many vectors around the number.
    pub(super) fn type_name(&self, depth: usize) -> String {
        let number = match self.numbers() {
            ColumnType { element: Element::Unsigned, bits, .. } => format!("std::uint{bits}_t"),
            ColumnType { element: Element::Signed, bits, .. } => format!("std::int{bits}_t"),
            ColumnType { bits: 1, .. } => "bool".into(),
            ColumnType { bits: 32, .. } => "float".into(),
            ColumnType { .. } => "double".into(),
        };
        format!("{}{number}{}", VECTOR.repeat(depth), ">".repeat(depth))
    }
}

/// The fields of an RNTuple.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(super) fields: Vec<Field>,
}

/// A field or a subfield. Each has one column, which has the same number as it does.
struct Node<'f> {
    number: u32,
    field: &'f Field,
    /// The lists that it is in.
    level: usize,
    column: ColumnType,
}

impl Layout {
    /// Refuses names that RNTuple does.
    pub fn new(fields: Vec<Field>) -> Result<Self> {
        ensure!(!fields.is_empty(), "an RNTuple needs a field");
        let mut names = HashSet::new();
        for Field { name, depth, .. } in &fields {
            let is_allowed = !name.is_empty() && !name.contains(is_forbidden);
            ensure!(is_allowed, "no field of an RNTuple can have the name {}", quoted(name));
            ensure!(names.insert(name), "two fields have the name {}", quoted(name));
            ensure!(*depth <= 2, "{} has lists nested {depth} deep", quoted(name));
        }
        Ok(Self { fields })
    }

    /// Its fields, in order.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = ColumnType> {
        self.fields.iter().flat_map(Field::columns)
    }

    /// The numbers of the columns that store these fields.
    pub(crate) fn columns_of(&self, fields: Range<usize>) -> Range<usize> {
        let before = |end: usize| self.fields[..end].iter().flat_map(Field::columns).count();
        before(fields.start)..before(fields.end)
    }

    /// Adds the header's lists of fields and of columns.
    pub(super) fn describe<'f>(&self, header: &'f mut Frames) -> &'f mut Frames {
        const NO_FLAGS: u16 = 0;
        let mut nodes = Vec::new();
        for field in &self.fields {
            for (level, column) in field.columns().enumerate() {
                nodes.push(Node { number: nodes.len() as u32, field, level, column });
            }
        }
        header.records(&nodes, |record, &Node { number, field, level, .. }| {
            // A field at the top is its own parent.
            let (parent, name) =
                if level == 0 { (number, &*field.name) } else { (number - 1, "_0") };
            let role = if level < field.depth { role::COLLECTION } else { role::PLAIN };
            let (field_version, type_version, type_alias, description) = (0, 0, "", "");
            record.u32(field_version).u32(type_version).u32(parent).u16(role).u16(NO_FLAGS);
            record.string(name).string(&field.type_name(field.depth - level));
            record.string(type_alias).string(description)
        });
        header.records(&nodes, |record, Node { number, column, .. }| {
            let (code, representation) = (column.code().expect("the format has it"), 0);
            record.u16(code).u16(column.bits).u32(*number).u16(NO_FLAGS).u16(representation)
        })
    }
}
