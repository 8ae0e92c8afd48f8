use beamfence::prelude::*;

pub(super) struct Prescale(u64);

/// Passes one event in so many.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// Event numbers that are a multiple of this pass.
    every: u64,
}

impl Module for Prescale {
    type Params = Params;

    fn new(params: &Params, _: &mut Setup) -> Result<Self> {
        match params.every {
            0 => Err(Error::parameter("every", "must be 1 or more")),
            every => Ok(Self(every)),
        }
    }
}

impl Filter for Prescale {
    fn filter(&mut self, event: &mut Event) -> Result<bool> {
        let passes = event.id().event.is_multiple_of(self.0);
        if passes {
            tracing::trace!("kept");
        }
        Ok(passes)
    }
}
