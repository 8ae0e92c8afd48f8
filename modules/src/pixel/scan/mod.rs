//! Prefix sums, which turn "how many items each entry has" into "where they go".

pub mod twins;

use beamfence::device::{Accumulator, Atomic, Cuda, View};
use beamfence::prelude::*;
use beamfence::{Counter, Merged};

use super::within;

fn source() -> Cuda {
    cuda!("scan.cu", "../common.cuh")
}

fn one_block() -> Grid {
    Grid::new(1, 1024)
}

/// A scan whose length the host knows.
pub struct Scan(Kernel<(Out<u32>, u32)>);

impl Scan {
    pub fn new(setup: &mut Setup) -> Self {
        // SAFETY: `run` passes the aligned start of a buffer with room for the counts and their total.
        Self(unsafe { setup.kernel(source(), "scan", twins::scan) })
    }

    /// Replaces the first `n` counts by offsets, and puts their total after them.
    pub fn run(&self, queue: &mut Queue, offsets: &mut Buffer<u32>, n: usize) -> Result {
        queue.launch(&self.0, one_block(), (offsets.slice_mut(..=n), n as u32))
    }
}

type ScanWithin = Kernel<(Out<u32>, In<u32>, u32, Out<u32>, Atomic)>;

/// The scan for a list of limited length. The first items are kept, and the rest are counted on the
/// device, so that no event has to wait for the count.
pub struct BoundedScan {
    kernel: ScanWithin,
    capacity: u32,
    /// The items that found no room, and the events in which some did not.
    lost: Option<Accumulator>,
    counter: Counter,
    total: Merged<[u64; 2]>,
}

impl BoundedScan {
    /// For a list of `items`, whose capacity is the parameter `max_{items}`.
    pub fn new(items: &'static str, capacity: u32, setup: &mut Setup) -> Result<Self> {
        // The total is only for a warning, and the counter goes on from attempt to attempt.
        setup.can_resume();
        let label = setup.label().to_owned();
        let report = move |[lost, events]: [u64; 2]| {
            if lost > 0 {
                tracing::warn!(
                    "module `{label}` dropped {lost} {items} in {events} events for lack of room; \
                     raise its `max_{items}` above {capacity}"
                );
            }
            Ok(())
        };
        Ok(Self {
            // SAFETY: `run` passes the aligned start of a buffer; its caller vouches for the length.
            kernel: unsafe { setup.kernel(source(), "scan_within", twins::scan_within) },
            capacity: within(&format!("max_{items}"), capacity, 1..=1 << 26)?,
            lost: None,
            counter: setup.counter(&format!("dropped_{items}")),
            total: setup.per_job(report),
        })
    }

    pub fn begin_job(&mut self, hook: &mut Hook) -> Result {
        self.lost = Some(hook.accumulator(2)?);
        Ok(())
    }

    /// Like [`Scan::run`], with no offset above the capacity, and returns the list's length.
    /// `offsets` is longer than `n`, which is on the device.
    pub fn run(
        &mut self,
        queue: &mut Queue,
        offsets: &mut Buffer<u32>,
        n: View<u32>,
    ) -> Result<Rows> {
        let lost = self.lost.as_ref().expect("the job has begun");
        let mut kept = queue.alloc(1)?;
        queue.launch(&self.kernel, one_block(), (offsets, n, self.capacity, &mut kept, lost))?;
        Ok(Rows::on_device(kept, self.capacity as usize))
    }

    pub fn end_job(&mut self, hook: &mut Hook) -> Result {
        let lost = hook.totals(self.lost.as_ref().expect("the job has begun"))?;
        self.counter.add(lost[0]);
        hook.merge(&self.total, |total| *total = [total[0] + lost[0], total[1] + lost[1]])
    }
}
