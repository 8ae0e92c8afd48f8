//! The `[device]` settings.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The framework chooses no larger batch: the rows of more events would not stay in a GPU's cache.
pub(crate) const LARGEST_CHOSEN_BATCH: usize = 64;

/// Where recorded commands run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// On NVIDIA GPUs.
    Cuda,
    /// On the worker threads, through each kernel's Rust twin or from its source.
    Cpu,
    /// On a simulated device that runs kernels late, interleaves streams and reports races.
    Sim,
}

impl std::fmt::Display for Backend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Cuda => "cuda",
            Self::Cpu => "cpu",
            Self::Sim => "sim",
        })
    }
}

/// How recorded commands reach the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Submit {
    /// As a graph where that pays, otherwise one by one.
    #[default]
    Auto,
    /// One driver call per command.
    Eager,
    /// As a graph wherever possible.
    Graph,
}

/// How the host learns that device work has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Completion {
    /// Poll while work keeps ending, and sleep through long kernels.
    #[default]
    Auto,
    /// A stream callback, as in CMSSW.
    Callback,
    /// Idle workers poll for as long as work is in flight.
    Poll,
    /// A helper thread per stream sleeps in the driver.
    Block,
}

/// What happens to an event whose host work ends before its device work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FenceMode {
    /// Its memory is parked behind a CUDA event, and the stream moves on.
    #[default]
    Async,
    /// The thread waits, as in CMSSW. A baseline for comparisons.
    Blocking,
}

/// What runs for a kernel that has a twin, on `cpu` and `sim`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum KernelForm {
    /// The twin, except where the source can be checked.
    #[default]
    Auto,
    /// The twin.
    Twin,
    /// The CUDA source.
    Source,
}

/// A kind of operation that `sim` can make fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Operation {
    /// An allocation of device or pinned memory.
    Allocation,
    /// A copy or a fill.
    Copy,
    /// A kernel launch.
    Launch,
    /// The end of a submission.
    Completion,
}

/// `[device.sim]`.
#[derive(Clone, Debug, Default)]
pub(crate) struct SimSettings {
    /// `seed`: orders the simulated streams. Defaults to `process.seed`.
    pub seed: u64,
    /// `fail` and `fail_at` (counted from 1, default 1): the operation that fails.
    pub fail: Option<(Operation, u64)>,
    /// `ignore_fences`: recycle memory without waiting, to show what the fences prevent.
    pub ignore_fences: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct DeviceSettings {
    /// `None` is `"auto"`.
    pub backend: Option<Backend>,
    pub submit: Submit,
    /// `None` is `"auto"`.
    pub batch: Option<usize>,
    /// The longest that a part-filled batch waits for more events.
    pub batch_wait: Duration,
    pub completion: Completion,
    pub fence: FenceMode,
    /// `None` is every GPU, or one simulated device.
    pub devices: Option<Vec<usize>>,
    /// Bytes, on each device.
    pub memory_limit: Option<u64>,
    /// Device asserts, line information, exact allocations and a wait after each launch.
    pub debug: bool,
    pub kernels: KernelForm,
    pub sim: SimSettings,
}

impl DeviceSettings {
    pub fn largest_batch(&self) -> usize {
        self.batch.unwrap_or(LARGEST_CHOSEN_BATCH)
    }
}

impl Default for DeviceSettings {
    fn default() -> Self {
        Self {
            backend: None,
            submit: Submit::Auto,
            batch: None,
            batch_wait: Duration::from_micros(500),
            completion: Completion::Auto,
            fence: FenceMode::Async,
            devices: None,
            memory_limit: None,
            debug: false,
            kernels: KernelForm::Auto,
            sim: SimSettings::default(),
        }
    }
}
