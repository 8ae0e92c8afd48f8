//! A program's steps, lists and weights in one block of words, which is copied to each GPU as it is.

use std::collections::HashMap;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::layout::Layout;
use super::{Action, PANEL, Place, Step};
use crate::graph::{Dense, Graph, Kind, Level, Operation, Origin, Scalar};

const LINE_WORDS: usize = 16;

/// A cache line, within which no vector straddles two.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([u32; LINE_WORDS]);

pub struct Image(Vec<Line>);

impl Image {
    #[inline]
    pub fn words(&self) -> &[u32] {
        bytemuck::cast_slice(&self.0)
    }
}

struct Assembler<'a> {
    graph: &'a Graph,
    layout: &'a Layout,
    words: Vec<u32>,
    /// The word of each constant, by its bits.
    constants: HashMap<u32, usize>,
}

/// Returns the steps too, and the words with the outputs' places.
pub fn assemble(
    graph: &Graph,
    layout: &Layout,
    outputs: &[Scalar],
) -> (Image, Vec<(Action, Step)>, Range<usize>) {
    let words = vec![0; layout.order.len() * size_of::<Step>() / size_of::<u32>()];
    let mut assembler = Assembler { graph, layout, words, constants: HashMap::new() };
    let steps = Vec::from_iter(layout.order.iter().map(|&index| assembler.step(index)));
    let first_output = assembler.places(outputs) as usize;

    let mut lines = vec![Line::zeroed(); assembler.words.len().div_ceil(LINE_WORDS)];
    let words: &mut [u32] = bytemuck::cast_slice_mut(&mut lines);
    words[..assembler.words.len()].copy_from_slice(&assembler.words);
    let plain = Vec::from_iter(steps.iter().map(|it| it.1));
    let head: &[u32] = bytemuck::cast_slice(&plain);
    words[..head.len()].copy_from_slice(head);
    (Image(lines), steps, first_output..first_output + outputs.len())
}

impl Assembler<'_> {
    /// Returns the offset, which is that of a line.
    fn append(&mut self, words: impl IntoIterator<Item = u32>) -> u32 {
        let offset = self.words.len().next_multiple_of(LINE_WORDS);
        self.words.resize(offset, 0);
        self.words.extend(words);
        offset as u32
    }

    fn place(&mut self, scalar: Scalar) -> Place {
        match self.graph.origin(scalar) {
            Origin::Constant(value) => {
                Place::Constant(*self.constants.entry(value.to_bits()).or_insert_with(|| {
                    self.words.push(value.to_bits());
                    self.words.len() - 1
                }))
            }
            Origin::Result(maker, position) => {
                let slot = self.layout.first_slots[maker] + position;
                if self.graph.operations[maker].level == Level::Row {
                    Place::Row(slot)
                } else {
                    Place::Event(slot)
                }
            }
        }
    }

    fn places(&mut self, scalars: &[Scalar]) -> u32 {
        let places = Vec::from_iter(scalars.iter().map(|&it| self.place(it).encode()));
        self.append(places)
    }

    fn step(&mut self, index: usize) -> (Action, Step) {
        let Operation { kind, operands, width, .. } = &self.graph.operations[index];
        let (action, code, variant) = match *kind {
            Kind::Map(function) => (Action::Map(function), 0, function as u32),
            Kind::Reduce(fold) => (Action::Reduce(fold), 1, fold as u32),
            Kind::Pick => (Action::Pick, 2, 0),
            Kind::Pool(fold) => (Action::Pool(fold), 3, fold as u32),
            Kind::First => (Action::First, 4, 0),
            Kind::Dense(Dense { has_relu, .. }) => (Action::Dense { has_relu }, 5, has_relu.into()),
            Kind::Input => unreachable!("it is no step"),
        };
        let rest = match kind {
            Kind::Dense(dense) => self.dense(dense, operands),
            _ => Step {
                operands: self.places(operands),
                depth: (operands.len() / width) as u32,
                ..Step::default()
            },
        };
        let first_slot = self.layout.first_slots[index] as u32;
        (action, Step { action: code, variant, first_slot, width: *width as u32, ..rest })
    }

    fn dense(&mut self, dense: &Dense, operands: &[Scalar]) -> Step {
        let slots = Vec::from_iter(operands.iter().map(|&it| match self.place(it) {
            Place::Row(slot) | Place::Event(slot) => slot as u32,
            Place::Constant(_) => unreachable!("it has been raised"),
        }));
        let &Dense { groups, positions, depth, outputs, .. } = dense;
        let (padded_depth, panels) = (dense.padded_depth(), outputs.div_ceil(PANEL));
        let mut weights = vec![0; groups * panels * padded_depth * PANEL];
        for (at, weight) in dense.weights.iter().enumerate() {
            let (group, term, output) =
                (at / (depth * outputs), at / outputs % depth, at % outputs);
            let panel = group * panels + output / PANEL;
            weights[(panel * padded_depth + term) * PANEL + output % PANEL] = weight.to_bits();
        }
        let mut bias = vec![0; groups * panels * PANEL];
        for (at, value) in dense.bias.iter().flat_map(|it| it.iter()).enumerate() {
            bias[at / outputs * panels * PANEL + at % outputs] = value.to_bits();
        }
        Step {
            operands: self.append(slots),
            weights: self.append(weights),
            bias: self.append(bias),
            depth: depth as u32,
            padded_depth: padded_depth as u32,
            groups: groups as u32,
            positions: positions as u32,
            outputs: outputs as u32,
            ..Step::default()
        }
    }
}
