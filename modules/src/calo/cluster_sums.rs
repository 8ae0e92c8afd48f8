#![expect(clippy::too_many_arguments, reason = "a twin takes its kernel's parameters")]

use beamfence::prelude::*;
use bytemuck::{Pod, Zeroable};

use super::fixed::{Fixed, LEAST_EXPONENT, LIMB, exponent, scale, unit};
use super::hits::checked_capacity;
use super::{DeviceClusterLabels, DeviceClusters, DeviceHits};

/// Puts each cluster's `hits`, `energy`, centroid `x` and `y`, and `layer`. Only the device knows
/// how many clusters there are.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The label of the `Clue` module.
    src: Tag,
    /// The hits that it clustered.
    hits: Tag,
}

/// One cluster's sums. Exponents count from the least, so that a cleared tally is an empty one.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tally {
    weight: Fixed,
    x: Fixed,
    y: Fixed,
    weight_exponent: i32,
    x_exponent: i32,
    y_exponent: i32,
    hits: u32,
    seed: u32,
    padding: u32,
}

#[expect(clippy::type_complexity, reason = "they are the kernels' signatures")]
#[rustfmt::skip]
pub(super) struct ClusterSums {
    src: Token<DeviceClusterLabels>,
    hits: Token<DeviceHits>,
    out: PutToken<DeviceClusters>,
    bound: Kernel<(
        In<f64>, In<f64>, In<f64>, In<u32>, In<i32>, In<u8>, In<u32>, u32, Out<Tally>, Out<u32>,
    )>,
    add: Kernel<(In<f64>, In<f64>, In<f64>, In<u32>, In<i32>, In<u32>, u32, Out<Tally>)>,
    finish: Kernel<(
        In<Tally>, In<u32>, In<f64>, In<f64>, In<i32>, Out<u32>, Out<f64>, Out<f64>, Out<f64>, Out<i32>,
    )>,
}

/// The hits that belong to a cluster, each with its cluster.
fn members(
    columns: [&[f64]; 3],
    cluster: &[i32],
    [hit_count, count]: [&[u32]; 2],
    capacity: u32,
) -> impl Iterator<Item = (usize, usize)> {
    let n = Rows::resolve(count, Rows::resolve(hit_count, capacity) as u32);
    let finite = move |i: usize| columns.iter().all(|column| column[i].is_finite());
    (0..n)
        .filter(move |&i| (cluster[i] as u32) < capacity && finite(i))
        .map(|i| (i, cluster[i] as usize))
}

/// Counts hits and clusters, and finds the binary point of each sum.
fn bound(
    x: &[f64],
    y: &[f64],
    weight: &[f64],
    hit_count: &[u32],
    cluster: &[i32],
    is_seed: &[u8],
    count: &[u32],
    capacity: u32,
    tallies: &mut [Tally],
    clusters: &mut [u32],
) {
    let raise = |top: &mut i32, value| *top = (*top).max(exponent(value) - LEAST_EXPONENT);
    for (i, cluster) in members([x, y, weight], cluster, [hit_count, count], capacity) {
        let tally = &mut tallies[cluster];
        tally.hits += 1;
        raise(&mut tally.weight_exponent, weight[i]);
        raise(&mut tally.x_exponent, x[i]);
        raise(&mut tally.y_exponent, y[i]);
        if is_seed[i] != 0 {
            tally.seed = i as u32;
            clusters[0] = clusters[0].max(cluster as u32 + 1);
        }
    }
}

/// Scales each factor before multiplying, so that no moment overflows.
fn add(
    x: &[f64],
    y: &[f64],
    weight: &[f64],
    hit_count: &[u32],
    cluster: &[i32],
    count: &[u32],
    capacity: u32,
    tallies: &mut [Tally],
) {
    for (i, cluster) in members([x, y, weight], cluster, [hit_count, count], capacity) {
        let tally = &mut tallies[cluster];
        let w = weight[i] * scale(tally.weight_exponent + LEAST_EXPONENT);
        tally.weight.add(w);
        tally.x.add(w * (x[i] * scale(tally.x_exponent + LEAST_EXPONENT)) * (1.0 / LIMB));
        tally.y.add(w * (y[i] * scale(tally.y_exponent + LEAST_EXPONENT)) * (1.0 / LIMB));
    }
}

fn finish(
    tallies: &[Tally],
    clusters: &[u32],
    hit_x: &[f64],
    hit_y: &[f64],
    hit_layer: &[i32],
    hits: &mut [u32],
    energy: &mut [f64],
    x: &mut [f64],
    y: &mut [f64],
    layer: &mut [i32],
) {
    for (i, tally) in tallies[..clusters[0] as usize].iter().enumerate() {
        let (w, seed) = (tally.weight.value(), tally.seed as usize);
        let mean = |sum: Fixed, top: i32, of_seed: f64| {
            if w == 0.0 { of_seed } else { sum.value() / w * LIMB * unit(top + LEAST_EXPONENT) }
        };
        hits[i] = tally.hits;
        energy[i] = w * unit(tally.weight_exponent + LEAST_EXPONENT);
        x[i] = mean(tally.x, tally.x_exponent, hit_x[seed]);
        y[i] = mean(tally.y, tally.y_exponent, hit_y[seed]);
        layer[i] = hit_layer[seed];
    }
}

impl Module for ClusterSums {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let source = || cuda!("cluster_sums.cu", "fixed.cuh", "rows.cuh");
        // SAFETY: every buffer has the checked capacity, and so does every cluster number that is
        // used. Tallies and the count are changed atomically, and read only by later kernels.
        unsafe {
            Ok(Self {
                src: setup.consumes(&params.src),
                hits: setup.consumes(&params.hits),
                out: setup.produces(),
                bound: setup.kernel(source(), "sums_bound", bound),
                add: setup.kernel(source(), "sums_add", add),
                finish: setup.kernel(source(), "sums_finish", finish),
            })
        }
    }
}

impl Producer for ClusterSums {
    fn produce(&mut self, event: &mut Event) -> Result {
        let hits @ DeviceHits { x, y, weight, layer, .. } = event.get(&self.hits)?;
        let DeviceClusterLabels { cluster, is_seed, rows } = event.get(&self.src)?;
        let capacity = checked_capacity(rows, &[cluster.len(), is_seed.len()])?;
        ensure!(
            hits.capacity()? == capacity,
            "`src` has {capacity} rows and `hits` has {}; `hits` must be the input of `src`",
            hits.rows.capacity()
        );
        let (queue, n) = (event.queue(), rows.capacity());
        let (grid, hit_count, count) = (Grid::covering(n), hits.rows.count(), rows.count());

        let (mut tallies, mut found) = (queue.zeros(n)?, queue.zeros(1)?);
        let args =
            (x, y, weight, hit_count, cluster, is_seed, count, capacity, &mut tallies, &mut found);
        queue.launch(&self.bound, grid, args)?;
        let args = (x, y, weight, hit_count, cluster, count, capacity, &mut tallies);
        queue.launch(&self.add, grid, args)?;

        let mut sums = DeviceClusters::alloc(queue, Rows::on_device(found, n))?;
        #[rustfmt::skip]
        let args = (
            &tallies, sums.rows.count(), x, y, layer,
            &mut sums.hits, &mut sums.energy, &mut sums.x, &mut sums.y, &mut sums.layer,
        );
        queue.launch(&self.finish, grid, args)?;
        event.put(&self.out, sums)
    }
}
