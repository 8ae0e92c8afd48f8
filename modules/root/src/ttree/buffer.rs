//! The framing of the objects in a record: byte counts, versions, pointers and lists.

use std::ops::{Deref, DerefMut};

use crate::cursor::Cursor;
use crate::error::{Result, bail, ensure};

/// Marks a word as the number of an object's bytes that follow it.
pub(super) const BYTE_COUNT: u32 = 0x4000_0000;
/// In a TObject's bits: two more bytes follow them.
pub(super) const IS_REFERENCED: u32 = 1 << 4;
const CLASS_TAG: u32 = 0x8000_0000;
const NEW_CLASS: u32 = u32::MAX;

/// Names an object within its record.
pub(super) type Id = u32;

pub(super) struct Buffer<'b> {
    cursor: Cursor<'b>,
    bytes: &'b [u8],
    /// Tags count from two bytes before the record's key, which is not among `bytes`.
    first_tag: usize,
}

impl<'b> Deref for Buffer<'b> {
    type Target = Cursor<'b>;

    fn deref(&self) -> &Cursor<'b> {
        &self.cursor
    }
}

impl DerefMut for Buffer<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.cursor
    }
}

/// The start of an object or of one of its base classes.
pub(super) struct Frame {
    pub version: i32,
    pub end: usize,
}

pub(super) enum Pointer<'b> {
    Null,
    /// To an object that began earlier in the record.
    Known(Id),
    /// The object follows, up to `end`.
    New {
        id: Id,
        class: &'b str,
        end: usize,
    },
}

impl<'b> Buffer<'b> {
    pub fn new(bytes: &'b [u8], key_size: u16) -> Self {
        Self { cursor: Cursor::new(bytes), bytes, first_tag: usize::from(key_size) + 2 }
    }

    /// Where the object ends that `word` has just counted the bytes of.
    fn end(&self, word: u32) -> Result<usize> {
        let (count, start) = ((word & !BYTE_COUNT) as usize, self.position() - 4);
        ensure!(word & BYTE_COUNT != 0, "no object starts {start} bytes into it");
        ensure!(
            count <= self.rest().len(),
            "the object {start} bytes into it claims {count} bytes"
        );
        Ok(self.position() + count)
    }

    pub fn frame(&mut self) -> Result<Frame> {
        let word = self.big()?;
        Ok(Frame { end: self.end(word)?, version: self.big::<u16>()?.into() })
    }

    pub fn skip_to(&mut self, end: usize) -> Result<()> {
        let Some(count) = end.checked_sub(self.position()) else {
            bail!("an object goes on past its end, {end} bytes into it");
        };
        self.take(count).map(drop)
    }

    pub fn skip_object(&mut self) -> Result<()> {
        let frame = self.frame()?;
        self.skip_to(frame.end)
    }

    /// Passes over the members of TObject.
    pub fn tobject(&mut self) -> Result<()> {
        if u32::from(self.big::<u16>()?) << 16 & BYTE_COUNT != 0 {
            self.take(4)?;
        }
        let (_unique_id, bits): (u32, u32) = (self.big()?, self.big()?);
        self.take(if bits & IS_REFERENCED == 0 { 0 } else { 2 }).map(drop)
    }

    /// The name and the title of a TNamed.
    pub fn named(&mut self) -> Result<(&'b [u8], &'b [u8])> {
        let frame = self.frame()?;
        self.tobject()?;
        let texts = (self.string_bytes()?, self.string_bytes()?);
        self.skip_to(frame.end)?;
        Ok(texts)
    }

    /// Reads a TList up to its first pointer, or a TObjArray up to its lower bound. Returns how many
    /// pointers it has.
    pub fn collection(&mut self) -> Result<(Frame, u32)> {
        let frame = self.frame()?;
        self.tobject()?;
        self.string_bytes()?;
        Ok((frame, self.big()?))
    }

    /// Calls `each` to read each pointer of a TObjArray.
    pub fn array<T>(&mut self, mut each: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let (frame, count) = self.collection()?;
        let _lower_bound = self.take(4)?;
        let items = (0..count).map(|_| each(self)).collect::<Result<_>>()?;
        self.skip_to(frame.end)?;
        Ok(items)
    }

    pub fn pointer(&mut self) -> Result<Pointer<'b>> {
        let id = (self.first_tag + self.position()) as Id;
        let end = match self.big()? {
            0 => return Ok(Pointer::Null),
            word if word < BYTE_COUNT => return Ok(Pointer::Known(word)),
            word => self.end(word)?,
        };
        let class = match self.big()? {
            // go-hep counts the bytes of a reference too.
            known @ 1..CLASS_TAG => return Ok(Pointer::Known(known)),
            NEW_CLASS => {
                let class = self.class_at(self.position() - 4)?;
                self.take(class.len() + 1)?;
                class
            }
            // The name is read where it first stood, which may be in an object that was skipped.
            tag => self.class_at(((tag ^ CLASS_TAG) as usize).wrapping_sub(self.first_tag))?,
        };
        Ok(Pointer::New { id, class, end })
    }

    fn class_at(&self, position: usize) -> Result<&'b str> {
        const LONGEST: usize = 1024;
        let name = || {
            let text = self.bytes.get(position..)?.strip_prefix(&NEW_CLASS.to_be_bytes())?;
            str::from_utf8(&text[..text.iter().take(LONGEST).position(|&byte| byte == 0)?]).ok()
        };
        let Some(name) = name() else {
            bail!("the object {} bytes into it has no class", self.position());
        };
        Ok(name)
    }
}
