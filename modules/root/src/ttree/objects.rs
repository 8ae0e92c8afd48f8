//! A TTree's record as objects with named members, parsed as the file describes their classes.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use super::buffer::{Buffer, Id, Pointer};
use super::encoding::Encoding;
use super::streamers::{Member, Streamers, code};
use crate::Kind;
use crate::cursor::Number;
use crate::error::{Error, Result, bail, ensure, quoted};

/// Of objects and base classes within each other. A level of branches takes two.
const MAX_DEPTH: usize = 100;
/// A member is found by going through them all. No tree, branch or leaf has 50.
const MAX_MEMBERS: usize = 200;

/// Integers that are left in the record until they are needed.
#[derive(Clone, Default)]
pub(super) struct Integers {
    bytes: Range<usize>,
    kind: Option<Kind>,
}

impl Integers {
    pub fn iter<'r>(&self, record: &'r [u8]) -> impl Iterator<Item = i64> + use<'r> {
        let kind = self.kind.unwrap_or(Kind::U8);
        record[self.bytes.clone()].chunks_exact(kind.size()).map(move |bytes| integer(kind, bytes))
    }
}

/// Old versions count entries and bytes in doubles.
fn integer(kind: Kind, bytes: &[u8]) -> i64 {
    match kind {
        Kind::Bool | Kind::U8 | Kind::I8 => bytes[0].into(),
        Kind::U16 | Kind::I16 => i16::from_big(bytes).into(),
        Kind::U32 => u32::from_big(bytes).into(),
        Kind::I32 => i32::from_big(bytes).into(),
        Kind::U64 | Kind::I64 => i64::from_big(bytes),
        Kind::F32 => f32::from_big(bytes) as i64,
        Kind::F64 => f64::from_big(bytes) as i64,
    }
}

enum Value<'b> {
    Integer(i64),
    Integers(Integers),
    Text(&'b [u8]),
    Pointer(Option<Id>),
    Pointers(Vec<Option<Id>>),
}

/// A tree, a branch or a leaf with the members of its base classes, or else an object without members.
pub(super) struct Object<'b> {
    pub class: &'b str,
    /// Where it is in the record, if a pointer leads to it.
    pub bytes: Range<usize>,
    members: Vec<(&'b str, Value<'b>)>,
}

impl<'b> Object<'b> {
    fn get(&self, name: &str) -> Option<&Value<'b>> {
        self.members.iter().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    fn lacks(&self, name: &str) -> Error {
        Error::new(format_args!("a {} has no valid {}", quoted(self.class), quoted(name)))
    }

    pub fn integer(&self, name: &str) -> Result<i64> {
        self.optional(name).ok_or_else(|| self.lacks(name))
    }

    /// An integer that some versions lack.
    pub fn optional(&self, name: &str) -> Option<i64> {
        if let Some(&Value::Integer(value)) = self.get(name) { Some(value) } else { None }
    }

    pub fn count(&self, name: &str) -> Result<u64> {
        self.integer(name)?.try_into().map_err(|_| self.lacks(name))
    }

    pub fn integers(&self, name: &str) -> Integers {
        if let Some(Value::Integers(all)) = self.get(name) {
            all.clone()
        } else {
            Integers::default()
        }
    }

    pub fn text(&self, name: &str) -> Cow<'b, str> {
        if let Some(Value::Text(text)) = self.get(name) {
            String::from_utf8_lossy(text)
        } else {
            "".into()
        }
    }

    pub fn pointer(&self, name: &str) -> Option<Id> {
        if let Some(&Value::Pointer(id)) = self.get(name) { id } else { None }
    }

    pub fn pointers(&self, name: &str) -> Result<&[Option<Id>]> {
        if let Some(Value::Pointers(ids)) = self.get(name) {
            Ok(ids)
        } else {
            Err(self.lacks(name))
        }
    }
}

/// Everything in a record that a pointer leads to.
pub(super) struct Objects<'b> {
    streamers: &'b Streamers,
    by_id: HashMap<Id, Object<'b>>,
    depth: usize,
}

fn is_parsed(class: &str) -> bool {
    ["TBranch", "TLeaf", "TTree", "TNtuple"].iter().any(|family| class.starts_with(family))
}

impl<'b> Objects<'b> {
    /// Returns the record's own object too.
    pub fn parse(
        mut buffer: Buffer<'b>,
        class: &'b str,
        streamers: &'b Streamers,
    ) -> Result<(Object<'b>, Self)> {
        let mut objects = Self { streamers, by_id: HashMap::new(), depth: 0 };
        let mut top = Object { class, bytes: 0..0, members: Vec::new() };
        objects.read_class(&mut buffer, class, &mut top)?;
        Ok((top, objects))
    }

    pub fn get(&self, id: Id) -> Result<&Object<'b>> {
        self.by_id
            .get(&id)
            .ok_or_else(|| Error::new(format_args!("a pointer to {id} leads to no object")))
    }

    /// Adds the members of `class` to `object`, which is of that class or derives from it.
    fn read_class(
        &mut self,
        buffer: &mut Buffer<'b>,
        class: &str,
        object: &mut Object<'b>,
    ) -> Result<()> {
        self.descend()?;
        let frame = buffer.frame()?;
        let versions = self.streamers.versions(class);
        let Some(described) = versions.iter().find(|other| other.version == frame.version) else {
            bail!("the file does not describe version {} of {}", frame.version, quoted(class));
        };
        let members = object.members.len() + described.members.len();
        ensure!(members <= MAX_MEMBERS, "{} claims {members} members", quoted(class));
        object.members.reserve(described.members.len());
        for member in &described.members {
            self.read_member(buffer, member, frame.version, object)?;
        }
        ensure!(
            buffer.position() == frame.end,
            "the {} that ends {} bytes into it is not as the file describes its class",
            quoted(class),
            frame.end
        );
        self.depth -= 1;
        Ok(())
    }

    fn read_member(
        &mut self,
        buffer: &mut Buffer<'b>,
        member: &'b Member,
        version: i32,
        object: &mut Object<'b>,
    ) -> Result<()> {
        let value = match (member.code, member.type_name.as_str()) {
            (code::TNAMED, _) => return read_named(buffer, object),
            (code::TOBJECT, _) => return buffer.tobject(),
            (code::BASE, _) if member.name == "TNamed" => return read_named(buffer, object),
            (code::BASE, _) if is_parsed(&member.name) => {
                return self.read_class(buffer, &member.name, object);
            }
            (code::TSTRING, _) => Value::Text(buffer.string_bytes()?),
            (code::OBJECT_POINTER | code::ANY_POINTER, _) => {
                Value::Pointer(self.read_pointer(buffer)?)
            }
            (code::OBJECT, "TObjArray") => {
                Value::Pointers(buffer.array(|buffer| self.read_pointer(buffer))?)
            }
            (code::ANY, name @ ("TArrayD" | "TArrayI")) => {
                let count = buffer.big::<u32>()? as usize;
                return buffer.take(count * if name == "TArrayD" { 8 } else { 4 }).map(drop);
            }
            (code::BASE | code::OBJECT | code::ANY | code::OBJECT_NEVER_NULL, _) => {
                return buffer.skip_object();
            }
            _ => read_numbers(buffer, member, version, object)?,
        };
        object.members.push((&member.name, value));
        Ok(())
    }

    fn read_pointer(&mut self, buffer: &mut Buffer<'b>) -> Result<Option<Id>> {
        let (id, class, end) = match buffer.pointer()? {
            Pointer::Null => return Ok(None),
            Pointer::Known(id) => return Ok(Some(id)),
            Pointer::New { id, class, end } => (id, class, end),
        };
        let mut object = Object { class, bytes: buffer.position()..end, members: Vec::new() };
        if class == "TBranchClones" {
            // It is not written as it is described, but it starts with its name.
            buffer.frame()?;
            read_named(buffer, &mut object)?;
        } else if class.starts_with("TLeaf") && self.streamers.versions(class).is_empty() {
            self.read_undescribed_leaf(buffer, &mut object)?;
        } else if is_parsed(class) {
            self.read_class(buffer, class, &mut object)?;
        }
        buffer.skip_to(end)?;
        self.by_id.insert(id, object);
        Ok(Some(id))
    }

    /// go-hep describes no leaves. Every leaf starts with a TLeaf, which is at version 2 in every known file.
    fn read_undescribed_leaf(
        &mut self,
        buffer: &mut Buffer<'b>,
        leaf: &mut Object<'b>,
    ) -> Result<()> {
        self.descend()?;
        buffer.frame()?;
        let frame = buffer.frame()?;
        ensure!(frame.version == 2, "the file does not describe {}", quoted(leaf.class));
        read_named(buffer, leaf)?;
        leaf.members.push(("fLen", Value::Integer(buffer.big::<i32>()?.into())));
        let _size_offset_and_is_range = buffer.take(9)?;
        leaf.members.push(("fIsUnsigned", Value::Integer(buffer.big::<u8>()?.into())));
        leaf.members.push(("fLeafCount", Value::Pointer(self.read_pointer(buffer)?)));
        self.depth -= 1;
        buffer.skip_to(frame.end)
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        ensure!(self.depth <= MAX_DEPTH, "its objects are nested too deeply");
        Ok(())
    }
}

fn read_named<'b>(buffer: &mut Buffer<'b>, object: &mut Object<'b>) -> Result<()> {
    let (name, title) = buffer.named()?;
    object.members.extend([("fName", Value::Text(name)), ("fTitle", Value::Text(title))]);
    Ok(())
}

fn read_numbers<'b>(
    buffer: &mut Buffer<'b>,
    member: &Member,
    version: i32,
    object: &Object,
) -> Result<Value<'b>> {
    let is_counted = member.code > code::COUNTED;
    let number = if is_counted { member.code - code::COUNTED } else { member.code };
    let Some(encoding) = Encoding::of_code(number, "") else {
        bail!(
            "the member {} of {} has the unknown type {}",
            quoted(&member.name),
            quoted(object.class),
            member.code
        );
    };
    let Encoding::Plain(mut kind) = encoding else {
        // The least and the greatest value of a leaf of packed floats, which nothing needs.
        return buffer.take(encoding.size()).map(|_| Value::Integer(0));
    };
    if !is_counted {
        return Ok(Value::Integer(integer(kind, buffer.take(kind.size())?)));
    }
    let marker: u8 = buffer.big()?;
    if member.name == "fBasketSeek" && version < 10 {
        kind = if marker == 2 { Kind::I64 } else { Kind::I32 };
    }
    let count = if marker == 0 { 0 } else { object.count(&member.counter)? as usize };
    let start = buffer.position();
    buffer.take(count.saturating_mul(kind.size()))?;
    Ok(Value::Integers(Integers { bytes: start..buffer.position(), kind: Some(kind) }))
}
