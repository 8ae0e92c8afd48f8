//! One tally while the job runs: its ledger, and the values that later events see at a lag.
//!
//! Periods are numbered in the order in which the input first enters them. The value that a period
//! leaves for later ones is *fixed* at the first event of the next: it has the shares of all events
//! before that one, and of no others. Shares come in input order, so threads have no say in this.
//!
//! An event therefore waits only for events that were read before it. Each of those has a stream
//! of its own or has left it, since a job with outputs reads no event ahead.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::cells::Cells;
use super::declare::Tally;
use super::ledger::{Ledger, Tallied};
use super::share::TallyShare;
use crate::error::Result;
use crate::id::LumiId;
use crate::product::Tag;

/// Has a waiting node run again.
pub(crate) type Wake = Box<dyn FnOnce() + Send>;

pub(crate) struct Book {
    pub tag: Tag,
    pub tally: Tally,
    /// The plan sets these. Nothing is kept of a tally that nobody consumes.
    is_consumed: AtomicBool,
    is_lagged: AtomicBool,
    state: Mutex<State>,
}

struct State {
    ledger: Ledger,
    /// The rest is used only if the tally is consumed at a lag. Each period's number, from 0.
    numbers: BTreeMap<LumiId, usize>,
    newest: Option<LumiId>,
    /// The periods to fix next, each with the number of events that must have ended by then.
    to_fix: VecDeque<(u64, LumiId)>,
    events_ended: u64,
    /// By number. A period without shares has the entry of the one before.
    fixed: Vec<Option<(LumiId, Arc<Cells>)>>,
    /// Each with the number of the period that it needs.
    waiting: Vec<(usize, Wake)>,
    has_warned: bool,
}

/// A book of a job that has drained, for the attempt that carries the job on.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedBook {
    ledger: Ledger,
    /// If it is consumed at a lag: the run and the block of each period by its number, and the values
    /// that were fixed, which is those of all but the last.
    order: Vec<(u32, u32)>,
    fixed: Ledger,
}

impl Book {
    pub(super) fn new(tag: Tag, tally: Tally) -> Self {
        let state = State {
            ledger: Ledger::new(tally.clone()),
            numbers: BTreeMap::new(),
            newest: None,
            to_fix: VecDeque::new(),
            events_ended: 0,
            fixed: Vec::new(),
            waiting: Vec::new(),
            has_warned: false,
        };
        Self { tag, tally, is_consumed: false.into(), is_lagged: false.into(), state: state.into() }
    }

    /// Returns whether this is its first consumer.
    pub fn add_consumer(&self, is_lagged: bool) -> bool {
        self.is_lagged.fetch_or(is_lagged, Relaxed);
        !self.is_consumed.swap(true, Relaxed)
    }

    pub fn is_consumed(&self) -> bool {
        self.is_consumed.load(Relaxed)
    }

    pub fn is_lagged(&self) -> bool {
        self.is_lagged.load(Relaxed)
    }

    /// The input enters the block `at`, after this job has read `events_before` events.
    pub fn enter(&self, at: LumiId, events_before: u64) {
        let (period, state) = (self.tally.per.period_of(at), &mut *self.state.lock());
        state.ledger.periods.entry(period).or_default();
        if self.is_lagged() && !state.numbers.contains_key(&period) {
            state.numbers.insert(period, state.numbers.len());
            state.to_fix.extend(state.newest.replace(period).map(|last| (events_before, last)));
            // Nobody waits for this one yet: only the event that is being read, or a later one, can.
            state.fix_if_due();
        }
    }

    /// Adds an event's share. Events come in input order.
    pub fn add(&self, at: LumiId, share: &TallyShare) -> Result {
        let (period, mut state) = (self.tally.per.period_of(at), self.state.lock());
        share.add_to(state.ledger.cells_mut(period)?, &self.tally);
        let is_late = state.numbers.get(&period).is_some_and(|&number| number < state.fixed.len());
        if is_late && !std::mem::replace(&mut state.has_warned, true) {
            drop(state);
            tracing::warn!(
                "the input comes back to {}. The tally `{}` is written whole, but what later events \
                 see of it at a lag lacks the events that come back",
                self.tally.per.describe(period),
                self.tag
            );
        }
        Ok(())
    }

    /// The job's first `events` have ended, and their shares have been added.
    pub fn note_ended(&self, events: u64) {
        let mut state = self.state.lock();
        state.events_ended = events;
        if !state.fix_if_due() {
            return;
        }
        let fixed = state.fixed.len();
        let ready: Vec<_> = state.waiting.extract_if(.., |(number, _)| *number < fixed).collect();
        drop(state);
        ready.into_iter().for_each(|(_, wake)| wake());
    }

    /// Unless the value that the events of `at` see is fixed, queues `waiter()` and returns true.
    pub(super) fn wait(&self, at: LumiId, lag: u32, waiter: impl FnOnce() -> Wake) -> bool {
        let mut state = self.state.lock();
        let number = state.number_before(self.tally.per.period_of(at), lag);
        let Some(number) = number.filter(|&number| number >= state.fixed.len()) else {
            return false;
        };
        state.waiting.push((number, waiter()));
        true
    }

    /// The value that the events of `at` see, once [`wait`](Self::wait) has returned false.
    pub(super) fn earlier(&self, at: LumiId, lag: u32) -> Result<Option<Tallied>> {
        let state = self.state.lock();
        let number = state.number_before(self.tally.per.period_of(at), lag);
        let fixed = number.and_then(|number| state.fixed[number].clone());
        drop(state);
        fixed.map(|(period, cells)| Tallied::new(&self.tally, period, &cells)).transpose()
    }

    pub(super) fn ledger(&self) -> Ledger {
        self.state.lock().ledger.clone()
    }

    /// After the last event.
    pub fn save(&self) -> SavedBook {
        let state = self.state.lock();
        let mut order = vec![(0, 0); state.numbers.len()];
        for (period, &number) in &state.numbers {
            order[number] = (period.run, period.lumi);
        }
        let mut fixed = Ledger::new(self.tally.clone());
        let own = state.fixed.iter().flatten();
        fixed.periods.extend(own.map(|(period, cells)| (*period, Some(cells.clone()))));
        SavedBook { ledger: state.ledger.clone(), order, fixed }
    }

    /// Before the first event.
    pub fn restore(&self, SavedBook { ledger, order, fixed }: SavedBook) -> Result {
        let state = &mut *self.state.lock();
        state.ledger.merge(&ledger)?;
        for (run, lumi) in order {
            let period = LumiId { run, lumi };
            state.numbers.insert(period, state.numbers.len());
            if let Some(last) = state.newest.replace(period) {
                state.fix(last, fixed.periods.get(&last).cloned().flatten());
            }
        }
        Ok(())
    }
}

impl State {
    fn number_before(&self, period: LumiId, lag: u32) -> Option<usize> {
        self.numbers[&period].checked_sub(lag as usize)
    }

    /// Returns whether a period has been fixed. Each has an event, so no two are due at once.
    fn fix_if_due(&mut self) -> bool {
        let due = self.to_fix.front().filter(|(events, _)| *events == self.events_ended);
        let Some(&(_, period)) = due else { return false };
        self.to_fix.pop_front();
        self.fix(period, self.ledger.periods[&period].clone());
        true
    }

    fn fix(&mut self, period: LumiId, cells: Option<Arc<Cells>>) {
        let own = cells.map(|cells| (period, cells));
        self.fixed.push(own.or_else(|| self.fixed.last().cloned().flatten()));
    }
}
