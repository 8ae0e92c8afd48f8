//! Everything that a scan measured. Its JSON form is `scan.json`.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::grid::{BATCH, Setting};
use super::keys::Key;
use super::machine::Machine;
use super::nvml::Reading;
use super::search::{Search, Trial};
use crate::error::{Error, Result};
use crate::run::Summary;

pub(crate) const FORMAT: u32 = 1;
pub(crate) const FILE: &str = "scan.json";

/// Only `results` must be present, so that the files of pixeltrack-standalone's run-scan.py load too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub header: Header,
    /// The repeats that gave a rate, in the order of their runs.
    pub results: Vec<Measurement>,
    #[serde(default)]
    pub failures: Vec<Failure>,
    /// For each variant that uses a GPU, a run of one event at a time under `--timing`.
    #[serde(default)]
    pub device_timings: Vec<DeviceTiming>,
    /// A search's runs of the job with no flags. Their settings are those that the jobs ended with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub no_flags: Vec<Measurement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub no_flags_error: Option<String>,
    /// What a search was told of each of its runs, from which it resumes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trials: Vec<Trial>,
}

/// What is known before the first run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Header {
    pub format: u32,
    pub program: String,
    /// The configuration file and the options that every run gets.
    pub args: String,
    pub version: String,
    /// The executable's size and time, which tell a rebuilt program from the one that began the scan.
    pub build: String,
    pub started: String,
    /// The configuration file's name.
    pub name: String,
    /// Its keys, after includes and `--set`.
    pub configuration: serde_json::Value,
    pub machine: Machine,
    pub method: Method,
    pub repeats: usize,
    /// Empty in a search.
    pub grid: Vec<Setting>,
}

impl Header {
    /// A search does not know this beforehand.
    pub fn planned_runs(&self) -> Option<usize> {
        self.method.search.is_none().then(|| self.grid.len() * self.repeats)
    }
}

/// How each point is measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Method {
    /// The time that is measured, after settling. `None` if only `events` ends a run.
    pub seconds: Option<f64>,
    pub settle_seconds: f64,
    pub events: Option<u64>,
    /// The least warm-up. A point with a slow start gets more.
    pub warmup: u64,
    /// The most events that are loaded and replayed. `None` reads the input as a run does.
    pub preload: Option<u64>,
    /// The CPUs that the jobs are confined to.
    pub cpus: Option<Vec<usize>>,
    /// Each job is confined to as many of those as it has threads.
    pub pin: bool,
    /// Further options of `run`.
    pub options: Vec<String>,
    /// The user has not set the batch, so a job would choose its own unless the scan gave it one.
    pub sets_batch: bool,
    /// `process.max_latency`, which a recommendation must keep.
    pub max_latency_seconds: Option<f64>,
    /// `None` for a grid.
    pub search: Option<Search>,
}

impl Method {
    /// Whether a point is run with `device.batch = 1`, which its setting does not say.
    pub fn is_unbatched(&self, setting: &Setting) -> bool {
        let batch = Key::new(BATCH);
        let is_varied = setting.assignments().any(|text| Key::set_by(&text).contains(&batch));
        // A value for the whole table takes the user's batch away.
        let is_replaced = setting.vary.keys().any(|key| Key::new(key).overlaps(&batch));
        !is_varied && (self.sets_batch || is_replaced)
    }
}

/// One repeat of one point. Counts and rates are sums over its jobs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Measurement {
    #[serde(flatten)]
    pub setting: Setting,
    /// Events per second.
    pub throughput: f64,
    #[serde(flatten)]
    pub details: Details,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Details {
    pub hostname: String,
    /// Counted from 1.
    pub repeat: usize,
    /// The events in the measured span.
    pub events: u64,
    /// The length of that span.
    pub seconds: f64,
    /// CPU use per thread, in percent.
    pub cpueff: f64,
    /// The time for which its threads waited for a CPU, for each second that they ran.
    pub cpu_wait: Option<f64>,
    /// The warm-up that it had, in events.
    pub warmup: u64,
    /// The run had no steady state, so the span includes ramp-up and drain.
    pub unsteady: bool,
    /// The rate was still rising after the longest warm-up that was tried.
    pub rising: bool,
    /// With several jobs: the share of the span in which all of them ran.
    pub overlap: Option<f64>,
    /// The median state of each of the machine's `gpus`. It is empty for one that the run did not use.
    pub gpus: Vec<Reading>,
    /// One for each job, without its timeline.
    pub summaries: Vec<Summary>,
}

impl Measurement {
    pub fn cores_busy(&self) -> f64 {
        self.details.cpueff / 100.0 * (self.setting.threads * self.setting.jobs) as f64
    }

    /// Whether it submitted work to a GPU or to the simulated device.
    pub fn uses_device(&self) -> bool {
        self.details.summaries.iter().any(|job| job.backend != "cpu" && job.device.submissions > 0)
    }

    pub fn on_gpu(&self) -> bool {
        self.uses_device() && self.details.summaries.iter().any(|job| job.backend == "cuda")
    }

    /// The batch that it ended with.
    pub fn batch(&self) -> usize {
        self.details.summaries.first().map_or(1, |job| job.batch.max(1))
    }

    /// Whether over 1% of its events took longer than the user allows.
    pub fn is_late(&self, method: &Method) -> bool {
        let p99 = 1e-6 * self.worst(|job| job.latency_us.p99);
        method.max_latency_seconds.is_some_and(|most| p99 > most)
    }

    pub fn sum(&self, figure: impl Fn(&Summary) -> u64) -> u64 {
        self.details.summaries.iter().map(figure).fold(0, u64::saturating_add)
    }

    /// The largest of any job.
    pub fn worst(&self, figure: impl Fn(&Summary) -> f64) -> f64 {
        self.details.summaries.iter().map(figure).fold(0.0, f64::max)
    }

    pub fn busiest_gpu(&self) -> Option<Reading> {
        let load = |reading: &Reading| reading.use_percent.unwrap_or(0.0);
        let used = self.details.gpus.iter().copied().filter(|gpu| *gpu != Reading::default());
        used.max_by(|a, b| load(a).total_cmp(&load(b)))
    }
}

/// A repeat that gave no rate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Failure {
    #[serde(flatten)]
    pub setting: Setting,
    pub repeat: usize,
    pub error: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DeviceTiming {
    #[serde(flatten)]
    pub setting: Setting,
    pub summary: Summary,
}

impl Record {
    /// Reads a scan's folder, or its JSON file.
    pub fn load(path: &Path) -> Result<Self> {
        let file = if path.is_dir() { path.join(FILE) } else { path.to_owned() };
        let refuse = |problem: String| Error::config(problem).context(file.display());
        let bytes = super::stored::read(&file).map_err(|error| refuse(error.to_string()))?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let no_scan =
            |error: &dyn std::fmt::Display| refuse(format!("this is not a scan: {error}"));
        let json: serde_json::Value = serde_json::from_str(&text).map_err(|e| no_scan(&e))?;
        if let Some(format) = json["format"].as_u64().filter(|format| *format > FORMAT.into()) {
            return Err(refuse(format!("format {format} is from a later version of beamfence")));
        }
        let record: Self = serde_path_to_error::deserialize(json).map_err(|e| no_scan(&e))?;
        let rate = |result: &Measurement| result.throughput > 0.0;
        if let Some(index) = record.results.iter().position(|result| !rate(result)) {
            return Err(refuse(format!("results[{index}].throughput must be above 0")));
        }
        let count = |count: usize| (1..=u32::MAX as usize / 2).contains(&count);
        let counts =
            |point: &&Setting| count(point.threads) && count(point.streams) && count(point.jobs);
        match record.settings().iter().find(|point| !counts(point)) {
            Some(Setting { threads, streams, jobs, .. }) => Err(refuse(format!(
                "no point can have {threads} threads, {streams} streams and {jobs} jobs"
            ))),
            None => Ok(record),
        }
    }

    /// Every point that is planned or was run.
    pub fn settings(&self) -> Vec<&Setting> {
        let results = self.results.iter().map(|result| &result.setting);
        let failures = self.failures.iter().map(|failure| &failure.setting);
        super::grid::distinct(self.header.grid.iter().chain(results).chain(failures))
    }

    pub fn is_search(&self) -> bool {
        self.header.method.search.is_some()
    }

    /// The runs so far, with whatever outcome.
    pub fn runs(&self) -> usize {
        if self.is_search() { self.trials.len() } else { self.results.len() + self.failures.len() }
    }

    pub fn is_complete(&self) -> bool {
        match self.header.method.search {
            Some(search) => search.next(&self.trials).is_none(),
            None => Some(self.runs()) >= self.header.planned_runs(),
        }
    }

    /// Whether this repeat was run, with whatever outcome.
    pub fn has(&self, setting: &Setting, repeat: usize) -> bool {
        self.results.iter().any(|run| run.details.repeat == repeat && run.setting == *setting)
            || self.failures.iter().any(|run| run.repeat == repeat && run.setting == *setting)
    }

    pub fn device_timing(&self, setting: &Setting) -> Option<&Summary> {
        let alone = setting.alone();
        let timing = self.device_timings.iter().find(|timing| timing.setting.alone() == alone);
        timing.map(|timing| &timing.summary)
    }
}
