//! A network in the form that the CPU and the GPU both run: steps, lists of places, and weights.
//!
//! Each number has a *slot*. An event's numbers have one float for each. Rows are taken in *tiles*,
//! laid out as `[slot][lane]` with a lane for each row, so that neighbouring threads or vector lanes
//! take neighbouring rows. No result depends on the size of a tile, or on the other rows in it.

mod image;
mod layout;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use self::image::Image;
pub use self::image::Line;
use self::layout::Layout;
use crate::error::Refusal;
use crate::function::{Fold, Function};
use crate::graph::{Kind, Level, Operation};
use crate::interface::{Interface, Unit};
use crate::lower::{Network, lower};
use crate::model::Model;

/// A dense layer's outputs are made in *panels* of this many.
pub const PANEL: usize = 8;

/// Where a number is. The two highest bits say which of these.
#[derive(Clone, Copy)]
pub enum Place {
    Row(usize),
    Event(usize),
    /// A word of the image.
    Constant(usize),
}

impl Place {
    const SHIFT: u32 = 30;

    fn encode(self) -> u32 {
        match self {
            Self::Row(slot) => slot as u32,
            Self::Event(slot) => 1 << Self::SHIFT | slot as u32,
            Self::Constant(word) => 2 << Self::SHIFT | word as u32,
        }
    }

    #[inline(always)]
    pub fn decode(code: u32) -> Self {
        let index = (code & ((1 << Self::SHIFT) - 1)) as usize;
        match code >> Self::SHIFT {
            0 => Self::Row(index),
            1 => Self::Event(index),
            _ => Self::Constant(index),
        }
    }
}

/// What a step does. The graph's kinds of operation have the details.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    Map(Function),
    Reduce(Fold),
    Pick,
    Pool(Fold),
    First,
    Dense { has_relu: bool },
}

/// One operation, as `Step` in cuda/network.cu. Offsets count words of the image.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Step {
    pub action: u32,
    /// The function, the fold, or whether a dense layer ends in a ReLU.
    pub variant: u32,
    /// Its results are in the slots from this one on.
    pub first_slot: u32,
    pub width: u32,
    /// The offset of its operands' places. A dense layer has bare slots there.
    pub operands: u32,
    /// The operands of each result.
    pub depth: u32,
    /// The rest is for dense layers, whose `Dense` in the graph explains these three.
    pub groups: u32,
    pub positions: u32,
    pub outputs: u32,
    /// The offset of `[group][panel][padded depth][PANEL]`.
    pub weights: u32,
    /// The offset of `[group][panel][PANEL]`.
    pub bias: u32,
    /// The length of each list of operands, with the zeros that fill it up.
    pub padded_depth: u32,
}

/// Steps that follow each other with no exchange between rows and events.
#[derive(Clone, Debug)]
pub struct Stage {
    pub kind: StageKind,
    pub steps: Range<usize>,
}

/// In the order in which they take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StageKind {
    Rows,
    /// One dense layer on rows, so large that a GPU does better with a kernel of its own.
    LargeLayer,
    Event,
}

impl StageKind {
    fn of(operation: &Operation) -> Self {
        match &operation.kind {
            _ if operation.level != Level::Row => Self::Event,
            Kind::Dense(it)
                if it.outputs >= 256 && it.depth >= 16 || it.outputs >= 96 && it.depth >= 256 =>
            {
                Self::LargeLayer
            }
            _ => Self::Rows,
        }
    }
}

/// A model, compiled for kernels.
pub struct Program {
    pub(crate) steps: Vec<(Action, Step)>,
    pub(crate) stages: Vec<Stage>,
    /// The steps come first.
    pub(crate) image: Image,
    pub(crate) row_slots: usize,
    pub(crate) event_slots: usize,
    /// They have the first slots: of the rows, or if those are padded of the event, as `[column][row]`.
    pub(crate) input_columns: usize,
    /// How many rows an event is padded or cut to, and with what.
    pub(crate) padding: Option<(usize, f32)>,
    /// The words with the places of the output columns.
    pub(crate) outputs: Range<usize>,
    is_per_row: bool,
}

impl Program {
    /// The refusal names the operator that has decided.
    pub fn compile(model: &Model, interface: &Interface) -> Result<Self, Refusal> {
        let Network { graph, outputs, is_per_row } = lower(model, interface)?;
        let layout = Layout::new(&graph, &outputs)?;
        let (image, steps, outputs) = image::assemble(&graph, &layout, &outputs);
        let padding = if let Unit::Padded { rows, value } = interface.unit {
            Some((rows, value))
        } else {
            None
        };
        let Layout { stages, row_slots, event_slots, .. } = layout;
        let input_columns = interface.input_columns();
        Ok(Self {
            steps,
            stages,
            image,
            row_slots,
            event_slots,
            input_columns,
            padding,
            outputs,
            is_per_row,
        })
    }

    /// Whether the result has a row for each row of the input, and not one for each event.
    pub fn is_per_row(&self) -> bool {
        self.is_per_row
    }

    /// All that a GPU needs to have of the model.
    pub fn image(&self) -> &[u32] {
        self.image.words()
    }

    /// How many columns the result has.
    pub fn output_columns(&self) -> usize {
        self.outputs.len()
    }
}
