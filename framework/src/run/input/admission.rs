//! Back-pressure: how many events may be read and not yet done with.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::run::device::Devices;

/// With outputs that need an order, at most this many events for each stream are read and not yet written.
const WINDOW_PER_STREAM: usize = 4;

pub(super) struct Admission {
    /// The events that are counted, by device.
    in_flight: Vec<usize>,
    window: Option<usize>,
    memory_limit: Option<u64>,
    /// The most device memory that one event has held.
    largest_event: Option<u64>,
    /// The streams that may not read now: for want of room, or because the source is not ready.
    pub stalled: VecDeque<u32>,
    devices: Arc<Devices>,
}

impl Admission {
    pub fn new(
        needs_order: bool,
        streams: usize,
        memory_limit: Option<u64>,
        devices: Arc<Devices>,
    ) -> Self {
        Self {
            in_flight: vec![0; devices.count()],
            window: needs_order.then_some(WINDOW_PER_STREAM * streams),
            memory_limit,
            largest_event: None,
            stalled: VecDeque::new(),
            devices,
        }
    }

    pub fn set_streams(&mut self, streams: usize) {
        self.window = self.window.map(|_| WINDOW_PER_STREAM * streams);
    }

    /// If not, only the events of the warm-up are counted.
    pub fn has_limits(&self) -> bool {
        self.window.is_some() || self.memory_limit.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.in_flight.iter().all(|&count| count == 0)
    }

    /// Whether `stream` may have another event, if that is as large as the largest so far.
    pub fn has_room(&self, stream: u32) -> bool {
        if self.window.is_some_and(|window| self.in_flight.iter().sum::<usize>() >= window) {
            return false;
        }
        let others = self.in_flight[self.device_of(stream)] as u64;
        let Some(limit) = self.memory_limit.filter(|_| others > 0) else { return true };
        let free =
            limit.saturating_sub(self.devices.of_stream(stream).memory.lasting.load(Relaxed));
        self.largest_event.is_some_and(|largest| (others + 1).saturating_mul(largest) <= free)
    }

    pub fn enter(&mut self, stream: u32) {
        let device = self.device_of(stream);
        self.in_flight[device] += 1;
    }

    /// Gives back an event's place, and says how much device memory it held. Returns a stream to
    /// wake, on the same device if there is one.
    pub fn leave(&mut self, stream: u32, bytes: Option<u64>) -> Option<u32> {
        let device = self.device_of(stream);
        self.in_flight[device] -= 1;
        self.largest_event = self.largest_event.max(bytes);
        let neighbour = self.stalled.iter().position(|&other| self.device_of(other) == device);
        self.stalled.remove(neighbour.unwrap_or(0))
    }

    fn device_of(&self, stream: u32) -> usize {
        self.devices.placement(stream).device
    }
}
