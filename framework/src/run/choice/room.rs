//! How many streams the host and the devices have memory for.

use std::time::Duration;

use crate::device::Memory;
use crate::host;
use crate::run::device::Devices;

/// Events may take one part in so many of the memory that was free, so that they can grow suddenly.
const EVENT_PARTS: u64 = 4;
/// Asking about the host's memory takes too long to do at every look.
const HOST_INTERVAL: Duration = Duration::from_millis(5);

/// How many streams fit where so many `streams` have `taken` so much of what was free at first.
fn fitting(streams: usize, taken: u64, (free_at_first, free): (u64, u64)) -> usize {
    let share = (free_at_first / EVENT_PARTS).saturating_sub(taken).min(free / EVENT_PARTS);
    streams.saturating_add((share / taken.div_ceil(streams as u64).max(1)) as usize)
}

struct OnDevice<'a> {
    memory: &'a Memory,
    in_use_at_first: u64,
    /// `None` until the device can tell.
    free_at_first: Option<u64>,
}

impl<'a> OnDevice<'a> {
    fn new(memory: &'a Memory) -> Self {
        Self { memory, in_use_at_first: memory.device.in_use(), free_at_first: memory.free_bytes() }
    }

    fn in_pool(&self) -> u64 {
        self.memory.device.in_use().saturating_sub(self.in_use_at_first)
    }

    fn most_streams(&mut self, streams: usize) -> usize {
        let (Some(free), in_pool) = (self.memory.free_bytes(), self.in_pool()) else {
            return usize::MAX;
        };
        let free_at_first = *self.free_at_first.get_or_insert(free + in_pool);
        // A library's memory is in no pool.
        fitting(streams, in_pool.max(free_at_first.saturating_sub(free)), (free_at_first, free))
    }

    fn is_half_full(&self) -> bool {
        self.free_at_first.is_some_and(|free| self.in_pool() > free / 2)
    }
}

pub(super) struct Room<'a> {
    host_free_at_first: u64,
    host_taken_at_first: u64,
    host_looked_at: Duration,
    devices: Vec<OnDevice<'a>>,
}

impl<'a> Room<'a> {
    /// Comes before the first event.
    pub fn new(devices: &'a Devices) -> Self {
        Self {
            host_free_at_first: host::available_bytes(),
            host_taken_at_first: host::taken_bytes(),
            host_looked_at: Duration::ZERO,
            devices: devices.memories().map(OnDevice::new).collect(),
        }
    }

    /// How many streams there is room for, going by the `streams` that work now.
    pub fn most_streams(&mut self, streams: usize) -> usize {
        let taken = host::taken_bytes().saturating_sub(self.host_taken_at_first);
        let on_host = fitting(streams, taken, (self.host_free_at_first, host::available_bytes()));
        let on_devices = self.devices.iter_mut().map(|device| device.most_streams(streams));
        on_devices.fold(on_host, usize::min)
    }

    /// Whether half of some memory has gone since the first event.
    pub fn is_short(&mut self, now: Duration) -> bool {
        let mut is_short = self.devices.iter().any(OnDevice::is_half_full);
        if now - self.host_looked_at >= HOST_INTERVAL {
            self.host_looked_at = now;
            is_short |= host::available_bytes() < self.host_free_at_first / 2;
        }
        is_short
    }
}
