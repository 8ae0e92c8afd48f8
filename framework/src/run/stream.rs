//! An EDM stream's state.
//!
//! 1. `own` is written only between events, by the one worker that has the stream. During an event
//!    every holder reads it.
//! 2. A node's `instance` and `suspended` belong to the worker that has that node's task.
//! 3. The rest is atomic or locked. Relaxed accesses are ordered by the dependency counters.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::blocks::Block;
use super::counters::{Countdown, Holders};
use super::feed::{Payload, Ticket};
use super::flights::Parcel;
use super::nvtx::Started;
use super::stats::{NodeTimes, StreamStats};
use super::watchdog::Waits;
use crate::device::submit::Submitter;
use crate::device::{Arena, Lineage, Recording};
use crate::id::{EventId, Identity, fresh_stamps};
use crate::module::{Header, Instance, State};
use crate::plan::Plan;
use crate::product::Store;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Passed,
    Rejected,
    Failed,
    Skipped,
}

/// How long a node takes, as far as that decides whether to offer other work before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cost {
    /// Over before another thread could have started.
    Trivial,
    /// Worth handing work to a thread that is idle now.
    Modest,
    /// Long enough for a thread to become idle meanwhile.
    Heavy,
}

impl Cost {
    pub fn of(time: Duration) -> Self {
        match time.as_micros() {
            0..3 => Self::Trivial,
            3..20 => Self::Modest,
            _ => Self::Heavy,
        }
    }
}

/// What every event touches of a node.
pub(super) struct NodeState {
    pub arrivals: Countdown,
    /// The low bits of the event's stamp, above an [`Outcome`].
    pub outcome: AtomicU32,
    pub cost: AtomicU8,
    pub wanted: AtomicBool,
    pub runs: AtomicU64,
    /// `None` where the instance is shared, or the node has none.
    pub instance: UnsafeCell<Option<Box<dyn Instance>>>,
    /// The stream's own copy, so that streams do not contend for its reference count.
    pub who: Arc<Identity>,
}

/// What only some events touch.
pub(super) struct NodeExtras {
    pub skips: Countdown,
    /// What `acquire` returned, and when.
    pub suspended: UnsafeCell<Option<(State, Option<Instant>)>>,
    pub times: NodeTimes,
}

pub(super) struct Own {
    pub header: Header,
    pub stamp: u64,
    /// The event's place in this job's order.
    pub sequence: u64,
    pub began: Instant,
    /// The event's NVTX range, under a tool.
    pub range: Option<Started>,
    /// Whether this event's modules are timed.
    pub sampled: bool,
    pub carried: u64,
    /// The host time of the last event.
    pub last_took: Duration,
    pub block: Option<Arc<Block>>,
    /// The block of the last ticket, by its serial number.
    pub last_block: u64,
    pub backlog: VecDeque<Ticket>,
    /// Counted among the streams that carry an event.
    pub busy: bool,
    pub has_parked: bool,
}

/// With batching, an event's submissions may go to different CUDA streams. So each waits here, on
/// the host, until the one before it has ended.
#[derive(Default)]
pub(super) struct Submissions {
    pub in_flight: bool,
    pub waiting: VecDeque<Parcel>,
}

#[derive(Default)]
pub(super) struct Parked {
    pub events: u32,
    /// The stream is waiting for one of them.
    pub stalled: bool,
}

pub(super) const PATH_PASSING: u8 = 0;
pub(super) const PATH_FAILED: u8 = 1;
pub(super) const PATH_ERROR: u8 = 2;

pub(super) struct Stream {
    pub index: u32,
    pub device: usize,
    pub lane: usize,
    pub own: UnsafeCell<Own>,
    /// For the source's node alone, after `own` has been written.
    pub payload: UnsafeCell<Option<Payload>>,
    pub holders: Holders,
    pub nodes: Box<[NodeState]>,
    pub extras: Box<[NodeExtras]>,
    pub releases: Box<[Countdown]>,
    pub paths: Box<[AtomicU8]>,
    pub selected: Box<[AtomicBool]>,
    pub failed: AtomicBool,
    pub store: Store,
    pub arena: Arc<Arena>,
    /// Whether this event has used the queue.
    pub recorded: AtomicBool,
    /// The commands of nodes that have succeeded, not yet submitted.
    pub committed: Mutex<Vec<(u32, Box<Recording>)>>,
    /// Held from collecting commands to submitting them, which keeps them in order.
    pub submissions: Mutex<Submissions>,
    pub parked: Mutex<Parked>,
    pub waits: Mutex<Waits>,
    /// The event, for the watchdog: its run and block, and its number.
    shown: [AtomicU64; 2],
    pub stats: Mutex<StreamStats>,
}

// SAFETY: the rules at the top of this file keep the cells' accesses apart.
unsafe impl Sync for Stream {}

impl Stream {
    pub fn new(index: usize, devices: &[Submitter], plan: &Plan) -> Self {
        let node = |(number, node): (usize, &crate::plan::Node)| {
            let module = &plan.modules[node.module as usize];
            let has_instance = module.node == Some(number as u32) && !module.serial;
            NodeState {
                arrivals: Countdown::new(),
                outcome: 0.into(),
                cost: (module.declared.expected_time.map_or(Cost::Heavy, Cost::of) as u8).into(),
                wanted: false.into(),
                runs: 0.into(),
                instance: has_instance.then(|| module.instances.lock().pop()).flatten().into(),
                who: Arc::new((*module.who).clone()),
            }
        };
        let extras = |_| NodeExtras {
            skips: Countdown::new(),
            suspended: None.into(),
            times: NodeTimes::default(),
        };
        let own = Own {
            header: Header::default(),
            stamp: 0,
            sequence: 0,
            began: Instant::now(),
            range: None,
            sampled: true,
            carried: 0,
            last_took: Duration::MAX,
            block: None,
            last_block: 0,
            backlog: VecDeque::new(),
            busy: false,
            has_parked: false,
        };
        Self {
            index: index as u32,
            device: index % devices.len(),
            lane: index / devices.len(),
            own: own.into(),
            payload: None.into(),
            holders: Holders::new(),
            nodes: plan.nodes.iter().enumerate().map(node).collect(),
            extras: (0..plan.nodes.len()).map(extras).collect(),
            releases: plan.slot_holders.iter().map(|_| Countdown::new()).collect(),
            paths: plan.path_names.iter().map(|_| PATH_PASSING.into()).collect(),
            selected: plan.outputs.iter().map(|_| false.into()).collect(),
            failed: false.into(),
            store: Store::new(plan.slot_types.clone()),
            arena: Arc::new(Arena::new(&devices[index % devices.len()].device)),
            recorded: false.into(),
            committed: Mutex::default(),
            submissions: Mutex::default(),
            parked: Mutex::default(),
            waits: Mutex::default(),
            shown: Default::default(),
            stats: Mutex::default(),
        }
    }

    /// Readies the state for the next event, whose header is in `own`.
    pub fn begin(&self, own: &mut Own, plan: &Plan) {
        const STAMPS_AT_ONCE: u64 = 1 << 16;
        own.stamp = if own.carried.is_multiple_of(STAMPS_AT_ONCE) {
            fresh_stamps(STAMPS_AT_ONCE)
        } else {
            own.stamp + 1
        };
        own.carried += 1;
        let id = own.header.id;
        self.shown[0].store(u64::from(id.run) << 32 | u64::from(id.lumi), Relaxed);
        self.shown[1].store(id.event, Relaxed);
        self.failed.store(false, Relaxed);
        self.paths.iter().for_each(|path| path.store(PATH_PASSING, Relaxed));
        for &node in &plan.conditional {
            self.nodes[node as usize].arrivals.reset();
            self.nodes[node as usize].wanted.store(false, Relaxed);
            self.extras[node as usize].skips.reset();
        }
    }

    /// The event that it carries, or last carried.
    pub fn shown(&self) -> EventId {
        let block = self.shown[0].load(Relaxed);
        EventId {
            run: (block >> 32) as u32,
            lumi: block as u32,
            event: self.shown[1].load(Relaxed),
        }
    }
}

/// One event on its stream.
pub(super) struct Progress<'a> {
    pub plan: &'a Plan,
    pub stream: &'a Stream,
    /// Differs from that of the stream's last event, in which every node got an outcome.
    pub epoch: u32,
}

impl Progress<'_> {
    #[inline]
    pub fn encode(&self, outcome: Outcome) -> u32 {
        self.epoch << 2 | outcome as u32
    }

    pub fn has_failed(&self, node: u32) -> bool {
        self.stream.nodes[node as usize].outcome.load(Relaxed) == self.encode(Outcome::Failed)
    }

    /// An ancestor need not have ended, because a skipped node does not wait for its inputs.
    /// Acquire pairs with the store of its outcome, which comes after its commands are committed.
    pub fn ended_before(&self, earlier: u32, node: u32) -> bool {
        self.plan.is_ancestor(earlier, node)
            && self.stream.nodes[earlier as usize].outcome.load(Acquire) & !3
                == self.encode(Outcome::Passed)
    }

    fn nodes(&self, first: u32, second: u32) -> Option<(u32, u32)> {
        self.plan.modules[first as usize].node.zip(self.plan.modules[second as usize].node)
    }
}

impl Lineage for Progress<'_> {
    fn precedes(&self, earlier: u32, module: u32) -> bool {
        self.nodes(earlier, module).is_some_and(|(earlier, node)| self.ended_before(earlier, node))
    }

    fn feeds(&self, producer: u32, module: u32) -> bool {
        self.nodes(producer, module).is_some_and(|(producer, node)| {
            self.plan
                .list(&self.plan.nodes[node as usize].producers)
                .binary_search(&producer)
                .is_ok()
                && self.stream.nodes[producer as usize].outcome.load(Relaxed)
                    != self.encode(Outcome::Skipped)
        })
    }
}
