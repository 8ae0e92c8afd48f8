//! Compiled kernels, in a plain form and in a form wrapped for replay. Only beamfence uses this.
//!
//! The wrapped entry of a kernel takes `(const char* rows, unsigned stride)`, and reads the row at
//! `rows + blockIdx.y * stride`, which must be aligned to 16 bytes and must not change while the
//! kernel runs. A row is `u32 gx, gy, gz, unused`, then the arguments, laid out as in a C struct.
//! `blockIdx.x` is the flattened block; those at or past `gx * gy * gz`, which must fit 32 bits, exit.

mod bytes;
mod safety;
mod signature;
mod wrap;

pub use signature::HEADER as SIGNATURE_HEADER;
pub use wrap::{Compiled, Compiler, build};

/// The kernels of one source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    /// A cubin or fatbin with the kernels as they were written.
    pub plain: Vec<u8>,
    /// Cubins or fatbins with the wrapped entries, indexed by [`Replay::module`].
    pub wrapped: Vec<Vec<u8>>,
    /// In the order in which they were asked for.
    pub kernels: Vec<KernelInfo>,
}

/// One kernel of an [`Image`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelInfo {
    /// The C++ name, as it was asked for.
    pub name: String,
    /// The name in [`Image::plain`].
    pub symbol: String,
    pub params: Vec<ParamInfo>,
    /// It has a grid-wide barrier, which traps unless the launch is cooperative.
    pub cooperative: bool,
    /// The wrapped entry, or why there cannot be one.
    pub replay: Result<Replay, String>,
}

/// Where a kernel's wrapped entry is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replay {
    pub module: usize,
    pub symbol: String,
}

/// One parameter of a kernel. Sizes are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParamInfo {
    pub class: Class,
    pub size: u32,
    pub align: u32,
    /// 0 for a pointer to `void` or to an incomplete type, and for what is no pointer.
    pub pointee_size: u32,
    /// `Float` or `Integer` for a pointer to such numbers of 4 or 8 bytes, which size alone does not
    /// tell apart. Otherwise `Other`.
    pub pointee: Class,
}

/// What kind of type a parameter has. signature.cuh has the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    ConstPointer,
    Pointer,
    Float,
    /// Enumerations too.
    Integer,
    Bool,
    Other,
}

impl ParamInfo {
    /// From an entry of signature.cuh.
    pub fn from_words([class, size, align, pointee_size]: [u32; 4]) -> Option<Self> {
        use Class::*;
        let named = |code| [ConstPointer, Pointer, Float, Integer, Bool, Other].get(code as usize);
        let pointee =
            named(class >> 8).filter(|it| matches!(it, Float | Integer)).unwrap_or(&Other);
        let (class, pointee) = (*named(class & 0xff)?, *pointee);
        align.is_power_of_two().then_some(Self { class, size, align, pointee_size, pointee })
    }

    /// What [`from_words`](Self::from_words) takes.
    pub fn to_words(self) -> [u32; 4] {
        [self.class as u32 | (self.pointee as u32) << 8, self.size, self.align, self.pointee_size]
    }
}

/// Changes whenever the same source could give another image, so that caches can be keyed by it.
pub fn generator_id() -> u64 {
    let texts = [
        include_str!("bytes.rs"),
        include_str!("../ptx/launch.rs"),
        include_str!("../ptx/mod.rs"),
        include_str!("../ptx/parse.rs"),
        include_str!("../ptx/tokens.rs"),
        include_str!("replay.cuh"),
        include_str!("safety.rs"),
        include_str!("signature.cuh"),
        include_str!("signature.rs"),
        include_str!("wrap.rs"),
    ];
    texts.iter().fold(0, |id, text| id.rotate_left(7) ^ bytes::checksum(text.as_bytes()))
}
