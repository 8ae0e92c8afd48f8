//! Everything that watches a job and changes nothing in it. The other parts report to the
//! [`Observer`]; the summary, the trace and the watchdog read from it.

mod activity;
mod awake;
mod clock;
mod cut_flow;
mod lives;
mod logging;
mod nvtx;
mod observer;
mod ranges;
mod statistics;
mod summarize;
mod summary;
mod timeline;
mod trace;
mod watchdog;

pub(super) use activity::{Activity, Heartbeat, WaitId, Waiting};
pub(super) use awake::AwakeClock;
pub(super) use clock::peak_resident_bytes;
pub(super) use lives::{TINY_EVENT, Unclocked};
#[cfg(feature = "cli")]
pub(crate) use logging::{SPAN_TARGET, log_origin};
pub(super) use logging::{Visit, module_span, name_this_worker, spans_are_on};
pub(super) use observer::{EventWatch, Observer};
pub(super) use statistics::{Stop, ThreadStatistics};
pub(super) use summarize::{add_counters, summarize};
pub use summary::{
    Choice, CutCounts, DeviceFigures, EventCounts, Latency, ModuleFigures, PathCounts, SteadyState,
    Summary,
};
pub(super) use timeline::{Call, Phase};
#[cfg(feature = "cli")]
pub(crate) use trace::check_trace_name;
pub(super) use trace::{trace_file, write_trace};
pub(super) use watchdog::{Watchdog, work_in_flight};
