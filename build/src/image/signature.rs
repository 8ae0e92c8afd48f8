//! A kernel's parameters, as the compiler sees them. signature.cuh puts them in a variable.

use super::ParamInfo;
use crate::ptx::Module;

/// Comes before the user's source.
pub const HEADER: &str = include_str!("signature.cuh");

pub(super) struct Signature {
    pub params: Vec<ParamInfo>,
    /// Whether that holds for every parameter.
    pub is_trivially_copyable: bool,
}

impl Signature {
    /// The line that describes the kernel `name`, as number `index` of its source.
    pub fn variable(index: usize, name: &str) -> String {
        format!(
            "extern \"C\" {{ __device__ \
             bf_signature::bf_describe<decltype(&{name})> bf_params_{index} = {{}}; }}"
        )
    }

    /// What the compiler made of that line.
    pub fn read(module: &Module, index: usize) -> Option<Self> {
        let bytes = module.bytes_of(&format!("bf_params_{index}"))?;
        let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |w, byte| w << 8 | u32::from(*byte));
        let words: Vec<u32> = bytes.chunks(4).map(word).collect();
        let (entries, &[is_trivially_copyable, _, _, _]) = words.split_last_chunk()?;
        let params = entries.chunks(4).map(|entry| ParamInfo::from_words(entry.try_into().ok()?));
        let params = params.collect::<Option<_>>()?;
        Some(Self { params, is_trivially_copyable: is_trivially_copyable != 0 })
    }
}
