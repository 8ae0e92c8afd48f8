//! Objects as ROOT's streamers write them, with big-endian numbers.

use crate::ntuple::format::{ANCHOR_CLASS, EPOCH};

/// Marks a word that counts the bytes after it.
const BYTE_COUNT: u32 = 0x4000_0000;
/// Comes before the name of an object's class.
const NEW_CLASS: u32 = u32::MAX;

const ANCHOR_VERSION: u16 = 2;
/// What ROOT computes from the names and types of the members below.
const ANCHOR_CLASS_CHECKSUM: u32 = 686_174_956;
const ANCHOR_SHORTS: [&str; 4] =
    ["fVersionEpoch", "fVersionMajor", "fVersionMinor", "fVersionPatch"];
const ANCHOR_LONGS: [&str; 7] = [
    "fSeekHeader",
    "fNBytesHeader",
    "fLenHeader",
    "fSeekFooter",
    "fNBytesFooter",
    "fLenFooter",
    "fMaxKeySize",
];

#[derive(Default)]
pub(super) struct Streamed(pub Vec<u8>);

impl Streamed {
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn u16(&mut self, number: u16) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    pub fn u32(&mut self, number: u32) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    pub fn u64(&mut self, number: u64) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    /// A place in the file, of 64 bits or of 32.
    pub fn seek(&mut self, place: u64, is_wide: bool) -> &mut Self {
        if is_wide { self.u64(place) } else { self.u32(place as u32) }
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        match u8::try_from(text.len()) {
            Ok(short @ ..=254) => self.bytes(&[short]),
            _ => self.bytes(&[255]).u32(text.len() as u32),
        };
        self.bytes(text.as_bytes())
    }

    fn counted(&mut self, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.u32(0).0.len();
        let count = (fill(self).0.len() - start) as u32;
        self.0[start - 4..start].copy_from_slice(&(BYTE_COUNT | count).to_be_bytes());
        self
    }

    fn object(&mut self, version: u16, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.counted(|it| fill(it.u16(version)))
    }

    /// An object behind a pointer, which says its class.
    fn pointer(
        &mut self,
        (class, version): (&str, u16),
        fill: impl FnOnce(&mut Self) -> &mut Self,
    ) -> &mut Self {
        self.counted(|it| {
            it.u32(NEW_CLASS).bytes(class.as_bytes()).bytes(&[0]).object(version, fill)
        })
    }

    /// TObject's version, identifier and flags.
    fn tobject(&mut self) -> &mut Self {
        self.u16(1).u32(0).u32(0)
    }

    fn tnamed(&mut self, name: &str) -> &mut Self {
        self.object(1, |it| it.tobject().string(name).string(""))
    }

    /// Describes a member that is one number.
    fn member(&mut self, name: &str, (code, size, type_name): (u32, u32, &str)) -> &mut Self {
        const NO_ARRAY: [u8; 7 * 4] = [0; 7 * 4];
        self.pointer(("TStreamerBasicType", 2), |it| {
            it.object(4, |it| {
                it.tnamed(name).u32(code).u32(size).bytes(&NO_ARRAY).string(type_name)
            })
        })
    }
}

/// A TObjString.
pub(super) fn text(text: &str) -> Vec<u8> {
    std::mem::take(&mut Streamed::default().object(1, |it| it.tobject().string(text)).0)
}

/// An RNTuple's anchor, of format 1.0.0.0.
pub(super) fn anchor(longs: [u64; ANCHOR_LONGS.len()]) -> Vec<u8> {
    let (mut members, mut anchor) = (Streamed::default(), Streamed::default());
    longs.into_iter().fold(members.u16(EPOCH).u16(0).u16(0).u16(0), Streamed::u64);
    anchor.object(ANCHOR_VERSION, |it| it.bytes(&members.0)).u64(super::checksum(&members.0));
    anchor.0
}

/// The list that describes the anchor's class, by which a later ROOT reads this version of it.
pub(super) fn streamer_list() -> Vec<u8> {
    fn members(array: &mut Streamed) -> &mut Streamed {
        let shorts = ANCHOR_SHORTS.map(|name| (name, (12, 2, "unsigned short")));
        let longs = ANCHOR_LONGS.map(|name| (name, (14, 8, "unsigned long")));
        array.tobject().string("").u32((shorts.len() + longs.len()) as u32).u32(0);
        shorts.into_iter().chain(longs).fold(array, |it, (name, kind)| it.member(name, kind))
    }
    let mut list = Streamed::default();
    list.object(5, |it| {
        it.tobject().string("").u32(1).pointer(("TStreamerInfo", 9), |it| {
            it.tnamed(ANCHOR_CLASS).u32(ANCHOR_CLASS_CHECKSUM).u32(ANCHOR_VERSION.into());
            it.pointer(("TObjArray", 3), members)
        });
        // Each item of a list has an option.
        it.string("")
    });
    list.0
}
