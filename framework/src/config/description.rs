//! A configuration after its structure has been checked, and before any module has been built.

use std::path::PathBuf;
use std::time::Duration;

use super::input::Input;
use super::keys::MAX_STREAMS;
use super::limits::Growth;
use crate::backend::DeviceSettings;
use crate::error::{Place, Result};

#[derive(Clone, Debug)]
pub(crate) struct Description {
    pub process: Process,
    pub device: DeviceSettings,
    /// Labelled `source`, without the keys that `input` holds.
    pub source: ModuleSpec,
    pub input: Input,
    pub conditions: Vec<ModuleSpec>,
    pub modules: Vec<ModuleSpec>,
    /// `None` if there is no `[paths]`, or an empty one.
    pub paths: Option<Vec<PathSpec>>,
    pub variations: Vec<Variation>,
    pub outputs: Vec<OutputSpec>,
    /// What `like`, sequences and variations have added to the text so far.
    pub growth: Growth,
    /// Every key that was given, after includes and overrides.
    pub resolved: serde_json::Value,
    /// Where `[device]` keys were given, by dotted key below it.
    pub device_places: Vec<(String, Place)>,
    /// The files that it was read from.
    pub files: Vec<PathBuf>,
}

/// `[process]`.
#[derive(Clone, Debug)]
pub(crate) struct Process {
    pub threads: usize,
    /// Those that the job starts with.
    pub streams: usize,
    /// Whether it may come to have more or fewer.
    pub chooses_streams: bool,
    pub max_latency: Option<Duration>,
    pub events: Option<u64>,
    /// Counted before the split into shards, like `events`.
    pub warmup: u64,
    /// This shard's share of `warmup`.
    pub own_warmup: u64,
    pub duration: Option<Duration>,
    /// Whether it carries an earlier attempt on.
    pub is_resumed: bool,
    /// The time after warm-up that the steady rate leaves out.
    pub settle: Duration,
    pub seed: u64,
    pub skip_errors: bool,
    pub timeout: Duration,
    /// Index and count.
    pub shard: Option<(u32, u32)>,
    /// Overwrite existing output files.
    pub force: bool,
    /// Outputs do their work, but no file is touched.
    pub discard_outputs: bool,
    pub timing: bool,
    pub trace: Option<PathBuf>,
    pub plugins: Vec<Located>,
}

impl Process {
    /// The position in the input at which `events` ends the job.
    pub fn last_position(&self) -> Option<u64> {
        self.events.map(|events| events.saturating_add(self.warmup))
    }

    /// The most streams that the job could put to use on so many devices.
    pub fn most_streams(&self, largest_batch: usize, devices: usize) -> usize {
        /// With fewer events for each stream, a job ends before it can tell whether they pay.
        const FEWEST_EVENTS: u64 = 64;
        let events = self.last_position().map_or(u64::MAX, |last| share(last, self.shard));
        let filling =
            (largest_batch * batches_in_flight(self.threads) * devices).max(4 * self.threads);
        let most = (events / FEWEST_EVENTS).min(filling as u64).min(MAX_STREAMS) as usize;
        if self.chooses_streams { most.max(self.streams) } else { self.streams }
    }
}

/// One batch fills while others are on the device, and a few threads keep several in flight.
pub(crate) fn batches_in_flight(threads: usize) -> usize {
    (2 * threads).clamp(4, 16)
}

/// How many of the input's first `events` go to this shard.
pub(crate) fn share(events: u64, shard: Option<(u32, u32)>) -> u64 {
    let (index, count) = shard.unwrap_or((0, 1));
    events.saturating_sub(index.into()).div_ceil(count.into())
}

/// A string with the place where it was written.
#[derive(Clone, Debug)]
pub(crate) struct Located {
    pub text: String,
    pub place: Place,
}

impl Located {
    /// The file that it names.
    pub fn path(&self) -> PathBuf {
        self.place.directory().join(&self.text)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ModuleSpec {
    pub label: Located,
    pub type_name: Located,
    /// The module's own parameters: no `type`, `concurrency` or `select`.
    pub params: toml::Table,
    /// The place of each parameter, by dotted key; array elements are `files.0`.
    pub keys: Vec<(String, Place)>,
    /// Every string among the parameters, to find where a tag or a path was written.
    pub strings: Vec<Located>,
    /// `concurrency`: the most events inside the module at once.
    pub concurrency: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct OutputSpec {
    pub module: ModuleSpec,
    /// Path names, which may end in `@VARIATION`, with no wildcards left. `None` is every event.
    pub select: Option<Vec<Located>>,
    /// The names that the key `variations` stands for. It is among the parameters too, and an error
    /// counts only if the type has no parameter of that name.
    pub variations: Option<Result<Vec<String>>>,
}

#[derive(Clone, Debug)]
pub(crate) struct PathSpec {
    pub name: Located,
    /// Labels, without their `!` or `-`, and with each sequence's in its place.
    pub entries: Vec<(Located, Decision)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Variation {
    pub name: Located,
    /// The conditions and modules that have other keys in it, under their nominal labels.
    pub changed: Vec<ModuleSpec>,
    /// Likewise the outputs.
    pub outputs: Vec<OutputSpec>,
}

/// What a module or a path is called in a variation that clones it.
pub(crate) fn varied_name(name: &str, variation: &str) -> String {
    format!("{name}@{variation}")
}

/// What a path does with a module's decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Follow,
    Invert,
    Ignore,
}
