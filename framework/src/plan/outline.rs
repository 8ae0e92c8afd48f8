//! The plan as people see it, for `check` and `graph`.

use petgraph::algo::toposort;
use petgraph::graph::DiGraph;

use super::graph::sorted_set;
use super::{Action, Plan, tallies};
use crate::backend::Backend;
use crate::backend::cuda::CompiledKernel;
use crate::module::OutputFile;

pub(crate) struct Outline {
    pub backend: Backend,
    /// Why `auto` chose it. Empty if it was asked for.
    pub backend_reason: String,
    /// The source is first, and inserted copies are last.
    pub nodes: Vec<OutlineNode>,
    pub edges: Vec<OutlineEdge>,
    pub paths: Vec<String>,
    /// For each path, its nodes in order.
    pub path_entries: Vec<Vec<usize>>,
    pub kernels: usize,
    /// Those that the modules would write.
    pub files: Vec<OutputFile>,
    /// If its source could give many events at once: whether the job takes them so, or why not.
    pub bulk: Option<Result<(), String>>,
    /// Empty unless the kernels were compiled.
    pub compiled: Vec<CompiledKernel>,
    /// The sum and the longest chain of the modules' expected times, in seconds.
    pub work: f64,
    pub critical_path: f64,
}

pub(crate) struct OutlineNode {
    pub label: String,
    pub type_name: String,
    /// `None` for what the plan inserted.
    pub role: Option<crate::module::Role>,
    /// Nothing that can run needs it.
    pub unused: bool,
    pub explanation: Option<String>,
    /// Each product's instance name and type.
    pub products: Vec<(String, String)>,
}

/// Between two of [`Outline::nodes`].
pub(crate) struct OutlineEdge {
    pub from: usize,
    pub to: usize,
    pub kind: EdgeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EdgeKind {
    /// A product, or a tally. One that is read at a lag can close a cycle.
    Data,
    /// The order on a path, or an output's selection. These edges can form cycles.
    Path,
}

impl Plan {
    pub fn outline(&self, backend: Backend, backend_reason: String) -> Outline {
        let (mut nodes, mut position) = (Vec::new(), vec![0; self.modules.len()]);
        for (index, module) in
            self.modules.iter().enumerate().filter(|(_, it)| it.role.is_some() || it.node.is_some())
        {
            position[index] = nodes.len();
            nodes.push(OutlineNode {
                label: module.full_label(),
                type_name: module.type_name.clone(),
                role: module.role,
                unused: module.node.is_none(),
                explanation: module.common.explanation.clone(),
                products: module
                    .declared
                    .products
                    .iter()
                    .map(|(name, kind)| (name.clone(), kind.name()))
                    .collect(),
            });
        }
        let position_of = |node: u32| position[self.nodes[node as usize].module as usize];
        let node_at = |step: u32| self.paths.steps[step as usize].node;
        let mut edges = Vec::new();
        for (number, node) in (0..).zip(&self.nodes) {
            let puts_decisions = matches!(node.action, Action::Decisions | Action::Decision(_));
            let before = self.list(&node.steps).iter().map(|&step| match puts_decisions {
                true => node_at(step),
                false => node_at(self.paths.parents[step as usize]),
            });
            let producers = self.list(&node.producers);
            let before = before.filter(|&it| it > 0 && it != number);
            for earlier in sorted_set(before.chain(producers.iter().copied())) {
                let is_data = producers.binary_search(&earlier).is_ok();
                let kind = if is_data { EdgeKind::Data } else { EdgeKind::Path };
                edges.push(OutlineEdge {
                    from: position_of(earlier),
                    to: position_of(number),
                    kind,
                });
            }
        }
        for (adder, reader) in tallies::readings(&self.modules) {
            let (from, to) = (position[adder], position[reader]);
            edges.push(OutlineEdge { from, to, kind: EdgeKind::Data });
        }
        let entries_of = |path| {
            self.paths.steps_of(path).into_iter().map(|step| position_of(node_at(step))).collect()
        };
        let time = |module: u32| {
            self.modules[module as usize].declared.expected_time.unwrap_or_default().as_secs_f64()
        };
        let used = self.modules.iter().filter(|module| module.node.is_some());
        Outline {
            backend,
            backend_reason,
            nodes,
            edges,
            paths: self.paths.names.clone(),
            path_entries: (0..self.paths.names.len()).map(entries_of).collect(),
            kernels: self.kernels.len(),
            files: used.clone().flat_map(|module| &module.common.files).cloned().collect(),
            bulk: self.modules[0].common.is_bulk.then(|| self.bulk.clone().map(drop)),
            compiled: Vec::new(),
            work: used.map(|module| time(module.who.module)).sum(),
            critical_path: self.critical_path(time),
        }
    }
}

/// For each of `nodes` vertices, its longest distance from one without inputs. An edge to itself does
/// not count, and there must be no other cycle.
pub(crate) fn layers(nodes: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let graph = DiGraph::<(), (), usize>::from_edges(edges.iter().filter(|(from, to)| from != to));
    let mut layers = vec![0; nodes];
    for node in toposort(&graph, None).expect("there is no cycle") {
        for next in graph.neighbors(node) {
            layers[next.index()] = layers[next.index()].max(layers[node.index()] + 1);
        }
    }
    layers
}
