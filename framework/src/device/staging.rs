//! One pinned region for the many small copies of a download, such as a table's columns.

use std::sync::Arc;

use super::stream_pool::OwnedRegion;
use crate::backend::ALIGNMENT;
use crate::error::Result;

/// A larger copy costs far more than a region of its own.
const LARGEST_PIECE: u64 = 64 << 10;

pub(super) struct Staging {
    /// The bytes that the pieces are expected to take.
    expected: u64,
    /// Made for the first piece.
    region: Option<Arc<OwnedRegion>>,
    /// Those of all pieces so far, also the ones that found no room.
    pub asked: u64,
}

impl Staging {
    pub fn new(expected: u64) -> Self {
        Self { expected, region: None, asked: 0 }
    }

    /// The region and the address of `bytes` that no other piece has, aligned like a region.
    pub fn piece(
        &mut self,
        bytes: u64,
        pin: impl Fn(u64) -> Result<Arc<OwnedRegion>>,
    ) -> Result<Option<(Arc<OwnedRegion>, u64)>> {
        if bytes > LARGEST_PIECE {
            return Ok(None);
        }
        let start = self.asked;
        self.asked += bytes.next_multiple_of(ALIGNMENT);
        if self.region.is_none() && self.asked <= self.expected {
            self.region = Some(pin(self.expected)?);
        }
        let region = self.region.as_ref().filter(|it| self.asked <= it.region.bytes);
        Ok(region.map(|it| (it.clone(), it.region.address + start)))
    }
}
