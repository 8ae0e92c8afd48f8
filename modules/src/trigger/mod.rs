//! A toy calorimeter, which turns generator particles into hits for the example trigger.

mod calorimeter;
mod portable;

pub(crate) fn register(registry: &mut beamfence::Registry) {
    registry.producer::<calorimeter::Calorimeter>("Calorimeter");
}
