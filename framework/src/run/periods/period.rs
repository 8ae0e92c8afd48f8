//! Opening a run or a luminosity block, and what follows when its last holder lets go.
//!
//! A period ends in two steps. When the last holder drops the [`Period`], its end hooks are due for
//! every serial module and output. When the last of those has run, its [`PeriodState`] is dropped,
//! and its totals go to their modules.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::conditions::Interval;
use crate::id::LumiId;
use crate::module::tally::Book;
use crate::module::{Level, Role, RunKey, Totals};
use crate::plan::Plan;
use crate::run::observe::Visit;
use crate::run::pool::Post;
use crate::run::status::Status;

/// An open run or luminosity block.
pub struct Period {
    pub(super) state: Arc<PeriodState>,
    /// Counts the job's luminosity blocks from 1. The input may come back to a block, which is
    /// then opened anew.
    pub number: u64,
    /// Of a luminosity block: one for each of the plan's conditions.
    pub intervals: Vec<Arc<Interval>>,
    pub rng_of_run: RunKey,
}

/// What stays of a period until all of its end hooks have run.
pub(super) struct PeriodState {
    pub level: Level,
    pub at: LumiId,
    pub totals: Totals,
    /// A luminosity block keeps its run open.
    pub run: Option<Arc<Period>>,
    /// Weak, since its queues of due hooks hold periods.
    periods: Weak<Periods>,
}

pub(super) struct DueHook {
    pub begins: bool,
    pub period: Arc<PeriodState>,
}

pub struct Periods {
    /// The modules and outputs that have one instance, which gets the hooks of every period.
    serial_modules: Vec<u32>,
    /// By module. Whoever next has the instance runs these first.
    due: Box<[Mutex<VecDeque<DueHook>>]>,
    /// Begin hooks are run before the period's first event. End hooks need a task of their own.
    announce_end_hooks: Post<u32>,
    /// The tallies that are consumed, and those of them that are at a lag.
    books: Vec<Arc<Book>>,
    pub(super) lagged_books: Vec<Arc<Book>>,
    devices: usize,
    seed: u64,
    plan: Arc<Plan>,
    status: Arc<Status>,
}

impl Periods {
    /// `announce_end_hooks` is given a serial module that has some due.
    pub fn new(
        plan: Arc<Plan>,
        devices: usize,
        seed: u64,
        status: Arc<Status>,
        announce_end_hooks: Post<u32>,
    ) -> Self {
        let serial = (plan.modules.iter())
            .filter(|it| it.serial && it.node.is_some() && it.role != Some(Role::Conditions));
        let books = plan.modules.iter().flat_map(|module| &module.common.books);
        Self {
            books: books.clone().filter(|book| book.is_consumed()).cloned().collect(),
            lagged_books: books.filter(|book| book.is_lagged()).cloned().collect(),
            serial_modules: serial.map(|module| module.who.module).collect(),
            due: plan.modules.iter().map(|_| Mutex::default()).collect(),
            announce_end_hooks,
            devices,
            seed,
            plan,
            status,
        }
    }

    /// Opens the luminosity block `at`, and its run unless that of `previous` goes on. The job has
    /// read `events_before` events of other blocks.
    pub fn open_lumi(
        self: &Arc<Self>,
        at: LumiId,
        previous: Option<&Period>,
        events_before: u64,
    ) -> Arc<Period> {
        self.books.iter().for_each(|book| book.enter(at, events_before));
        let rng_of_run = RunKey::new(self.seed, at.run);
        let run = match previous.and_then(Period::run) {
            Some(run) if run.at().run == at.run => run.clone(),
            _ => {
                let state = self.open(Level::Run, at, None);
                Arc::new(Period { state, number: 0, intervals: Vec::new(), rng_of_run })
            }
        };
        let interval = |(index, conditions)| {
            Interval::find(conditions, at, previous.map(|it| &it.intervals[index]), self.devices)
        };
        Arc::new(Period {
            intervals: self.plan.conditions.iter().enumerate().map(interval).collect(),
            state: self.open(Level::Lumi, at, Some(run)),
            number: previous.map_or(0, |previous| previous.number) + 1,
            rng_of_run,
        })
    }

    fn open(
        self: &Arc<Self>,
        level: Level,
        at: LumiId,
        run: Option<Arc<Period>>,
    ) -> Arc<PeriodState> {
        self.status.open_one();
        let (totals, periods) = (Totals::default(), Arc::downgrade(self));
        let period = Arc::new(PeriodState { level, at, totals, run, periods });
        self.make_due(true, &period);
        period
    }

    fn make_due(&self, begins: bool, period: &Arc<PeriodState>) {
        for &module in &self.serial_modules {
            self.due[module as usize].lock().push_back(DueHook { begins, period: period.clone() });
        }
    }

    pub(super) fn next_due(&self, module: u32) -> Option<DueHook> {
        self.due[module as usize].lock().pop_front()
    }
}

impl Period {
    #[inline]
    pub fn at(&self) -> LumiId {
        self.state.at
    }

    pub(super) fn run(&self) -> Option<&Arc<Period>> {
        self.state.run.as_ref()
    }
}

impl Drop for Period {
    fn drop(&mut self) {
        let Some(periods) = self.state.periods.upgrade() else { return };
        periods.make_due(false, &self.state);
        periods.serial_modules.iter().for_each(|&module| (periods.announce_end_hooks)(module));
    }
}

impl Drop for PeriodState {
    fn drop(&mut self) {
        let Some(periods) = self.periods.upgrade() else { return };
        let visit = |module: u32| Visit::new(&periods.plan.modules[module as usize]);
        if !periods.status.has_failed()
            && let Err(error) = self.totals.finish(self.at, visit)
        {
            periods.status.fail(error);
        }
        // The run's end must be under way before the job can be seen to have drained.
        self.run = None;
        periods.status.close_one();
    }
}
