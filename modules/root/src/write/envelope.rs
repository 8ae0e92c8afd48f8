//! RNTuple's envelopes and frames, with little-endian numbers.

use super::checksum;

#[derive(Default)]
pub(super) struct Frames(pub Vec<u8>);

impl Frames {
    /// An envelope of this type, and its checksum, with which it ends.
    pub fn envelope(kind: u16, fill: impl FnOnce(&mut Self) -> &mut Self) -> (Vec<u8>, u64) {
        let mut frames = Self::default();
        let length = fill(frames.u64(0)).0.len() as u64 + 8;
        frames.0[..8].copy_from_slice(&(length << 16 | u64::from(kind)).to_le_bytes());
        let checksum = checksum(&frames.0);
        frames.u64(checksum);
        (frames.0, checksum)
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn u16(&mut self, number: u16) -> &mut Self {
        self.bytes(&number.to_le_bytes())
    }

    pub fn u32(&mut self, number: u32) -> &mut Self {
        self.bytes(&number.to_le_bytes())
    }

    pub fn u64(&mut self, number: u64) -> &mut Self {
        self.bytes(&number.to_le_bytes())
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        self.u32(text.len() as u32).bytes(text.as_bytes())
    }

    pub fn record(&mut self, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.frame(1, fill)
    }

    /// `fill` adds all the `items`.
    pub fn list(&mut self, items: usize, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        self.frame(-1, |it| fill(it.u32(items as u32)))
    }

    pub fn empty_list(&mut self) -> &mut Self {
        self.list(0, |it| it)
    }

    /// A list with a record for each item.
    pub fn records<T>(
        &mut self,
        items: &[T],
        fill: impl for<'f> Fn(&'f mut Self, &T) -> &'f mut Self,
    ) -> &mut Self {
        self.list(items.len(), |list| {
            items.iter().fold(list, |list, item| list.record(|it| fill(it, item)))
        })
    }

    /// The sign of its size tells a record from a list.
    fn frame(&mut self, sign: i64, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.0.len();
        let size = (fill(self.u64(0)).0.len() - start) as i64;
        self.0[start..start + 8].copy_from_slice(&(sign * size).to_le_bytes());
        self
    }
}
