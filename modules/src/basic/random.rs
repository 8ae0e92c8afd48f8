use beamfence::prelude::*;

beamfence::table! {
    /// The one row that `Random` puts.
    pub struct RandomValue / DeviceRandomValue {
        /// Uniform in [0, 1).
        value: f64,
    }
}

pub(super) struct Random(PutToken<RandomValue>);

/// Puts one row with a `value` in [0, 1), set by the seed, the run, the event and the label.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {}

impl Module for Random {
    type Params = Params;

    fn new(_: &Params, setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.produces()))
    }
}

impl Producer for Random {
    fn produce(&mut self, event: &mut Event) -> Result {
        event.put(&self.0, RandomValue { value: vec![event.rng().uniform()] })
    }
}
