//! What the trials so far say about the points, and about those that are yet to be tried.

use super::trial::{Found, Size, Step, Trial};
use crate::scan::diagnosis::Limit;

/// A point is not tried if it is expected to take more than this share of the memory.
const MOST_MEMORY: f64 = 0.7;

/// A point whose runs all gave a rate.
#[derive(Clone, Copy)]
pub(super) struct Rated {
    pub size: Size,
    pub mean: f64,
    pub runs: usize,
    pub limit: Limit,
    late_runs: usize,
}

impl Rated {
    fn is_late(&self) -> bool {
        2 * self.late_runs > self.runs
    }

    /// The rate, less about 1% for each doubling of the streams or the threads. Without that,
    /// noise alone would lead along a plateau to ever larger jobs.
    fn merit(&self) -> f64 {
        self.mean / ((self.size.streams * self.size.threads) as f64).powf(0.015)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Known<'a>(pub &'a [Trial]);

impl Known<'_> {
    pub fn seconds(self) -> f64 {
        self.0.iter().map(|trial| trial.seconds).sum()
    }

    pub fn runs(self, step: Step) -> usize {
        self.0.iter().filter(|trial| trial.step == step).count()
    }

    pub fn has_failed(self, step: Step) -> bool {
        self.0.iter().any(|trial| trial.step == step && trial.found.is_none())
    }

    fn found(self) -> impl Iterator<Item = Found> {
        self.0.iter().filter_map(|trial| trial.found)
    }

    pub fn uses_device(self) -> bool {
        self.found().any(|found| found.uses_device)
    }

    /// What the job with no flags ran with.
    pub fn chosen(self) -> Option<Size> {
        Some(self.0.iter().find(|trial| trial.step == Step::NoFlags)?.found?.size)
    }

    fn failures(self) -> impl Iterator<Item = Size> {
        self.0.iter().filter_map(|trial| trial.step.size().filter(|_| trial.found.is_none()))
    }

    /// The best first, and those whose latency is too high last.
    pub fn ranking(self) -> Vec<Rated> {
        let mut ranking: Vec<Rated> = Vec::new();
        for trial in self.0 {
            let (Step::At(size), Some(Found { rate, limit, is_late, .. })) =
                (trial.step, trial.found)
            else {
                continue;
            };
            match ranking.iter_mut().find(|point| point.size == size) {
                Some(point) => {
                    point.runs += 1;
                    point.mean += (rate - point.mean) / point.runs as f64;
                    point.limit = limit;
                    point.late_runs += usize::from(is_late);
                }
                None => ranking.push(Rated {
                    size,
                    mean: rate,
                    runs: 1,
                    limit,
                    late_runs: is_late.into(),
                }),
            }
        }
        self.failures().for_each(|failed| ranking.retain(|point| point.size != failed));
        ranking.sort_by(|a, b| a.is_late().cmp(&b.is_late()).then(b.merit().total_cmp(&a.merit())));
        ranking
    }

    pub fn leader(self) -> Option<Rated> {
        self.ranking().first().copied()
    }

    /// Whether `size` is likely to fit in memory, going by the smallest and the largest job so far.
    pub fn has_room_for(self, size: Size) -> bool {
        let streams = |found: &Found| found.size.streams;
        let (Some(small), Some(large)) =
            (self.found().min_by_key(streams), self.found().max_by_key(streams))
        else {
            return true;
        };
        if size.streams <= large.size.streams {
            return true;
        }
        let failed_sooner = |other: Size| {
            (large.size.streams + 1..=size.streams).contains(&other.streams)
                && other.batch <= size.batch
        };
        let for_each_stream = match large.size.streams - small.size.streams {
            0 => large.memory / large.size.streams as f64,
            between => (large.memory - small.memory) / between as f64,
        };
        let more = for_each_stream * (size.streams - large.size.streams) as f64;
        large.memory + more <= MOST_MEMORY && !self.failures().any(failed_sooner)
    }

    /// How long `step` is likely to take. A job ends only when all of its streams are empty, which
    /// is most of its time if events are long.
    pub fn seconds_for(self, step: Step) -> f64 {
        let least = |seconds: &mut dyn Iterator<Item = f64>| seconds.reduce(f64::min);
        let same = self.0.iter().filter(|trial| trial.step == step);
        least(&mut same.map(|trial| trial.seconds)).unwrap_or_else(|| {
            let Some(leader) = self.leader() else { return 0.0 };
            let to_empty = |size: Size, rate: f64| size.streams as f64 / rate;
            let mut rest = self.0.iter().filter_map(|trial| {
                let found = trial.found?;
                Some((trial.seconds - to_empty(found.size, found.rate)).max(0.0))
            });
            let size = step.size().unwrap_or(leader.size);
            let slower = (size.threads as f64 / leader.size.threads as f64).min(1.0);
            least(&mut rest).unwrap_or(0.0) + to_empty(size, leader.mean * slower)
        })
    }
}
