//! An ExternalWork module. Between `acquire` and `produce`, its thread works on other events.

use beamfence::prelude::*;

beamfence::table! {
    /// The largest number: one row, or none if there were no numbers.
    pub struct Peaks / DevicePeaks { value: f32 }
}

/// Copies numbers to the host, and puts the largest.
#[derive(Deserialize, JsonSchema)]
pub struct Params {
    /// The numbers, on the device.
    src: Tag,
}

pub struct Peak {
    src: Token<Buffer<f32>>,
    out: PutToken<Peaks>,
}

impl Module for Peak {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        Ok(Self { src: setup.consumes(&params.src), out: setup.produces() })
    }
}

impl ExternalWork for Peak {
    type State = Pending<HostBuffer<f32>>;

    fn acquire(&mut self, event: &mut Acquire) -> Result<Self::State> {
        event.download(event.get(&self.src)?)
    }

    fn produce(&mut self, event: &mut Event, copy: Self::State, done: &Done) -> Result {
        let largest = done.take(copy)?.iter().copied().reduce(f32::max);
        event.put(&self.out, Peaks { value: largest.into_iter().collect() })
    }
}
