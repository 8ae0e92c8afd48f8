//! The twins of `clusters.cu`.

use bytemuck::{Pod, Zeroable};

use crate::pixel::conditions::Calibration;
use crate::pixel::detector::{Address, BOARDS};

/// The cluster of a pixel that is in none.
pub const NO_CLUSTER: i32 = -1;

/// A calibrated pixel. Its charge is 0 if it must be ignored.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Digi {
    pub module: u16,
    pub column: u16,
    pub row: u16,
    pub charge: u16,
}

/// Integer sums over a group of connected pixels, which come out the same in any order.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Moments {
    pub column: u64,
    pub row: u64,
    pub charge: u32,
    pub size: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Cluster {
    pub module: u32,
    pub size: u32,
    pub charge: u32,
    /// The centre of charge, in pixels.
    pub column: f32,
    pub row: f32,
}

#[allow(clippy::too_many_arguments)]
pub fn unpack(
    words: &[u32],
    n: u32,
    boards: [u32; BOARDS],
    calibration: &[Calibration],
    digis: &mut [Digi],
    parents: &mut [u32],
    moments: &mut [Moments],
    ignored: &mut [u32],
) {
    // SAFETY: the struct is an argument of this launch.
    let (cabling, gains) = unsafe { calibration[0].tables() };
    for i in 0..n as usize {
        let board = boards[1..].iter().filter(|&&start| start as usize <= i).count();
        digis[i] =
            Address::unpack(board, words[i], cabling).map_or(Digi::zeroed(), |(address, adc)| {
                let gain = gains[address.chip()];
                let charge = ((f32::from(adc) - gain.pedestal) * gain.slope) as u16;
                Digi {
                    module: address.module as u16,
                    column: address.column as u16,
                    row: address.row as u16,
                    charge,
                }
            });
        parents[i] = i as u32;
        moments[i] = Moments::zeroed();
        ignored[0] += u32::from(digis[i].charge == 0);
    }
}

fn root(parents: &[u32], mut i: usize) -> usize {
    while parents[i] as usize != i {
        i = parents[i] as usize;
    }
    i
}

pub fn connect_pixels(digis: &[Digi], n: u32, parents: &mut [u32]) {
    for (i, digi) in digis[..n as usize].iter().enumerate().filter(|(_, digi)| digi.charge > 0) {
        for (j, other) in digis[..i].iter().enumerate().rev().filter(|(_, other)| other.charge > 0)
        {
            if other.module != digi.module || other.column.abs_diff(digi.column) > 1 {
                break;
            }
            if other.row.abs_diff(digi.row) <= 1 {
                let (a, b) = (root(parents, i), root(parents, j));
                parents[a.max(b)] = a.min(b) as u32;
            }
        }
    }
}

pub fn sum_pixels(
    digis: &[Digi],
    n: u32,
    parents: &[u32],
    roots: &mut [u32],
    moments: &mut [Moments],
) {
    for (i, digi) in digis[..n as usize].iter().enumerate() {
        roots[i] = root(parents, i) as u32;
        let sum = &mut moments[roots[i] as usize];
        sum.column += u64::from(digi.charge) * u64::from(digi.column);
        sum.row += u64::from(digi.charge) * u64::from(digi.row);
        sum.charge = sum.charge.wrapping_add(u32::from(digi.charge));
        sum.size += 1;
    }
}

pub fn select_clusters(moments: &[Moments], n: u32, min_charge: u32, offsets: &mut [u32]) {
    for (offset, sum) in offsets.iter_mut().zip(&moments[..n as usize]) {
        *offset = u32::from(sum.charge > 0 && sum.charge >= min_charge);
    }
}

pub fn fill_clusters(
    digis: &[Digi],
    n: u32,
    roots: &[u32],
    moments: &[Moments],
    offsets: &[u32],
    clusters: &mut [Cluster],
    membership: &mut [i32],
) {
    for i in 0..n as usize {
        let root = roots[i] as usize;
        let selected = offsets[root + 1] > offsets[root];
        membership[i] = if selected { offsets[root] as i32 } else { NO_CLUSTER };
        if selected && root == i {
            let Moments { column, row, charge, size } = moments[i];
            let (column, row) = (column as f32 / charge as f32, row as f32 / charge as f32);
            clusters[offsets[i] as usize] =
                Cluster { module: u32::from(digis[i].module), size, charge, column, row };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// Crowded pixels make the rings, hooks and late merges that particles seldom do.
        #[test]
        fn a_root_is_the_first_pixel_of_all_that_touch(
            places in proptest::collection::btree_set((0..2u16, 0..12u16, 0..12u16), 0..160),
        ) {
            let digi = |&(module, column, row)| Digi { module, column, row, charge: (column + 3 * row) % 11 };
            let digis: Vec<_> = places.iter().map(digi).collect();
            let mut parents: Vec<_> = (0..digis.len() as u32).collect();
            connect_pixels(&digis, digis.len() as u32, &mut parents);

            let touch = |a: Digi, b: Digi| {
                let distance = a.column.abs_diff(b.column).max(a.row.abs_diff(b.row));
                a.module == b.module && distance <= 1 && a.charge.min(b.charge) > 0
            };
            let mut firsts = vec![None; digis.len()];
            for first in 0..digis.len() {
                let mut frontier = vec![first];
                while let Some(i) = frontier.pop() {
                    if firsts[i].is_none() {
                        firsts[i] = Some(first);
                        frontier.extend((0..digis.len()).filter(|&j| touch(digis[i], digis[j])));
                    }
                }
                prop_assert_eq!(Some(root(&parents, first)), firsts[first]);
            }
        }
    }
}
