//! The twins of `doublets.cu`.

use bytemuck::{Pod, Zeroable};

use crate::pixel::detector::LAYERS;
use crate::pixel::hits::twins::{Hit, SECTORS, bin};
use crate::pixel::math::{rotate, turn};
use crate::pixel::scan::twins::fill;

/// Two hits in consecutive layers: a cell of the automaton.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct Doublet {
    pub inner: u32,
    pub outer: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct DoubletCuts {
    /// The largest change of azimuth, in radians per cm of radius.
    pub max_bend: f32,
    pub max_z0: f32,
}

/// The largest distance in radius between hits in consecutive layers.
const MAX_GAP: f32 = 5.2;

/// The doublets that begin at hit `inner`.
fn doublets_from(
    hits: &[Hit],
    bins: &[u32],
    cuts: DoubletCuts,
    inner: usize,
) -> impl Iterator<Item = Doublet> {
    let a = hits[inner];
    let depth = (1..LAYERS).filter(|depth| inner >= bins[depth * SECTORS] as usize).count();
    let (mut run, mut wrapped) = (0..0, 0..0);
    if let Some(next) = depth.checked_sub(1) {
        let first = bin(next, rotate(a.azimuth, -cuts.max_bend * MAX_GAP));
        let last = bin(next, rotate(a.azimuth, cuts.max_bend * MAX_GAP));
        run = bins[first]..bins[last + 1];
        if last < first {
            (run, wrapped) =
                (bins[first]..bins[(next + 1) * SECTORS], bins[next * SECTORS]..bins[last + 1]);
        }
    }
    let compatible = move |&outer: &u32| {
        let b = hits[outer as usize];
        let gap = b.r - a.r;
        turn(a.azimuth, b.azimuth).abs() < cuts.max_bend * gap
            && (a.z * b.r - b.z * a.r).abs() < cuts.max_z0 * gap
    };
    run.chain(wrapped).filter(compatible).map(move |outer| Doublet { inner: inner as u32, outer })
}

pub fn count_doublets(hits: &[Hit], n: u32, bins: &[u32], cuts: DoubletCuts, offsets: &mut [u32]) {
    for (inner, count) in offsets[..n as usize].iter_mut().enumerate() {
        *count = doublets_from(hits, bins, cuts, inner).count() as u32;
    }
}

pub fn fill_doublets(
    hits: &[Hit],
    n: u32,
    bins: &[u32],
    cuts: DoubletCuts,
    offsets: &[u32],
    doublets: &mut [Doublet],
) {
    for inner in 0..n as usize {
        fill(doublets, offsets, inner, doublets_from(hits, bins, cuts, inner));
    }
}
