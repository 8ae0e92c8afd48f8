//! Flattening the graph into numbered nodes.

use super::bind::Slot;
use super::build::Parts;
use super::graph::{Graph, Runs, sorted_set};
use super::{Action, List, Node, Plan, StreamCount};
use crate::config::Description;
use crate::error::Result;
use crate::module::Role;

pub(super) fn nodes(
    mut parts: Parts<'_>,
    slots: Vec<Slot>,
    description: &Description,
    streams: StreamCount,
) -> Result<Plan> {
    let mut graph = Graph::new(&parts, &slots, description)?;
    for (number, &module) in (0..).zip(&graph.order) {
        parts.modules[module as usize].node = Some(number);
    }
    for step in &mut graph.paths.steps {
        step.node = parts.modules[step.module as usize].node.expect("what is on a path can run");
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
            .flat_map(|&it| parts.modules[it as usize].binding.input_slots().iter().copied()),
    );
    let owned =
        |slot: &Slot| !matches!(parts.modules[slot.module].action, Action::Condition { .. });
    let released = |slot: &u32| {
        let found = &slots[*slot as usize];
        found.kind.drop.is_some() && owned(found) && written_slots.binary_search(slot).is_err()
    };

    let numbers = |modules: &[u32]| {
        sorted_set(modules.iter().filter_map(|&it| parts.modules[it as usize].node))
    };
    let (mut lists, mut slot_holders) = (Lists::default(), vec![0; slots.len()]);
    let (mut nodes, mut wanted_always) = (Vec::<Node>::new(), Vec::new());
    // For each node: the counted ones that wait for it, and the conditional ones.
    let mut followers = vec![[Vec::new(), Vec::new()]; graph.order.len()];
    for (number, &index) in (0..).zip(&graph.order) {
        let (module, runs) = (&parts.modules[index as usize], graph.runs[index as usize]);
        let producers = numbers(&graph.producers[index as usize]);
        let awaited = numbers(&graph.awaited[index as usize]);
        let conditional = runs != Runs::Always
            || matches!(module.action, Action::Decisions | Action::Decision(_))
            || awaited.iter().any(|&it| nodes[it as usize].conditional);
        // Nothing starts before the source has ended.
        let counts = if awaited.is_empty() && number > 0 { &[0] } else { &awaited[..] };
        if conditional {
            wanted_always.extend((runs == Runs::Always).then_some(number));
            counts.iter().chain([&0]).for_each(|&it| nodes[it as usize].is_reported = true);
            producers.iter().for_each(|&it| followers[it as usize][1].push(number));
        } else {
            counts.iter().for_each(|&it| followers[it as usize][0].push(number));
        }

        let products = (module.binding.first_product..).take(module.declared.products.len());
        let frees_products = products.clone().any(|slot| released(&slot));
        let used = module.binding.input_slots().iter().copied().chain(products);
        let holds = sorted_set(used.filter(released));
        holds.iter().for_each(|&slot| slot_holders[slot as usize] += 1);
        let is_demand =
            |node: &u32| graph.runs[graph.order[*node as usize] as usize] == Runs::IfConsumed;
        nodes.push(Node {
            action: module.action,
            module: index,
            waits: counts.len() as u32,
            conditional,
            is_reported: conditional,
            may_use_device: module.may_use_device() && !module.declared.products.is_empty(),
            frees_products,
            consumers: 0..0,
            successors: 0..0,
            predecessors: lists.add(numbers(&graph.predecessors[index as usize])),
            demands: lists.add(producers.iter().copied().filter(is_demand)),
            producers: lists.add(producers),
            awaited: lists.add(awaited),
            next_sibling: graph.next_sibling[index as usize]
                .and_then(|it| parts.modules[it as usize].node),
            holds: lists.add(holds),
            steps: lists.add(graph.steps[index as usize].iter().copied()),
        });
    }
    for (node, [successors, consumers]) in nodes.iter_mut().zip(followers) {
        (node.successors, node.consumers) = (lists.add(successors), lists.add(consumers));
    }
    let configured = (0..).zip(&parts.modules).filter(|(_, module)| module.role.is_some());
    Ok(Plan {
        streams,
        calls: Vec::new(),
        bulk: Ok(Vec::new()),
        configured: configured.filter_map(|(index, module)| Some((index, module.node?))).collect(),
        counted: (0..nodes.len() as u32).filter(|&it| !nodes[it as usize].conditional).collect(),
        wanted_always,
        has_leftovers: nodes.iter().any(|node| node.frees_products && !node.consumers.is_empty()),
        precedence: Default::default(),
        segments: Default::default(),
        slot_types: slots.iter().map(|slot| owned(slot).then(|| slot.kind.clone())).collect(),
        paths: graph.paths,
        modules: parts.modules,
        conditions: parts.conditions,
        kernels: parts.kernels,
        decisions: parts.decisions,
        endless_source: parts.endless_source,
        inputs: Default::default(),
        configuration_files: description.files.clone(),
        plugins: description.process.plugins.iter().map(|plugin| plugin.path()).collect(),
        nodes,
        lists: lists.0,
        slot_holders,
        outputs,
        written_slots,
    })
}

#[derive(Default)]
struct Lists(Vec<u32>);

impl Lists {
    fn add(&mut self, items: impl IntoIterator<Item = u32>) -> List {
        let start = self.0.len() as u32;
        self.0.extend(items);
        start..self.0.len() as u32
    }
}
