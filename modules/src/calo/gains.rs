use beamfence::prelude::*;

use super::DeviceHits;
use super::hits::checked_capacity;

beamfence::table! {
    /// The calibration that `GainTable` makes: a row for each layer.
    pub struct Gains / DeviceGains {
        /// The layers, in rising order.
        layer: i32,
        /// What the weights of the layer's hits are multiplied by.
        gain: f64,
    }
}

/// Multiplies each hit's weight by its layer's gain. A layer with no gain keeps its weights.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The hits.
    src: Tag,
    /// The label of a `GainTable` under `[conditions]`.
    gains: Tag,
}

#[expect(clippy::type_complexity, reason = "it is the kernel's signature")]
pub(super) struct ApplyGains {
    src: Token<DeviceHits>,
    gains: Token<DeviceGains>,
    out: PutToken<DeviceHits>,
    kernel: Kernel<(In<f64>, In<i32>, In<u32>, u32, In<i32>, In<f64>, In<u32>, u32, Out<f64>)>,
}

#[expect(clippy::too_many_arguments, reason = "a twin takes its kernel's parameters")]
fn apply_gains(
    weight: &[f64],
    layer: &[i32],
    count: &[u32],
    capacity: u32,
    known: &[i32],
    gain: &[f64],
    gain_count: &[u32],
    gain_capacity: u32,
    calibrated: &mut [f64],
) {
    let known = &known[..Rows::resolve(gain_count, gain_capacity)];
    for i in 0..Rows::resolve(count, capacity) {
        calibrated[i] = known.binary_search(&layer[i]).map_or(weight[i], |at| weight[i] * gain[at]);
    }
}

impl Module for ApplyGains {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        Ok(Self {
            src: setup.consumes(&params.src),
            gains: setup.consumes(&params.gains),
            out: setup.produces(),
            // SAFETY: each thread writes its own row, and reads within the checked capacities.
            kernel: unsafe {
                setup.kernel(cuda!("gains.cu", "rows.cuh"), "apply_gains", apply_gains)
            },
        })
    }
}

impl Producer for ApplyGains {
    fn produce(&mut self, event: &mut Event) -> Result {
        let (hits, gains) = (event.get(&self.src)?, event.get(&self.gains)?);
        let layers = checked_capacity(&gains.rows, &[gains.layer.len(), gains.gain.len()])?;
        let (capacity, n) = (hits.capacity()?, hits.rows.capacity());
        let mut weight = event.queue().alloc(n)?;
        #[rustfmt::skip]
        let args = (
            &hits.weight, &hits.layer, hits.rows.count(), capacity,
            &gains.layer, &gains.gain, gains.rows.count(), layers, &mut weight,
        );
        event.queue().launch(&self.kernel, Grid::covering(n), args)?;
        let (x, y, layer) = (hits.x.share(), hits.y.share(), hits.layer.share());
        event.put(&self.out, DeviceHits { x, y, weight, layer, rows: hits.rows.clone() })
    }
}
