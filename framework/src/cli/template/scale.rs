//! A GPU producer. It only records work: the framework uploads its input and submits the launch.

use beamfence::prelude::*;

/// Multiplies numbers by a gain, and leaves them on the device.
#[derive(Deserialize, JsonSchema)]
pub struct Params {
    /// The numbers.
    src: Tag,
    /// The factor.
    gain: f32,
}

pub struct Scale {
    src: Token<Buffer<f32>>,
    out: PutToken<Buffer<f32>>,
    kernel: Kernel<(In<f32>, Out<f32>, u32, f32)>,
    gain: f32,
}

/// The kernel's twin, which does the whole launch on the back ends `cpu` and `sim`.
fn scale(x: &[f32], y: &mut [f32], n: u32, gain: f32) {
    (0..n as usize).for_each(|i| y[i] = gain * x[i]);
}

impl Module for Scale {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        // SAFETY: thread `i` touches only element `i < n` of two buffers of length `n`.
        let kernel = unsafe { setup.kernel(cuda!("scale.cu"), "scale", scale) };
        Ok(Self {
            src: setup.consumes(&params.src),
            out: setup.produces(),
            kernel,
            gain: params.gain,
        })
    }
}

impl Producer for Scale {
    fn produce(&mut self, event: &mut Event) -> Result {
        let x = event.get(&self.src)?;
        let mut y = event.queue().alloc(x.len())?;
        let args = (x, &mut y, x.len() as u32, self.gain);
        event.queue().launch(&self.kernel, Grid::covering(x.len()), args)?;
        event.put(&self.out, y)
    }
}
