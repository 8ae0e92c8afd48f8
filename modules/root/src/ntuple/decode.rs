//! Turns the bytes of a page into numbers.

use std::array;
use std::ops::Range;

use super::format::{ColumnType, Element};
use crate::error::{Result, ensure};
use crate::{Kind, Values};

/// A decompressed page, with exactly the bytes that its elements take.
pub(super) struct Encoded {
    pub bytes: Vec<u8>,
    pub elements: usize,
    pub encoding: ColumnType,
    /// The least and the greatest value of a quantized column.
    pub range: [f64; 2],
}

/// `zeros` zeros, and then these elements of these pages, whose encodings suit `kind`.
pub(super) fn values<P: AsRef<Encoded>>(
    kind: Kind,
    zeros: usize,
    parts: &[(P, Range<usize>)],
) -> Result<Values> {
    macro_rules! gather {
        ($type:ty, $append:expr) => {{
            let mut values: Vec<$type> = Vec::new();
            values
                .try_reserve_exact(zeros + parts.iter().map(|(_, it)| it.len()).sum::<usize>())?;
            values.resize(zeros, Default::default());
            for (page, range) in parts {
                $append(page.as_ref(), range.clone(), &mut values);
            }
            Values::from(values)
        }};
    }
    macro_rules! unsigned {
        ($type:ty) => {
            gather!($type, |page, range, out| words(page, range, out, <$type>::from_le_bytes))
        };
    }
    macro_rules! signed {
        ($type:ty, $unsigned:ty) => {
            gather!($type, |page: &Encoded, range, out| match page.encoding.is_split {
                false => words(page, range, out, <$type>::from_le_bytes),
                true => words(page, range, out, |bytes| {
                    let zigzag = <$unsigned>::from_le_bytes(bytes);
                    (zigzag >> 1) as $type ^ -((zigzag & 1) as $type)
                }),
            })
        };
    }
    Ok(match kind {
        Kind::Bool => gather!(bool, booleans),
        Kind::U8 => unsigned!(u8),
        Kind::U16 => unsigned!(u16),
        Kind::U32 => unsigned!(u32),
        Kind::U64 => unsigned!(u64),
        Kind::I8 => signed!(i8, u8),
        Kind::I16 => signed!(i16, u16),
        Kind::I32 => signed!(i32, u32),
        Kind::I64 => signed!(i64, u64),
        Kind::F32 => gather!(f32, |page, range, out| reals(page, range, out, |wide| wide as f32)),
        Kind::F64 => gather!(f64, |page, range, out| reals(page, range, out, |wide| wide)),
    })
}

/// Where each list of an index's page ends among its cluster's items.
pub(super) fn ends(page: &Encoded) -> Result<Vec<u32>> {
    let (mut ends, all) = (Vec::new(), 0..page.elements);
    ends.try_reserve_exact(page.elements)?;
    // Has a high bit if any number does not fit.
    let mut seen = 0;
    if page.encoding.bits == 32 || page.encoding.is_split {
        // Split numbers have all their low halves first, as if they were of 32 bits.
        words(page, all, &mut ends, u32::from_le_bytes);
        let high = page.bytes[4 * page.elements..].iter().fold(0, |high, byte| high | byte);
        seen = u64::from(high) << 32;
    } else {
        words(page, all, &mut ends, |bytes| {
            seen |= u64::from_le_bytes(bytes);
            u64::from_le_bytes(bytes) as u32
        });
    }
    if page.encoding.is_split {
        let mut sum = 0;
        for end in &mut ends {
            sum += u64::from(*end);
            *end = sum as u32;
        }
        seen |= sum;
    }
    ensure!(seen >> 32 == 0, "its lists claim more than 2^32 items in one cluster");
    Ok(ends)
}

/// Appends elements of `N` whole bytes.
fn words<const N: usize, T>(
    page: &Encoded,
    range: Range<usize>,
    out: &mut Vec<T>,
    mut convert: impl FnMut([u8; N]) -> T,
) {
    if !page.encoding.is_split {
        return out.extend(page.bytes.as_chunks().0[range].iter().map(|bytes| convert(*bytes)));
    }
    // Blocks of a fixed size let the compiler drop the bounds checks, and use vector shuffles.
    const BLOCK: usize = 64;
    let planes: [&[u8]; N] =
        array::from_fn(|byte| &page.bytes[byte * page.elements..][range.clone()]);
    for block in 0..range.len() / BLOCK {
        let rows: [[u8; BLOCK]; N] = array::from_fn(|byte| planes[byte].as_chunks().0[block]);
        out.extend((0..BLOCK).map(|at| convert(array::from_fn(|byte| rows[byte][at]))));
    }
    let rest = range.len() / BLOCK * BLOCK..range.len();
    out.extend(rest.map(|at| convert(array::from_fn(|byte| planes[byte][at]))));
}

fn booleans(page: &Encoded, range: Range<usize>, out: &mut Vec<bool>) {
    let bit = |at: usize| page.bytes[at / 8] >> (at % 8) & 1 == 1;
    let start = range.start.next_multiple_of(8).min(range.end);
    let end = (range.end / 8 * 8).max(start);
    out.extend((range.start..start).map(bit));
    let whole = page.bytes[start / 8..end / 8].iter();
    out.extend(whole.flat_map(|byte| array::from_fn::<_, 8, _>(|at| byte >> at & 1 == 1)));
    out.extend((end..range.end).map(bit));
}

fn reals<T: From<f32>>(
    page: &Encoded,
    range: Range<usize>,
    out: &mut Vec<T>,
    from_wide: impl Fn(f64) -> T,
) {
    match (page.encoding.element, page.encoding.bits) {
        (Element::Truncated, bits) => {
            out.extend(packed(page, range).map(|high| f32::from_bits(high << (32 - bits)).into()));
        }
        (Element::Quantized, bits) => {
            let [least, most] = page.range;
            let step = (most - least) / ((1u64 << bits) - 1) as f64;
            out.extend(packed(page, range).map(|steps| from_wide(f64::from(steps) * step + least)));
        }
        (_, 16) => words(page, range, out, |bytes| from_half(u16::from_le_bytes(bytes)).into()),
        (_, 32) => words(page, range, out, |bytes| f32::from_le_bytes(bytes).into()),
        _ => words(page, range, out, |bytes| from_wide(f64::from_le_bytes(bytes))),
    }
}

/// Elements of up to 32 bits that follow each other with no gaps, from the lowest bit on.
fn packed(page: &Encoded, range: Range<usize>) -> impl Iterator<Item = u32> {
    let bits = usize::from(page.encoding.bits);
    range.map(move |at| {
        let rest = &page.bytes[at * bits / 8..];
        let word = rest.first_chunk().copied();
        let word =
            word.unwrap_or_else(|| array::from_fn(|byte| rest.get(byte).copied().unwrap_or(0)));
        (u64::from_le_bytes(word) >> (at * bits % 8) & ((1 << bits) - 1)) as u32
    })
}

fn from_half(half: u16) -> f32 {
    const EXPONENT: u32 = 0x1f << 23;
    let (sign, rest) = (u32::from(half >> 15) << 31, u32::from(half & 0x7fff) << 13);
    if rest & EXPONENT == EXPONENT {
        return f32::from_bits(sign | 0xff << 23 | rest);
    }
    // The exponents' biases differ by 112. Multiplying also gets subnormal numbers right.
    f32::from_bits(sign | rest) * f32::from_bits((127 + 112) << 23)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_floats_keep_their_special_values() {
        let halves = [0x3c00, 0xc100, 0x7bff, 0x0001, 0x8000, 0x7c00, 0xfc00];
        let floats = [1.0, -2.5, 65504.0, 0.5f32.powi(24), -0.0, f32::INFINITY, -f32::INFINITY];
        assert_eq!(halves.map(from_half).map(f32::to_bits), floats.map(f32::to_bits));
        assert!(from_half(0x7e00).is_nan());
    }
}
