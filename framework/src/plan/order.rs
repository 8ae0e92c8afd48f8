//! The graph of data and path order: its checks, and its flattening into numbered nodes.

use std::collections::HashMap;

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::algo::toposort;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use super::bind::Slot;
use super::build::Parts;
use super::cycles::cycle_error;
use super::{Action, List, Node, Plan};
use crate::config::{Decision, Description, Located};
use crate::error::{Error, Result, suggest};
use crate::module::Role;

/// The weight of a module that gives no expected time.
const DEFAULT_NANOS: u128 = 1000;

#[derive(Clone, Copy)]
pub(super) enum Edge<'d> {
    Data,
    /// The order on this path; the entry is the later one.
    Path(&'d str, &'d Located),
    /// From a `Reach` to its module, which it wants or skips instead of counting down.
    Verdict,
    Order,
}

#[derive(Default)]
pub(super) struct Vertex {
    /// Vertex `i` is module `i`. The vertices after the modules are the `Reach` of this module.
    pub reach_of: Option<usize>,
    paths: Vec<(u32, Decision)>,
    on_demand: bool,
    conditional: bool,
    /// Nothing that can run needs it.
    unused: bool,
}

pub(super) type Graph<'d> = DiGraph<Vertex, Edge<'d>>;

pub(super) fn nodes(
    mut parts: Parts<'_>,
    slots: Vec<Slot>,
    description: &Description,
) -> Result<Plan> {
    let mut graph = connect(&parts, &slots, description)?;
    let sorted = toposort(&graph, None).map_err(|_| cycle_error(&graph, &parts))?;

    let mut rank = vec![0; graph.node_count()];
    for &vertex in sorted.iter().rev() {
        if graph[vertex].on_demand {
            let consumers = || neighbours(&graph, vertex, Outgoing, is_data).map(|it| &graph[it]);
            (graph[vertex].unused, graph[vertex].conditional) =
                (consumers().next().is_none(), consumers().all(|it| it.conditional));
        }
        let time =
            parts.modules.get(vertex.index()).and_then(|module| module.declared.expected_time);
        let after =
            neighbours(&graph, vertex, Outgoing, |_| true).map(|next| rank[next.index()]).max();
        rank[vertex.index()] =
            time.map_or(DEFAULT_NANOS, |time| time.as_nanos().max(1)) + after.unwrap_or(0);
    }
    let mut order: Vec<NodeIndex> =
        graph.node_indices().filter(|&vertex| !graph[vertex].unused).collect();
    order.sort_by_key(|vertex| std::cmp::Reverse(rank[vertex.index()]));
    let mut number = vec![0; graph.node_count()];
    for (position, vertex) in order.iter().enumerate() {
        number[vertex.index()] = position as u32;
        if let Some(module) = parts.modules.get_mut(vertex.index()) {
            module.node = Some(position as u32);
        }
    }

    let outputs: Vec<u32> = (0..parts.modules.len() as u32)
        .filter(|&it| parts.modules[it as usize].role == Some(Role::Output))
        .collect();
    for (index, &output) in outputs.iter().enumerate() {
        parts.modules[output as usize].action = Action::Select(index as u32);
    }
    let written_slots = sorted_set(
        outputs
            .iter()
            .flat_map(|&it| parts.modules[it as usize].binding.input_slots.iter().copied()),
    );
    let owned =
        |slot: &Slot| !matches!(parts.modules[slot.module].action, Action::Condition { .. });
    let released = |slot: &u32| {
        let found = &slots[*slot as usize];
        found.kind.drop.is_some() && owned(found) && written_slots.binary_search(slot).is_err()
    };

    let (mut lists, mut slot_holders) = (Vec::new(), vec![0; slots.len()]);
    let mut list = |items: Vec<u32>| -> List {
        let start = lists.len() as u32;
        lists.extend(items);
        start..lists.len() as u32
    };
    let mut nodes = Vec::with_capacity(order.len());
    for &vertex in &order {
        let related = |direction, edges: fn(&Edge<'_>) -> bool| {
            sorted_set(neighbours(&graph, vertex, direction, edges).map(|it| number[it.index()]))
        };
        let counted: fn(&Edge<'_>) -> bool = |edge| !matches!(edge, Edge::Verdict);
        let Vertex { reach_of, ref paths, conditional, .. } = graph[vertex];
        let index = reach_of.unwrap_or(vertex.index());
        let module = &parts.modules[index];
        let action = reach_of.map_or(module.action, |module| Action::Reach(number[module]));
        let products = (module.binding.first_product..).take(module.declared.products.len());
        let used = module.binding.input_slots.iter().copied().chain(products);
        let holds = sorted_set(used.filter(|slot| reach_of.is_none() && released(slot)));
        holds.iter().for_each(|&slot| slot_holders[slot as usize] += 1);
        let producers = related(Incoming, is_data);
        let is_demand = |node: &u32| {
            graph[order[*node as usize]].on_demand && graph[order[*node as usize]].conditional
        };
        nodes.push(Node {
            action,
            module: index as u32,
            waits: related(Incoming, counted).len() as u32 + u32::from(conditional),
            consumers: related(Outgoing, is_data).len() as u32,
            conditional,
            plain: action == Action::Call && module.concurrency.is_none() && paths.is_empty(),
            successors: list(related(Outgoing, counted)),
            predecessors: list(related(Incoming, |_| true)),
            demands: list(producers.iter().copied().filter(is_demand).collect()),
            producers: list(producers),
            holds: list(holds),
            paths: paths.clone(),
        });
    }
    Ok(Plan {
        conditional: (0..nodes.len() as u32)
            .filter(|&node| nodes[node as usize].conditional)
            .collect(),
        ancestors: nodes.iter().map(|_| Default::default()).collect(),
        segments: Default::default(),
        slot_types: slots.iter().map(|slot| owned(slot).then(|| slot.kind.clone())).collect(),
        path_names: description.paths.iter().flatten().map(|path| path.name.text.clone()).collect(),
        modules: parts.modules,
        conditions: parts.conditions,
        kernels: parts.kernels,
        decisions: parts.decisions,
        endless_source: parts.endless_source,
        configuration_files: description.files.clone(),
        nodes,
        lists,
        slot_holders,
        outputs,
        written_slots,
    })
}

fn is_data(edge: &Edge<'_>) -> bool {
    matches!(edge, Edge::Data)
}

fn sorted_set(items: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut items: Vec<u32> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

/// The vertices in use at the other end of these edges.
fn neighbours(
    graph: &Graph<'_>,
    vertex: NodeIndex,
    direction: petgraph::Direction,
    edges: fn(&Edge<'_>) -> bool,
) -> impl Iterator<Item = NodeIndex> {
    (graph.edges_directed(vertex, direction).filter(move |edge| edges(edge.weight())))
        .map(move |edge| if direction == Outgoing { edge.target() } else { edge.source() })
        .filter(|&other| !graph[other].unused)
}

fn connect<'d>(
    parts: &Parts<'_>,
    slots: &[Slot],
    description: &'d Description,
) -> Result<Graph<'d>> {
    let mut graph = Graph::default();
    for module in &parts.modules {
        let on_demand = match module.role {
            None | Some(Role::Conditions) => true,
            Some(Role::Producer | Role::Filter | Role::ExternalFilter) => {
                description.paths.is_some()
            }
            Some(Role::ExternalWork) => {
                description.paths.is_some() && !module.declared.products.is_empty()
            }
            Some(Role::Source | Role::Analyzer | Role::Output) => false,
        };
        graph.add_node(Vertex { on_demand, ..Vertex::default() });
    }
    for (index, module) in parts.modules.iter().enumerate() {
        for &slot in &module.binding.input_slots {
            graph.add_edge(
                NodeIndex::new(slots[slot as usize].module),
                NodeIndex::new(index),
                Edge::Data,
            );
        }
    }

    // For each module, the edges that say whether it is to run.
    let mut before: Vec<Vec<(usize, Edge<'d>)>> =
        parts.modules.iter().map(|_| Vec::new()).collect();
    let (mut starts_a_path, mut path_ends) = (vec![false; parts.modules.len()], HashMap::new());
    for (path, spec) in (0..).zip(description.paths.iter().flatten()) {
        let mut previous = None;
        for (entry, decision) in &spec.entries {
            let module = on_path(parts, &spec.name.text, entry)?;
            let decides =
                matches!(parts.modules[module].role, Some(Role::Filter | Role::ExternalFilter));
            if *decision == Decision::Invert && !decides {
                return Err(Error::config(format_args!(
                    "path `{}`: `{1}` is no filter, so `!{1}` would stop every event",
                    spec.name.text, entry.text
                ))
                .at(&entry.place));
            }
            let vertex = &mut graph[NodeIndex::new(module)];
            if vertex.paths.last().is_some_and(|(other, _)| *other == path) {
                return Err(Error::config(format_args!(
                    "`{}` is on path `{}` twice",
                    entry.text, spec.name.text
                ))
                .at(&entry.place));
            }
            vertex.on_demand = false;
            vertex.paths.push((path, *decision));
            match previous.replace(module) {
                Some(previous) => {
                    before[module].push((previous, Edge::Path(&spec.name.text, entry)))
                }
                None => starts_a_path[module] = true,
            }
        }
        path_ends.insert(spec.name.text.as_str(), (path, previous));
        before[parts.specs.len()]
            .extend(previous.map(|last| (last, Edge::Path(&spec.name.text, &spec.name))));
    }

    let first_output = parts.specs.len() - description.outputs.len();
    for (module, edges) in before.iter_mut().enumerate() {
        let vertex = NodeIndex::new(module);
        let mut asked = Some(graph[vertex].paths.clone())
            .filter(|paths| !paths.is_empty() && !starts_a_path[module]);
        let output =
            module.checked_sub(first_output).and_then(|index| description.outputs.get(index));
        if let Some(select) = output.and_then(|output| output.select.as_ref()) {
            let paths = asked.insert(Vec::new());
            for name in select {
                let Some(&(path, last)) = path_ends.get(name.text.as_str()) else {
                    let known =
                        description.paths.iter().flatten().map(|path| path.name.text.as_str());
                    return Err(Error::config(format_args!(
                        "unknown path `{}`{}",
                        name.text,
                        suggest(&name.text, known)
                    ))
                    .at(&name.place));
                };
                paths.push((path, Decision::Follow));
                edges.extend(last.map(|last| (last, Edge::Order)));
            }
        }
        let waiter = asked.map_or(vertex, |paths| {
            graph[vertex].conditional = true;
            let reach =
                graph.add_node(Vertex { reach_of: Some(module), paths, ..Vertex::default() });
            graph.add_edge(reach, vertex, Edge::Verdict);
            reach
        });
        for &(earlier, edge) in edges.iter() {
            graph.add_edge(NodeIndex::new(earlier), waiter, edge);
        }
    }
    for vertex in graph.node_indices().skip(1) {
        if graph.edges_directed(vertex, Incoming).next().is_none() {
            graph.add_edge(NodeIndex::new(0), vertex, Edge::Order);
        }
    }
    Ok(graph)
}

fn on_path(parts: &Parts<'_>, path: &str, entry: &Located) -> Result<usize> {
    let allowed =
        |module: usize| parts.modules[module].role.is_some_and(|role| role.section() == "modules");
    let label = entry.text.as_str();
    let problem = match parts.labels.get(label) {
        Some(&module) if allowed(module) => return Ok(module),
        Some(_) => format!("`{label}` cannot be on a path: only what is under [modules] can"),
        None if parts.specs.iter().any(|spec| spec.label.text == label) => {
            format!("output `{label}` cannot be on a path; give it `select = [\"{path}\"]` instead")
        }
        None => {
            let known = (0..parts.specs.len())
                .filter(|&module| allowed(module))
                .map(|module| parts.specs[module].label.text.as_str());
            format!("no module has the label `{label}`{}", suggest(label, known))
        }
    };
    Err(Error::config(format_args!("path `{path}`: {problem}")).at(&entry.place))
}
