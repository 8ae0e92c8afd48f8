//! The twins of `automaton.cu`.

use bytemuck::{Pod, Zeroable};

use crate::pixel::detector::LAYERS;
use crate::pixel::doublets::twins::Doublet;
use crate::pixel::hits::twins::Hit;
use crate::pixel::math::turn;
use crate::pixel::scan::twins::fill;

/// A hit in each layer, from the inside out.
pub type Quadruplet = [u32; LAYERS];

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct LinkCuts {
    pub max_kink: f32,
    pub max_d0: f32,
}

/// Whether three hits lie on a line in the r-z plane, and on a circle that passes near the beam.
fn aligned(a: Hit, b: Hit, c: Hit, cuts: LinkCuts) -> bool {
    let (inner_gap, outer_gap) = (b.r - a.r, c.r - b.r);
    let (inner_slope, outer_slope) = ((b.z - a.z) / inner_gap, (c.z - b.z) / outer_gap);
    // Azimuth grows linearly with radius on a circle through the beam; a distance d0 adds d0 / r.
    let excess = turn(b.azimuth, c.azimuth) / outer_gap - turn(a.azimuth, b.azimuth) / inner_gap;
    (outer_slope - inner_slope).abs() < cuts.max_kink * (1.0 + inner_slope * outer_slope)
        && excess.abs() * a.r * b.r * c.r < cuts.max_d0 * (c.r - a.r)
}

/// The cells that continue `cell` outwards.
fn neighbours(
    hits: &[Hit],
    starts: &[u32],
    cells: &[Doublet],
    cuts: LinkCuts,
    cell: usize,
) -> impl Iterator<Item = u32> {
    let (inner, outer) = (cells[cell].inner as usize, cells[cell].outer as usize);
    (starts[outer]..starts[outer + 1]).filter(move |&next| {
        aligned(hits[inner], hits[outer], hits[cells[next as usize].outer as usize], cuts)
    })
}

pub fn count_links(
    hits: &[Hit],
    starts: &[u32],
    cells: &[Doublet],
    n: &[u32],
    cuts: LinkCuts,
    offsets: &mut [u32],
) {
    for (cell, count) in offsets[..n[0] as usize].iter_mut().enumerate() {
        *count = neighbours(hits, starts, cells, cuts, cell).count() as u32;
    }
}

pub fn fill_links(
    hits: &[Hit],
    starts: &[u32],
    cells: &[Doublet],
    n: &[u32],
    cuts: LinkCuts,
    offsets: &[u32],
    links: &mut [u32],
) {
    for cell in 0..n[0] as usize {
        fill(links, offsets, cell, neighbours(hits, starts, cells, cuts, cell));
    }
}

fn linked<'a>(link_offsets: &[u32], links: &'a [u32], cell: usize) -> &'a [u32] {
    &links[link_offsets[cell] as usize..link_offsets[cell + 1] as usize]
}

pub fn count_quadruplets(n: &[u32], link_offsets: &[u32], links: &[u32], offsets: &mut [u32]) {
    for (cell, count) in offsets[..n[0] as usize].iter_mut().enumerate() {
        let middles = linked(link_offsets, links, cell).iter();
        *count =
            middles.map(|&middle| linked(link_offsets, links, middle as usize).len() as u32).sum();
    }
}

pub fn fill_quadruplets(
    cells: &[Doublet],
    n: &[u32],
    link_offsets: &[u32],
    links: &[u32],
    offsets: &[u32],
    quadruplets: &mut [Quadruplet],
) {
    for (cell, first) in cells[..n[0] as usize].iter().enumerate() {
        let middles = linked(link_offsets, links, cell).iter();
        let lasts = middles.flat_map(|&middle| linked(link_offsets, links, middle as usize));
        let chains = lasts.map(|&last| {
            [first.inner, first.outer, cells[last as usize].inner, cells[last as usize].outer]
        });
        fill(quadruplets, offsets, cell, chains);
    }
}
