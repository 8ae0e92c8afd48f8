//! Pool memory that foreign code holds by its address alone, for as long as it likes.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::super::Memory;
use super::super::pool::Region;
use super::super::stream_pool::{OwnedRegion, StreamPool};

type Shard = CachePadded<Mutex<BTreeMap<u64, Loan>>>;

/// By address. It is the process's, since memory can come back in a destructor, which has no job.
static OPEN: [Shard; 256] = [const { CachePadded::new(Mutex::new(BTreeMap::new())) }; 256];

fn shard(address: u64) -> &'static Shard {
    &OPEN[foldhash::quality::FixedState::default().hash_one(address) as usize % OPEN.len()]
}

/// Dropping one leaks its memory.
pub(crate) struct Loan {
    pub(super) region: Region,
    pub(super) pool: Arc<StreamPool>,
}

impl Loan {
    pub(super) fn open(self) {
        shard(self.region.address).lock().insert(self.region.address, self);
    }

    /// The loan that begins at this address, if there is one.
    pub fn close(address: u64) -> Option<Self> {
        shard(address).lock().remove(&address)
    }

    pub(super) fn is_from(&self, memory: &Arc<Memory>) -> bool {
        Arc::ptr_eq(&self.pool.memory, memory)
    }

    pub(super) fn into_owned(self) -> OwnedRegion {
        OwnedRegion::adopt(self.pool, self.region)
    }

    /// # Safety
    /// No command that is recorded or in flight uses the memory.
    pub unsafe fn give_back(self) {
        drop(self.into_owned());
    }
}
