//! Quantities of the sum of a few rows' four-vectors.

use std::array::from_fn;

use super::Batch;
use super::cache::{Vector, WINDOW};
use super::frame::Frame;
use super::rows::Rows;
use crate::error::Result;
use crate::math::sqrt_or_zero;
use crate::node::{MAX_LEGS, Quantity, Row, Source};

/// Fills `out` with a quantity of the sums, from left to right, of `vector(leg, entry)`.
#[inline]
fn of_sums<const N: usize>(
    quantity: Quantity,
    out: &mut [f64],
    vector: impl Fn(usize, usize) -> Vector,
) {
    /// Square roots are the slowest step, and two take no longer than one.
    #[inline]
    fn roots(out: &mut [f64], square: impl Fn(usize) -> f64) {
        let count = out.len();
        for (pair, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
            *out = [square(2 * pair), square(2 * pair + 1)].map(sqrt_or_zero);
        }
        if count % 2 == 1 {
            out[count - 1] = sqrt_or_zero(square(count - 1));
        }
    }
    let sum = |entry| {
        let add = |sum: Vector, next: Vector| from_fn(|k| sum[k] + next[k]);
        (1..N).map(|leg| vector(leg, entry)).fold(vector(0, entry), add)
    };
    match quantity {
        Quantity::Pt => roots(out, |entry| {
            let [x, y, ..] = sum(entry);
            x * x + y * y
        }),
        Quantity::Mass => roots(out, |entry| {
            let [x, y, z, e] = sum(entry);
            e * e - x * x - y * y - z * z
        }),
        component => (0..out.len()).for_each(|entry| out[entry] = sum(entry)[component as usize]),
    }
}

/// Writes each row's distance from `first`, and tells whether all are within a window.
fn in_window(rows: &[u32], first: u32, offsets: &mut [u8]) -> bool {
    let mut all = 0;
    for (offset, row) in offsets.iter_mut().zip(rows) {
        *offset = row.wrapping_sub(first) as u8;
        all |= row.wrapping_sub(first);
    }
    (all as usize) < WINDOW
}

impl Batch<'_> {
    pub(super) fn momentum(
        &mut self,
        quantity: Quantity,
        legs: &[(Row, Source)],
        frame: &Frame,
        out: &mut [f64],
    ) -> Result {
        match legs.len() {
            1 => self.of_legs::<1>(quantity, legs, frame, out),
            2 => self.of_legs::<2>(quantity, legs, frame, out),
            3 => self.of_legs::<3>(quantity, legs, frame, out),
            _ => self.of_legs::<MAX_LEGS>(quantity, legs, frame, out),
        }
    }

    // Inlined in the walk of the tree, its loops run out of registers.
    #[inline(never)]
    fn of_legs<const N: usize>(
        &mut self,
        quantity: Quantity,
        legs: &[(Row, Source)],
        frame: &Frame,
        out: &mut [f64],
    ) -> Result {
        let mut found: [_; N] = from_fn(|_| Rows::Slot(&[]));
        for (rows, (row, _)) in found.iter_mut().zip(legs) {
            *rows = self.rows(row, frame)?;
        }
        let rows = found.each_ref().map(|rows| &rows[..out.len()]);
        if N == 1 || !self.of_crowded(quantity, legs, rows, frame.events[0], out) {
            for (rows, (row, source)) in rows.iter().zip(legs) {
                self.complete(row.table, source, rows.iter().copied());
            }
            let caches: [_; N] = from_fn(|leg| &self.momenta[legs[leg].0.table]);
            of_sums::<N>(quantity, out, |leg, entry| caches[leg].vector(rows[leg][entry]));
        }
        found.into_iter().for_each(|rows| self.give_rows(rows));
        Ok(())
    }

    /// The quick way for many combinations of a few neighbouring rows, which returns false for any
    /// others. It completes every vector between those rows, and then has nothing to check.
    fn of_crowded<const N: usize>(
        &mut self,
        quantity: Quantity,
        legs: &[(Row, Source)],
        rows: [&[u32]; N],
        first_event: u32,
        out: &mut [f64],
    ) -> bool {
        let ranges: [_; N] =
            from_fn(|leg| &self.input.rows(legs[leg].0.table)[first_event as usize]);
        // Where a range is empty, its start may be anywhere.
        if out.len() < WINDOW / 8 || ranges.iter().any(|range| range.is_empty()) {
            return false;
        }
        let firsts = ranges.map(|range| range.start);
        let mut buffers: [_; N] = from_fn(|_| self.pools.bytes.take());
        let offsets = buffers.each_mut().map(|buffer| &mut buffer[..out.len()]);
        let is_crowded = (0..N).all(|leg| {
            if !in_window(rows[leg], firsts[leg], offsets[leg]) {
                return false;
            }
            let low = offsets[leg].iter().fold(u8::MAX, |low, &offset| low.min(offset));
            let high = offsets[leg].iter().fold(0, |high, &offset| high.max(offset));
            let is_crowded = usize::from(high - low) < out.len() / 2;
            if is_crowded {
                let (row, source) = &legs[leg];
                self.complete(
                    row.table,
                    source,
                    (low..=high).map(|at| firsts[leg] + u32::from(at)),
                );
            }
            is_crowded
        });
        if is_crowded {
            let windows: [_; N] =
                from_fn(|leg| self.momenta[legs[leg].0.table].window(firsts[leg]));
            let offsets: [_; N] = from_fn(|leg| &offsets[leg][..out.len()]);
            of_sums::<N>(quantity, out, |leg, entry| {
                windows[leg][usize::from(offsets[leg][entry])]
            });
        }
        buffers.into_iter().for_each(|buffer| self.pools.bytes.give(buffer));
        is_crowded
    }
}
