//! What a job measured. Its JSON form is the `--summary` file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::module::SkippedFile;

/// The figures of one job. Warm-up events are in none of them, except where a field says so.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Summary {
    /// The version of the file's format.
    pub format: u32,
    /// The version of beamfence that ran the job.
    pub version: String,
    /// `cuda`, `cpu` or `sim`.
    pub backend: String,
    /// Worker threads.
    pub threads: usize,
    /// EDM streams. If the framework chose their number, the one that it ended with.
    pub streams: usize,
    /// The most events in one launch, likewise. Zero in the files of release 0.1.0.
    pub batch: usize,
    /// How the framework chose `streams` or `batch`, if it chose either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub choice: Option<Choice>,
    /// Index and count, if the job was one shard of several.
    pub shard: Option<(u32, u32)>,
    /// Equal for jobs that compute the same thing, whatever their threads, streams, device or shard.
    pub fingerprint: String,
    /// Stands for what that leaves out: the files that wildcards and lists gave, and the mask.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_digest: Option<String>,
    /// In a shard that takes a range: stands for the lengths that all shards must make theirs of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range_digest: Option<String>,
    /// The files that `input.bad_files = "skip"` has left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped_files: Vec<SkippedFile>,
    /// Why the job ended early, if it did.
    pub error: Option<String>,
    /// Whether a signal or `duration` stopped it before its input or `events` ran out.
    pub cut_short: bool,
    /// Whether it was a signal, or [`Control::stop`](crate::Control::stop), that cut it short.
    pub interrupted: bool,
    /// How many events met which end.
    pub events: EventCounts,
    /// Wall time from the first event's start to the last one's end.
    pub seconds: f64,
    /// CPU time of the whole process in that span.
    pub cpu_seconds: f64,
    /// Completed events per second.
    pub throughput: f64,
    /// The rate without ramp-up and drain, if the job was long enough to have one.
    pub steady: Option<SteadyState>,
    /// Up to 128 evenly spaced samples of seconds and of events ended by then.
    pub timeline: Vec<(f64, u64)>,
    /// Microseconds from reading an event to the end of its host and device work.
    pub latency_us: Latency,
    /// The most events that were on a stream at once.
    pub peak_events_in_flight: usize,
    /// The most resident memory that the process has had, in bytes.
    pub peak_host_bytes: u64,
    /// Decisions by path name.
    pub paths: BTreeMap<String, PathCounts>,
    /// By path name: its filters in order, and any other module at which an error has stopped it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub cut_flows: BTreeMap<String, Vec<CutCounts>>,
    /// Figures by label: the source, modules, outputs, and inserted copies such as `hits@device`.
    pub modules: BTreeMap<String, ModuleFigures>,
    /// The longest chain of dependent modules in one event, by their mean times, in seconds.
    pub critical_path_seconds: f64,
    /// What was asked of the devices.
    pub device: DeviceFigures,
}

/// How the framework chose the streams and the batch while the job ran, warm-up included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Choice {
    /// Whether it chose the number of streams.
    pub chose_streams: bool,
    /// Whether it chose the batch.
    pub chose_batch: bool,
    /// The most streams that it tried.
    pub most_streams: usize,
    /// How long after the first event it had no more settings to try, if the job lasted that long.
    pub settled_seconds: Option<f64>,
    /// Why it went no further, for people to read.
    pub reason: String,
}

/// How many events met which end. `read` is always the sum of the other two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct EventCounts {
    /// Events taken from the source.
    pub read: u64,
    /// Events whose modules and device work all ended without error.
    pub completed: u64,
    /// The others.
    pub failed: u64,
}

/// The span in which the pipeline was full. An event counts by the share of its life spent in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SteadyState {
    /// The length of the span.
    pub seconds: f64,
    /// Events completed in it.
    pub events: f64,
    /// CPU time of the whole process in it.
    pub cpu_seconds: f64,
    /// `events / seconds`.
    pub throughput: f64,
}

/// Event latency in microseconds, to within 1%.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Latency {
    /// The median.
    pub p50: f64,
    /// The 99th percentile.
    pub p99: f64,
    /// The longest.
    pub max: f64,
}

/// One path's decisions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PathCounts {
    /// Events that reached its end.
    pub passed: u64,
    /// Events that a filter stopped.
    pub failed: u64,
    /// Events that an error stopped.
    pub errors: u64,
}

/// What became of the events that one path took to one of its modules.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CutCounts {
    /// The module's label.
    pub module: String,
    /// How many entries the path has before it, not counting repeats that decide nothing new.
    pub position: usize,
    /// Whether the path has it as `!label`.
    pub inverted: bool,
    /// Events with which the path went on.
    pub passed: u64,
    /// Events that its decision stopped.
    pub failed: u64,
    /// Events that an error stopped, its own or that of a producer of its inputs.
    pub errors: u64,
}

/// One module's figures. Times are totals over all events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ModuleFigures {
    /// The events that it ran for.
    pub runs: u64,
    /// The most events that can be inside it at once, if that is limited. 1 for a serial module.
    pub concurrency: Option<usize>,
    /// Time on a worker thread. Without `--timing` it is estimated from a sample of the events.
    pub cpu_seconds: f64,
    /// The part of `cpu_seconds` that cannot overlap itself: a source's reading, an output's writing.
    pub serial_seconds: f64,
    /// Time from the end of `acquire` to the end of its external work, estimated likewise.
    pub wait_seconds: f64,
    /// Time spent ready, but waiting for a thread or for its turn. Only with `--timing`.
    pub queued_seconds: Option<f64>,
    /// Time of its kernels on the device. Only with `--timing`.
    pub kernel_seconds: Option<f64>,
    /// Time of its copies and fills on the device. Only with `--timing`.
    pub copy_seconds: Option<f64>,
    /// The totals of its [`Counter`](crate::Counter)s.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<String, u64>,
}

/// What was asked of the devices, and how it was submitted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DeviceFigures {
    /// The name of each device in use.
    pub names: Vec<String>,
    /// Submissions to a device. A batch counts once.
    pub submissions: u64,
    /// Submissions as events see them. A batch counts once for each member.
    pub event_submissions: u64,
    /// Kernel launches that modules recorded.
    pub kernels: u64,
    /// Commands that ran inside a graph.
    pub replayed_commands: u64,
    /// Commands that were issued one by one.
    pub eager_commands: u64,
    /// The commands issued one by one, by the reason for it.
    pub eager_reasons: BTreeMap<String, u64>,
    /// Graph launches.
    pub graph_launches: u64,
    /// Graphs built.
    pub graphs_built: u64,
    /// Bytes copied to the devices.
    pub uploaded_bytes: u64,
    /// Bytes copied from the devices, counting a device-side length at its capacity.
    pub downloaded_bytes: u64,
    /// Host time spent submitting.
    pub submit_seconds: f64,
    /// Driver calls that can synchronize (allocations, frees, waits) while events ran.
    pub synchronizing_calls: u64,
    /// The most device memory in use on one device, warm-up included, in bytes.
    pub peak_bytes: u64,
    /// The most pinned memory in use for one device, warm-up included, in bytes.
    pub peak_pinned_bytes: u64,
    /// Allocations placed in pinned memory because the device or `memory_limit` had no room.
    pub spilled_allocations: u64,
}
