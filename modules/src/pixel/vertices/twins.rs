//! The twins of `vertices.cu`.

use std::cmp::Reverse;

use beamfence::device::Rows;
use bytemuck::{Pod, Zeroable};

/// The vertex of a track that is in none.
const NO_VERTEX: i32 = -1;
/// Sums are kept in fixed point, with these units to the cm and to the GeV², to be the same in any order.
const Z_UNITS: f32 = 65536.0;
const PT2_UNITS: f32 = 1024.0;
/// No track counts as better than 1 µm, which keeps the sums in range.
const MAX_WEIGHT: f32 = 1e8;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct VertexCuts {
    pub max_distance: f32,
    pub max_chi2: f32,
    pub max_pt: f32,
    pub min_tracks: u32,
    /// Of the tracks: their number, if that is not on the device.
    pub capacity: u32,
}

/// Sums over the tracks that lead to one seed.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sums {
    weight: u64,
    weighted_z: i64,
    pt2: u64,
    tracks: u64,
}

/// The tracks that could come from the same place as track `i`, itself included, and their distances.
fn neighbours(
    z0: &[f32],
    errors: &[f32],
    n: &[u32],
    cuts: VertexCuts,
    i: usize,
) -> impl Iterator<Item = (usize, f32)> {
    (0..Rows::resolve(n, cuts.capacity)).map(move |j| (j, (z0[j] - z0[i]).abs())).filter(
        move |&(j, distance)| {
            distance <= cuts.max_distance
                && distance * distance
                    <= cuts.max_chi2 * (errors[i] * errors[i] + errors[j] * errors[j])
        },
    )
}

pub fn measure_density(
    z0: &[f32],
    errors: &[f32],
    n: &[u32],
    cuts: VertexCuts,
    density: &mut [u32],
    sums: &mut [Sums],
) {
    for i in 0..Rows::resolve(n, cuts.capacity) {
        density[i] = neighbours(z0, errors, n, cuts, i).count() as u32;
        sums[i] = Sums::zeroed();
    }
}

pub fn link_tracks(
    z0: &[f32],
    errors: &[f32],
    n: &[u32],
    cuts: VertexCuts,
    density: &[u32],
    parents: &mut [u32],
) {
    for (i, parent) in parents[..Rows::resolve(n, cuts.capacity)].iter_mut().enumerate() {
        let denser =
            neighbours(z0, errors, n, cuts, i).filter(|&(j, _)| (density[j], i) > (density[i], j));
        *parent = denser.min_by_key(|&(j, distance)| (distance.to_bits(), j)).map_or(i, |(j, _)| j)
            as u32;
    }
}

#[allow(clippy::too_many_arguments)]
pub fn sum_tracks(
    z0: &[f32],
    errors: &[f32],
    pt: &[f32],
    n: &[u32],
    cuts: VertexCuts,
    parents: &[u32],
    seeds: &mut [u32],
    sums: &mut [Sums],
) {
    for i in 0..Rows::resolve(n, cuts.capacity) {
        let mut seed = i;
        while parents[seed] as usize != seed {
            seed = parents[seed] as usize;
        }
        seeds[i] = seed as u32;
        let weight = (1.0 / (errors[i] * errors[i])).min(MAX_WEIGHT) as u64 + 1;
        let pt = pt[i].min(cuts.max_pt);
        let sum = &mut sums[seed];
        sum.weight += weight;
        sum.weighted_z =
            sum.weighted_z.wrapping_add((weight as i64).wrapping_mul((z0[i] * Z_UNITS) as i64));
        sum.pt2 += (pt * pt * PT2_UNITS) as u64;
        sum.tracks += 1;
    }
}

#[allow(clippy::too_many_arguments)]
pub fn rank_vertices(
    n: &[u32],
    cuts: VertexCuts,
    seeds: &[u32],
    sums: &[Sums],
    vertex: &mut [i32],
    z: &mut [f32],
    z_error: &mut [f32],
    sum_pt2: &mut [f32],
    tracks: &mut [u32],
    count: &mut [u32],
) {
    let mut order: Vec<_> = (0..Rows::resolve(n, cuts.capacity))
        .filter(|&seed| sums[seed].tracks >= u64::from(cuts.min_tracks))
        .collect();
    order.sort_by_key(|&seed| Reverse(sums[seed].pt2));
    count[0] = order.len() as u32;
    for (row, sum) in order.iter().map(|&seed| sums[seed]).enumerate() {
        z[row] = sum.weighted_z as f32 / sum.weight as f32 / Z_UNITS;
        z_error[row] = 1.0 / (sum.weight as f32).sqrt();
        (sum_pt2[row], tracks[row]) = (sum.pt2 as f32 / PT2_UNITS, sum.tracks as u32);
    }
    for (vertex, &seed) in vertex.iter_mut().zip(&seeds[..Rows::resolve(n, cuts.capacity)]) {
        *vertex = order
            .iter()
            .position(|&other| other == seed as usize)
            .map_or(NO_VERTEX, |row| row as i32);
    }
}
