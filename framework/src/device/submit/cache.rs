//! One stream's idle graphs, by shape, within a bound.

use std::time::Duration;

use super::graph::{Graph, GridSizes};
use super::steps::Kind;

const MOST_SHAPES: usize = 32;
const MOST_GRAPHS_PER_SHAPE: usize = 6;

pub(super) struct Shape {
    pub id: u64,
    kinds: Vec<Kind>,
    pub seen_before: bool,
    /// The least time from submission to fence that work of this shape has taken.
    pub fastest: Option<Duration>,
    /// The sizes of the last graph built, which the next keeps if it can, so that they settle.
    learned: GridSizes,
    /// The most recently used is last.
    #[expect(clippy::vec_box, reason = "graphs travel as boxes")]
    idle: Vec<Box<Graph>>,
}

/// The most recently used shape is last.
#[derive(Default)]
pub(super) struct Cache {
    shapes: Vec<Shape>,
    made: u64,
}

impl Cache {
    pub fn shape(&mut self, kinds: &[Kind]) -> &mut Shape {
        match self.shapes.iter().rposition(|shape| shape.kinds == kinds) {
            Some(index) => {
                self.shapes[index].seen_before = true;
                self.shapes[index..].rotate_left(1);
            }
            None => {
                if self.shapes.len() == MOST_SHAPES {
                    self.shapes.remove(0);
                }
                self.made += 1;
                let (learned, idle) = (smallvec::smallvec![1; kinds.len()], Vec::new());
                self.shapes.push(Shape {
                    id: self.made,
                    kinds: kinds.to_vec(),
                    seen_before: false,
                    fastest: None,
                    learned,
                    idle,
                });
            }
        }
        self.shapes.last_mut().expect("it was just put there")
    }

    /// Notes how long a shape's work took, and takes back its graph, unless the shape is forgotten.
    pub fn completed(&mut self, id: u64, graph: Option<Box<Graph>>, took: Duration) {
        let Some(shape) = self.shapes.iter_mut().rfind(|shape| shape.id == id) else { return };
        shape.fastest = Some(shape.fastest.map_or(took, |fastest| fastest.min(took)));
        shape.idle.extend(graph);
        if shape.idle.len() > MOST_GRAPHS_PER_SHAPE {
            shape.idle.remove(0);
        }
    }
}

/// Whether so many blocks would start only to exit that a smaller graph is worth building.
fn is_wasteful((blocks, rows): (&[u32], u32), (needs, members): (&[u32], u32)) -> bool {
    let total = |blocks: &[u32], rows| {
        blocks.iter().map(|&it| u64::from(it)).sum::<u64>() * u64::from(rows)
    };
    total(blocks, rows) > 4 * total(needs, members) + 256 * needs.len() as u64
}

/// Powers of two, with quarter steps where surplus blocks would add up.
fn size_class(blocks: u32) -> u32 {
    let power = blocks.next_power_of_two();
    if power <= 1024 { power } else { blocks.next_multiple_of(power / 8) }
}

impl Shape {
    /// `stamps`: the places at which it must have time stamps.
    pub fn take(
        &mut self,
        needs: &[u32],
        members: u32,
        stamps: Option<&[usize]>,
    ) -> Option<Box<Graph>> {
        let fits = |graph: &Graph| {
            graph.members >= members
                && graph.stamps.as_ref().map(|(places, _)| &places[..]) == stamps
                && graph.blocks.iter().zip(needs).all(|(has, needs)| has >= needs)
                && !is_wasteful((&graph.blocks, graph.members), (needs, members))
        };
        let fitting = self.idle.iter().enumerate().rev().filter(|(_, graph)| fits(graph));
        let (index, _) = fitting.min_by_key(|(_, graph)| graph.members)?;
        Some(self.idle.remove(index))
    }

    /// The blocks for each step of a new graph with `rows` rows.
    pub fn sizes(&mut self, needs: &[u32], members: u32, rows: u32) -> GridSizes {
        let classes = needs.iter().map(|&blocks| size_class(blocks));
        let merged: GridSizes =
            classes.clone().zip(&self.learned).map(|(class, &known)| class.max(known)).collect();
        self.learned =
            if is_wasteful((&merged, rows), (needs, members)) { classes.collect() } else { merged };
        self.learned.clone()
    }
}
