//! One entry, on its way into a cluster.

const _: () = assert!(cfg!(target_endian = "little"), "callers pass their numbers as they are");

/// The values of all fields, one after the other, so that it takes two allocations however many
/// there are.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Entry {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Entry {
    /// With room for so many calls of [`push`](Self::push), and so many bytes in all.
    pub fn with_capacity(pushes: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(pushes) }
    }

    /// Adds the next field's values, little-endian, with a byte for each boolean. A list of lists
    /// takes two calls: first where each inner list ends among the values, as `u32`, then the values.
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len());
    }

    /// About how much memory it needs. Equal entries give the same, however they were made.
    pub fn size(&self) -> usize {
        const ALLOCATIONS: usize = 2 * 16;
        size_of::<Self>() + ALLOCATIONS + self.bytes.len() + size_of_val(&self.ends[..])
    }

    pub(super) fn pushes(&self) -> usize {
        self.ends.len()
    }

    /// What was pushed in one call. Panics if there were fewer.
    pub fn cell(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }
}
