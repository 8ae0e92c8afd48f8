//! Which inserted downloads share one submission.
//!
//! Downloads are *siblings* if they are wanted at the same moment of every event, and can wait for
//! the same modules that wait themselves. So none runs unwanted, none depends on another, and none
//! is held up by a wait that it did not have before.
//!
//! The first sibling starts once the inputs of all have ended, records for all, and waits. The others
//! follow it one by one, and only put their products.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;

use super::deadlock::Dependencies;
use super::graph::Runs;
use super::{Action, PlannedModule};

/// The lists of two or more siblings, by module.
pub(super) fn find(given: Dependencies<'_>, runs: &[Runs]) -> Vec<Vec<u32>> {
    let modules = &given.parts.modules;
    let mut consumers = vec![Vec::new(); modules.len()];
    for (consumer, producers) in (0..).zip(given.producers) {
        producers.iter().for_each(|&it| consumers[it as usize].push(consumer));
    }
    let mut groups: BTreeMap<_, Vec<u32>> = BTreeMap::new();
    for (download, _) in (0..).zip(modules).filter(|(_, module)| module.is_download()) {
        let waits = waits_before(download, given);
        // Paths that disagree can make it seem to wait for itself.
        if runs[download as usize] != Runs::Never && !waits.contains(&download) {
            let wanted = wanted_after(download, given, runs, &consumers);
            groups.entry((wanted, waits)).or_default().push(download);
        }
    }
    groups.into_values().filter(|group| group.len() > 1).collect()
}

/// The modules that can be reached from `start` in one or more moves to `next`.
fn reach(start: u32, count: usize, next: impl Fn(u32, &mut Vec<u32>)) -> FixedBitSet {
    let (mut found, mut unvisited) = (FixedBitSet::with_capacity(count), Vec::new());
    next(start, &mut unvisited);
    while let Some(module) = unvisited.pop() {
        if !found.put(module as usize) {
            next(module, &mut unvisited);
        }
    }
    found
}

/// The steps that make it wanted when they pass. The first step passes in every event.
fn wanted_after(
    download: u32,
    Dependencies { paths, steps, .. }: Dependencies<'_>,
    runs: &[Runs],
    consumers: &[Vec<u32>],
) -> BTreeSet<u32> {
    let demanding = reach(download, runs.len(), |module, next| {
        if module == download || runs[module as usize] == Runs::IfConsumed {
            next.extend(&consumers[module as usize]);
        }
    });
    let mut after = BTreeSet::new();
    for module in demanding.ones() {
        match runs[module] {
            Runs::Always => after.extend([0]),
            Runs::IfReached => {
                after.extend(steps[module].iter().map(|&step| paths.parents[step as usize]));
            }
            Runs::IfConsumed | Runs::Never => {}
        }
    }
    if after.contains(&0) { [0].into() } else { after }
}

/// The modules that wait, among all that it can wait for through products or on any path.
fn waits_before(download: u32, given: Dependencies<'_>) -> Vec<u32> {
    let Dependencies { parts, paths, producers, steps } = given;
    let before = reach(download, producers.len(), |module, next| {
        let puts_decisions = matches!(
            parts.modules[module as usize].action,
            Action::Decisions | Action::Decision(_)
        );
        next.extend(&producers[module as usize]);
        for &step in &steps[module as usize] {
            let awaited = if puts_decisions { step } else { paths.parents[step as usize] };
            next.push(paths.steps[awaited as usize].module);
        }
    });
    let waits = |it: &PlannedModule| it.action == Action::Acquire || it.gate_places().is_some();
    before.ones().filter(|&it| waits(&parts.modules[it])).map(|it| it as u32).collect()
}
