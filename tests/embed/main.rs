//! Embedding, the test harness, and kernels run from the configuration alone.

mod by_name;
mod harness;
mod kernel;
mod kernel_sources;
mod pipeline;
mod registry;
mod selections;
#[path = "../support/mod.rs"]
mod support;

fn registry() -> beamfence::Registry {
    let mut registry = beamfence::Registry::new();
    beamfence_modules::register(&mut registry);
    registry
}
