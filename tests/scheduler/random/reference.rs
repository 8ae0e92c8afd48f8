//! A plain serial executor: the documented rules, one event at a time, by recursion.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::graph::{Graph, Kind, absorb, digest, row_digest};

/// Totals over a job, by names such as `m3 runs`. Those that are zero are left out.
pub type Totals = BTreeMap<String, u64>;

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Ran { value: u32, passed: bool },
    Stopped,
    Failed,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed,
    Failed,
    Error,
}

struct Executor<'g> {
    graph: &'g Graph,
    event: u64,
    fates: Vec<Option<Fate>>,
    /// Runs and digest, by node.
    tallies: Vec<[u64; 2]>,
}

impl Executor<'_> {
    fn walk(&mut self, entries: &[(usize, &str)]) -> Verdict {
        for &(node, prefix) in entries {
            match (self.fate(node), prefix) {
                (Fate::Failed, _) => return Verdict::Error,
                (Fate::Ran { passed: false, .. }, "") | (Fate::Ran { passed: true, .. }, "!") => {
                    return Verdict::Failed;
                }
                _ => {}
            }
        }
        Verdict::Passed
    }

    /// A module runs once at most, and only if it is on no path or one of its paths reaches it.
    fn fate(&mut self, node: usize) -> Fate {
        if let Some(fate) = self.fates[node] {
            return fate;
        }
        let mut leads = (self.graph.paths.iter())
            .filter_map(|path| Some(&path[..path.iter().position(|entry| entry.0 == node)?]))
            .peekable();
        let reached =
            leads.peek().is_none() || leads.any(|lead| self.walk(lead) == Verdict::Passed);
        let fate = if reached { self.run(node) } else { Fate::Stopped };
        *self.fates[node].insert(fate)
    }

    fn run(&mut self, index: usize) -> Fate {
        let (graph, event) = (self.graph, self.event);
        let node = &graph.nodes[index];
        let (mut value, mut after_failure, mut missing) =
            (graph.first_value(index, event), false, false);
        for &(input, optional) in &node.inputs {
            match self.fate(input) {
                Fate::Ran { value: input, .. } => value = absorb(value, input),
                Fate::Stopped => missing |= !optional,
                Fate::Failed => after_failure = true,
            }
        }
        if after_failure {
            return Fate::Failed;
        }
        let [runs, total] = &mut self.tallies[index];
        *runs += 1;
        if missing || graph.fails(index, event) {
            return Fate::Failed;
        }
        let seen = node.sees_value().then_some(value);
        *total = total.wrapping_add(digest(event, seen));
        Fate::Ran { value, passed: graph.passes(index, event, seen) }
    }
}

pub fn execute(graph: &Graph, events: RangeInclusive<u64>) -> Totals {
    let count = graph.nodes.len();
    let mut executor =
        Executor { graph, event: 0, fates: vec![None; count], tallies: vec![[0; 2]; count] };
    let (mut ends, mut paths) = ([0; 2], vec![[0; 3]; graph.paths.len()]);
    // Rows, digest and the last event written.
    let mut outputs = vec![[0u64; 3]; graph.outputs.len()];
    for event in events {
        executor.event = event;
        executor.fates.fill(None);
        let verdicts: Vec<Verdict> = graph.paths.iter().map(|path| executor.walk(path)).collect();
        verdicts
            .iter()
            .zip(&mut paths)
            .for_each(|(&verdict, counts)| counts[verdict as usize] += 1);
        for node in (0..count)
            .filter(|&it| graph.paths.is_empty() || graph.nodes[it].kind == Kind::Analyzer)
        {
            executor.fate(node);
        }
        let passed = |path: &usize| verdicts[*path] == Verdict::Passed;
        let selected = || {
            graph
                .outputs
                .iter()
                .enumerate()
                .filter(|(_, it)| it.select.as_ref().is_none_or(|it| it.iter().any(passed)))
        };
        for &node in selected().flat_map(|(_, output)| &output.products) {
            executor.fate(node);
        }
        let failed = executor.fates.contains(&Some(Fate::Failed));
        ends[usize::from(failed)] += 1;
        let ran = |node: &usize| matches!(executor.fates[*node], Some(Fate::Ran { .. }));
        for (index, output) in selected().filter(|(_, it)| !failed || it.products.iter().all(ran)) {
            let values = output.products.iter().map(|&node| match executor.fates[node] {
                Some(Fate::Ran { value, .. }) => Some(value),
                _ => None,
            });
            let decisions = (0..paths.len())
                .filter(|_| output.reads_decisions)
                .map(|path| Some(passed(&path).into()));
            let [rows, total, last] = outputs[index];
            outputs[index] = [
                rows + 1,
                total.wrapping_add(row_digest(last, event, values.chain(decisions))),
                event,
            ];
        }
    }

    let mut totals = Totals::new();
    let mut note = |what: String, names: &[&str], values: &[u64]| {
        totals.extend(
            names.iter().zip(values).map(|(name, &value)| (format!("{what} {name}"), value)),
        );
    };
    note("events".to_owned(), &["completed", "failed"], &ends);
    paths
        .iter()
        .zip(0..)
        .for_each(|(it, index)| note(format!("p{index}"), &["passed", "failed", "errors"], it));
    executor
        .tallies
        .iter()
        .zip(0..)
        .for_each(|(it, index)| note(format!("m{index}"), &["runs", "digest"], it));
    outputs
        .iter()
        .zip(0..)
        .for_each(|(it, index)| note(format!("outputs.o{index}"), &["runs", "digest"], it));
    totals.retain(|_, total| *total != 0);
    totals
}
