//! Walks the tree once for each chunk of entries, and does each operation for the whole chunk.

mod aggregate;
mod cache;
mod frame;
mod lanes;
mod momenta;
mod rows;

use self::frame::{CHUNK, Frame, Pools};
use self::lanes::Lane;
use crate::{Entries, Error, Expression, Input};

/// The buffers and caches of evaluation, to be kept from call to call.
#[derive(Default)]
pub struct Evaluator {
    pools: Pools,
    /// By table.
    momenta: Vec<cache::Cache>,
    latest: Vec<aggregate::Latest>,
}

impl Evaluator {
    /// Starts on other events.
    pub fn begin<'a>(&'a mut self, input: &'a dyn Input) -> Batch<'a> {
        self.momenta.iter_mut().for_each(cache::Cache::forget);
        self.latest.clear();
        Batch {
            input,
            pools: &mut self.pools,
            momenta: &mut self.momenta,
            latest: &mut self.latest,
        }
    }
}

/// Evaluates expressions of one scope on some events. They share the rows' four-vectors.
pub struct Batch<'a> {
    input: &'a dyn Input,
    pools: &'a mut Pools,
    momenta: &'a mut Vec<cache::Cache>,
    latest: &'a mut Vec<aggregate::Latest>,
}

impl Batch<'_> {
    /// Replaces the contents of `out` with a number for each entry. A condition gives 0 or 1.
    ///
    /// # Panics
    /// If the entries lack a row that the expression reads, or name an event that is not there.
    pub fn numbers(
        &mut self,
        expression: &Expression,
        entries: Entries,
        out: &mut Vec<f64>,
    ) -> Result<(), Error> {
        self.in_chunks(expression, entries, out)
    }

    /// The same for a condition. A number is true unless it is 0 or NaN.
    pub fn conditions(
        &mut self,
        expression: &Expression,
        entries: Entries,
        out: &mut Vec<bool>,
    ) -> Result<(), Error> {
        self.in_chunks(expression, entries, out)
    }

    fn in_chunks<T: Lane>(
        &mut self,
        expression: &Expression,
        entries: Entries,
        out: &mut Vec<T>,
    ) -> Result<(), Error> {
        out.resize(entries.events.len(), T::MISSING);
        for (chunk, out) in out.chunks_mut(CHUNK).enumerate() {
            let range = chunk * CHUNK..chunk * CHUNK + out.len();
            let mut frame = Frame::of_events(&entries.events[range.clone()], 0);
            for (slot, rows) in frame.rows.iter_mut().zip(entries.rows) {
                *slot = &rows[range.clone()];
            }
            T::evaluate(self, &expression.root, &frame, out)
                .map_err(|fault| fault.within(&expression.text))?;
        }
        Ok(())
    }
}
