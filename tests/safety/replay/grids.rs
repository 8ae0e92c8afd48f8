//! Kernels that depend on their grid, on shared memory, or on the threads around them.

use beamfence::device::Twin;
use beamfence::prelude::*;

use super::Cases;

type Signature = (In<u32>, Out<u32>, u32);
type Map = Kernel<Signature>;

struct Kernels {
    plane: Map,
    volume: Map,
    strided: Map,
    reverse: Kernel<(In<u32>, Out<u32>, u32, u32)>,
    rotate: Map,
    shuffle: Map,
    tiles: Map,
    group: Map,
    raw_block: Map,
}

/// A twin for which `y[i] = x[i] + term(i, n)`.
fn adding(term: fn(u32, u32) -> u32) -> impl Twin<Signature> {
    move |x: &[u32], y: &mut [u32], n: u32| {
        (0..n).for_each(|i| y[i as usize] = x[i as usize].wrapping_add(term(i, n)))
    }
}

/// A twin that copies, and then changes each run of `len`.
fn by_runs(len: usize, change: fn(&mut [u32])) -> impl Twin<Signature> {
    move |x: &[u32], y: &mut [u32], _: u32| {
        y.copy_from_slice(x);
        y.chunks_mut(len).for_each(change);
    }
}

fn spread_sum(values: &mut [u32]) {
    let sum = values.iter().fold(0u32, |sum, &value| sum.wrapping_add(value));
    values.fill(sum);
}

fn reverse(x: &[u32], y: &mut [u32], _: u32, tile: u32) {
    y.copy_from_slice(x);
    y.chunks_mut(tile as usize).for_each(<[u32]>::reverse);
}

impl Kernels {
    fn new(setup: &mut Setup<'_>) -> Self {
        let source = || cuda!("grids.cu");
        // SAFETY: each is launched on two buffers of `n` elements, with the blocks that it expects.
        unsafe {
            Self {
                plane: setup.kernel(
                    source(),
                    "plane",
                    adding(|_, n| 3 + 1000 * n.div_ceil(80) + 1_000_000),
                ),
                volume: setup.kernel(
                    source(),
                    "volume",
                    adding(|i, n| i / 96 + 7 * n.div_ceil(96)),
                ),
                strided: setup.kernel(source(), "strided", adding(|_, _| 0)),
                reverse: setup.kernel(source(), "reverse", reverse),
                rotate: setup.kernel(source(), "rotate", by_runs(256, |run| run.rotate_left(1))),
                shuffle: setup.kernel(source(), "shuffle", by_runs(32, spread_sum)),
                tiles: setup.kernel(source(), "tiles", by_runs(8, spread_sum)),
                group: setup.kernel(source(), "group", adding(|_, n| n.next_multiple_of(256))),
                raw_block: setup.kernel(source(), "raw_block", adding(|i, _| i / 128)),
            }
        }
    }

    fn reverse(&self, queue: &mut Queue<'_>, x: &Buffer<u32>, tile: u32) -> Result<Buffer<u32>> {
        let mut y = queue.alloc(x.len())?;
        let grid = Grid::new(blocks(x, tile), 256).shared_bytes(4 * tile);
        queue.launch(&self.reverse, grid, (x, &mut y, x.len() as u32, tile)).map(|()| y)
    }
}

fn blocks(x: &Buffer<u32>, per_block: u32) -> u32 {
    (x.len() as u32).div_ceil(per_block)
}

fn map(queue: &mut Queue<'_>, kernel: &Map, grid: Grid, x: &Buffer<u32>) -> Result<Buffer<u32>> {
    let mut y = queue.zeros(x.len())?;
    queue.launch(kernel, grid, (x, &mut y, x.len() as u32)).map(|()| y)
}

pub fn add(cases: &mut Cases) {
    cases.add("plane", Kernels::new, |k, queue, x, _| {
        map(queue, &k.plane, Grid::new_3d([3, blocks(x, 80), 1], [8, 4, 1]), x)
    });
    cases.add("volume", Kernels::new, |k, queue, x, _| {
        map(queue, &k.volume, Grid::new_3d([3, 2, blocks(x, 96)], [4, 2, 2]), x)
    });
    cases.add("strided", Kernels::new, |k, queue, x, _| {
        map(queue, &k.strided, Grid::covering_by(x.len(), 32).at_most(7), x)
    });
    cases.add("small_tiles", Kernels::new, |k, queue, x, _| k.reverse(queue, x, 100));
    cases.add("tiles_above_48_kib", Kernels::new, |k, queue, x, _| k.reverse(queue, x, 15_000));
    cases.add("rotate", Kernels::new, |k, queue, x, _| {
        map(queue, &k.rotate, Grid::covering(x.len()), x)
    });
    cases.add("shuffle", Kernels::new, |k, queue, x, _| {
        map(queue, &k.shuffle, Grid::covering(x.len()), x)
    });
    cases.add("tiles", Kernels::new, |k, queue, x, _| {
        map(queue, &k.tiles, Grid::covering(x.len()), x)
    });
    cases.add("group", Kernels::new, |k, queue, x, _| {
        map(queue, &k.group, Grid::covering(x.len()), x)
    });
    cases.add("raw_block", Kernels::new, |k, queue, x, _| {
        map(queue, &k.raw_block, Grid::new_3d([2, blocks(x, 128), 1], [64, 1, 1]), x)
    });
}
