//! The scheduler against the rules of paths, runs, conditions and input.

#[path = "../support/capped.rs"]
mod capped;
#[path = "../support/pipeline.rs"]
mod pipeline;
#[path = "../support/mod.rs"]
mod support;

mod blocks;
mod bulk;
mod choice;
mod columns;
mod conditions;
mod errors;
mod input;
mod large;
mod limits;
mod menu;
mod outputs;
mod paths;
mod products;
mod random;
mod read_ahead;
mod refusals;
mod room;
