//! Which nodes are certain to have ended when another starts. Only device work asks.
//!
//! A module starts when the first of its paths reaches it, and which one that is can depend on the
//! threads. So only what comes before it on all of its paths counts, and its producers.

use std::sync::OnceLock;

use fixedbitset::FixedBitSet;

use super::graph::sorted_set;
use super::{Action, Node, Plan};

/// How far back along a path to look, so that the search stays linear. A node that is missed can cost
/// a launch or some device memory, but changes no result.
const MOST_STEPS_BACK: usize = 64;

pub(crate) struct Precedence {
    /// For each node, those that have run whenever a path reaches it. They have lower numbers.
    leaders: Vec<Vec<u32>>,
    /// For each node: its leaders, the nodes that it waits for in any case, and the source.
    awaited: Vec<Vec<u32>>,
    ancestors: Vec<OnceLock<FixedBitSet>>,
}

impl Precedence {
    pub(super) fn new(plan: &Plan) -> Self {
        let nodes = || (0..).zip(&plan.nodes);
        let leaders: Vec<_> = nodes().map(|(number, node)| leaders(plan, number, node)).collect();
        let awaited = nodes().map(|(number, node)| {
            let others = plan.list(&node.awaited).iter().chain(&leaders[number as usize]);
            sorted_set(others.copied().chain((number > 0).then_some(0)))
        });
        let ancestors = nodes().map(|_| OnceLock::new()).collect();
        Self { awaited: awaited.collect(), leaders, ancestors }
    }

    /// The nodes that `node` waits for, unless it is skipped.
    pub fn awaited(&self, node: u32) -> &[u32] {
        &self.awaited[node as usize]
    }

    /// Whether `earlier` has run whenever a path reaches `node`.
    pub(super) fn leads(&self, earlier: u32, node: u32) -> bool {
        self.leaders[node as usize].contains(&earlier)
    }

    /// Whether `node` waits for `earlier`, directly or not, in an event in which nothing is skipped.
    pub fn is_ancestor(&self, earlier: u32, node: u32) -> bool {
        let ancestors = self.ancestors[node as usize].get_or_init(|| self.search(node, |_| true));
        ancestors.contains(earlier as usize)
    }

    /// The nodes that `node` waits for, directly or through those that `has_run`.
    pub fn search(&self, node: u32, has_run: impl Fn(u32) -> bool) -> FixedBitSet {
        let (mut found, mut unvisited) = (FixedBitSet::with_capacity(node as usize), vec![node]);
        while let Some(next) = unvisited.pop() {
            let is_new = |&&other: &&u32| !found.put(other as usize) && has_run(other);
            unvisited.extend(self.awaited(next).iter().filter(is_new));
        }
        found
    }
}

fn leaders(plan: &Plan, number: u32, node: &Node) -> Vec<u32> {
    let (paths, steps) = (&plan.paths, plan.list(&node.steps));
    let Some(&first) =
        steps.first().filter(|_| matches!(node.action, Action::Call | Action::Acquire))
    else {
        return Vec::new();
    };
    let mut leaders = Vec::new();
    for earlier in paths.back_from(first).skip(1).take(MOST_STEPS_BACK) {
        let other = paths.steps[earlier as usize].node;
        let theirs = plan.list(&plan.nodes[other as usize].steps);
        let comes_after = |&step: &u32| {
            let before = &theirs[..theirs.partition_point(|&it| it < step)];
            before.last().is_some_and(|&it| paths.leads_to(it, step))
        };
        if other < number && steps.iter().all(comes_after) {
            leaders.push(other);
            // It is on no other paths, so the rest are its own leaders.
            if theirs.len() == steps.len() {
                break;
            }
        }
    }
    leaders
}
