//! Measures a pipeline over a grid of settings or in a search, and says which to use and why.
//!
//! A scan keeps only what it measured, in a [`Record`]. Everything that is shown is derived from
//! that by [`Analysis`], so a scan that was resumed or loaded reads like one that has just run.

pub(crate) mod analysis;
mod child;
pub(crate) mod compare;
pub(crate) mod diagnosis;
pub(crate) mod folder;
pub(crate) mod grid;
pub(crate) mod keys;
pub(crate) mod machine;
mod measure;
pub(crate) mod nvml;
pub(crate) mod program;
pub(crate) mod record;
pub(crate) mod runs;
pub(crate) mod search;
mod starvation;
pub(crate) mod stats;
pub(crate) mod stored;
mod transient;
pub(crate) mod units;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::{SystemTime, UNIX_EPOCH};

use self::analysis::Analysis;
use self::child::Launcher;
use self::folder::Folder;
use self::grid::Setting;
use self::machine::Machine;
use self::measure::Bench;
use self::nvml::{Devices, Nvml};
use self::record::{Header, Method, Record};
use self::runs::{Ended, Runs};
use crate::error::{Context, Error, ErrorKind, Result};

/// The share of the measured time that a run is given beforehand, to settle.
const SETTLE_SHARE: f64 = 0.25;

/// A scan that is ready to run.
pub(crate) struct Scan {
    pub program: program::Program,
    pub config: PathBuf,
    pub configuration: serde_json::Value,
    /// Empty in a search.
    pub grid: Vec<Setting>,
    pub repeats: usize,
    pub devices: Devices,
    /// With neither `seconds` nor `events`, the scan picks the time; with no settling time, that too.
    pub method: Method,
    pub out: PathBuf,
    /// Start over, whatever `out` holds.
    pub force: bool,
    /// Where to write a trace of the recommended setting.
    pub trace: Option<PathBuf>,
    /// These draw throughput.svg and report.html.
    pub plot: fn(&Analysis) -> String,
    pub page: fn(&Analysis) -> String,
}

impl Scan {
    /// Runs what `out` still lacks, and writes its files, also after an interruption.
    pub fn run(&self, interrupted: &AtomicBool, progress: &dyn Fn(Ended)) -> Result<Record> {
        let folder = Folder::claim(&self.out)?;
        let earlier = if self.force { None } else { folder.earlier()? };
        // A scan that never got a rate has nothing to lose, and is usually run again with a remedy.
        let earlier = earlier.filter(|earlier| !earlier.results.is_empty());
        let nvml = Nvml::open(&self.devices);
        let header = self.header(nvml.as_ref(), earlier.as_ref())?;
        let (method, hostname) = (header.method.clone(), header.machine.hostname.clone());
        let mut record = match earlier {
            Some(earlier) => folder.resume(earlier, header)?,
            None => Record { header, ..Record::default() },
        };
        let launcher =
            Launcher { program: &self.program.command, nvml: nvml.as_ref(), interrupted };
        let bench = Bench {
            launcher,
            config: &self.config,
            method: &method,
            asked: &self.method,
            hostname: &hostname,
            sets_size: true,
        };

        let pipeline = std::fs::read(&self.config).ok();
        let measured =
            Runs { bench: &bench, record: &mut record, folder: &folder, progress, pipeline }
                .make_all();
        let analysis = Analysis::of(&record);
        if !(record.results.is_empty() && record.failures.is_empty()) {
            folder.publish(&analysis, &(self.plot)(&analysis), &(self.page)(&analysis))?;
        }
        measured.map_err(|error| match error.kind() {
            ErrorKind::Interrupted => {
                let resume = if self.force { "without --force " } else { "" };
                Error::new(format!("interrupted; the same command {resume}resumes the scan"))
                    .with_kind(ErrorKind::Interrupted)
            }
            _ => error,
        })?;
        if let (Some(file), Some(point)) = (&self.trace, analysis.recommended()) {
            let setting = Setting { jobs: 1, ..point.setting.clone() };
            let warmup = point.typical.map_or(0, |typical| typical.details.warmup);
            let options = ["--force".into(), "--trace".into(), file.into()];
            bench.run(&setting, warmup, method.seconds, &options).context(|| "the traced run")?;
        }
        Ok(record)
    }

    fn header(&self, nvml: Option<&Nvml>, earlier: Option<&Record>) -> Result<Header> {
        let mut method = self.method.clone();
        if method.seconds.is_none() && method.events.is_none() {
            let kept = earlier.and_then(|earlier| earlier.header.method.seconds);
            method.seconds = kept.or(Some(match method.search {
                Some(search) => search.seconds_per_run(),
                None => default_seconds(self.grid.len() * self.repeats),
            }));
        }
        // A run that its events or its input may end could be over before it has settled.
        let open_ended = method.events.is_none() && method.preload.is_some();
        if let Some(seconds) = method.seconds.filter(|_| open_ended && method.settle_seconds == 0.0)
        {
            method.settle_seconds = (seconds * SETTLE_SHARE).min(5.0);
        }
        let program = std::env::current_exe().context(|| "cannot find this program's file")?;
        let file = self.program.file.metadata()?;
        let built = file.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        let config = self.config.display().to_string();
        Ok(Header {
            format: record::FORMAT,
            program: program.display().to_string(),
            args: [&[config][..], &method.options].concat().join(" "),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            build: format!("{}-{}", file.len(), built.as_secs()),
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            name: self.config.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            configuration: self.configuration.clone(),
            machine: Machine::detect(nvml, method.cpus.as_deref()),
            method,
            repeats: self.repeats,
            grid: self.grid.clone(),
        })
    }
}

/// The time to measure for which `runs` of them end in about a minute, within reason.
fn default_seconds(runs: usize) -> f64 {
    const BUDGET: f64 = 55.0;
    const START_UP: f64 = 0.6;
    let seconds = (BUDGET / runs as f64 - START_UP) / (1.0 + SETTLE_SHARE);
    (seconds.clamp(1.0, 4.0) * 10.0).round() / 10.0
}
