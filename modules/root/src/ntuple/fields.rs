//! Finds the columns of numbers in the tree of fields, and says why the rest is left out.

use std::collections::HashMap;
use std::sync::Arc;

use super::descriptor::{Field, Physical};
use super::format::{Element, role};
use crate::error::{Result, ensure, quoted};
use crate::{Column, Kind, LeftOut, Schema, Shape};

const MAX_DEPTH: usize = 64;
/// The most numbers in a fixed array.
const MAX_WIDTH: u64 = 1 << 24;
/// A member repeats its parents' names, so a small header could make very many bytes of them.
const MAX_NAME_BYTES: usize = 64 << 20;
const MAX_REPRESENTATIONS: usize = 64;

/// The physical columns of a [`Column`], each in all of its representations.
pub(super) struct Storage {
    /// Where each entry's list ends.
    pub ends: Option<Arc<[Physical]>>,
    /// `None` for a column of the lists' lengths.
    pub values: Option<Arc<[Physical]>>,
}

pub(super) fn columns(fields: &[Field]) -> Result<(Schema, Vec<Storage>)> {
    let mut walk = Walk { fields, found: Vec::new(), left_out: Vec::new(), name_bytes: 0 };
    for field in fields.iter().filter(|field| field.is_top) {
        walk.visit(field, Position::default().member(field))?;
    }
    Ok(walk.finish())
}

/// Where a field is in the tree.
#[derive(Clone, Default)]
struct Position<'f> {
    /// The fields that give it its name, and the base classes between them.
    named: Vec<&'f Field>,
    ends: Option<Arc<[Physical]>>,
    dimensions: Vec<usize>,
    depth: usize,
}

fn is_base_class(field: &Field) -> bool {
    !field.is_top && field.name.starts_with(":_")
}

impl<'f> Position<'f> {
    fn member(&self, field: &'f Field) -> Self {
        let mut position = self.clone();
        position.named.push(field);
        position
    }

    /// A base class is named only where its member would otherwise have the name of another.
    fn names(&self, with_bases: bool) -> Vec<&'f str> {
        let name = |field: &&'f Field| match is_base_class(field) {
            true => with_bases.then_some(field.type_name.as_str()),
            false => Some(field.name.as_str()),
        };
        self.named.iter().filter_map(name).collect()
    }

    /// Says of the member that bears the name that it `problem`.
    fn reason(&self, problem: &str) -> String {
        match self.named.last().map(|field| field.type_name.as_str()) {
            None | Some("") => format!("an untyped field {problem}"),
            Some(type_name) => format!("{} {problem}", quoted(type_name)),
        }
    }
}

/// Why a field is left out: the words that follow its type.
type Refusal = &'static str;
const UNSUPPORTED: Refusal = "is not supported";

struct Walk<'f> {
    fields: &'f [Field],
    found: Vec<(Position<'f>, Kind, Storage)>,
    left_out: Vec<LeftOut>,
    name_bytes: usize,
}

impl<'f> Walk<'f> {
    fn visit(&mut self, field: &'f Field, mut position: Position<'f>) -> Result<()> {
        let names = position.named.iter().map(|it| it.name.len() + size_of::<String>());
        let bases =
            position.named.iter().filter(|it| is_base_class(it)).map(|it| it.type_name.len());
        self.name_bytes += names.chain(bases).sum::<usize>();
        ensure!(self.name_bytes <= MAX_NAME_BYTES, "its fields' names are too long");
        match self.enter(field, &mut position) {
            Ok(Some((kind, storage))) => self.found.push((position, kind, storage)),
            Ok(None) => {
                for child in field.children.iter().map(|&id| &self.fields[id]) {
                    // The one child of a collection or a wrapper has no name of its own.
                    let is_member = field.role == role::RECORD;
                    self.visit(
                        child,
                        if is_member { position.member(child) } else { position.clone() },
                    )?;
                }
            }
            Err(problem) => {
                let (names, reason) = (position.names(false), position.reason(problem));
                self.left_out.push(LeftOut { name: names.join("."), path: path(&names), reason });
            }
        }
        Ok(())
    }

    /// Moves `position` into the field. Returns its column, or `None` if its children have the data.
    fn enter(
        &self,
        field: &Field,
        position: &mut Position,
    ) -> Result<Option<(Kind, Storage)>, Refusal> {
        position.depth += 1;
        if position.depth > MAX_DEPTH {
            return Err("is nested too deeply");
        }
        if let Some(length) = field.length {
            let width = length.saturating_mul(position.dimensions.iter().product::<usize>() as u64);
            if !(1..=MAX_WIDTH).contains(&width) {
                return Err("has no elements, or too many");
            }
            position.dimensions.push(length as usize);
        }
        match (field.role, field.children.len()) {
            (role::RECORD, 0) if !is_base_class(field) => Err("has no members"),
            (role::RECORD, _) | (role::PLAIN, 1) if field.columns.is_empty() => Ok(None),
            (role::COLLECTION, 1) if field.length.is_none() => {
                position.ends = Some(ends(field, position)?);
                Ok(None)
            }
            (role::PLAIN, 0) => leaf(field, position).map(Some),
            _ => Err(UNSUPPORTED),
        }
    }

    fn finish(self) -> (Schema, Vec<Storage>) {
        let mut uses: HashMap<Vec<&str>, usize> = HashMap::new();
        for (position, ..) in &self.found {
            *uses.entry(position.names(false)).or_default() += 1;
        }
        let mut schema = Schema { columns: Vec::new(), left_out: self.left_out };
        let mut all = Vec::new();
        for (position, kind, storage) in self.found {
            let names = position.names(uses[&position.names(false)] > 1);
            let shape = Shape { is_list: position.ends.is_some(), dimensions: position.dimensions };
            let (name, path) = (names.join("."), path(&names));
            schema.columns.push(Column { name, path, kind, shape });
            all.push(storage);
        }
        (schema, all)
    }
}

/// A field's name cannot have a dot, so ATLAS writes `JetsAuxDyn:pt` and `JetsAux:` in its place.
fn path(names: &[&str]) -> Vec<String> {
    let outermost = match names[0].split_once(':') {
        Some((record, "")) if names.len() > 1 => vec![record],
        Some((record, member))
            if !record.is_empty() && !member.is_empty() && !member.contains(':') =>
        {
            vec![record, member]
        }
        _ => vec![names[0]],
    };
    outermost.iter().chain(&names[1..]).map(|name| name.to_string()).collect()
}

/// The index of a collection, or of the collection that a field counts.
fn ends(field: &Field, position: &Position) -> Result<Arc<[Physical]>, Refusal> {
    if position.ends.is_some() || !position.dimensions.is_empty() {
        return Err("makes lists of lists, which are not supported");
    }
    representations(field, |column| column.encoding.element == Element::Index)
}

fn leaf(field: &Field, position: &Position) -> Result<(Kind, Storage), Refusal> {
    let counted = field.type_name.strip_prefix("ROOT::RNTupleCardinality<");
    if let Some(count) = counted.and_then(|rest| rest.strip_suffix('>')) {
        let kind = kind(count).filter(|kind| matches!(kind, Kind::U32 | Kind::U64));
        let storage = Storage { ends: Some(ends(field, position)?), values: None };
        return Ok((kind.ok_or(UNSUPPORTED)?, storage));
    }
    let kind = kind(&field.type_name).ok_or(UNSUPPORTED)?;
    let values = representations(field, |column| can_hold(kind, column))?;
    if position.ends.is_some() && values.iter().any(|column| column.first > 0) {
        return Err("was added to lists that had been written, which is not supported");
    }
    Ok((kind, Storage { ends: position.ends.clone(), values: Some(values) }))
}

/// A field's columns, if it has one in each representation and all of them are `suitable`.
fn representations(
    field: &Field,
    suitable: impl Fn(&Physical) -> bool,
) -> Result<Arc<[Physical]>, Refusal> {
    let columns: Option<Arc<[Physical]>> = field.columns.iter().copied().collect();
    let is_readable = |columns: &Arc<[Physical]>| {
        (1..=MAX_REPRESENTATIONS).contains(&columns.len())
            && columns.iter().zip(0..).all(|(it, index)| it.representation == index && suitable(it))
    };
    columns.filter(is_readable).ok_or("is stored in a way that is not supported")
}

fn kind(type_name: &str) -> Option<Kind> {
    Some(match type_name {
        "bool" => Kind::Bool,
        "std::int8_t" | "char" => Kind::I8,
        "std::int16_t" => Kind::I16,
        "std::int32_t" => Kind::I32,
        "std::int64_t" => Kind::I64,
        "std::uint8_t" | "std::byte" => Kind::U8,
        "std::uint16_t" => Kind::U16,
        "std::uint32_t" => Kind::U32,
        "std::uint64_t" => Kind::U64,
        "float" => Kind::F32,
        "double" => Kind::F64,
        _ if type_name.starts_with("std::bitset<") => Kind::Bool,
        _ => return None,
    })
}

/// Whether a field of this kind may be written as such a column. Decoding relies on it.
fn can_hold(kind: Kind, column: &Physical) -> bool {
    use Kind::*;
    let (bits, own_bits) = (usize::from(column.encoding.bits), 8 * kind.size());
    match (kind, column.encoding.element) {
        (Bool, Element::Bit) | (I8, Element::Char) | (U8, Element::Byte) => true,
        (I8 | I16 | I32 | I64, Element::Signed) | (U8 | U16 | U32 | U64, Element::Unsigned) => {
            bits == own_bits
        }
        (F32 | F64, Element::Real | Element::Truncated) => bits <= own_bits,
        (F32 | F64, Element::Quantized) => {
            column.range.is_some_and(|[least, most]| least <= most && (most - least).is_finite())
        }
        _ => false,
    }
}
