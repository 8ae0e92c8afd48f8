//! The scheduler: the only user of rayon.
//!
//! Each part below owns its state, and imports only those before it. A part that cannot post a task
//! itself returns what is to be posted, or is given a [`Post`](pool::Post) for the wake-ups that come
//! from a destructor or a foreign thread.
//!
//! | Part | Owns |
//! |---|---|
//! | status | Whether the job is running, stopping or has failed |
//! | pool/ | The threads and their queues, sleeping and waking |
//! | observe/ | Statistics, the summary, timing, the trace, NVTX, log spans, the watchdog |
//! | device/ | Submitting commands, batching them, and learning that they have run |
//! | periods/ | Runs, luminosity blocks, hooks, conditions |
//! | input/ | Reading, numbering, shards, replay, admission |
//! | output/ | Putting events back in order, writing them, the job's files |
//! | event/ | Streams, running an event's nodes, paths, gates |
//! | choice/ | Choosing the number of streams and the batch |
//! | setup, engine, supervisor, job | The wiring, the one `match` over tasks, and the job's life |
//!
//! docs/architecture.md follows an event through them, and gives the order of their locks.

mod choice;
mod device;
mod engine;
mod event;
mod fingerprint;
mod input;
mod job;
mod observe;
mod output;
mod periods;
mod pool;
mod setup;
mod status;
mod supervisor;

pub use input::ahead;
pub use job::{Control, Job};
pub use observe::{
    Choice, CutCounts, DeviceFigures, EventCounts, Latency, ModuleFigures, PathCounts, SteadyState,
    Summary,
};
#[cfg(feature = "cli")]
pub(crate) use observe::{SPAN_TARGET, check_trace_name, log_origin};
#[cfg(feature = "cli")]
pub(crate) use {
    input::is_pipe,
    job::Ending,
    output::{Frame, JobFiles, warn_if_misnamed},
    setup::{Blueprint, blueprint},
};
