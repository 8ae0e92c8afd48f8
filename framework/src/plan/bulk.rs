//! Whether a job can run many events at once, and in what order its modules then get them.

use petgraph::algo::toposort;
use petgraph::graph::DiGraph;

use super::{Action, Plan, PlannedModule};
use crate::config::Process;
use crate::module::bulk::Gathering;

/// What is done next for all the events.
#[derive(Clone, Copy)]
pub(crate) enum Turn {
    /// The events that have got to this step of the paths take it.
    Step(u32),
    /// This node runs in every event.
    Always(u32),
}

impl Plan {
    /// Those of the modules that can run.
    pub fn gatherings(&self) -> impl Iterator<Item = Gathering> {
        self.modules.iter().filter(|it| it.node.is_some()).filter_map(|it| it.common.gathering)
    }
}

/// Each turn comes after all that decide in which events its inputs are there. The error is why the
/// job takes its events one at a time.
pub(super) fn turns(plan: &Plan, process: &Process) -> Result<Vec<Turn>, String> {
    let is_always = |node: u32| {
        !plan.nodes[node as usize].conditional || plan.wanted_always.binary_search(&node).is_ok()
    };
    // It gains so much from large calls that running each event a second time does not matter.
    let gathers = plan.gatherings().next().is_some();
    for module in &plan.modules {
        if let Some(problem) =
            module.node.and_then(|node| obstacle(module, is_always(node) && !gathers))
        {
            return Err(format!("{} ({}) {problem}", module.title(), module.type_name));
        }
    }
    if process.max_latency.is_some() {
        return Err("`process.max_latency` is set".to_owned());
    }

    // The first vertices are the nodes, each at the point where its inputs are decided. The steps follow.
    let first_step = plan.nodes.len() as u32;
    let mut edges = Vec::new();
    for (step, &parent) in (0..).zip(&plan.paths.parents).skip(1) {
        edges.push((first_step + parent, first_step + step));
    }
    for (number, node) in (0..).zip(&plan.nodes) {
        let steps_of = |node: u32| plan.list(&plan.nodes[node as usize].steps);
        let puts_decisions = matches!(node.action, Action::Decisions | Action::Decision(_));
        for step in steps_of(number).iter().map(|step| first_step + step) {
            edges.push(if puts_decisions { (step, number) } else { (number, step) });
        }
        for &producer in plan.list(&node.producers) {
            edges.push((producer, number));
            edges.extend(steps_of(producer).iter().map(|step| (first_step + step, number)));
        }
    }
    let mut graph = DiGraph::<(), ()>::new();
    for _ in 0..plan.nodes.len() + plan.paths.steps.len() {
        graph.add_node(());
    }
    graph.extend_with_edges(edges);
    let sorted = toposort(&graph, None)
        .map_err(|_| "a path reaches a module behind one that needs its product".to_owned())?;
    let turn = |vertex: u32| match vertex.checked_sub(first_step) {
        Some(step) => (step > 0).then_some(Turn::Step(step)),
        None => (vertex > 0 && is_always(vertex)).then_some(Turn::Always(vertex)),
    };
    Ok(sorted.into_iter().filter_map(|vertex| turn(vertex.index() as u32)).collect())
}

fn obstacle(module: &PlannedModule, must_select: bool) -> Option<&'static str> {
    match module.action {
        Action::Decisions | Action::Decision(_) => None,
        Action::Select(_) => {
            (must_select && module.takes_single_events()).then_some("writes every event")
        }
        _ if !module.common.is_bulk => Some("takes only single events"),
        _ if module.serial || module.gate_places().is_some() => Some("has limited concurrency"),
        _ => None,
    }
}
