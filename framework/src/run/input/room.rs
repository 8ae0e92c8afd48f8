//! Whether the events of a replay will fit in memory.

use bytesize::ByteSize;

use crate::error::Result;
use crate::host;
use crate::run::observe::peak_resident_bytes;

/// Less growth than this may be the allocator's or another thread's, and says nothing of events.
const TELLING_BYTES: u64 = 128 << 20;

/// How much memory the process has taken since this was made.
pub(super) struct Growth {
    start: u64,
}

impl Growth {
    pub fn from_now() -> Self {
        Self { start: peak_resident_bytes() }
    }

    /// Refuses `total` events if the `loaded` that caused this growth show that they cannot fit.
    pub fn check(&self, loaded: u64, total: u64) -> Result {
        let bytes = peak_resident_bytes().saturating_sub(self.start);
        let needed = (bytes / loaded).saturating_mul(total);
        crate::ensure!(
            bytes < TELLING_BYTES || needed <= host::most_bytes(),
            "{total} events would take about {}, and this process can have {}; lower `source.replay_events`",
            ByteSize(needed),
            ByteSize(host::most_bytes())
        );
        Ok(())
    }
}
