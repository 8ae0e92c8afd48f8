//! The kernels that run a [`Program`] on a GPU, and their twins on the CPU.
//!
//! They are the same for every model: they read its steps from the [image](Program::image). An event
//! has a [workspace](Program::workspace_len). Whoever knows the columns loads them into that and stores
//! the results, with the help of [`FRAME`].
//!
//! Each kernel takes `(const unsigned* image, float* workspace, const unsigned* count, Frame frame)`.
//! `count` is null, or points to the number of rows, of which the frame then has the most.

use std::ops::Range;

use crate::cpu::{LANES, Results, Tiling, Workspace};
use crate::program::{Program, Stage, StageKind};

/// The kernels. It includes `frame.cuh` and `math.cuh`.
pub const SOURCE: &str = include_str!("network.cu");
/// frame.cuh.
pub const FRAME: &str = include_str!("frame.cuh");
/// math.cuh.
pub const MATH: &str = include_str!("math.cuh");
/// The kernels' names.
pub const KERNELS: [&str; 3] = ["network_rows", "network_large_layer", "network_event"];
/// Those of every block.
pub const THREADS: u32 = 256;

/// The rows, and the outputs, of one block of a large layer.
const LARGE_BLOCK: usize = 128;

/// What a launch works on. frame.cuh explains the fields.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Frame {
    capacity: u32,
    first: u32,
    end: u32,
    tiles_start: u32,
    row_slots: u32,
    padded_rows: u32,
    padding: f32,
    outputs: u32,
}

impl Frame {
    /// Its steps, or its columns.
    pub fn range(&self) -> Range<usize> {
        self.first as usize..self.end as usize
    }

    /// The event's rows, given what the kernel gets as `count`.
    pub fn rows(&self, count: &[u32]) -> usize {
        count.first().map_or(self.capacity, |&count| count.min(self.capacity)) as usize
    }

    /// For the kernel that loads: one for each tile that it fills.
    pub fn blocks_to_load(&self) -> u32 {
        (if self.padded_rows > 0 { self.padded_rows } else { self.capacity }).div_ceil(LANES as u32)
    }

    /// For the kernel that stores, whose frame has the result's rows: one for each tile.
    pub fn blocks_to_store(&self) -> u32 {
        self.capacity.div_ceil(LANES as u32)
    }
}

/// One launch of an event.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// Its position in [`KERNELS`].
    pub kernel: usize,
    /// How many blocks it has.
    pub blocks: u32,
    /// Its last argument.
    pub frame: Frame,
}

fn tiling(rows: usize) -> Tiling {
    Tiling { rows, has_whole_tiles: true }
}

impl Program {
    /// For an event of up to `capacity` rows, and these of the steps or the columns.
    pub fn frame(&self, capacity: u32, range: Range<usize>) -> Frame {
        let (padded_rows, padding) = self.padding.unwrap_or_default();
        Frame {
            capacity,
            first: range.start as u32,
            end: range.end as u32,
            tiles_start: self.tiles_start() as u32,
            row_slots: self.row_slots as u32,
            padded_rows: padded_rows as u32,
            padding,
            outputs: self.outputs.start as u32,
        }
    }

    /// Those between loading and storing. Only their blocks and frames depend on `capacity`.
    pub fn launches(&self, capacity: u32) -> impl Iterator<Item = Launch> {
        self.stages.iter().map(move |Stage { kind, steps }| {
            let (rows, step) = (capacity as usize, &self.steps[steps.start].1);
            let (kernel, blocks) = match kind {
                StageKind::Rows => (0, rows.div_ceil(LANES)),
                StageKind::LargeLayer => {
                    let columns = (step.outputs as usize).div_ceil(LARGE_BLOCK);
                    (
                        1,
                        rows.div_ceil(LARGE_BLOCK)
                            * (step.groups * step.positions) as usize
                            * columns,
                    )
                }
                StageKind::Event => (2, 1),
            };
            let blocks = blocks.try_into().unwrap_or(u32::MAX);
            Launch { kernel, blocks, frame: self.frame(capacity, steps.clone()) }
        })
    }

    /// Does on the CPU what the launch with this frame does.
    pub fn run_launch(&self, workspace: &mut [f32], count: &[u32], frame: Frame) {
        let stage = self.stages.iter().find(|it| it.steps == frame.range());
        Workspace::new(self, tiling(frame.rows(count)), workspace)
            .run(stage.expect("it is a launch's frame"));
    }

    /// Does on the CPU what `load` of frame.cuh does, for one column of all the rows.
    pub fn load_column(&self, workspace: &mut [f32], column: usize, values: &[f32]) {
        Workspace::new(self, tiling(values.len()), workspace).load(column, values);
    }

    /// Does on the CPU what `result` of frame.cuh does, for one column of all the result's rows.
    pub fn store_column(&self, workspace: &[f32], column: usize, values: &mut [f32]) {
        Results::new(self, tiling(values.len()), workspace).store(column, values);
    }
}
