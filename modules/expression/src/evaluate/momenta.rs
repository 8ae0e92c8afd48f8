//! Quantities of the sum of a few rows' four-vectors.

use std::array::from_fn;

use super::Batch;
use super::cache::WINDOW;
use super::frame::{Frame, Vector};
use super::rows::Rows;
use crate::error::Result;
use crate::math::sqrt_or_zero;
use crate::node::{MAX_LEGS, Quantity, Row, Source};
use crate::wide::with_wide_vectors;

/// Fills `sums` with the sums, from left to right, of each leg's `vector(leg, row)`.
#[inline(always)]
fn add_up<const N: usize, R: Copy>(
    rows: [&[R]; N],
    sums: &mut [Vector],
    vector: impl Fn(usize, R) -> Vector,
) {
    with_wide_vectors(
        #[inline(always)]
        move || {
            let rows: [_; N] = from_fn(|leg| &rows[leg][..sums.len()]);
            for (entry, out) in sums.iter_mut().enumerate() {
                let mut sum = vector(0, rows[0][entry]);
                for (leg, rows) in rows.iter().enumerate().skip(1) {
                    let next = vector(leg, rows[entry]);
                    sum.0 = from_fn(|k| sum.0[k] + next.0[k]);
                }
                *out = sum;
            }
        },
    );
}

/// Apart from adding up, which takes a vector's components together, where this takes several vectors.
fn measure(quantity: Quantity, sums: &[Vector], out: &mut [f64]) {
    #[inline(always)]
    fn each(sums: &[Vector], out: &mut [f64], measure: impl Fn([f64; 4]) -> f64) {
        for (out, &sum) in out.iter_mut().zip(sums) {
            *out = measure(sum.0);
        }
    }
    with_wide_vectors(
        #[inline(always)]
        || match quantity {
            Quantity::Pt => each(sums, out, |[x, y, ..]| sqrt_or_zero(x * x + y * y)),
            Quantity::Mass => {
                each(sums, out, |[x, y, z, e]| sqrt_or_zero(e * e - x * x - y * y - z * z))
            }
            component => each(sums, out, |sum| sum[component as usize]),
        },
    );
}

/// Writes each row's distance from `first`. If all are within a window, returns the least and the greatest.
fn in_window(rows: &[u32], first: u32, offsets: &mut [u8]) -> Option<(u8, u8)> {
    let mut span = None;
    with_wide_vectors(
        #[inline(always)]
        || {
            let (mut low, mut high) = (u32::MAX, 0);
            for (offset, row) in offsets.iter_mut().zip(rows) {
                let distance = row.wrapping_sub(first);
                (*offset, low, high) = (distance as u8, low.min(distance), high.max(distance));
            }
            span = ((high as usize) < WINDOW).then_some((low as u8, high as u8));
        },
    );
    span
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
        let mut buffer = self.pools.vectors.take();
        let sums = &mut buffer[..out.len()];
        if N == 1 || !self.add_up_crowded(legs, rows, frame.events[0], sums) {
            for (rows, (row, source)) in rows.iter().zip(legs) {
                self.complete(row.table, source, rows.iter().copied());
            }
            let caches: [_; N] = from_fn(|leg| &self.momenta[legs[leg].0.table]);
            add_up(rows, sums, move |leg, row| caches[leg].vector(row));
        }
        measure(quantity, sums, out);
        self.pools.vectors.give(buffer);
        found.into_iter().for_each(|rows| self.give_rows(rows));
        Ok(())
    }

    /// The quick way for many combinations of a few neighbouring rows, which returns false for any
    /// others. It completes every vector between those rows, and then has nothing to check.
    fn add_up_crowded<const N: usize>(
        &mut self,
        legs: &[(Row, Source)],
        rows: [&[u32]; N],
        first_event: u32,
        out: &mut [Vector],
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
        let spans: [_; N] = from_fn(|leg| in_window(rows[leg], firsts[leg], offsets[leg]));
        let is_narrow = |(low, high): (u8, u8)| usize::from(high - low) < out.len() / 2;
        let is_crowded = spans.iter().all(|span| span.is_some_and(is_narrow));
        if is_crowded {
            for (leg, (row, source)) in legs.iter().enumerate() {
                // The first leg of a table completes the rows of all, which lets the loops be longer.
                let is_alike =
                    |other: &usize| (legs[*other].0.table, &legs[*other].1) == (row.table, source);
                if (0..leg).any(|other| is_alike(&other)) {
                    continue;
                }
                let alike = (leg..N).filter(is_alike).filter_map(|other| spans[other]);
                let (low, high) =
                    alike.fold((u8::MAX, 0), |all, it| (all.0.min(it.0), all.1.max(it.1)));
                let first = firsts[leg];
                self.complete(
                    row.table,
                    source,
                    first + u32::from(low)..first + u32::from(high) + 1,
                );
            }
            let windows: [_; N] =
                from_fn(|leg| self.momenta[legs[leg].0.table].window(firsts[leg]));
            let offsets: [_; N] = from_fn(|leg| &offsets[leg][..out.len()]);
            add_up(offsets, out, move |leg, offset| windows[leg][usize::from(offset)]);
        }
        buffers.into_iter().for_each(|buffer| self.pools.bytes.give(buffer));
        is_crowded
    }
}
