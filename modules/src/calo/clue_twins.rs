//! CLUE on the CPU: the twins of the kernels in clue.cu.
#![expect(clippy::too_many_arguments, reason = "a twin takes its kernel's parameters")]

use beamfence::device::Rows;

use super::fixed::{Fixed, exponent, scale, unit};
use super::ranks::BLOCK;
use super::tiles::{NONE, Node, Tiles, Tiling};

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Cuts {
    pub dc: f64,
    pub rhoc: f64,
    pub dm: f64,
    /// The side of the near tiles. The far ones serve reaches beyond it.
    pub near_side: f64,
}

/// Puts each hit at the head of its tile's list.
pub(super) fn link(
    x: &[f64],
    y: &[f64],
    weight: &[f64],
    layer: &[i32],
    count: &[u32],
    capacity: u32,
    tiling: Tiling,
    nodes: &mut [Node],
    heads: &mut [u32],
) {
    for i in 0..Rows::resolve(count, capacity) {
        let mut node = Node { x: x[i], y: y[i], weight: weight[i], layer: layer[i], next: NONE };
        if node.x.is_finite() && node.y.is_finite() && node.weight.is_finite() {
            let bucket = tiling.bucket(tiling.tile(node.x), tiling.tile(node.y), node.layer);
            node.next = std::mem::replace(&mut heads[bucket], i as u32);
        } else {
            node.weight = f64::NAN;
        }
        nodes[i] = node;
    }
}

/// Rounded up, so that a hit's own weight usually gives the exponent of all its neighbours'.
#[inline]
fn coarse_exponent(weight: f64) -> i32 {
    (exponent(weight) + 7) & !7
}

/// A hit's own weight, and half of that of each other hit within `dc`.
pub(super) fn density(
    nodes: &[Node],
    heads: &[u32],
    tiling: Tiling,
    count: &[u32],
    capacity: u32,
    dc: f64,
    rho: &mut [f64],
) {
    for (hit, rho) in nodes[..Rows::resolve(count, capacity)].iter().zip(rho) {
        *rho = hit.weight;
        let (mut guess, mut top) = (None, coarse_exponent(hit.weight));
        // A much heavier neighbour spoils the first sum, and sets the scale of a second.
        while !hit.weight.is_nan() && guess != Some(top) {
            guess = Some(top);
            let (factor, unit, mut sum) = (scale(top), unit(top), Fixed::default());
            sum.add(hit.weight * factor);
            Tiles { nodes, heads, tiling }.around(hit, dc, |_, weight, _| {
                top = top.max(coarse_exponent(weight));
                sum.add(weight * factor);
            });
            *rho = 0.5 * sum.value() * unit;
        }
    }
}

/// Finds each hit's leader, the nearest denser hit in reach or else itself, and ranks the seeds.
pub(super) fn follow(
    near_nodes: &[Node],
    near_heads: &[u32],
    near_tiling: Tiling,
    far_nodes: &[Node],
    far_heads: &[u32],
    far_tiling: Tiling,
    rho: &[f64],
    count: &[u32],
    capacity: u32,
    cuts: Cuts,
    leaders: &mut [u32],
    is_seed: &mut [u8],
    ranks: &mut [u8],
    totals: &mut [u32],
) {
    let near = Tiles { nodes: near_nodes, heads: near_heads, tiling: near_tiling };
    let far = Tiles { nodes: far_nodes, heads: far_heads, tiling: far_tiling };
    totals.fill(0);
    for i in 0..Rows::resolve(count, capacity) {
        let (me, own) = (i as u32, rho[i]);
        let search = |tiles: Tiles, reach: f64| {
            let (mut leader, mut nearest, mut highest) = (me, f64::INFINITY, 0.0);
            tiles.around(&near_nodes[i], reach, |j, _, distance| {
                let other = rho[j as usize];
                // No short circuits: these comparisons cannot be predicted.
                let denser = (other > own) | ((other == own) & (own > 0.0) & (j > me));
                let ranks_higher = (other > highest) | ((other == highest) & (j > leader));
                if denser & ((distance < nearest) | ((distance == nearest) & ranks_higher)) {
                    (leader, nearest, highest) = (j, distance, other);
                }
            });
            leader
        };
        let reach = if own >= cuts.rhoc { cuts.dc } else { cuts.dm };
        leaders[i] = match own.is_nan() {
            true => me,
            false => match search(near, reach.min(cuts.near_side)) {
                leader if leader == me && reach > cuts.near_side => search(far, reach),
                leader => leader,
            },
        };
        is_seed[i] = u8::from(leaders[i] == me && own >= cuts.rhoc);
        ranks[i] = totals[i / BLOCK] as u8;
        totals[i / BLOCK] += u32::from(is_seed[i]);
    }
}

/// Points each hit further up its chain of leaders: here, to its end.
pub(super) fn shorten(leaders: &mut [u32], count: &[u32], capacity: u32) {
    for i in 0..Rows::resolve(count, capacity) {
        let mut root = leaders[i];
        while leaders[root as usize] != root {
            root = leaders[root as usize];
        }
        let mut at = i;
        while leaders[at] != root {
            at = std::mem::replace(&mut leaders[at], root) as usize;
        }
    }
}

/// Gives each hit the number of the seed at the end of its chain, or -1 if that is no seed.
pub(super) fn assign(
    leaders: &mut [u32],
    is_seed: &[u8],
    ranks: &[u8],
    offsets: &[u32],
    count: &[u32],
    capacity: u32,
    cluster: &mut [i32],
) {
    shorten(leaders, count, capacity);
    for (&root, cluster) in leaders[..Rows::resolve(count, capacity)].iter().zip(cluster) {
        let root = root as usize;
        let number = offsets[root / BLOCK] + u32::from(ranks[root]);
        *cluster = if is_seed[root] == 1 { number as i32 } else { -1 };
    }
}
