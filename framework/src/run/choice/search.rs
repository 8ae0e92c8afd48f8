//! Which setting to measure next. It knows no clock and no job, only what it is told.
//!
//! It climbs: a neighbour of the best setting is tried, and becomes the best if it is quicker, or as
//! quick and smaller. When no neighbour is left it rests. It searches again a few times, since readings
//! are noisy, and after that when the work changes.

use std::time::Duration;

/// Where launches are the limit this is most of the gain, so it is tried first.
const FIRST_BATCH: usize = 8;
const FIRST_SPAN: Duration = Duration::from_millis(10);
const TRIAL_SPAN: Duration = Duration::from_millis(20);
const RESTING_SPAN: Duration = Duration::from_millis(100);
/// The readings before each further search of the same work. They do not go on for ever, since
/// each may build graphs and grow pools, which the job then keeps.
const RESTS: [u32; 3] = [20, 40, 80];
/// After those, twice the streams are tried this often, since a wait can change at the same rate.
/// The job already has the memory for that.
const LONG_REST: u32 = 320;
/// An event that a trial has made late holds further searches back for so many events. Trials then
/// take half of the hundredth that may be late.
const EVENTS_PER_LATE_ONE: u64 = 200;
/// Trials whose streams differ by less than this factor would show the same.
const ALIKE: f64 = 1.5;
/// No noise is this large, so it needs no second look.
const CLEAR_GAIN: f64 = 1.2;
/// What a larger setting must gain, and a smaller one keep.
const WORTH_GROWING: f64 = 1.03;
const AS_QUICK: f64 = 0.995;
/// Workers that spend this much of their time on modules have nothing to gain, or little.
const WHOLLY_BOUND_BY_CPU: f64 = 0.995;
const BOUND_BY_CPU: f64 = 0.97;
pub(super) const NEARLY_BOUND_BY_CPU: f64 = 0.8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Setting {
    pub streams: usize,
    pub batch: usize,
}

/// A setting to measure, and for how long at least.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub setting: Setting,
    pub span: Duration,
    /// For a trial of fewer streams, which may be many times slower: the rate that it has to match.
    pub to_match: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Reading {
    /// Events a second.
    pub rate: f64,
    /// The share of the workers' time that no stream or batch could spare them.
    pub cpu_work: f64,
    pub can_batch: bool,
    /// Too many events took longer than the user allows.
    pub is_late: bool,
    /// Those of the whole step, in which the job also got used to the setting.
    pub events: u64,
    pub late_events: u64,
}

/// The settings that a job may have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Space {
    /// It starts here, and goes below only for the sake of latency.
    pub first: Setting,
    pub chooses_streams: bool,
    /// `None` if the batch is set.
    pub largest_batch: Option<usize>,
    /// How many batches keep all threads and devices busy.
    pub batches: usize,
    pub devices: usize,
}

impl Space {
    /// The nearest setting that it has, with no fewer and no more streams than these.
    fn nearest(&self, wanted: Setting, (fewest, most): (usize, usize)) -> Setting {
        let streams = match self.chooses_streams {
            true => wanted.streams.min(most).max(fewest),
            false => self.first.streams,
        };
        // One batch fills while another runs.
        let fillable = streams / (2 * self.devices);
        let chosen =
            self.largest_batch.map(|largest| wanted.batch.min(largest).min(fillable).max(1));
        Setting { streams, batch: chosen.unwrap_or(self.first.batch) }
    }
}

struct Trial {
    setting: Setting,
    /// It has looked good once, and is being measured again, as is the best setting before it.
    is_second: bool,
}

struct Rest {
    /// When it began.
    rate: f64,
    readings_left: u32,
}

pub(super) struct Search {
    space: Space,
    best: Setting,
    /// The last reading of the best setting.
    reading: Option<Reading>,
    trial: Option<Trial>,
    /// What is being measured.
    current: Setting,
    /// Since the last rest.
    tried: Vec<Setting>,
    resting: Option<Rest>,
    /// Since the work last changed.
    rests: usize,
    /// How many events must still pass before it can afford another search of the same work.
    debt: u64,
    /// A quicker setting than the best has been given up for being late.
    is_held_by_latency: bool,
}

impl Search {
    pub fn new(space: Space) -> (Self, Step) {
        let first = space.first;
        let search = Self {
            space,
            best: first,
            reading: None,
            trial: None,
            current: first,
            tried: vec![first],
            resting: None,
            rests: 0,
            debt: 0,
            is_held_by_latency: false,
        };
        (search, Step { setting: first, span: FIRST_SPAN, to_match: None })
    }

    pub fn best(&self) -> Setting {
        self.best
    }

    pub fn is_resting(&self) -> bool {
        self.resting.is_some()
    }

    pub fn is_bound_by_cpu(&self) -> bool {
        self.reading.is_some_and(|reading| reading.cpu_work >= BOUND_BY_CPU)
    }

    pub fn is_late(&self) -> bool {
        self.reading.is_some_and(|reading| reading.is_late)
    }

    pub fn is_held_by_latency(&self) -> bool {
        self.is_held_by_latency
    }

    /// Takes the reading of the last step. No setting with more than `most_streams` is tried.
    pub fn next(&mut self, reading: Reading, most_streams: usize) -> Step {
        self.debt = self.debt.saturating_sub(reading.events);
        if let Some(trial) = self.trial.take_if(|trial| trial.setting == self.current) {
            self.debt += EVENTS_PER_LATE_ONE * reading.late_events;
            return self.judge(trial, reading, most_streams);
        }
        let before = self.reading.replace(reading);
        // One late reading can be a stall of the machine.
        if reading.is_late && before.is_some_and(|before| before.is_late) {
            let half = Setting { streams: self.best.streams / 2, batch: self.best.batch / 2 };
            self.is_held_by_latency = true;
            return self.retreat(self.space.nearest(half, (1, usize::MAX)));
        } else if reading.is_late {
            return self.measure(self.best, TRIAL_SPAN);
        } else if let Some(trial) = &self.trial {
            return self.measure(trial.setting, TRIAL_SPAN);
        }
        if let Some(rest) = self.resting.take() {
            let is_near = |rate: f64, by: f64| (1.0 / by..=by).contains(&(reading.rate / rate));
            let is_steady = before.is_some_and(|before| is_near(before.rate, 1.1));
            let is_long = self.rests > RESTS.len();
            match rest.readings_left {
                _ if is_steady && !is_near(rest.rate, CLEAR_GAIN) => {
                    (self.rests, self.tried) = (0, vec![self.best]);
                    (self.debt, self.is_held_by_latency) = (0, false);
                }
                left if self.debt > 0 => {
                    return self.rest(Rest { readings_left: left.saturating_sub(1), ..rest });
                }
                0 if is_long => {
                    let Setting { streams, batch } = self.best;
                    self.tried.retain(|it| it.streams <= streams || it.batch != batch);
                }
                0 => self.tried = vec![self.best],
                _ if is_long && self.has_new_neighbour(reading, most_streams) => {}
                left => return self.rest(Rest { readings_left: left - 1, ..rest }),
            }
        }
        self.try_another(most_streams)
    }

    /// The work or the free memory can change while the rate does not. A neighbour that is cut down
    /// to `most_streams` does not count, since that number wavers.
    fn has_new_neighbour(&self, reading: Reading, most_streams: usize) -> bool {
        let bounds = self.bounds(most_streams);
        let mut whole = self.neighbours(reading).into_iter().filter(|it| it.streams <= bounds.1);
        whole.any(|it| !self.has_tried(self.space.nearest(it, bounds)))
    }

    /// A wavering bound gives a neighbour other streams each time, which does not make it a new one.
    fn has_tried(&self, setting: Setting) -> bool {
        let is_alike = |other: Setting| {
            let ratio = other.streams as f64 / setting.streams as f64;
            other.batch == setting.batch && ratio.max(1.0 / ratio) < ALIKE
        };
        self.tried.iter().any(|&it| it == setting || it != self.best && is_alike(it))
    }

    /// The fewest and the most streams of a trial.
    fn bounds(&self, most_streams: usize) -> (usize, usize) {
        let streams = self.best.streams;
        (streams.min(self.space.first.streams), most_streams.max(streams))
    }

    /// Goes back to the first setting, unless the best is smaller, whatever that costs.
    pub fn fall_back(&mut self) -> Step {
        let is_larger = self.best.streams > self.space.first.streams;
        self.retreat(if is_larger { self.space.first } else { self.best })
    }

    fn retreat(&mut self, to: Setting) -> Step {
        if to != self.best {
            self.tried.extend([self.best, to]);
            (self.best, self.reading, self.resting, self.rests) = (to, None, None, 0);
        }
        self.trial = None;
        self.measure(to, TRIAL_SPAN)
    }

    fn judge(&mut self, trial: Trial, reading: Reading, most_streams: usize) -> Step {
        let (setting, best) = (trial.setting, self.best);
        let gain = reading.rate / self.reading.map_or(f64::INFINITY, |best| best.rate);
        let is_smaller = setting.streams <= best.streams && setting.batch <= best.batch;
        let needed = match is_smaller {
            // Its threads are always at work, so a slightly lower reading is only noise.
            true if reading.cpu_work >= WHOLLY_BOUND_BY_CPU => AS_QUICK / WORTH_GROWING,
            true => AS_QUICK,
            false => WORTH_GROWING,
        };
        // A first visit builds graphs, and so reads a little low.
        let is_promising = gain >= needed.min(1.0);
        if reading.is_late || !is_promising {
            self.is_held_by_latency |= reading.is_late && gain >= WORTH_GROWING;
            return self.try_another(most_streams);
        } else if gain >= CLEAR_GAIN || trial.is_second && gain >= needed {
            (self.best, self.reading) = (setting, Some(reading));
            self.is_held_by_latency &= is_smaller;
        } else if !trial.is_second {
            self.trial = Some(Trial { setting, is_second: true });
            return self.measure(best, TRIAL_SPAN);
        }
        self.try_another(most_streams)
    }

    fn try_another(&mut self, most_streams: usize) -> Step {
        let Some(reading) = self.reading else { return self.measure(self.best, TRIAL_SPAN) };
        let bounds = self.bounds(most_streams);
        let mut neighbours =
            self.neighbours(reading).into_iter().map(|it| self.space.nearest(it, bounds));
        if let Some(setting) = neighbours.find(|&setting| !self.has_tried(setting)) {
            self.tried.push(setting);
            self.trial = Some(Trial { setting, is_second: false });
            return self.measure(setting, TRIAL_SPAN);
        }
        let readings_left = RESTS.get(self.rests).copied().unwrap_or(LONG_REST);
        self.rests += 1;
        self.rest(Rest { rate: reading.rate, readings_left })
    }

    fn rest(&mut self, rest: Rest) -> Step {
        self.resting = Some(rest);
        self.measure(self.best, RESTING_SPAN)
    }

    /// In the order in which they are likely to gain.
    fn neighbours(&self, reading: Reading) -> Vec<Setting> {
        let Setting { streams, batch } = self.best;
        let mut all = Vec::new();
        // Once batches have paid, launches have shown that they cost more than the meter allows for.
        let has_paid = batch > self.space.first.batch && reading.cpu_work < WHOLLY_BOUND_BY_CPU;
        let cpu_work = if has_paid { 0.0 } else { reading.cpu_work };
        if cpu_work < NEARLY_BOUND_BY_CPU && reading.can_batch && self.space.largest_batch.is_some()
        {
            if batch < FIRST_BATCH {
                all.push((streams.max(FIRST_BATCH * self.space.batches), FIRST_BATCH));
            }
            all.extend([(2 * streams, 2 * batch), (2 * streams, batch), (streams, 2 * batch)]);
        } else if cpu_work < BOUND_BY_CPU {
            all.push((2 * streams, batch));
        }
        // The work may have changed, so that none of it pays any more.
        all.push((self.space.first.streams.min(streams), 1));
        all.extend([(streams / 2, batch / 2), (streams, batch / 2), (streams / 2, batch)]);
        all.into_iter().map(|(streams, batch)| Setting { streams, batch }).collect()
    }

    fn measure(&mut self, setting: Setting, span: Duration) -> Step {
        self.current = setting;
        let has_fewer = setting.streams < self.best.streams;
        Step { setting, span, to_match: self.reading.filter(|_| has_fewer).map(|it| it.rate) }
    }
}

#[cfg(test)]
mod tests;
