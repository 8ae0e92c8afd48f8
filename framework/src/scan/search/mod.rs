//! Chooses each run of a scan that was given no grid.
//!
//! The next step depends on nothing but the trials so far, so a search resumes where it stopped.
//! [`Walk`] is written as if it made the runs itself. It is played from the start for each step,
//! and stops at the first run that has not been made yet.

mod known;
mod moves;
#[cfg(test)]
mod tests;
mod trial;

use serde::{Deserialize, Serialize};

use self::known::{Known, Rated};
use self::moves::{Space, moves};
pub(crate) use self::trial::{Found, Size, Step, Trial};
use super::grid::{default_threads, distinct};

/// The runs that confirm a point.
pub(crate) const REPEATS: usize = 3;
/// They get this many, if there is time.
const MOST_REPEATS: usize = 5;
const FINALISTS: usize = 3;
/// A cheaper point this far behind the leader may be its equal, and only unlucky.
const NEAR: f64 = 0.06;

/// The share of the budget by which each stage ends, so that the later ones get their turn.
const SURVEYED: f64 = 0.3;
const CLIMBED: f64 = 0.52;
const SCALED: f64 = 0.62;
const DONE: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Search {
    pub budget_seconds: f64,
    pub cores: usize,
    /// The user has left the batch open.
    pub batches: bool,
}

impl Search {
    /// The run to make after `trials`, or `None` if the search is over.
    pub fn next(self, trials: &[Trial]) -> Option<Step> {
        Walk { search: self, trials, taken: 0 }.all().err()
    }

    /// The time to measure each run for. Most of a budget goes into starting the runs.
    pub fn seconds_per_run(self) -> f64 {
        (self.budget_seconds / 180.0).clamp(0.05, 4.0)
    }
}

/// The error is the run that must be made before the walk can go on.
type Progress<T = ()> = Result<T, Step>;

struct Walk<'a> {
    search: Search,
    trials: &'a [Trial],
    taken: usize,
}

impl<'a> Walk<'a> {
    fn all(&mut self) -> Progress {
        if !self.start()? {
            return Ok(());
        }
        self.repeat([Step::NoFlags], 1, DONE)?;
        self.repeat(self.ladder(), 1, SURVEYED)?;
        self.try_what_was_chosen()?;
        self.climb(CLIMBED)?;
        self.scale_the_leader(SCALED)?;
        self.climb(SCALED)?;
        self.confirm(REPEATS)?;
        (1..=REPEATS).try_for_each(|runs| self.repeat(self.ladder(), runs, DONE))?;
        // Another point may lead by now.
        self.scale_the_leader(DONE)?;
        self.confirm(MOST_REPEATS)?;
        (REPEATS..=MOST_REPEATS).try_for_each(|runs| self.repeat(self.ladder(), runs, DONE))
    }

    fn known(&self) -> Known<'a> {
        Known(&self.trials[..self.taken])
    }

    fn has_time_for(&self, step: Step, deadline: f64) -> bool {
        let known = self.known();
        known.seconds() + known.seconds_for(step) <= deadline * self.search.budget_seconds
    }

    fn take(&mut self, step: Step) -> Progress {
        self.trials.get(self.taken).ok_or(step)?;
        self.taken += 1;
        Ok(())
    }

    /// Takes once more each of `steps` that has had fewer than `runs`, if it ends by `deadline`.
    fn repeat(
        &mut self,
        steps: impl IntoIterator<Item = Step>,
        runs: usize,
        deadline: f64,
    ) -> Progress {
        for step in steps {
            let known = self.known();
            let fits = step.size().is_none_or(|size| known.has_room_for(size));
            let is_wanted = known.runs(step) < runs && !known.has_failed(step);
            if fits && is_wanted && self.has_time_for(step, deadline) {
                self.take(step)?;
            }
        }
        Ok(())
    }

    /// Looks for a point that works, from all cores downwards, and says whether there is one.
    fn start(&mut self) -> Progress<bool> {
        let mut threads = self.search.cores;
        while threads > 0 && self.known().leader().is_none() {
            self.repeat([Step::At(Size::one_stream_each(threads))], 1, DONE)?;
            threads /= 2;
        }
        Ok(self.known().leader().is_some())
    }

    /// A job takes long to start on a GPU, and there is more to search there.
    fn thread_counts(&self) -> Vec<usize> {
        let cores = self.search.cores;
        let mut counts = default_threads(cores);
        if self.known().uses_device() {
            counts.retain(|count| count.is_power_of_two() || *count == cores);
        }
        counts
    }

    /// The scaling over threads, with one stream for each. These points are the same in every
    /// search on a machine, so two searches can be compared at them.
    fn ladder(&self) -> Vec<Step> {
        let counts = self.thread_counts();
        // One thread first: the others are judged by it, and time may run out.
        let counts = distinct([1].into_iter().chain(counts.into_iter().rev()));
        counts.into_iter().map(|threads| Step::At(Size::one_stream_each(threads))).collect()
    }

    fn space(&self) -> Space {
        let on_device = self.known().uses_device();
        Space { cores: self.search.cores, on_device, batches: self.search.batches && on_device }
    }

    /// The framework's own choice is often near the top, and spares the climb to it.
    fn try_what_was_chosen(&mut self) -> Progress {
        let step = self.known().chosen().map(|chosen| {
            let batch = if self.space().batches { chosen.batch } else { 1 };
            Step::At(Size { threads: chosen.threads.min(self.search.cores), batch, ..chosen })
        });
        self.repeat(step, 1, CLIMBED)
    }

    /// Tries the leader's neighbours, until one leads that has none left to try. That one is run
    /// again, since a lucky run would hide its better neighbours.
    fn climb(&mut self, deadline: f64) -> Progress {
        while let Some(Rated { size, runs, limit, .. }) = self.known().leader() {
            let known = self.known();
            let mut sizes = moves(size, limit, self.space());
            sizes.retain(|&size| known.runs(Step::At(size)) == 0 && known.has_room_for(size));
            sizes.extend((runs == 1).then_some(size));
            let mut steps = sizes.into_iter().map(Step::At);
            let Some(step) = steps.find(|&step| self.has_time_for(step, deadline)) else { break };
            self.take(step)?;
        }
        Ok(())
    }

    /// The scaling over threads with the leader's streams and batch, unless the ladder shows that.
    fn scale_the_leader(&mut self, deadline: f64) -> Progress {
        let leader = self.known().leader().map(|leader| leader.size);
        let Some(size) = leader.filter(|size| size.streams > size.threads) else { return Ok(()) };
        let counts = self.thread_counts().into_iter().rev().filter(|count| *count <= size.streams);
        self.repeat(counts.map(|threads| Step::At(Size { threads, ..size })), 1, deadline)
    }

    /// Repeats the best points and the job with no flags in turn, so that a drift favours none.
    fn confirm(&mut self, repeats: usize) -> Progress {
        let ranking = self.known().ranking();
        let least = ranking.first().map_or(0.0, |leader| leader.mean * (1.0 - NEAR));
        let near = ranking.iter().filter(|point| point.mean >= least);
        let cheapest = near.min_by_key(|point| (point.size.threads, point.size.streams));
        let finalists = ranking.iter().take(FINALISTS).chain(cheapest);
        let mut steps: Vec<Step> = finalists.map(|point| Step::At(point.size)).collect();
        steps.push(Step::NoFlags);
        for runs in 2..=repeats {
            self.repeat(steps.clone(), runs, DONE)?;
        }
        // The finalists may have fallen behind a point that has had only one run.
        while let Some(leader) = self.known().leader().filter(|leader| leader.runs < REPEATS) {
            if !self.has_time_for(Step::At(leader.size), DONE) {
                break;
            }
            self.take(Step::At(leader.size))?;
        }
        Ok(())
    }
}
