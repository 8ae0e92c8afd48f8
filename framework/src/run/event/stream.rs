//! An EDM stream: its module instances, and the state of the event that it carries.
//!
//! 1. Between events, one worker *has* the stream, and alone may touch `between`, `event` and the
//!    instances. It gives the stream up by putting it in a queue.
//! 2. During an event, every holder may read `event`. Nobody writes it, or touches `between`.
//! 3. During an event, a node's `instance` and `suspended` belong to the worker that has that node's
//!    task, and `payload` to the one that has the source's. A download's task includes those of its
//!    later siblings, which cannot start before it has finished.
//! 4. The rest is atomic or locked.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::counters::{Countdown, Holders};
use super::progress::Progress;
use crate::device::Recording;
use crate::error::Error;
use crate::id::{Identity, fresh_stamps};
use crate::module::{Header, Instance, Latch, State};
use crate::own_lines::OwnLines;
use crate::plan::Plan;
use crate::product::Store;
use crate::run::input::{Dealing, Hand, Payload, Share};
use crate::run::observe::{EventWatch, Heartbeat, Unclocked};
use crate::run::periods::{Hooks, Period, StreamInstances};

/// A stream starts no event while this many of its own wait for their fences. So its next event's
/// host work overlaps the last one's kernels, and a slow kernel holds up no other stream.
const MOST_PARKED: u32 = 2;
/// Stamps come from one counter for the whole process, which streams would contend for.
const STAMPS_AT_ONCE: u64 = 1 << 16;

/// What a stream has of one node, and touches in every event.
pub(super) struct StreamNode {
    /// `None` where the instance is shared by all streams, or the node has none.
    pub instance: UnsafeCell<Option<Box<dyn Instance>>>,
    /// Each of the module's device buffers holds this. So where there can be some, it is the stream's
    /// own copy, and streams do not contend for its reference count.
    pub who: Arc<Identity>,
}

/// What a module's call has given back.
pub(super) enum Returned {
    /// The last call: whether the event passes, which it does for all but filters.
    Decision { passed: bool, was_resumed: bool },
    /// `acquire`: its state, and what counts its promises if it has made any.
    Acquired(State, Option<Arc<Latch>>),
}

/// What a node that is not running waits for.
pub(super) enum Suspension {
    /// The earlier users of a lasting buffer, before its commands can be committed.
    Turn(Box<Recording>, Returned),
    /// Its own commands, before it can leave its module with this decision.
    Commands(bool),
    /// What `acquire` has started.
    ExternalWork(State),
    /// Nothing: it failed while a sibling download had its task.
    Failed(Error),
}

pub(super) struct Suspended {
    pub suspension: Suspension,
    /// Only if the event is timed.
    pub since: Option<Instant>,
}

/// What lasts from one event to the next.
pub(super) struct BetweenEvents {
    /// How many events it has begun.
    pub events: u64,
    last_stamp: u64,
    pub last_sequence: Option<u64>,
    /// The host time of its last event.
    pub last_took: Duration,
    /// Once events use the device, most of that may be waiting. This is how long the modules ran in
    /// the last such event that was timed.
    pub last_worked: Option<Duration>,
    pub unclocked: Unclocked,
    /// How many nodes ran in it.
    pub last_nodes: u32,
    /// Whether it had events left that it has read ahead.
    pub has_backlog: bool,
    /// What is left of the events that it runs together, if anything is.
    pub hand: Option<Box<Hand>>,
    pub hand_size: usize,
    /// Spares most events the lock of `parked`.
    pub may_have_parked: bool,
}

impl BetweenEvents {
    /// Whether the stream has events that have been read and have not begun.
    #[inline]
    pub fn has_more(&self) -> bool {
        self.has_backlog || self.hand.is_some()
    }

    /// Counts another event, and returns a stamp that no other event in the process has.
    #[inline]
    pub fn begin_event(&mut self) -> u64 {
        self.last_stamp = match self.events.is_multiple_of(STAMPS_AT_ONCE) {
            true => fresh_stamps(STAMPS_AT_ONCE),
            false => self.last_stamp + 1,
        };
        self.events += 1;
        self.last_stamp
    }
}

/// The event that a stream carries.
pub(super) struct CurrentEvent {
    pub header: Header,
    pub sequence: u64,
    pub share: Share,
    pub stamp: u64,
    pub watch: EventWatch,
}

/// The stream's events that wait for their last fence.
#[derive(Default)]
pub(super) struct Parked {
    events: u32,
    /// The stream waits for one of them to end.
    holds_up_stream: bool,
}

impl Parked {
    pub fn add(&mut self) {
        self.events += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.events == 0
    }

    /// If so, the stream counts as queued here, and `remove` says when to post it.
    pub fn holds_up_stream(&mut self, has_foreign_commands: bool) -> bool {
        self.holds_up_stream = self.events >= if has_foreign_commands { 1 } else { MOST_PARKED };
        self.holds_up_stream
    }

    /// Returns whether the stream has been waiting for this.
    #[must_use]
    pub fn remove(&mut self) -> bool {
        self.events -= 1;
        std::mem::take(&mut self.holds_up_stream)
    }
}

pub(super) struct Stream {
    pub index: u32,
    pub between: UnsafeCell<BetweenEvents>,
    pub event: UnsafeCell<Option<CurrentEvent>>,
    /// The luminosity block that its instances are in. It is written and read like `event`.
    pub lumi: UnsafeCell<Option<Arc<Period>>>,
    pub payload: UnsafeCell<Option<Payload>>,
    pub nodes: Box<[StreamNode]>,
    /// By node.
    pub suspended: Box<[UnsafeCell<Option<Box<Suspended>>>]>,
    pub holders: Holders,
    pub progress: Progress,
    pub store: Store,
    /// For each product: its producer and consumers that have finished.
    pub product_users: OwnLines<Countdown>,
    /// For each output: whether the event is for it.
    pub selected: OwnLines<AtomicBool>,
    /// Whether any module has used its queue in this event.
    pub has_recorded: AtomicBool,
    /// Whether a plug-in has ever recorded commands here. They may use memory of its instance, which
    /// its next call may write again.
    pub has_foreign_commands: AtomicBool,
    /// The time of the timed calls that `last_worked` has not counted yet.
    pub timed_nanos: AtomicU64,
    pub parked: Mutex<Parked>,
}

// SAFETY: the rules at the top of this file keep the accesses to each cell apart.
unsafe impl Sync for Stream {}

impl Stream {
    /// Takes the modules' instances from the plan. It goes module by module, as they lie in memory.
    pub fn all(count: usize, plan: &Plan, dealing: &Dealing) -> Box<[CachePadded<Self>]> {
        let mut by_stream: Vec<_> =
            (0..count).map(|_| Vec::with_capacity(plan.nodes.len())).collect();
        for node in &plan.nodes {
            let module = &plan.modules[node.module as usize];
            let mut instances = match module.serial {
                true => Vec::new(),
                false => std::mem::take(&mut *module.instances.lock()),
            };
            let needs_own_identity = module.may_use_device();
            for nodes in &mut by_stream {
                let who = match needs_own_identity {
                    true => Arc::new((*module.who).clone()),
                    false => module.who.clone(),
                };
                nodes.push(StreamNode { instance: instances.pop().into(), who });
            }
        }
        (0..)
            .zip(by_stream)
            .map(|(index, nodes)| Self::new(index, nodes, plan, dealing).into())
            .collect()
    }

    /// Drops the instances in the order of [`all`](Self::all), in which their memory is quickly freed.
    pub fn drop_instances(streams: &mut [CachePadded<Self>]) {
        let nodes = streams.iter_mut().map(|stream| std::mem::take(&mut stream.nodes).into_iter());
        let mut by_stream: Vec<_> = nodes.collect();
        for _ in 0..by_stream.first().map_or(0, ExactSizeIterator::len) {
            by_stream.iter_mut().for_each(|nodes| drop(nodes.next()));
        }
    }

    fn new(index: u32, nodes: Vec<StreamNode>, plan: &Plan, dealing: &Dealing) -> Self {
        let between = BetweenEvents {
            events: 0,
            last_stamp: 0,
            last_sequence: None,
            last_took: Duration::MAX,
            last_worked: None,
            unclocked: Unclocked::default(),
            last_nodes: 0,
            has_backlog: false,
            hand: None,
            hand_size: dealing.first_size,
            may_have_parked: false,
        };
        Self {
            index,
            between: between.into(),
            event: None.into(),
            lumi: None.into(),
            payload: None.into(),
            nodes: nodes.into(),
            suspended: plan.nodes.iter().map(|_| None.into()).collect(),
            holders: Holders::new(),
            progress: Progress::new(plan),
            store: Store::new(plan.slot_types.clone()),
            product_users: plan.slot_holders.iter().map(|_| Countdown::new()).collect(),
            selected: plan.outputs.iter().map(|_| false.into()).collect(),
            has_recorded: false.into(),
            has_foreign_commands: false.into(),
            timed_nanos: 0.into(),
            parked: Mutex::default(),
        }
    }

    /// Takes its instances out of their luminosity block, and into the `next`.
    ///
    /// # Safety
    /// The caller has the stream.
    pub unsafe fn change_lumi(
        &self,
        next: Option<Arc<Period>>,
        hooks: &Hooks,
        heartbeat: &Heartbeat,
    ) {
        // SAFETY: the caller has the stream, and keeps it until this returns.
        let (lumi, mut instances) = unsafe { (&mut *self.lumi.get(), self.instances()) };
        hooks.change_lumi(
            self.index,
            &mut instances,
            (lumi.as_deref(), next.as_deref()),
            heartbeat,
        );
        *lumi = next;
    }

    /// # Safety
    /// The caller has the stream, and drops the result before it gives that up or begins an event.
    pub unsafe fn instances(&self) -> OwnInstances<'_> {
        OwnInstances(&self.nodes)
    }
}

/// A stream's instances, between its events.
pub struct OwnInstances<'s>(&'s [StreamNode]);

impl<'s> OwnInstances<'s> {
    pub fn into_source(self) -> &'s mut dyn Instance {
        // SAFETY: by rule 1 the instances are those of whoever has made this, which is used up here.
        unsafe { &mut *self.0[0].instance.get() }.as_deref_mut().expect("a stream has a source")
    }
}

impl StreamInstances for OwnInstances<'_> {
    fn at(&mut self, node: u32) -> Option<&mut dyn Instance> {
        // SAFETY: by rule 1 the instances are those of whoever has made this, which stays borrowed.
        Some(&mut **unsafe { &mut *self.0[node as usize].instance.get() }.as_mut()?)
    }
}
