//! The modules as a checked graph: which can run, when, and in what order of urgency.

use std::cmp::Reverse;
use std::collections::HashSet;

use petgraph::Direction::Outgoing;
use petgraph::algo::toposort;
use petgraph::graph::{DiGraph, NodeIndex};

use super::bind::Slot;
use super::build::Parts;
use super::cycles::cycle_error;
use super::deadlock::{self, Dependencies};
use super::paths::Paths;
use super::{Action, PlannedModule, siblings};
use crate::config::Description;
use crate::error::Result;
use crate::module::Role;

/// The weight of a module that gives no expected time.
const DEFAULT_NANOS: u128 = 1000;

/// Vertex `i` is module `i`, and each edge leads to a module that comes later.
type Order = DiGraph<(), Edge>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Edge {
    /// Between two modules on a path. Another path may have them the other way round.
    Path,
    Other,
}

/// In which events a module runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Runs {
    Always,
    /// In those in which one of its steps is reached.
    IfReached,
    /// In those in which one of its consumers runs.
    IfConsumed,
    Never,
}

/// All lists but `order` are by module.
pub(super) struct Graph {
    pub paths: Paths,
    /// The modules that can run. Each is on a longer path to the event's end than the next.
    pub order: Vec<u32>,
    pub runs: Vec<Runs>,
    /// Those whose products it consumes.
    pub producers: Vec<Vec<u32>>,
    /// Those that it waits for: its producers, and what its sibling downloads add.
    pub awaited: Vec<Vec<u32>>,
    /// If it is a download, the next of its siblings.
    pub next_sibling: Vec<Option<u32>>,
    /// Those that it waits for, and those before it on its paths as far as paths agree.
    pub predecessors: Vec<Vec<u32>>,
    /// Its steps, or if it puts decisions, the last steps of those paths. Sorted.
    pub steps: Vec<Vec<u32>>,
}

impl Graph {
    pub fn new(parts: &Parts<'_>, slots: &[Slot], description: &Description) -> Result<Self> {
        let (paths, origins) = Paths::new(parts, description)?;
        let steps = steps_by_module(&parts.modules, &paths);
        let producers_of = |module: &PlannedModule| {
            let inputs = module.binding.input_slots().iter();
            sorted_set(inputs.map(|&slot| slots[slot as usize].module as u32))
        };
        let producers: Vec<Vec<u32>> = parts.modules.iter().map(producers_of).collect();

        let mut order = Order::default();
        for _ in &parts.modules {
            order.add_node(());
        }
        for (consumer, producers) in (0..).zip(&producers) {
            order.extend_with_edges(producers.iter().map(|&it| (it, consumer, Edge::Other)));
        }
        let by_data = toposort(&order, None).map_err(|_| cycle_error(&order, parts))?;
        let given = Dependencies { parts, paths: &paths, producers: &producers, steps: &steps };
        let ranks = deadlock::check(given, &origins)?;

        let mut runs = own_reasons_to_run(&parts.modules, |it| !steps[it].is_empty(), description);
        spread_demand(&mut runs, &order, &by_data);
        let (mut awaited, mut next_sibling) = (producers.clone(), vec![None; producers.len()]);
        for group in siblings::find(given, &runs) {
            let inputs = group.iter().flat_map(|&it| producers[it as usize].iter().copied());
            awaited[group[0] as usize] = sorted_set(inputs);
            for pair in group.windows(2) {
                next_sibling[pair[0] as usize] = Some(pair[1]);
                awaited[pair[1] as usize].push(pair[0]);
            }
        }
        add_path_edges(&mut order, &parts.modules, &paths, &steps);
        drop_disputed_edges(&mut order, &ranks);
        for (module, awaited) in (0..).zip(&awaited) {
            let added =
                awaited.iter().filter(|it| producers[module as usize].binary_search(it).is_err());
            order.extend_with_edges(added.map(|&it| (it, module, Edge::Other)));
        }
        let sorted = toposort(&order, None).expect("ranks leave no cycle, and siblings add none");
        let mut predecessors = vec![Vec::new(); parts.modules.len()];
        for edge in order.raw_edges() {
            predecessors[edge.target().index()].push(edge.source().index() as u32);
        }
        let order = by_urgency(&order, &sorted, &parts.modules, &runs);
        Ok(Self { paths, order, runs, producers, awaited, next_sibling, predecessors, steps })
    }
}

pub(super) fn sorted_set(items: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut items: Vec<u32> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

fn steps_by_module(modules: &[PlannedModule], paths: &Paths) -> Vec<Vec<u32>> {
    let of_decisions = |module: &PlannedModule| match module.action {
        Action::Decisions => sorted_set(paths.last_steps.iter().copied()),
        Action::Decision(path) => vec![paths.last_steps[path as usize]],
        _ => Vec::new(),
    };
    let mut steps: Vec<Vec<u32>> = modules.iter().map(of_decisions).collect();
    for (number, step) in (0..).zip(&paths.steps).skip(1) {
        steps[step.module as usize].push(number);
    }
    steps
}

/// For each module, whether it may run though no other consumes its products.
pub(super) fn run_unasked(parts: &Parts<'_>, description: &Description) -> Vec<bool> {
    let entries = description.paths.iter().flatten().flat_map(|path| &path.entries);
    let on_paths: HashSet<&str> = entries.map(|(label, _)| label.text.as_str()).collect();
    let is_on_path = |module: usize| on_paths.contains(parts.modules[module].who.label.as_str());
    let reasons = own_reasons_to_run(&parts.modules, is_on_path, description);
    // The outputs that add up tallies are inserted later.
    let runs = |(reason, module): (Runs, &PlannedModule)| {
        reason != Runs::Never || !module.common.books.is_empty()
    };
    reasons.into_iter().zip(&parts.modules).map(runs).collect()
}

/// `Never` for a module that runs only for its consumers.
fn own_reasons_to_run(
    modules: &[PlannedModule],
    has_steps: impl Fn(usize) -> bool,
    description: &Description,
) -> Vec<Runs> {
    let unless_paths = if description.paths.is_some() { Runs::Never } else { Runs::Always };
    let mut outputs = description.outputs.iter();
    let reason = |(index, module): (usize, &PlannedModule)| match module.role {
        None | Some(Role::Conditions) => Runs::Never,
        Some(Role::Output) => match outputs.next().and_then(|output| output.select.as_ref()) {
            Some(_) => Runs::IfReached,
            None => Runs::Always,
        },
        _ if has_steps(index) => Runs::IfReached,
        Some(Role::ExternalWork) if module.declared.products.is_empty() => Runs::Always,
        Some(Role::Source | Role::Analyzer) => Runs::Always,
        _ => unless_paths,
    };
    modules.iter().enumerate().map(reason).collect()
}

/// Has each module with no reason of its own run when its consumers do. `data` has no other edges.
fn spread_demand(runs: &mut [Runs], data: &Order, sorted: &[NodeIndex]) {
    for &vertex in sorted.iter().rev() {
        if runs[vertex.index()] != Runs::Never {
            continue;
        }
        let consumers = || data.neighbors(vertex).map(|it| runs[it.index()]);
        if consumers().any(|runs| runs == Runs::Always) {
            runs[vertex.index()] = Runs::Always;
        } else if consumers().any(|runs| runs != Runs::Never) {
            runs[vertex.index()] = Runs::IfConsumed;
        }
    }
}

fn add_path_edges(order: &mut Order, modules: &[PlannedModule], paths: &Paths, steps: &[Vec<u32>]) {
    let module_at = |step: u32| paths.steps[step as usize].module;
    for (module, planned) in (0..).zip(modules).skip(1) {
        let steps = steps[module as usize].iter();
        let before = |&step: &u32| module_at(paths.parents[step as usize]);
        let (earlier, edge) = match planned.action {
            Action::Decisions | Action::Decision(_) => {
                (sorted_set(steps.map(|&step| module_at(step))), Edge::Other)
            }
            // It may consume what comes later on another path, and no module comes after it.
            Action::Select(_) => (sorted_set(steps.map(before)), Edge::Other),
            _ => (sorted_set(steps.map(before)), Edge::Path),
        };
        order.extend_with_edges(earlier.into_iter().map(|it| (it, module, edge)));
        order.add_edge(0.into(), module.into(), Edge::Other);
    }
}

/// Where paths disagree, leaves out their edges that go against `ranks`.
fn drop_disputed_edges(order: &mut Order, ranks: &[u32]) {
    if toposort(&*order, None).is_ok() {
        return;
    }
    let keep = |index, &edge: &Edge| {
        let (earlier, later) = order.edge_endpoints(index)?;
        (edge == Edge::Other || ranks[earlier.index()] < ranks[later.index()]).then_some(edge)
    };
    *order = order.filter_map(|_, _| Some(()), keep);
}

fn by_urgency(
    order: &Order,
    sorted: &[NodeIndex],
    modules: &[PlannedModule],
    runs: &[Runs],
) -> Vec<u32> {
    let can_run = |module: &usize| runs[*module] != Runs::Never;
    let mut time_left = vec![0; modules.len()];
    for module in sorted.iter().rev().map(|vertex| vertex.index()).filter(can_run) {
        let later = order.neighbors_directed(NodeIndex::new(module), Outgoing);
        let after = later.map(|next| time_left[next.index()]).max().unwrap_or(0);
        let time = modules[module].declared.expected_time;
        time_left[module] = time.map_or(DEFAULT_NANOS, |time| time.as_nanos().max(1)) + after;
    }
    let mut order: Vec<u32> = (0..modules.len()).filter(can_run).map(|it| it as u32).collect();
    order.sort_by_key(|&module| Reverse(time_left[module as usize]));
    order
}
