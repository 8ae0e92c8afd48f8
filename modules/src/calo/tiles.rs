//! A hash table of square tiles, with a list of hits in each bucket. tiles.cuh has the same.
//!
//! Hashing leaves the coordinates unbounded, and lists leave a tile's depth unbounded. On a GPU the
//! order of a list varies from run to run, so nothing that is computed from one may depend on it.

use bytemuck::{Pod, Zeroable};

/// Ends a list.
pub(super) const NONE: u32 = u32::MAX;

/// A hit in a list: all that a search needs, in one read.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub(super) struct Node {
    pub x: f64,
    pub y: f64,
    /// NaN for a hit that is in no list, because one of its values is not finite.
    pub weight: f64,
    pub layer: i32,
    pub next: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Tiling {
    per_length: f64,
    mask: u64,
}

impl Tiling {
    /// Tiles of this `side`, which is also the longest reach that can be searched.
    pub(super) fn new(side: f64, hits: usize) -> Self {
        Self { per_length: 1.0 / side, mask: (2 * hits as u64).next_power_of_two().max(16) - 1 }
    }

    pub(super) fn buckets(self) -> usize {
        self.mask as usize + 1
    }

    /// It never falls as `coordinate` rises, so rounding cannot hide a neighbour. The bound keeps
    /// rounding errors below a tile, so that a search spans four tiles a side at most.
    #[inline]
    pub(super) fn tile(self, coordinate: f64) -> i64 {
        const FARTHEST: f64 = (1u64 << 50) as f64;
        let scaled = (coordinate * self.per_length).clamp(-FARTHEST, FARTHEST);
        // `floor` is a library call on baseline x86-64.
        scaled as i64 - i64::from(scaled < scaled as i64 as f64)
    }

    /// The low bits tell the tiles of any 4 × 4 square apart, so no search meets a list twice.
    #[inline]
    pub(super) fn bucket(self, column: i64, line: i64, layer: i32) -> usize {
        let hash = (((column >> 2) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
            .wrapping_add(((line >> 2) as u64).wrapping_mul(0xc2b2_ae3d_27d4_eb4f))
            .wrapping_add((layer as u64).wrapping_mul(0x1656_67b1_9e37_79f9));
        let hash = (hash ^ (hash >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let within = ((line & 3) << 2) | (column & 3);
        ((((hash >> 32) << 4) | within as u64) & self.mask) as usize
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tiles<'a> {
    pub nodes: &'a [Node],
    pub heads: &'a [u32],
    pub tiling: Tiling,
}

impl Tiles<'_> {
    /// Calls `visit(index, weight, squared distance)` once for each hit within `reach` of `centre`.
    #[inline]
    pub(super) fn around(self, centre: &Node, reach: f64, mut visit: impl FnMut(u32, f64, f64)) {
        let Self { nodes, heads, tiling } = self;
        let (margin, limit) = (reach * (1.0 + 1e-9), reach * reach);
        let span = |middle: f64| tiling.tile(middle - margin)..tiling.tile(middle + margin) + 1;
        // The next node of each list waits in a ring, and hits in reach gather in `found`. Both are
        // written first and counted after, since a branch there would be mispredicted half the time.
        const RING: usize = 32;
        let (mut ring, mut taken, mut added) = ([NONE; RING], 0, 0);
        let columns = span(centre.x);
        for line in span(centre.y) {
            for column in columns.clone() {
                let head = heads[tiling.bucket(column, line, centre.layer)];
                ring[added % RING] = head;
                added += usize::from(head != NONE);
            }
        }
        let mut found = [(0, 0.0); 16];
        while taken < added {
            let mut len = 0;
            while taken < added && len < found.len() {
                let at = ring[taken % RING];
                let node = &nodes[at as usize];
                taken += 1;
                ring[added % RING] = node.next;
                added += usize::from(node.next != NONE);
                let (dx, dy) = (node.x - centre.x, node.y - centre.y);
                let distance = dx * dx + dy * dy;
                found[len] = (at, distance);
                len += usize::from((distance <= limit) & (node.layer == centre.layer));
            }
            for &(at, distance) in &found[..len] {
                visit(at, nodes[at as usize].weight, distance);
            }
        }
    }
}
