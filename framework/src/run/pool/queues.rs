//! The three queues in which tasks wait, from the most urgent to the least.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::{Receiver, Sender};
use crossbeam_queue::SegQueue;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

/// A task type with the two kinds of task that have queues of their own.
pub trait QueuedTask: Send + 'static {
    fn ready_node(stream: u32, node: u32) -> Self;
    fn idle_stream(stream: u32) -> Self;
}

/// The order of the fields makes the oldest event's most urgent node the least.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    sequence: u64,
    node: u32,
    stream: u32,
}

pub(super) struct Queues<T> {
    /// Tasks whose wait has ended. They hold memory, or a place that others queue for.
    inbox: (Sender<T>, Receiver<T>),
    /// Ready nodes that the worker of their event has left to others.
    offers: CachePadded<Mutex<BinaryHeap<Reverse<Offer>>>>,
    /// The length of `offers`, which spares searching runners the lock.
    offered: CachePadded<AtomicUsize>,
    /// They come last, so that events in flight end before new ones begin.
    idle_streams: SegQueue<u32>,
    /// Tasks that take their turn among the idle streams, where a [`LATE_TASK`] stands for each.
    late_tasks: SegQueue<T>,
    /// The length of `late_tasks`, for runners that look after every event.
    late: CachePadded<AtomicUsize>,
}

/// It is no stream's number.
const LATE_TASK: u32 = u32::MAX;

impl<T: QueuedTask> Queues<T> {
    pub fn new() -> Self {
        Self {
            inbox: crossbeam_channel::unbounded(),
            offers: CachePadded::default(),
            offered: CachePadded::default(),
            idle_streams: SegQueue::new(),
            late_tasks: SegQueue::new(),
            late: CachePadded::default(),
        }
    }

    pub fn push(&self, task: T) {
        // This cannot fail: the receiver lives as long as the sender.
        let _ = self.inbox.0.send(task);
    }

    /// Returns how many nodes there were.
    pub fn offer(&self, sequence: u64, stream: u32, nodes: impl Iterator<Item = u32>) -> usize {
        let mut offers = self.offers.lock();
        let before = offers.len();
        offers.extend(nodes.map(|node| Reverse(Offer { sequence, node, stream })));
        self.offered.store(offers.len(), Relaxed);
        offers.len() - before
    }

    pub fn push_idle(&self, stream: u32) {
        self.idle_streams.push(stream);
    }

    pub fn push_late(&self, task: T) {
        self.late.fetch_add(1, Relaxed);
        self.late_tasks.push(task);
        self.idle_streams.push(LATE_TASK);
    }

    /// A task of an event in flight.
    pub fn pop_urgent(&self) -> Option<T> {
        if self.has_mail()
            && let Ok(task) = self.inbox.1.try_recv()
        {
            return Some(task);
        }
        if self.offered() == 0 {
            return None;
        }
        let mut offers = self.offers.lock();
        let Reverse(Offer { node, stream, .. }) = offers.pop()?;
        self.offered.store(offers.len(), Relaxed);
        Some(T::ready_node(stream, node))
    }

    pub fn pop_idle(&self) -> Option<T> {
        match self.idle_streams.pop()? {
            LATE_TASK => {
                self.late.fetch_sub(1, Relaxed);
                self.late_tasks.pop()
            }
            stream => Some(T::idle_stream(stream)),
        }
    }

    pub fn has_late_task(&self) -> bool {
        self.late.load(Relaxed) > 0
    }

    pub fn has_mail(&self) -> bool {
        !self.inbox.1.is_empty()
    }

    pub fn offered(&self) -> usize {
        self.offered.load(Relaxed)
    }

    pub fn idle_streams(&self) -> usize {
        self.idle_streams.len()
    }

    pub fn len(&self) -> usize {
        self.inbox.1.len() + self.offered() + self.idle_streams()
    }
}
