//! The basic, calorimeter and benchmark modules, their pipelines, and `import`.

mod basic;
mod clue;
mod command;
mod gains;
mod import;
mod lanes;
mod pipelines;
mod samples;
mod sums;
#[path = "../support/mod.rs"]
mod support;
