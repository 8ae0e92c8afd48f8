//! From where paths have stopped to how many events got through each of their steps.

use std::collections::BTreeMap;

use super::statistics::ThreadStatistics;
use super::summary::{CutCounts, PathCounts};
use crate::config::Decision;
use crate::plan::Plan;

pub(super) struct CutFlow<'a> {
    plan: &'a Plan,
    /// By step.
    counts: Vec<PathCounts>,
}

impl<'a> CutFlow<'a> {
    pub fn new<'t>(plan: &'a Plan, threads: impl Iterator<Item = &'t ThreadStatistics>) -> Self {
        let mut counts = vec![PathCounts::default(); plan.paths.steps.len()];
        for thread in threads {
            for (sum, [failed, errors]) in counts.iter_mut().zip(thread.stops.iter()) {
                sum.failed += failed.get();
                sum.errors += errors.get();
            }
            counts[0].passed += thread.walks.get();
        }
        for (step, &parent) in plan.paths.parents.iter().enumerate().skip(1) {
            // A job that was given up can still be counting.
            let stopped = counts[step].failed + counts[step].errors;
            counts[step].passed = counts[parent as usize].passed.saturating_sub(stopped);
        }
        Self { plan, counts }
    }

    pub fn totals(&self) -> BTreeMap<String, PathCounts> {
        self.by_path(|steps| {
            let counts = steps.iter().map(|&step| self.counts[step as usize]);
            counts.fold(self.counts[0], |total, step| PathCounts {
                passed: step.passed,
                failed: total.failed + step.failed,
                errors: total.errors + step.errors,
            })
        })
    }

    pub fn cuts(&self) -> BTreeMap<String, Vec<CutCounts>> {
        let cut = |(position, &number): (usize, &u32)| {
            let step = self.plan.paths.steps[number as usize];
            let PathCounts { passed, failed, errors } = self.counts[number as usize];
            (step.decision != Decision::Ignore || errors > 0).then(|| CutCounts {
                module: self.plan.modules[step.module as usize].full_label(),
                position,
                inverted: step.decision == Decision::Invert,
                passed,
                failed,
                errors,
            })
        };
        self.by_path(|steps| steps.iter().enumerate().filter_map(cut).collect())
    }

    fn by_path<T>(&self, figure: impl Fn(&[u32]) -> T) -> BTreeMap<String, T> {
        let paths = &self.plan.paths;
        let named = paths.names.iter().enumerate();
        named.map(|(path, name)| (name.clone(), figure(&paths.steps_of(path)))).collect()
    }
}
