//! Each row's four-vector, which is computed when it is first needed, and as far as it is needed.

use std::array::from_fn;
use std::ops::Range;

use super::Batch;
use super::frame::Vector;
use super::rows::gather;
use crate::angles;
use crate::node::{Energy, Longitudinal, Source, Transverse};
use crate::wide::with_wide_vectors;

/// As many rows as a byte can number.
pub const WINDOW: usize = 256;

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
        self.vectors.resize(self.vectors.len().max(count + WINDOW), Vector::default());
        self.vectors[count] = Vector([f64::NAN; 4]);
    }

    #[inline]
    fn place(&self, row: u32) -> usize {
        (row.wrapping_sub(self.first) as usize).min(self.stages.len() - 1)
    }

    #[inline]
    pub fn vector(&self, row: u32) -> Vector {
        self.vectors[self.place(row)]
    }

    /// The vectors from this row on. Only those that have been completed mean anything.
    pub fn window(&self, row: u32) -> &[Vector; WINDOW] {
        self.vectors[self.place(row)..].first_chunk().expect("`cover` leaves room")
    }

    /// `set` gets each row's vector, and the row's position in `rows`.
    #[inline(always)]
    fn update(&mut self, rows: &[u32], set: impl Fn(&mut [f64; 4], usize)) {
        for (at, &row) in rows.iter().enumerate() {
            set(&mut self.vectors[(row - self.first) as usize].0, at);
        }
    }
}

impl Batch<'_> {
    /// Brings the vectors of a chunk's rows as far as `source` goes.
    pub(super) fn complete(
        &mut self,
        table: usize,
        source: &Source,
        rows: impl Iterator<Item = u32>,
    ) {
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
        let (mut behind, mut reached) = (self.pools.positions.take(), self.pools.bytes.take());
        let mut count = 0;
        let (first, stages) = (cache.first, &mut cache.stages[..]);
        for row in rows {
            let stage = &mut stages[(row.wrapping_sub(first) as usize).min(stages.len() - 1)];
            // With no branch, since whether a row is new cannot be predicted.
            (behind[count], reached[count]) = (row, *stage);
            count += usize::from(*stage < wanted);
            *stage = wanted.max(*stage);
        }
        if count > 0 {
            self.catch_up(table, source, wanted, &behind[..count], &reached[..count]);
        }
        self.pools.positions.give(behind);
        self.pools.bytes.give(reached);
    }

    fn catch_up(
        &mut self,
        table: usize,
        source: &Source,
        wanted: u8,
        rows: &[u32],
        reached: &[u8],
    ) {
        let mut due = self.pools.positions.take();
        for stage in 0..wanted {
            let mut count = 0;
            for (&row, &reached) in rows.iter().zip(reached) {
                due[count] = row;
                count += usize::from(reached <= stage);
            }
            with_wide_vectors(
                #[inline(always)]
                || self.compute(stage, table, source, &due[..count]),
            );
        }
        self.pools.positions.give(due);
    }

    #[inline(always)]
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
