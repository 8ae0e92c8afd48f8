//! Runs ONNX models on the columns of a table. It knows nothing of the framework.
//!
//! A [`Model`] is the file, and an [`Interface`] says how columns meet its inputs and outputs. If all its
//! operators are common ones, the two compile to a [`Program`], which runs on the CPU and in the kernels
//! of [`cuda`] with the same bits. Any other model runs in a [`Session`] of ONNX Runtime.
//!
//! It serves beamfence-modules of the same version alone, and has no stable API.

mod cpu;
pub mod cuda;
mod error;
mod function;
mod graph;
mod interface;
mod lower;
mod math;
mod model;
mod program;
mod proto;
mod runtime;
mod stored;

pub use self::error::{Culprit, Error, Refusal};
pub use self::interface::{Columns, Interface, Request};
pub use self::model::Model;
pub use self::program::Program;
pub use self::runtime::{Session, Values};
pub use self::stored::Element;

/// The columns of some events' rows.
#[derive(Clone, Copy, Debug)]
pub struct Rows<'a, T> {
    /// One column after another. In each, the events' rows are end to end.
    pub values: &'a [T],
    /// How many rows each event has.
    pub counts: &'a [u32],
}

impl<T> Rows<'_, T> {
    fn total(&self) -> usize {
        self.counts.iter().map(|&count| count as usize).sum()
    }

    /// Each event's rows within a column.
    fn events(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.counts.iter().scan(0, |end, &count| {
            *end += count as usize;
            Some(*end - count as usize..*end)
        })
    }
}
