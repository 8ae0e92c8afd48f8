//! The tensors that a model stores: their types, their sizes and their numbers.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use prost::bytes::Bytes;

use crate::error::{Culprit, Error, Result};
use crate::proto::Tensor;

/// No tensor may have more numbers, for one row or in all. As floats they fill 4 GiB.
pub const MOST_NUMBERS: usize = 1 << 30;

/// The type of a tensor's numbers, of those that a column can have too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Element {
    F32,
    F64,
    I32,
    I64,
    Bool,
}

impl Element {
    pub(crate) fn from_code(code: i64) -> Option<Self> {
        match code {
            1 => Some(Self::F32),
            6 => Some(Self::I32),
            7 => Some(Self::I64),
            9 => Some(Self::Bool),
            11 => Some(Self::F64),
            _ => None,
        }
    }

    fn bytes(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }
}

/// How many numbers a tensor of these sizes has, unless that is absurd.
pub fn volume(sizes: impl IntoIterator<Item = i64>) -> Option<usize> {
    // An empty axis must not excuse the others, whose product loops and strides still use.
    let (mut product, mut is_empty) = (1_usize, false);
    for size in sizes {
        is_empty |= size == 0;
        let size = usize::try_from(size).ok()?.max(1);
        product = product.checked_mul(size).filter(|&it| it <= MOST_NUMBERS)?;
    }
    Some(if is_empty { 0 } else { product })
}

pub enum Numbers {
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    Bools(Vec<bool>),
}

/// Where a tensor's bytes are, if they are in another file.
struct Elsewhere {
    path: PathBuf,
    offset: u64,
    length: u64,
}

impl Tensor {
    fn error(&self, problem: impl std::fmt::Display) -> Error {
        let name = self.name.escape_debug();
        Culprit::Model.error(format_args!("its tensor `{name}` {problem}"))
    }

    fn volume(&self) -> Result<usize> {
        let absurd = || self.error(format_args!("claims the absurd shape {:?}", self.dims));
        volume(self.dims.iter().copied()).ok_or_else(absurd)
    }

    fn elsewhere(&self, folder: &Path) -> Result<Elsewhere> {
        let entry = |key: &str| self.external.iter().find(|it| it.key == key).map(|it| &it.value);
        let number = |key: &str| {
            let parsed = entry(key).map(|text| text.parse::<u64>()).transpose();
            parsed.map_err(|_| self.error(format_args!("has an external {key} that is no number")))
        };
        let name = Path::new(entry("location").map_or("", |it| it));
        if !name.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir)) {
            return Err(self.error(format_args!("is in {name:?}, outside the model's folder")));
        }
        let path = folder.join(name);
        let size = path.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        let size = size.ok_or_else(|| {
            self.error(format_args!("is in {}, which is missing; copy it too", path.display()))
        })?;
        let offset = number("offset")?.unwrap_or(0);
        let length = number("length")?.unwrap_or(size.saturating_sub(offset));
        if offset.checked_add(length).is_none_or(|end| end > size) {
            return Err(self.error(format_args!("lies past the end of {}", path.display())));
        }
        Ok(Elsewhere { path, offset, length })
    }

    /// Checks that it holds as many numbers as it claims. Returns the other file that has them, if any.
    pub fn check(&self, folder: &Path) -> Result<Option<PathBuf>> {
        let claimed = self.volume()?;
        let elsewhere = self.is_external.then(|| self.elsewhere(folder)).transpose()?;
        if let Some(element) = Element::from_code(self.element.into()) {
            let listed = match element {
                Element::F32 => self.floats.len(),
                Element::F64 => self.doubles.len(),
                Element::I64 => self.int64s.len(),
                Element::I32 | Element::Bool => self.int32s.len(),
            };
            let bytes = match &elsewhere {
                Some(it) => it.length as usize,
                None if self.raw.is_empty() => listed * element.bytes(),
                None => self.raw.len(),
            };
            if bytes != claimed * element.bytes() {
                let (dims, found) = (&self.dims, bytes as f64 / element.bytes() as f64);
                return Err(
                    self.error(format_args!("claims the shape {dims:?}, but has {found} numbers"))
                );
            }
        }
        Ok(elsewhere.map(|it| it.path))
    }

    fn bytes(&self, folder: &Path) -> Result<Bytes> {
        if !self.is_external {
            return Ok(self.raw.clone());
        }
        let Elsewhere { path, offset, length } = self.elsewhere(folder)?;
        let mut bytes = vec![0; length as usize];
        let read = File::open(&path).and_then(|mut file| {
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut bytes)
        });
        read.map_err(|error| self.error(format_args!("is in {}: {error}", path.display())))?;
        Ok(bytes.into())
    }

    /// The numbers of a tensor that is [checked](Self::check). `None` if kernels lack their type.
    pub fn numbers(&self, folder: &Path) -> Result<Option<Numbers>> {
        fn decode<const N: usize, T: Copy>(
            raw: &[u8],
            from: fn([u8; N]) -> T,
            listed: &[T],
        ) -> Vec<T> {
            match raw.is_empty() {
                true => listed.to_vec(),
                false => raw.as_chunks().0.iter().copied().map(from).collect(),
            }
        }
        let element = Element::from_code(self.element.into());
        let Some(element) = element.filter(|&it| it != Element::F64) else { return Ok(None) };
        let raw = &self.bytes(folder)?;
        Ok(Some(match element {
            Element::I64 => Numbers::Ints(decode(raw, i64::from_le_bytes, &self.int64s)),
            Element::I32 => {
                let numbers = decode(raw, i32::from_le_bytes, &self.int32s);
                Numbers::Ints(numbers.into_iter().map(i64::from).collect())
            }
            Element::Bool => {
                let numbers = decode(raw, |[byte]| byte.into(), &self.int32s);
                Numbers::Bools(numbers.into_iter().map(|it| it != 0).collect())
            }
            _ => Numbers::Floats(decode(raw, f32::from_le_bytes, &self.floats)),
        }))
    }
}
