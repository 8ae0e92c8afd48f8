//! How a TTree stores one number.

use std::f64::consts::PI;

use super::streamers::Member;
use crate::cursor::Number;
use crate::{Kind, Values};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Encoding {
    /// Big-endian.
    Plain(Kind),
    /// A TObject's `fBits`: a `u32`, and two more bytes if the object is referenced.
    Bits,
    /// A `Double32_t` as an `f32`.
    Narrowed,
    /// A `u32` that counts steps from the start of a range.
    Scaled { kind: Kind, least: f64, step: f64 },
    /// A byte of exponent, and two with the sign and `bits` of mantissa.
    Truncated { kind: Kind, bits: u32 },
}

impl Encoding {
    /// For one of ROOT's codes of types. `title` may give the range of a packed float.
    pub fn of_code(code: i32, title: &str) -> Option<Self> {
        Some(Self::Plain(match code {
            1 | 10 => Kind::I8,
            2 => Kind::I16,
            3 | 6 => Kind::I32,
            4 | 16 => Kind::I64,
            5 => Kind::F32,
            8 => Kind::F64,
            9 => return Self::packed(Kind::F64, title),
            11 => Kind::U8,
            12 => Kind::U16,
            13 => Kind::U32,
            14 | 17 => Kind::U64,
            15 => return Some(Self::Bits),
            18 => Kind::Bool,
            19 => return Self::packed(Kind::F32, title),
            _ => return None,
        }))
    }

    /// For a member whose numbers have `code`. Two of the codes stand for two types each.
    pub fn of_member(code: i32, member: &Member) -> Option<Self> {
        match (code, Self::of_name(member.type_name.trim_end_matches('*'))) {
            (6, named @ Some(Self::Plain(Kind::U32)))
            | (11, named @ Some(Self::Plain(Kind::Bool))) => named,
            _ => Self::of_code(code, &member.title),
        }
    }

    /// For a type's name in C++.
    pub fn of_name(name: &str) -> Option<Self> {
        Some(Self::Plain(match name.strip_prefix("std::").unwrap_or(name) {
            "bool" | "Bool_t" => Kind::Bool,
            "char" | "signed char" | "Char_t" | "int8_t" => Kind::I8,
            "short" | "Short_t" | "int16_t" => Kind::I16,
            "int" | "Int_t" | "int32_t" => Kind::I32,
            "long" | "long long" | "Long_t" | "Long64_t" | "int64_t" => Kind::I64,
            "unsigned char" | "UChar_t" | "uint8_t" => Kind::U8,
            "unsigned short" | "UShort_t" | "uint16_t" => Kind::U16,
            "unsigned int" | "unsigned" | "UInt_t" | "uint32_t" => Kind::U32,
            "unsigned long" | "unsigned long long" | "ULong_t" | "ULong64_t" | "uint64_t" => {
                Kind::U64
            }
            "float" | "Float_t" => Kind::F32,
            "double" | "Double_t" => Kind::F64,
            "Float16_t" => return Self::packed(Kind::F32, ""),
            "Double32_t" => return Self::packed(Kind::F64, ""),
            _ => return None,
        }))
    }

    /// For the class of a leaf.
    pub fn of_leaf(class: &str, is_unsigned: bool, title: &str) -> Option<Self> {
        let either = |signed, unsigned| if is_unsigned { unsigned } else { signed };
        Some(Self::Plain(match class {
            "TLeafO" => Kind::Bool,
            "TLeafB" => either(Kind::I8, Kind::U8),
            "TLeafS" => either(Kind::I16, Kind::U16),
            "TLeafI" => either(Kind::I32, Kind::U32),
            "TLeafL" | "TLeafG" => either(Kind::I64, Kind::U64),
            "TLeafF" => Kind::F32,
            "TLeafD" => Kind::F64,
            "TLeafF16" => return Self::packed(Kind::F32, title),
            "TLeafD32" => return Self::packed(Kind::F64, title),
            _ => return None,
        }))
    }

    /// A `Float16_t` or a `Double32_t`, whose title may have `[least, greatest]` or
    /// `[least, greatest, bits]`. `None` if those make no sense.
    fn packed(kind: Kind, title: &str) -> Option<Self> {
        // ROOT looks no further than the second pair of brackets.
        let range = brackets(title).take(2).find(|inside| inside.contains(','));
        let mut parts = range.unwrap_or("0,0").splitn(3, ',');
        let (least, greatest) = (bound(parts.next()?)?, bound(parts.next()?)?);
        let bits = parts.next().map_or(Some(32), |bits| bits.trim().parse::<i32>().ok())?;
        let bits = if (2..32).contains(&bits) { bits as u32 } else { 32 };
        if least < greatest {
            let step = (greatest - least) / (1_u64 << bits) as f64;
            return Some(Self::Scaled { kind, least, step });
        }
        match (bits, kind) {
            (..15, _) => Some(Self::Truncated { kind, bits }),
            _ if least != 0.0 => None,
            (_, Kind::F32) => Some(Self::Truncated { kind, bits: 12 }),
            _ => Some(Self::Narrowed),
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Plain(kind) | Self::Scaled { kind, .. } | Self::Truncated { kind, .. } => kind,
            Self::Bits => Kind::U32,
            Self::Narrowed => Kind::F64,
        }
    }

    /// The bytes of a number in the file.
    pub fn size(self) -> usize {
        match self {
            Self::Plain(kind) => kind.size(),
            Self::Bits | Self::Narrowed | Self::Scaled { .. } => 4,
            Self::Truncated { .. } => 3,
        }
    }

    /// `bytes` has whole numbers, with nothing between them.
    pub fn decode(self, bytes: &[u8]) -> Values {
        match self {
            Self::Plain(Kind::Bool) => each(bytes, |byte: u8| byte != 0),
            Self::Plain(Kind::U8) => plain::<u8>(bytes),
            Self::Plain(Kind::U16) => plain::<u16>(bytes),
            Self::Plain(Kind::U32) | Self::Bits => plain::<u32>(bytes),
            Self::Plain(Kind::U64) => plain::<u64>(bytes),
            Self::Plain(Kind::I8) => plain::<i8>(bytes),
            Self::Plain(Kind::I16) => plain::<i16>(bytes),
            Self::Plain(Kind::I32) => plain::<i32>(bytes),
            Self::Plain(Kind::I64) => plain::<i64>(bytes),
            Self::Plain(Kind::F32) => plain::<f32>(bytes),
            Self::Plain(Kind::F64) => plain::<f64>(bytes),
            Self::Narrowed => each(bytes, |value: f32| f64::from(value)),
            // Rounded as uproot does. ROOT's result may differ in the last digits.
            Self::Scaled { kind: Kind::F32, least, step } => {
                each(bytes, |steps: u32| steps as f32 * step as f32 + least as f32)
            }
            Self::Scaled { least, step, .. } => {
                each(bytes, |steps: u32| f64::from(steps) * step + least)
            }
            Self::Truncated { kind, bits } => {
                let values = bytes.as_chunks().0.iter().map(|&three| truncated(three, bits));
                match kind {
                    Kind::F32 => Values::F32(values.collect()),
                    _ => Values::F64(values.map(f64::from).collect()),
                }
            }
        }
    }
}

fn plain<T: Number>(bytes: &[u8]) -> Values
where
    Values: From<Vec<T>>,
{
    each(bytes, |value: T| value)
}

fn each<S: Number, T>(bytes: &[u8], convert: impl Fn(S) -> T) -> Values
where
    Values: From<Vec<T>>,
{
    let values: Vec<T> =
        bytes.chunks_exact(size_of::<S>()).map(|bytes| convert(S::from_big(bytes))).collect();
    values.into()
}

fn truncated([exponent, high, low]: [u8; 3], bits: u32) -> f32 {
    let (stored, sign) = (u32::from(u16::from_be_bytes([high, low])), 1 << (bits + 1));
    let magnitude =
        f32::from_bits(u32::from(exponent) << 23 | (stored & (sign - 1)) << (23 - bits));
    if stored & sign == 0 { magnitude } else { -magnitude }
}

/// What stands in each pair of square brackets.
pub(super) fn brackets(text: &str) -> impl Iterator<Item = &str> {
    text.split('[').skip(1).filter_map(|rest| Some(rest.split_once(']')?.0))
}

/// An end of a range, as ROOT understands it: any other text with `pi` in it means π.
fn bound(text: &str) -> Option<f64> {
    let text = text.to_ascii_lowercase().replace(' ', "");
    let multiples =
        [("2pi", 2.0), ("2*pi", 2.0), ("twopi", 2.0), ("pi/2", 0.5), ("pi/4", 0.25), ("pi", 1.0)];
    match multiples.iter().find(|(name, _)| text.contains(name)) {
        Some((_, multiple)) => Some(if text.contains('-') { -PI } else { PI } * multiple),
        None => text.trim_end_matches('f').parse().ok().filter(|bound: &f64| bound.is_finite()),
    }
}
