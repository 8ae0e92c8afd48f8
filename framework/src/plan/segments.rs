//! Which nodes' commands share a graph.
//!
//! A node that waits for the device, a *submitter*, submits its ancestors' commands with its own.
//! Where two submitters can run in either order, they are *rivals*: the ancestors that they have in
//! common go with whichever comes first. So that the graphs are the same either way, those commands
//! are a segment of their own, and no graph crosses a segment's border.
//!
//! Nodes share a segment if the same rivals would submit them. In a plan with no rivals, all do.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use fixedbitset::FixedBitSet;

use super::{Action, Plan};

/// Sorting commands by their segment, and within it by their node, keeps each after its ancestors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Segment {
    /// The most borders that lie between it and the event's end.
    borders_after: Reverse<u32>,
    /// Equal for equal [`Takers`].
    takers: u32,
}

/// For each node, the segments of its first call and of the call that resumes it.
pub(super) struct Segments(Vec<[Segment; 2]>);

/// The submitters that can take some commands.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Takers {
    /// Those that always wait for the commands' node, by their position in the list of submitters.
    certain: FixedBitSet,
    /// The nodes through which others wait for it. A path can skip these, and a skipped node does
    /// not wait for its inputs.
    unless_skipped: BTreeSet<u32>,
}

impl Segments {
    pub fn new(plan: &Plan) -> Self {
        let followers = followers(plan);
        let takers = find_takers(plan, &followers, &rivals(plan, &followers));
        let mut numbers: HashMap<&Takers, u32> = HashMap::new();
        let mut segments = vec![[Segment::default(); 2]; plan.nodes.len()];
        for node in (0..plan.nodes.len()).rev() {
            let [first, resumed] = takers[node].each_ref().map(|takers| {
                let next = numbers.len() as u32;
                *numbers.entry(takers).or_insert(next)
            });
            let after = followers[node].iter().map(|&next| segments[next as usize][0]);
            let resumed = Segment::before(resumed, after);
            segments[node] = [Segment::before(first, [resumed].into_iter()), resumed];
        }
        Self(segments)
    }

    pub fn of(&self, node: u32, resumed: bool) -> Segment {
        self.0[node as usize][usize::from(resumed)]
    }
}

impl Segment {
    fn before(takers: u32, later: impl Iterator<Item = Self>) -> Self {
        let borders = later.map(|next| next.borders_after.0 + u32::from(next.takers != takers));
        Self { borders_after: Reverse(borders.max().unwrap_or(0)), takers }
    }
}

/// For each node, those that wait for it.
fn followers(plan: &Plan) -> Vec<Vec<u32>> {
    let mut followers = vec![Vec::new(); plan.nodes.len()];
    for node in 0..plan.nodes.len() as u32 {
        plan.precedence().awaited(node).iter().for_each(|&it| followers[it as usize].push(node));
    }
    followers
}

/// The submitters that are not certain to run before or after every other.
fn rivals(plan: &Plan, followers: &[Vec<u32>]) -> Vec<u32> {
    let may_submit = |&node: &u32| {
        let node = &plan.nodes[node as usize];
        let has_gate = plan.modules[node.module as usize].gate_places().is_some();
        // Sibling downloads submit once, with the ancestors of the last.
        let is_last = node.next_sibling.is_none();
        node.action == Action::Acquire && is_last || node.action == Action::Call && has_gate
    };
    let submitters: Vec<u32> = (0..plan.nodes.len() as u32).filter(may_submit).collect();
    let takers = find_takers(plan, followers, &submitters);
    let mut is_rival = vec![false; submitters.len()];
    for (first, &node) in submitters.iter().enumerate() {
        // Nodes are numbered so that none waits for a later one.
        for second in takers[node as usize][0].certain.zeroes().filter(|&other| other > first) {
            (is_rival[first], is_rival[second]) = (true, true);
        }
    }
    submitters.into_iter().zip(is_rival).filter_map(|(node, rival)| rival.then_some(node)).collect()
}

fn can_be_skipped(plan: &Plan, node: u32) -> bool {
    let steps = plan.list(&plan.nodes[node as usize].steps);
    !steps.is_empty() && steps.iter().all(|&step| plan.paths.parents[step as usize] > 0)
}

/// For each node, which of `submitters` can take the commands of its first call and of the call that
/// resumes it.
fn find_takers(plan: &Plan, followers: &[Vec<u32>], submitters: &[u32]) -> Vec<[Takers; 2]> {
    let none = FixedBitSet::with_capacity(submitters.len());
    let mut takers = vec![<[Takers; 2]>::default(); plan.nodes.len()];
    // The submitters that are descendants of each node.
    let mut below = vec![none.clone(); plan.nodes.len()];
    // The submitters that run only after each node has run, because it is on all of their paths.
    let mut led = below.clone();
    for node in (0..plan.nodes.len() as u32).rev() {
        let mut later = Takers { certain: none.clone(), unless_skipped: BTreeSet::new() };
        let (mut descendants, mut leads) = (none.clone(), none.clone());
        for &next in &followers[node as usize] {
            descendants.union_with(&below[next as usize]);
            descendants.extend(submitters.binary_search(&next));
            later.certain.union_with(&led[next as usize]);
            if plan.precedence().leads(node, next) {
                leads.union_with(&led[next as usize]);
            }
            if can_be_skipped(plan, next) {
                later.unless_skipped.insert(next);
            } else {
                let theirs = &takers[next as usize][1];
                later.certain.union_with(&theirs.certain);
                later.unless_skipped.extend(&theirs.unless_skipped);
            }
        }
        later.unless_skipped.retain(|&through| !below[through as usize].is_subset(&later.certain));
        let mut first = later.clone();
        first.certain.extend(submitters.binary_search(&node));
        // A submitter that is skipped submits nothing, so one that does has waited.
        leads.extend(submitters.binary_search(&node));
        led[node as usize] = leads;
        (takers[node as usize], below[node as usize]) = ([first, later], descendants);
    }
    takers
}
