//! Four-vectors: each row's is computed when it is first needed, and as far as it is needed.

use std::array::from_fn;
use std::ops::Range;

use super::Batch;
use super::frame::Frame;
use super::rows::{Rows, gather};
use crate::error::Result;
use crate::node::{Energy, Longitudinal, MAX_LEGS, Quantity, Row, Source, Transverse};
use crate::{angles, math};

/// px, py, pz and the energy.
type Vector = [f64; 4];

/// A row's vector is computed in three stages: px and py, then pz, then the energy.
const STAGES: u8 = 3;

/// One table's vectors, from the lowest row of any event to the highest, and then a last one of
/// NaNs, which stands for every other row.
#[derive(Default)]
pub struct Cache {
    first: u32,
    /// The stages that each has been through. It is empty before the first use in a batch.
    stages: Vec<u8>,
    vectors: Vec<Vector>,
    /// The columns that they are of. A scope may give a later expression others under the same names.
    source: Option<Source>,
}

impl Cache {
    pub fn forget(&mut self) {
        self.stages.clear();
        self.source = None;
    }

    /// Forgets the vectors if they are of other columns.
    fn adopt(&mut self, new: Source) {
        fn differ<T: PartialEq>(old: Option<T>, new: Option<T>) -> bool {
            old.is_some() && new.is_some() && old != new
        }
        if self.source.is_some_and(|old| {
            old.transverse != new.transverse
                || differ(old.longitudinal, new.longitudinal)
                || differ(old.energy, new.energy)
        }) {
            self.forget();
        }
        let known = self.source.get_or_insert(new);
        known.longitudinal = known.longitudinal.or(new.longitudinal);
        known.energy = known.energy.or(new.energy);
    }

    fn cover(&mut self, ranges: &[Range<u32>]) {
        let (mut first, mut end) = (u32::MAX, 0);
        for range in ranges {
            first = first.min(if range.is_empty() { u32::MAX } else { range.start });
            end = end.max(if range.is_empty() { 0 } else { range.end });
        }
        let count = end.saturating_sub(first) as usize;
        self.first = first;
        self.stages.resize(count, 0);
        self.stages.push(STAGES);
        self.vectors.resize(self.vectors.len().max(count + 1), [0.0; 4]);
        self.vectors[count] = [f64::NAN; 4];
    }

    /// `set` gets each row's vector, and the row's position in `rows`.
    #[inline]
    fn update(&mut self, rows: &[u32], set: impl Fn(&mut Vector, usize)) {
        for (at, &row) in rows.iter().enumerate() {
            set(&mut self.vectors[(row - self.first) as usize], at);
        }
    }
}

#[inline]
fn place(row: u32, first: u32, count: usize) -> usize {
    (row.wrapping_sub(first) as usize).min(count - 1)
}

/// Fills `out` with a function of the sum of each entry's vectors, added from left to right.
#[inline]
fn of_sums<const N: usize>(legs: &[(&Cache, &[u32])], out: &mut [f64], of: impl Fn(Vector) -> f64) {
    let legs: [_; N] = from_fn(|leg| {
        let (cache, rows) = legs[leg];
        (&cache.vectors[..cache.stages.len()], cache.first, &rows[..out.len()])
    });
    assert!(legs.iter().all(|(vectors, ..)| !vectors.is_empty()));
    for (entry, out) in out.iter_mut().enumerate() {
        let vector = |leg: usize| {
            let (vectors, first, rows) = legs[leg];
            vectors[place(rows[entry], first, vectors.len())]
        };
        *out = of((1..N).map(vector).fold(vector(0), |sum, next| from_fn(|k| sum[k] + next[k])));
    }
}

fn quantity_of<const N: usize>(quantity: Quantity, legs: &[(&Cache, &[u32])], out: &mut [f64]) {
    match quantity {
        Quantity::Px => of_sums::<N>(legs, out, |[x, ..]| x),
        Quantity::Py => of_sums::<N>(legs, out, |[_, y, ..]| y),
        Quantity::Pz => of_sums::<N>(legs, out, |[_, _, z, _]| z),
        Quantity::Energy => of_sums::<N>(legs, out, |[.., e]| e),
        Quantity::Pt => of_sums::<N>(legs, out, |[x, y, ..]| x * x + y * y),
        Quantity::Mass => of_sums::<N>(legs, out, |[x, y, z, e]| e * e - x * x - y * y - z * z),
    }
    // In a loop of its own, the roots are taken two at a time.
    if matches!(quantity, Quantity::Pt | Quantity::Mass) {
        math::SQRT_OR_ZERO(out);
    }
}

impl Batch<'_> {
    // Inlined in the walk of the tree, its loops run out of registers.
    #[inline(never)]
    pub(super) fn momentum(
        &mut self,
        quantity: Quantity,
        legs: &[(Row, Source)],
        frame: &Frame,
        out: &mut [f64],
    ) -> Result {
        let mut rows: [_; MAX_LEGS] = from_fn(|_| Rows::Slot(&[]));
        for (rows, (row, source)) in rows.iter_mut().zip(legs) {
            *rows = self.rows(row, frame)?;
            self.complete(row.table, source, rows);
        }
        let found: [_; MAX_LEGS] =
            from_fn(|leg| (&self.momenta[legs[leg.min(legs.len() - 1)].0.table], &*rows[leg]));
        match legs.len() {
            1 => quantity_of::<1>(quantity, &found, out),
            2 => quantity_of::<2>(quantity, &found, out),
            3 => quantity_of::<3>(quantity, &found, out),
            _ => quantity_of::<MAX_LEGS>(quantity, &found, out),
        }
        rows.into_iter().for_each(|rows| self.give_rows(rows));
        Ok(())
    }

    /// Brings these rows' vectors as far as `source` goes.
    fn complete(&mut self, table: usize, source: &Source, rows: &[u32]) {
        if self.momenta.len() <= table {
            self.momenta.resize_with(table + 1, Cache::default);
        }
        let cache = &mut self.momenta[table];
        cache.adopt(*source);
        if cache.stages.is_empty() {
            cache.cover(self.input.rows(table));
        }
        let wanted =
            1 + u8::from(source.longitudinal.is_some()) + u8::from(source.energy.is_some());
        let (mut behind, mut reached) = (self.pools.positions.take(), self.pools.positions.take());
        let (first, stages) = (cache.first, &mut cache.stages[..]);
        let mut count = 0;
        let note = |row| {
            let stage = &mut stages[place(row, first, stages.len())];
            if *stage < wanted {
                (behind[count], reached[count]) = (row, u32::from(*stage));
                (*stage, count) = (wanted, count + 1);
            }
        };
        // In triples the same few rows recur, and it is quicker to take all that lie between them.
        let low = rows.iter().fold(u32::MAX, |low, &row| low.min(row));
        let high = rows.iter().fold(0, |high, &row| high.max(row));
        match (high.wrapping_sub(low) as usize) < rows.len() / 4 {
            true => (low..=high).for_each(note),
            false => rows.iter().copied().for_each(note),
        }
        let mut due = self.pools.positions.take();
        for stage in 0..if count == 0 { 0 } else { wanted } {
            let mut length = 0;
            for (&row, &reached) in behind[..count].iter().zip(&reached) {
                due[length] = row;
                length += usize::from(reached <= stage.into());
            }
            self.compute(stage, table, source, &due[..length]);
        }
        [behind, reached, due].into_iter().for_each(|buffer| self.pools.positions.give(buffer));
    }

    fn compute(&mut self, stage: u8, table: usize, source: &Source, rows: &[u32]) {
        let mut buffers: [_; 3] = from_fn(|_| self.pools.doubles.take());
        let [a, b, c] = buffers.each_mut().map(|buffer| &mut buffer[..rows.len()]);
        let read = |column, out: &mut [f64]| gather(self.input.column(table, column), rows, out);
        let read_energy = |energy, out: &mut [f64]| match energy {
            Energy::Column(column) | Energy::Mass(column) => read(column, out),
            Energy::Massless => out.fill(0.0),
        };
        let cache = &mut self.momenta[table];
        match (stage, source.transverse, source.longitudinal, source.energy) {
            (0, Transverse::Cartesian { px, py }, ..) => {
                read(px, a);
                read(py, b);
                cache.update(rows, |v, at| (v[0], v[1]) = (a[at], b[at]));
            }
            (0, Transverse::Polar { pt, phi }, ..) => {
                read(phi, a);
                angles::sin_cos(a, b, c);
                read(pt, a);
                cache.update(rows, |v, at| (v[0], v[1]) = (a[at] * c[at], a[at] * b[at]));
            }
            (1, _, Some(Longitudinal::Pz(pz)), _) => {
                read(pz, a);
                cache.update(rows, |v, at| v[2] = a[at]);
            }
            (1, _, Some(Longitudinal::Eta { pt, eta }), _) => {
                read(eta, a);
                angles::sinh(a, b);
                read(pt, a);
                cache.update(rows, |v, at| v[2] = a[at] * b[at]);
            }
            // This gives the energy too, since a negative mass here means a negative square.
            (1, _, Some(Longitudinal::Rapidity { pt, rapidity, energy }), _) => {
                read(pt, a);
                read(rapidity, b);
                read_energy(energy, c);
                cache.update(rows, |v, at| {
                    (v[2], v[3]) = if let Energy::Column(_) = energy {
                        (c[at] * b[at].tanh(), c[at])
                    } else {
                        let mt = (a[at] * a[at] + c[at] * c[at].abs()).sqrt();
                        (mt * b[at].sinh(), mt * b[at].cosh())
                    }
                });
            }
            (_, _, Some(Longitudinal::Rapidity { .. }), _) | (.., None) => {}
            (.., Some(Energy::Column(energy))) => {
                read(energy, a);
                cache.update(rows, |v, at| v[3] = a[at]);
            }
            (.., Some(mass)) => {
                read_energy(mass, a);
                cache.update(rows, |[x, y, z, e], at| {
                    *e = (*x * *x + *y * *y + *z * *z + a[at] * a[at]).sqrt();
                });
            }
        }
        buffers.into_iter().for_each(|buffer| self.pools.doubles.give(buffer));
    }
}
