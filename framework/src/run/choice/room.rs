//! How many streams the host and the devices have memory for.

use std::time::Duration;

use super::surges::Surges;
use crate::device::Memory;
use crate::host;
use crate::run::event::Services;

/// Events may take one part in so many of the memory that was free, so that they can grow suddenly.
const EVENT_PARTS: u64 = 4;
/// Asking about the host's memory takes too long to do at every look.
const HOST_INTERVAL: Duration = Duration::from_millis(5);
/// Events can grow, so what is known of how many fit at once is forgotten after this long.
const TRUSTED_FOR: Duration = Duration::from_millis(50);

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
    services: &'a Services,
    host_free_at_first: u64,
    host_taken_at_first: u64,
    surges: Surges,
    next_host_look: Duration,
    next_watch: Duration,
    devices: Vec<OnDevice<'a>>,
}

impl<'a> Room<'a> {
    /// Comes before the first event.
    pub fn new(services: &'a Services) -> Self {
        let host_free_at_first = host::available_bytes();
        Self {
            services,
            host_free_at_first,
            host_taken_at_first: host::taken().now,
            surges: Surges::new(host_free_at_first / EVENT_PARTS),
            next_host_look: Duration::ZERO,
            next_watch: Duration::ZERO,
            devices: services.devices.memories().map(OnDevice::new).collect(),
        }
    }

    /// How many streams there is room for, going by the `streams` that have just been measured.
    pub fn most_streams(&mut self, streams: usize) -> usize {
        let taken = host::taken();
        let held = taken.now.saturating_sub(self.host_taken_at_first);
        let on_host = fitting(streams, held, (self.host_free_at_first, host::available_bytes()));
        let on_host = on_host.min(self.surges.most_streams(streams, &taken));
        let on_devices = self.devices.iter_mut().map(|device| device.most_streams(streams));
        on_devices.fold(on_host, usize::min)
    }

    /// Whether half of some memory has gone since the first event.
    pub fn is_short(&mut self, now: Duration) -> bool {
        let is_full = self.devices.iter().any(OnDevice::is_half_full);
        is_full || self.services.crowding.has_seen_shortage() || self.is_host_short(now)
    }

    fn is_host_short(&mut self, now: Duration) -> bool {
        if now < self.next_host_look {
            return false;
        }
        self.next_host_look = now + HOST_INTERVAL;
        let Services { observer, crowding, .. } = self.services;
        let (half, busy) = (self.host_free_at_first / 2, observer.statistics.busy_streams());
        let is_short = host::available_bytes() < half;
        if !is_short && now >= self.next_watch {
            self.next_watch = now + TRUSTED_FOR;
            // The busy streams hold no more than this, and nor does any one event so far.
            let peak = host::taken().most.saturating_sub(self.host_taken_at_first);
            crowding.watch(half, busy, (half / peak.max(1)) as usize);
        }
        is_short
    }
}
