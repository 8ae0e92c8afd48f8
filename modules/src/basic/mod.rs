//! Small modules from which pipelines of any shape and cost can be built.

mod bounds;
mod busy;
mod delay;
mod empty;
mod fail;
mod fetch;
mod inputs;
mod logic;
mod paths;
mod prescale;
mod random;
mod sleep;
mod timer;

pub(crate) use bounds::{duration, sized_by, within};
pub(crate) use inputs::Inputs;
pub use random::{DeviceRandomValue, RandomValue};

pub(crate) fn register(registry: &mut beamfence::Registry) {
    registry
        .source::<empty::Empty>("Empty")
        .producer::<busy::Busy>("Busy")
        .external_work::<sleep::Sleep>("Sleep")
        .producer::<random::Random>("Random")
        .bulk_filter::<prescale::Prescale>("Prescale")
        .bulk_filter::<paths::Paths>("Paths")
        .producer::<fail::Fail>("Fail")
        .analyzer::<fetch::Fetch>("Fetch");
}
