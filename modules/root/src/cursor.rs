//! Reading bytes in order, never past their end.

use std::borrow::Cow;

use crate::error::{Error, Result};

/// A number of fixed size.
pub(crate) trait Number: Copy {
    /// Both panic unless `bytes` has the number's size.
    fn from_big(bytes: &[u8]) -> Self;
    fn from_little(bytes: &[u8]) -> Self;
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl Number for $type {
            #[inline]
            fn from_big(bytes: &[u8]) -> Self {
                Self::from_be_bytes(bytes.try_into().expect("the caller gives one number's bytes"))
            }

            #[inline]
            fn from_little(bytes: &[u8]) -> Self {
                Self::from_le_bytes(bytes.try_into().expect("the caller gives one number's bytes"))
            }
        }
    )*};
}

numbers!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);

#[derive(Clone)]
pub(crate) struct Cursor<'b> {
    bytes: &'b [u8],
    position: usize,
}

impl<'b> Cursor<'b> {
    pub fn new(bytes: &'b [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// The bytes that are not yet read.
    pub fn rest(&self) -> &'b [u8] {
        &self.bytes[self.position..]
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'b [u8]> {
        let taken = self.rest().get(..count).ok_or_else(|| self.too_short(count))?;
        self.position += count;
        Ok(taken)
    }

    #[cold]
    fn too_short(&self, count: usize) -> Error {
        Error::new(format_args!(
            "it has {} bytes, but {count} are needed after {}",
            self.bytes.len(),
            self.position
        ))
    }

    /// A big-endian number, as TFile and TTree have them.
    #[inline]
    pub fn big<T: Number>(&mut self) -> Result<T> {
        self.take(size_of::<T>()).map(T::from_big)
    }

    /// A little-endian number, as RNTuple has them.
    #[inline]
    pub fn little<T: Number>(&mut self) -> Result<T> {
        self.take(size_of::<T>()).map(T::from_little)
    }

    /// A place in the file, of 64 bits or of 32.
    pub fn seek(&mut self, is_wide: bool) -> Result<u64> {
        if is_wide { self.big() } else { self.big::<u32>().map(u64::from) }
    }

    /// The bytes of a TString: one byte gives their number, or is 255 before four that do.
    pub fn string_bytes(&mut self) -> Result<&'b [u8]> {
        let length = match self.big::<u8>()? {
            255 => self.big::<u32>()? as usize,
            short => short.into(),
        };
        self.take(length)
    }

    pub fn string(&mut self) -> Result<Cow<'b, str>> {
        self.string_bytes().map(String::from_utf8_lossy)
    }
}
