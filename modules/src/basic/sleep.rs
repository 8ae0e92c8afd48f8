use std::sync::Arc;
use std::time::Instant;

use beamfence::prelude::*;

use super::Inputs;
use super::delay::{Delay, Timing};
use super::timer::Timer;

/// Waits a given time without holding a thread, and puts the event number as a `u64`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params(Timing);

pub(super) struct Sleep {
    inputs: Inputs,
    delay: Delay,
    timer: Arc<Timer>,
    out: PutToken<u64>,
}

impl Module for Sleep {
    type Params = Params;

    fn new(Params(params): &Params, setup: &mut Setup) -> Result<Self> {
        let (inputs, delay) = (Inputs::new(&params.inputs, setup), Delay::new(params, setup)?);
        Ok(Self { inputs, delay, timer: Timer::shared()?, out: setup.produces() })
    }
}

impl ExternalWork for Sleep {
    type State = Pending<()>;

    fn acquire(&mut self, event: &mut Acquire) -> Result<Self::State> {
        self.inputs.require(|token| event.get(token))?;
        let (promise, alarm) = event.promise();
        self.timer.fulfil_at(Instant::now() + self.delay.of(event.id()), promise);
        Ok(alarm)
    }

    fn produce(&mut self, event: &mut Event, alarm: Self::State, done: &Done) -> Result {
        done.take(alarm)?;
        event.put(&self.out, event.id().event)
    }
}
