//! The workloads of benches/, and modules that load one part of a GPU.

mod add;
mod chain;
mod count_seeds;
mod crunch;
mod round_trip;
mod spin;
mod transfer;

pub(crate) fn register(registry: &mut beamfence::Registry) {
    registry
        .producer::<add::Add>("Add")
        .producer::<chain::ChainInput>("ChainInput")
        .producer::<chain::ChainSteps>("ChainSteps")
        .external_work::<chain::ChainCheck>("ChainCheck")
        .analyzer::<count_seeds::CountSeeds>("CountSeeds")
        .producer::<crunch::Crunch>("Crunch")
        .external_work::<round_trip::RoundTrip>("RoundTrip")
        .producer::<spin::Spin>("Spin")
        .external_work::<transfer::Transfer>("Transfer");
}
