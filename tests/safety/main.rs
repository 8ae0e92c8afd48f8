//! No race, no hang, nothing lost.

#[path = "../support/pipeline.rs"]
mod pipeline;
#[path = "../support/mod.rs"]
mod support;

#[macro_use]
mod harness;

mod conditions;
mod faults;
mod fork;
mod kernels;
mod lasting;
mod memory;
mod overlap;
mod replay;
mod staging;
