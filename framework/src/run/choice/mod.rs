//! Choosing the number of streams and the batch while the job runs.
//!
//! Results depend on neither. The `meter` measures the job at one setting, the `search` says which
//! to measure next, and `room` says how many streams memory has room for, `surges` included. The
//! [`Tuner`] connects them to the job, on the supervisor's thread. It has as many streams to choose
//! from as `spares` could begin.

mod meter;
mod room;
mod search;
mod spares;
mod surges;
mod tuner;

pub(super) use spares::begin_streams;
pub(super) use tuner::Tuner;
