use beamfence::prelude::*;

use super::DeviceHits;
use super::ranks::{BLOCK, BlockOffsets};

/// Keeps the hits above a threshold, in their order, on the device. The host learns how many.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The hits.
    src: Tag,
    /// Hits with a greater weight are kept.
    threshold: f64,
}

#[expect(clippy::type_complexity, reason = "they are the kernels' signatures")]
#[rustfmt::skip]
pub(super) struct ZeroSuppress {
    src: Token<DeviceHits>,
    out: PutToken<DeviceHits>,
    threshold: f64,
    count: Kernel<(In<f64>, In<u32>, u32, f64, Out<u32>)>,
    offsets: BlockOffsets,
    compact: Kernel<(
        In<f64>, In<f64>, In<f64>, In<i32>, In<u32>, u32, f64, In<u32>,
        Out<f64>, Out<f64>, Out<f64>, Out<i32>,
    )>,
}

fn count(weight: &[f64], count: &[u32], capacity: u32, threshold: f64, totals: &mut [u32]) {
    totals.fill(0);
    for (block, total) in weight[..Rows::resolve(count, capacity)].chunks(BLOCK).zip(totals) {
        *total = block.iter().filter(|&&weight| weight > threshold).count() as u32;
    }
}

#[expect(clippy::too_many_arguments, reason = "a twin takes its kernel's parameters")]
fn compact(
    x: &[f64],
    y: &[f64],
    weight: &[f64],
    layer: &[i32],
    count: &[u32],
    capacity: u32,
    threshold: f64,
    offsets: &[u32],
    kept_x: &mut [f64],
    kept_y: &mut [f64],
    kept_weight: &mut [f64],
    kept_layer: &mut [i32],
) {
    let n = Rows::resolve(count, capacity);
    for (start, &offset) in (0..n).step_by(BLOCK).zip(offsets) {
        let kept = (start..n.min(start + BLOCK)).filter(|&i| weight[i] > threshold);
        for (to, i) in (offset as usize..).zip(kept) {
            (kept_x[to], kept_y[to]) = (x[i], y[i]);
            (kept_weight[to], kept_layer[to]) = (weight[i], layer[i]);
        }
    }
}

impl Module for ZeroSuppress {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        if params.threshold.is_nan() {
            return Err(Error::parameter("threshold", "must be a number, not nan"));
        }
        let source = || cuda!("zero_suppress.cu", "ranks.cuh", "rows.cuh");
        // SAFETY: the kernels read valid rows only, each block has its own total, and each kept
        // row has its own rank, below the capacity that `acquire` allocates.
        unsafe {
            Ok(Self {
                src: setup.consumes(&params.src),
                out: setup.produces(),
                threshold: params.threshold,
                count: setup.kernel(source(), "suppress_count", count),
                offsets: BlockOffsets::new(source(), setup),
                compact: setup.kernel(source(), "suppress_compact", compact),
            })
        }
    }
}

impl ExternalWork for ZeroSuppress {
    type State = (DeviceHits, Pending<HostBuffer<u32>>);

    fn acquire(&mut self, event: &mut Acquire) -> Result<Self::State> {
        let (hits, queue) = (event.get(&self.src)?, event.queue());
        let (count, capacity, n) = (hits.rows.count(), hits.capacity()?, hits.rows.capacity());
        let mut offsets = BlockOffsets::alloc(queue, n)?;
        let args = (&hits.weight, count, capacity, self.threshold, &mut offsets);
        queue.launch(&self.count, Grid::covering(n), args)?;
        self.offsets.launch(queue, &mut offsets)?;

        let mut kept = DeviceHits::alloc(queue, Rows::exactly(n))?;
        #[rustfmt::skip]
        let args = (
            &hits.x, &hits.y, &hits.weight, &hits.layer, count, capacity, self.threshold, &offsets,
            &mut kept.x, &mut kept.y, &mut kept.weight, &mut kept.layer,
        );
        queue.launch(&self.compact, Grid::covering(n), args)?;
        Ok((kept, queue.download(offsets.slice(offsets.len() - 1..))?))
    }

    fn produce(
        &mut self,
        event: &mut Event,
        (mut kept, total): Self::State,
        done: &Done,
    ) -> Result {
        let n = done.take(total)?[0] as usize;
        kept.rows = Rows::exactly(n);
        kept.x.truncate(n);
        kept.y.truncate(n);
        kept.weight.truncate(n);
        kept.layer.truncate(n);
        event.put(&self.out, kept)
    }
}
