//! The order among the users of memory that outlives events.
//!
//! A handle to such memory can reach another stream, through a lock for instance, while the
//! commands that fill it are only recorded. So each recording that uses it has a [`Turn`], which
//! *follows* the open turns that it conflicts with. The scheduler submits a recording only after
//! those have ended.
//!
//! An event's turn ends when its commands are submitted: from then on the buffer's own fence orders
//! later users on the device. A hook's or a condition's turn ends when its commands have run, so
//! that the many readers of a shared table need no fence.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use crate::error::{Error, Result};

/// Who made a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Recorder {
    /// A module, in the event with this stamp.
    Event {
        stream: u32,
        stamp: u64,
        module: u32,
    },
    Hook,
    Condition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Ran,
    /// The module failed, so its commands never run.
    Dropped,
}

type Listener = Box<dyn FnOnce(Ending) + Send>;

pub(crate) struct Turn {
    pub recorder: Recorder,
    is_followed: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ending: Option<Ending>,
    earlier: Vec<Earlier>,
    listeners: Vec<Listener>,
}

/// A turn that another has to wait for.
#[derive(Clone)]
pub(crate) struct Earlier {
    pub turn: Arc<Turn>,
    /// It writes the final contents of a shared buffer. If it is dropped, the follower must fail.
    is_needed: bool,
}

impl Turn {
    pub(super) fn new(recorder: Recorder) -> Arc<Self> {
        Arc::new(Self { recorder, is_followed: false.into(), state: Mutex::default() })
    }

    /// Whether another recording waits for this one, which should therefore be submitted at once.
    pub fn is_followed(&self) -> bool {
        self.is_followed.load(Relaxed)
    }

    pub(super) fn ending(&self) -> Option<Ending> {
        self.state.lock().ending
    }

    pub(super) fn earlier(&self) -> Vec<Earlier> {
        self.state.lock().earlier.clone()
    }

    /// Puts this turn after `other`. Returns false if `other` is already after this one, which
    /// takes two calls that use two buffers in opposite orders.
    pub(super) fn follow(self: &Arc<Self>, other: &Arc<Self>, is_needed: bool) -> bool {
        /// Two threads could otherwise each add half of a cycle, and neither see it.
        static LINKING: Mutex<()> = Mutex::new(());
        let _alone = LINKING.lock();
        if self.is_followed() && other.is_after(self) {
            return false;
        }
        other.is_followed.store(true, Relaxed);
        let earlier = &mut self.state.lock().earlier;
        match earlier.iter_mut().find(|it| Arc::ptr_eq(&it.turn, other)) {
            Some(known) => known.is_needed |= is_needed,
            None => earlier.push(Earlier { turn: other.clone(), is_needed }),
        }
        true
    }

    fn is_after(&self, other: &Arc<Self>) -> bool {
        let (mut unvisited, mut visited) = (self.earlier(), HashSet::new());
        while let Some(Earlier { turn, .. }) = unvisited.pop() {
            if Arc::ptr_eq(&turn, other) {
                return true;
            }
            if visited.insert(Arc::as_ptr(&turn)) {
                unvisited.extend(turn.earlier());
            }
        }
        false
    }

    pub(super) fn end(&self, ending: Ending) {
        let mut state = self.state.lock();
        state.ending = Some(ending);
        // Or each turn would keep all before it alive.
        state.earlier.clear();
        let listeners = std::mem::take(&mut state.listeners);
        drop(state);
        listeners.into_iter().for_each(|listener| listener(ending));
    }
}

impl Earlier {
    /// Calls `listener` once the turn has ended, which may be now. It gets an error if the
    /// recording that waits cannot be right any more.
    pub fn when_ended(&self, listener: impl FnOnce(Result) + Send + 'static) {
        let is_needed = self.is_needed;
        let listener = move |ending| match ending {
            Ending::Dropped if is_needed => listener(Err(never_written())),
            _ => listener(Ok(())),
        };
        let mut state = self.turn.state.lock();
        match state.ending {
            None => state.listeners.push(Box::new(listener)),
            Some(ending) => {
                drop(state);
                listener(ending);
            }
        }
    }
}

pub(super) fn never_written() -> Error {
    Error::new(
        "it reads a shared buffer that was never written, because the call that recorded the \
         write failed",
    )
}
