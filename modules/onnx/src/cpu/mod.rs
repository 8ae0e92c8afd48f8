//! Running a [`Program`] on the CPU.

mod dense;
mod steps;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::cell::RefCell;
use std::ops::Range;

use bytemuck::Zeroable;

use crate::Rows;
use crate::error::{Culprit, Result};
use crate::program::{Line, Place, Program, Stage, StageKind};

/// The lanes of a whole tile, on the GPU too.
pub const LANES: usize = 32;

thread_local! {
    static SCRATCH: RefCell<Vec<Line>> = const { RefCell::new(Vec::new()) };
}

/// Some rows that are taken together. Its slots begin at `first_row` times the slots of a row.
#[derive(Clone, Copy)]
pub struct Tile {
    first_row: usize,
    rows: usize,
    lanes: usize,
}

/// How an event's rows are divided into tiles.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub rows: usize,
    /// As on a GPU. Otherwise the last rows have smaller tiles, so that few lanes are wasted.
    pub has_whole_tiles: bool,
}

impl Tiling {
    fn tiles(self) -> impl Iterator<Item = Tile> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let (first_row, left) = (end, self.rows.checked_sub(end).filter(|&it| it > 0)?);
            let lanes = match left {
                _ if self.has_whole_tiles => LANES,
                ..=2 => 1,
                3..=24 => 8,
                _ => LANES,
            };
            end += lanes;
            Some(Tile { first_row, rows: left.min(lanes), lanes })
        })
    }
}

/// The slots of one event and of its rows.
pub struct Workspace<'a> {
    program: &'a Program,
    tiling: Tiling,
    event: &'a mut [f32],
    tiles: &'a mut [f32],
}

impl Tile {
    fn floats(self, program: &Program) -> Range<usize> {
        let start = self.first_row * program.row_slots;
        start..start + self.lanes * program.row_slots
    }
}

impl Program {
    /// Where the tiles begin in a workspace.
    pub(crate) fn tiles_start(&self) -> usize {
        self.event_slots.next_multiple_of(LANES)
    }

    /// The floats that an event of so many rows needs to work in.
    pub fn workspace_len(&self, rows: usize) -> usize {
        rows.next_multiple_of(LANES)
            .saturating_mul(self.row_slots)
            .saturating_add(self.tiles_start())
    }

    /// Returns each output column. It is an error if there is no memory for an event.
    pub fn run(&self, input: Rows<'_, f32>) -> Result<Vec<Vec<f32>>> {
        let total = input.total();
        assert_eq!(input.values.len(), total * self.input_columns, "each column has all the rows");
        let length = if self.is_per_row() { total } else { input.counts.len() };
        let mut outputs = vec![vec![0.0; length]; self.output_columns()];
        SCRATCH.with_borrow_mut(|scratch| {
            let mut run = |rows: Range<usize>, results: Range<usize>| {
                let floats = grown(scratch, self.workspace_len(rows.len()))?;
                let mut workspace = Workspace::new(
                    self,
                    Tiling { rows: rows.len(), has_whole_tiles: false },
                    floats,
                );
                for column in 0..self.input_columns {
                    workspace.load(column, &input.values[column * total..][rows.clone()]);
                }
                self.stages.iter().for_each(|stage| workspace.run(stage));
                for (column, output) in outputs.iter_mut().enumerate() {
                    workspace.store(column, &mut output[results.clone()]);
                }
                Ok(())
            };
            if self.event_slots == 0 && self.is_per_row() {
                // Rows do not meet, so one tile after another goes all the way, while it is in the cache.
                let mut tiles =
                    (0..total).step_by(LANES).map(|first| first..total.min(first + LANES));
                return tiles.try_for_each(|rows| run(rows.clone(), rows));
            }
            input.events().enumerate().try_for_each(|(event, rows)| {
                run(rows.clone(), if self.is_per_row() { rows } else { event..event + 1 })
            })
        })?;
        Ok(outputs)
    }
}

fn grown(scratch: &mut Vec<Line>, floats: usize) -> Result<&mut [f32]> {
    let lines = floats.div_ceil(size_of::<Line>() / size_of::<f32>());
    if scratch.len() < lines {
        scratch.try_reserve_exact(lines - scratch.len()).map_err(|_| {
            Culprit::Model
                .error(format_args!("there is no room for the {floats} numbers that its rows need"))
        })?;
        scratch.resize(lines, Line::zeroed());
    }
    Ok(bytemuck::cast_slice_mut(scratch))
}

impl<'a> Workspace<'a> {
    pub fn new(program: &'a Program, tiling: Tiling, floats: &'a mut [f32]) -> Self {
        let (event, tiles) = floats.split_at_mut(program.tiles_start());
        Self { program, tiling, event, tiles }
    }

    /// Takes one input column of all the rows.
    #[inline]
    pub fn load(&mut self, column: usize, values: &[f32]) {
        let fill = |slots: &mut [f32], values: &[f32], filler: f32| {
            let (given, rest) = slots.split_at_mut(values.len());
            given.copy_from_slice(values);
            rest.fill(filler);
        };
        if let Some((rows, filler)) = self.program.padding {
            return fill(
                &mut self.event[column * rows..][..rows],
                &values[..rows.min(values.len())],
                filler,
            );
        }
        for tile in self.tiling.tiles() {
            let lanes =
                &mut self.tiles[tile.floats(self.program)][column * tile.lanes..][..tile.lanes];
            // Whatever was left in the spare lanes could be slow to calculate with.
            fill(lanes, &values[tile.first_row..][..tile.rows], 0.0);
        }
    }

    pub fn run(&mut self, stage: &Stage) {
        let steps = &self.program.steps[stage.steps.clone()];
        if stage.kind == StageKind::Event {
            return steps::run_on_event(steps, self);
        }
        for tile in self.tiling.tiles() {
            let own = &mut self.tiles[tile.floats(self.program)];
            steps::run_on_tile(self.program, steps, (own, tile.lanes), self.event);
        }
    }

    fn view(&self) -> Results<'_> {
        Results { program: self.program, tiling: self.tiling, event: self.event, tiles: self.tiles }
    }

    fn store(&self, column: usize, values: &mut [f32]) {
        self.view().store(column, values);
    }
}

/// A [`Workspace`] that is only read.
pub struct Results<'a> {
    program: &'a Program,
    tiling: Tiling,
    event: &'a [f32],
    tiles: &'a [f32],
}

impl<'a> Results<'a> {
    pub fn new(program: &'a Program, tiling: Tiling, floats: &'a [f32]) -> Self {
        let (event, tiles) = floats.split_at(program.tiles_start());
        Self { program, tiling, event, tiles }
    }

    /// The number at `place` in each row.
    #[inline(always)]
    fn for_each_row(&self, place: u32, mut visit: impl FnMut(f32)) {
        let same = match Place::decode(place) {
            Place::Row(slot) => {
                for tile in self.tiling.tiles() {
                    let lanes = &self.tiles[tile.floats(self.program)][slot * tile.lanes..];
                    lanes[..tile.rows].iter().for_each(|&value| visit(value));
                }
                return;
            }
            Place::Event(slot) => self.event[slot],
            Place::Constant(word) => f32::from_bits(self.program.image()[word]),
        };
        (0..self.tiling.rows).for_each(|_| visit(same));
    }

    /// Gives one output column: of all the rows, or the event's one number.
    pub fn store(mut self, column: usize, values: &mut [f32]) {
        self.tiling.rows = values.len();
        let mut values = values.iter_mut();
        let place = self.program.image()[self.program.outputs.start + column];
        self.for_each_row(place, |value| *values.next().expect("they were counted") = value);
    }
}
