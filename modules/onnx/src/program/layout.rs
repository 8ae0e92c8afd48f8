//! The order of a graph's operations, and the slots of their results.

use std::ops::Range;

use super::{PANEL, Stage, StageKind};
use crate::error::require;
use crate::graph::{Graph, Kind, Level, Lowered, MOST_ENTRIES, Origin, Scalar};

/// Each row then takes 4 MiB.
const MOST_SLOTS: usize = 1 << 20;
const INPUT: usize = 0;
const KINDS: [StageKind; 3] = [StageKind::Rows, StageKind::LargeLayer, StageKind::Event];

pub struct Layout {
    /// The operations that the outputs need, but for the input.
    pub order: Vec<usize>,
    pub stages: Vec<Stage>,
    /// By operation.
    pub first_slots: Vec<usize>,
    pub row_slots: usize,
    pub event_slots: usize,
}

/// The slots of one level.
#[derive(Default)]
struct Slots {
    /// In rising order.
    taken: Vec<Range<usize>>,
    most: usize,
}

impl Slots {
    /// The first gap that is wide enough.
    fn take(&mut self, width: usize) -> usize {
        let (mut start, mut index) = (0, 0);
        while let Some(next) = self.taken.get(index).filter(|next| next.start < start + width) {
            (start, index) = (next.end, index + 1);
        }
        self.taken.insert(index, start..start + width);
        self.most = self.most.max(start + width);
        start
    }

    fn release(&mut self, start: usize) {
        self.taken.retain(|it| it.start != start);
    }
}

/// The operations that make these numbers, each once.
fn makers(graph: &Graph, scalars: &[Scalar]) -> Vec<usize> {
    let maker = |&it: &Scalar| {
        if let Origin::Result(maker, _) = graph.origin(it) { Some(maker) } else { None }
    };
    let mut makers = Vec::from_iter(scalars.iter().filter_map(maker));
    makers.dedup();
    makers.sort_unstable();
    makers.dedup();
    makers
}

impl Layout {
    pub fn new(graph: &Graph, outputs: &[Scalar]) -> Lowered<Self> {
        let operations = &graph.operations;
        let outputs = makers(graph, outputs);
        // `None` for those that nothing needs.
        let mut needs: Vec<Option<Vec<usize>>> = vec![None; operations.len()];
        let mut wanted = outputs.clone();
        while let Some(index) = wanted.pop() {
            if needs[index].is_none() {
                wanted.extend(&*needs[index].insert(makers(graph, &operations[index].operands)));
            }
        }
        let needs_of = |index: usize| needs[index].iter().flatten().copied();

        // The kinds of stage take turns, and each operation has the first turn that it can.
        let mut order =
            Vec::from_iter((INPUT + 1..operations.len()).filter(|&it| needs[it].is_some()));
        let mut turns = vec![0; operations.len()];
        for &index in &order {
            let earliest = needs_of(index).map(|it| turns[it]).max().unwrap_or(0);
            let kind = StageKind::of(&operations[index]);
            turns[index] =
                (earliest..).find(|turn| KINDS[turn % KINDS.len()] == kind).expect("it is listed");
        }
        order.sort_by_key(|&index| turns[index]);

        // Layers may share their weights in the graph, but each has its own in the image.
        let weights = order.iter().map(|&index| match &operations[index].kind {
            Kind::Dense(it) => it.groups * it.outputs.next_multiple_of(PANEL) * it.padded_depth(),
            _ => 0,
        });
        require!(weights.sum::<usize>() <= MOST_ENTRIES, "the network is too large for kernels");

        let mut users = vec![0; operations.len()];
        order.iter().flat_map(|&it| needs_of(it)).chain(outputs).for_each(|it| users[it] += 1);
        let (mut slots, mut first_slots) =
            ([Slots::default(), Slots::default()], vec![0; operations.len()]);
        let level = |index: usize| usize::from(operations[index].level == Level::Row);
        for &index in [INPUT].iter().chain(&order) {
            // Before its operands' slots are free, since threads read and write them at the same time.
            first_slots[index] = slots[level(index)].take(operations[index].width);
            for needed in needs_of(index) {
                users[needed] -= 1;
                if users[needed] == 0 {
                    slots[level(needed)].release(first_slots[needed]);
                }
            }
        }
        let [event_slots, row_slots] = slots.map(|it| it.most);
        require!(row_slots.max(event_slots) <= MOST_SLOTS, "its tensors are too large for kernels");

        let mut stages: Vec<Stage> = Vec::new();
        for (step, &index) in order.iter().enumerate() {
            let kind = StageKind::of(&operations[index]);
            match stages
                .last_mut()
                .filter(|last| last.kind == kind && kind != StageKind::LargeLayer)
            {
                Some(last) => last.steps.end += 1,
                None => stages.push(Stage { kind, steps: step..step + 1 }),
            }
        }
        Ok(Self { order, stages, first_slots, row_slots, event_slots })
    }
}
