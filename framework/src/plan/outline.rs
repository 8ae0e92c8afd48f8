//! The plan as people see it, for `check` and `graph`.

use petgraph::algo::toposort;
use petgraph::graph::DiGraph;

use super::{Action, Plan};
use crate::backend::Backend;
use crate::backend::cuda::CompiledKernel;

pub(crate) struct Outline {
    pub backend: Backend,
    /// Why `auto` chose it. Empty if it was asked for.
    pub backend_reason: String,
    /// The source is first, and inserted copies are last.
    pub nodes: Vec<OutlineNode>,
    pub edges: Vec<OutlineEdge>,
    pub paths: Vec<String>,
    pub kernels: usize,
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
    Data,
    /// The order on a path, or an output's selection.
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
                products: module
                    .declared
                    .products
                    .iter()
                    .map(|(name, kind)| (name.clone(), kind.name()))
                    .collect(),
            });
        }
        let mut edges = Vec::new();
        for node in &self.nodes {
            for earlier in self.list(&node.predecessors) {
                let is_data = self.list(&node.producers).binary_search(earlier).is_ok();
                let from = &self.nodes[*earlier as usize];
                if is_data || !matches!(from.action, Action::Unpack | Action::Reach(_)) {
                    let kind = if is_data { EdgeKind::Data } else { EdgeKind::Path };
                    edges.push(OutlineEdge {
                        from: position[from.module as usize],
                        to: position[node.module as usize],
                        kind,
                    });
                }
            }
        }
        let time = |module: u32| {
            self.modules[module as usize].declared.expected_time.unwrap_or_default().as_secs_f64()
        };
        let used = self.modules.iter().filter(|module| module.node.is_some());
        Outline {
            backend,
            backend_reason,
            nodes,
            edges,
            paths: self.path_names.clone(),
            kernels: self.kernels.len(),
            compiled: Vec::new(),
            work: used.map(|module| time(module.who.module)).sum(),
            critical_path: self.critical_path(time),
        }
    }
}

/// For each of `nodes` vertices of an acyclic graph, its longest distance from one without inputs.
pub(crate) fn layers(nodes: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let graph = DiGraph::<(), (), usize>::from_edges(edges);
    let mut layers = vec![0; nodes];
    for node in toposort(&graph, None).expect("a plan has no cycle") {
        for next in graph.neighbors(node) {
            layers[next.index()] = layers[next.index()].max(layers[node.index()] + 1);
        }
    }
    layers
}
