//! The numbers that the RNTuple format fixes, for the reader and the writer.

/// The class of the key that holds an anchor.
pub const ANCHOR_CLASS: &str = "ROOT::RNTuple";
/// The only epoch there is. Within it, feature flags say what a reader must know.
pub const EPOCH: u16 = 1;
/// The bytes of an XXH3 checksum, which follows an anchor, an envelope's payload, or a page.
pub const CHECKSUM_BYTES: usize = 8;

/// What an envelope holds, in the low 16 bits of its first word. The other 48 are its length.
pub mod envelope {
    pub const HEADER: u16 = 1;
    pub const FOOTER: u16 = 2;
    pub const PAGE_LIST: u16 = 3;
}

/// A field's structural role.
pub mod role {
    /// A number or a string, or a wrapper around one field: an array, an enum or an atomic.
    pub const PLAIN: u16 = 0;
    pub const COLLECTION: u16 = 1;
    pub const RECORD: u16 = 2;
}

/// The flags of a field. What the others add to its record comes last, and is not needed.
pub mod field_flag {
    /// A fixed array, with its length.
    pub const REPEATED: u16 = 1;
}

/// Each flag adds values to the end of a column's record, in this order.
pub mod column_flag {
    /// The column was added late. The elements before its first are zeros.
    pub const DEFERRED: u16 = 1;
    /// With the least and the greatest value.
    pub const RANGE: u16 = 2;
}

/// What a column's elements are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Bit,
    Byte,
    Char,
    Signed,
    Unsigned,
    /// An IEEE float of 16, 32 or 64 bits.
    Real,
    /// Where a list ends among its cluster's elements.
    Index,
    /// Which alternative a variant holds.
    Switch,
    /// The high bits of an `f32`.
    Truncated,
    /// A step between the ends of the column's range.
    Quantized,
}

/// How a column's pages are encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnType {
    pub element: Element,
    /// Of each element.
    pub bits: u16,
    /// A page has all first bytes, then all second bytes, and so on. Before that, signed integers
    /// are put in zigzag order, and an index becomes its distance from the last one in the page.
    pub is_split: bool,
}

/// Each type's element, least and most bits, and whether it is split. Its position is its code.
const COLUMN_TYPES: [(Element, u16, u16, bool); 30] = {
    use Element::*;
    [
        (Bit, 1, 1, false),
        (Byte, 8, 8, false),
        (Char, 8, 8, false),
        (Signed, 8, 8, false),
        (Unsigned, 8, 8, false),
        (Signed, 16, 16, false),
        (Unsigned, 16, 16, false),
        (Signed, 32, 32, false),
        (Unsigned, 32, 32, false),
        (Signed, 64, 64, false),
        (Unsigned, 64, 64, false),
        (Real, 16, 16, false),
        (Real, 32, 32, false),
        (Real, 64, 64, false),
        (Index, 32, 32, false),
        (Index, 64, 64, false),
        (Switch, 96, 96, false),
        (Signed, 16, 16, true),
        (Unsigned, 16, 16, true),
        (Signed, 32, 32, true),
        (Unsigned, 32, 32, true),
        (Signed, 64, 64, true),
        (Unsigned, 64, 64, true),
        (Real, 16, 16, true),
        (Real, 32, 32, true),
        (Real, 64, 64, true),
        (Index, 32, 32, true),
        (Index, 64, 64, true),
        (Truncated, 10, 31, false),
        (Quantized, 1, 32, false),
    ]
};

impl ColumnType {
    /// `None` for a type of a later format, or for bits that the type cannot have.
    pub fn from_code(code: u16, bits: u16) -> Option<Self> {
        let &(element, least, most, is_split) = COLUMN_TYPES.get(usize::from(code))?;
        (least..=most).contains(&bits).then_some(Self { element, bits, is_split })
    }

    /// `None` if the format has no such type, as for split bytes.
    pub fn code(self) -> Option<u16> {
        (0..COLUMN_TYPES.len() as u16).find(|&code| Self::from_code(code, self.bits) == Some(self))
    }

    /// The bytes of a page of `elements`, before compression.
    pub fn page_bytes(self, elements: u32) -> u64 {
        (u64::from(elements) * u64::from(self.bits)).div_ceil(8)
    }
}
