//! No race, no hang, nothing lost.

#[path = "../support/pipeline.rs"]
mod pipeline;
#[path = "../support/mod.rs"]
mod support;

#[macro_use]
mod harness;

mod alignment;
mod allocations;
mod branches;
mod conditions;
mod faults;
mod fences;
mod fork;
mod graphs;
mod heap;
mod kernels;
mod lasting;
mod leaks;
mod memory;
mod misuse;
mod overlap;
mod promises;
mod raw;
mod replay;
mod shapes;
mod sharing;
mod siblings;
mod spans;
mod staging;
mod tables;
mod trips;
mod watchdog;
