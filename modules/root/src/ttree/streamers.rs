//! The file's own description of its classes: their members, in the order in which they are stored.

use std::collections::HashMap;

use super::buffer::{Buffer, Pointer};
use crate::File;
use crate::error::{Place, Result, bail, ensure};

/// ROOT's codes for the types of members. Those from 1 to 19 are numbers.
pub(super) mod code {
    pub const BASE: i32 = 0;
    /// Added to a number's code, for a fixed array.
    pub const ARRAY: i32 = 20;
    /// Added to a number's code, for an array whose length is in another member.
    pub const COUNTED: i32 = 40;
    pub const OBJECT: i32 = 61;
    pub const ANY: i32 = 62;
    pub const OBJECT_NEVER_NULL: i32 = 63;
    pub const OBJECT_POINTER: i32 = 64;
    pub const TSTRING: i32 = 65;
    pub const TOBJECT: i32 = 66;
    pub const TNAMED: i32 = 67;
    pub const ANY_POINTER: i32 = 69;
}

/// Each version of each class, by its name.
pub(super) struct Streamers(HashMap<String, Vec<Class>>);

pub(super) struct Class {
    pub version: i32,
    pub checksum: u32,
    pub members: Vec<Member>,
}

/// A data member or a base class.
pub(super) struct Member {
    pub name: String,
    /// Its comment in the source, which has the range of a packed float.
    pub title: String,
    pub code: i32,
    pub type_name: String,
    pub dimensions: Vec<usize>,
    /// The member that has the length of a counted array.
    pub counter: String,
    /// The code of a container's items.
    pub item_code: Option<i32>,
}

impl Streamers {
    pub fn read(file: &File) -> Result<Self> {
        ensure!(file.streamers != 0, "the file does not describe its classes");
        let read = || {
            let key = file.key_at(file.streamers)?;
            Self::parse(&mut Buffer::new(&file.object(&key)?, key.header_size))
        };
        read().place(|| format!("the description of classes at byte {}", file.streamers))
    }

    fn parse(buffer: &mut Buffer) -> Result<Self> {
        let mut classes: HashMap<_, Vec<_>> = HashMap::new();
        for _ in 0..buffer.collection()?.1 {
            if let Pointer::New { class, end, .. } = buffer.pointer()? {
                if class == "TStreamerInfo" {
                    let (name, class) = Class::parse(buffer)?;
                    classes.entry(name).or_default().push(class);
                }
                buffer.skip_to(end)?;
            }
            let _option = buffer.string_bytes()?;
        }
        Ok(Self(classes))
    }

    pub fn versions(&self, class: &str) -> &[Class] {
        self.0.get(class).map_or(&[], Vec::as_slice)
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

impl Class {
    fn parse(buffer: &mut Buffer) -> Result<(String, Self)> {
        buffer.frame()?;
        let name = text(buffer.named()?.0);
        let (checksum, version) = (buffer.big()?, buffer.big()?);
        let members = match buffer.pointer()? {
            Pointer::New { .. } => buffer.array(Member::parse)?,
            _ => Vec::new(),
        };
        Ok((name, Self { version, checksum, members }))
    }
}

impl Member {
    fn parse(buffer: &mut Buffer) -> Result<Self> {
        let Pointer::New { class, end, .. } = buffer.pointer()? else {
            bail!("a class lacks a member, {} bytes into it", buffer.position());
        };
        // A frame for each class that derives from TStreamerElement, and then its own.
        for _ in 0..if class == "TStreamerSTLstring" { 2 } else { 1 } {
            buffer.frame()?;
        }
        let element = buffer.frame()?;
        let (name, title) = buffer.named()?;
        let code = buffer.big()?;
        let _size_and_length = buffer.take(8)?;
        let rank: u32 = buffer.big()?;
        let slots: u32 = if element.version == 1 { buffer.big()? } else { 5 };
        let sizes = (0..slots).map(|_| buffer.big::<u32>().map(|size| size as usize));
        let mut dimensions = sizes.collect::<Result<Vec<_>>>()?;
        dimensions.truncate(rank as usize);
        let type_name = buffer.string()?.into_owned();
        buffer.skip_to(element.end)?;

        let (mut counter, mut item_code) = (String::new(), None);
        if class == "TStreamerBasicPointer" {
            let _counters_version = buffer.take(4)?;
            counter = buffer.string()?.into_owned();
        } else if class == "TStreamerSTL" {
            let _container = buffer.take(4)?;
            item_code = Some(buffer.big()?);
        }
        buffer.skip_to(end)?;
        Ok(Self {
            name: text(name),
            title: text(title),
            code,
            type_name,
            dimensions,
            counter,
            item_code,
        })
    }
}
