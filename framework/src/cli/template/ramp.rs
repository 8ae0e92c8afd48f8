//! A CPU producer.

use beamfence::prelude::*;

/// Puts `length` numbers that count up from the event's number.
#[derive(Deserialize, JsonSchema)]
pub struct Params {
    /// How many numbers there are.
    length: u32,
}

pub struct Ramp {
    length: u32,
    out: PutToken<Vec<f32>>,
}

impl Module for Ramp {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        Ok(Self { length: params.length, out: setup.produces() })
    }
}

impl Producer for Ramp {
    fn produce(&mut self, event: &mut Event) -> Result {
        let first = event.id().event as f32;
        event.put(&self.out, (0..self.length).map(|i| first + i as f32).collect())
    }
}
