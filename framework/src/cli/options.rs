//! The options that `run` shares with other commands. Each stands for a key of the configuration.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::launcher::Rank;
use crate::config::{Config, keys};
use crate::error::Result;

/// A configuration file and its overrides.
#[derive(clap::Args, Debug)]
pub(super) struct ConfigArgs {
    /// The pipeline, as a TOML file
    #[arg(value_hint = clap::ValueHint::FilePath)]
    pub config: PathBuf,
    /// Overrides a dotted key with a TOML value; a bare word is a string
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Removes a dotted key, such as outputs.skim, before any --set
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
    /// Where kernels run
    #[arg(long, value_parser = BACKENDS)]
    backend: Option<String>,
}

impl ConfigArgs {
    pub fn load(self) -> Result<Config> {
        let mut config = Config::load(&self.config)?;
        RunOptions {
            set: self.set,
            unset: self.unset,
            backend: self.backend,
            ..RunOptions::default()
        }
        .apply(&mut config)?;
        Ok(config)
    }
}

const BACKENDS: [&str; 4] = ["auto", "cpu", "cuda", "sim"];

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub(super) struct RunOptions {
    /// Stops after this many events, not counting warm-up; -1 is all
    #[arg(short = 'n', long, value_name = "N", allow_negative_numbers = true, value_parser = parse_events)]
    pub events: Option<u64>,
    /// Runs this many events first, and leaves them out of every figure
    #[arg(long, value_name = "N", alias = "warmupEvents")]
    pub warmup: Option<u64>,
    /// Stops reading events after this time, such as 30s or 5min
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Where kernels run; auto takes cuda if it can
    #[arg(long, value_parser = BACKENDS)]
    pub backend: Option<String>,
    /// Overrides a dotted key with a TOML value; a bare word is a string
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Removes a dotted key, such as outputs.skim, before any --set
    #[arg(long, value_name = "KEY")]
    pub unset: Vec<String>,
    /// Measures each module's time on the CPU, on the GPU, waiting and queued
    #[arg(long)]
    pub timing: bool,
    /// Writes a timeline that Perfetto opens
    #[arg(long, value_name = "FILE.json")]
    pub trace: Option<PathBuf>,
    /// Runs part I of N of the input, from 0; auto asks MPI, Flux or Slurm
    #[arg(long, value_name = "I/N|auto")]
    pub shard: Option<String>,
    /// Overwrites existing output files
    #[arg(long)]
    pub force: bool,
}

/// What `--events -1` is parsed to. No configuration can hold so large a count.
const ALL_EVENTS: u64 = u64::MAX;

fn parse_events(text: &str) -> Result<u64, String> {
    match text {
        "-1" => Ok(ALL_EVENTS),
        _ => text.parse().map_err(|_| format!("expected {}", keys::Kind::Limit)),
    }
}

/// `--runForMinutes` as a value of `process.duration`, which must be above zero.
pub(super) fn minutes_to_seconds(minutes: f64) -> Option<f64> {
    const SHORTEST_RUN: f64 = 0.001;
    match minutes {
        -1.0 => None,
        0.0 => Some(SHORTEST_RUN),
        _ => Some(minutes * 60.0),
    }
}

pub(super) fn parse_duration(text: &str) -> Result<Duration, String> {
    let time = keys::parse_time(text).filter(|time| !time.is_zero());
    time.ok_or_else(|| format!("expected {}", keys::Kind::Time(false)))
}

/// Sets `key` if the flag was given. Errors about the value then name the flag.
pub(super) fn set_flag(
    config: &mut Config,
    flag: &str,
    key: &str,
    value: Option<impl serde::Serialize>,
) -> Result {
    value.map_or(Ok(()), |value| config.set_from(key, value, flag.into()).map(drop))
}

impl RunOptions {
    /// `--events`, unless it is -1.
    pub fn most_events(&self) -> Option<u64> {
        self.events.filter(|events| *events != ALL_EVENTS)
    }

    /// Lays the options over `config`. A flag wins over `--set`.
    pub fn apply(&self, config: &mut Config) -> Result {
        self.unset.iter().try_for_each(|key| config.unset(key))?;
        self.set.iter().try_for_each(|assignment| config.set_text(assignment).map(drop))?;
        match self.events {
            Some(ALL_EVENTS) => set_flag(config, "--events", "process.events", Some(-1))?,
            events => set_flag(config, "--events", "process.events", events)?,
        }
        set_flag(config, "--warmup", "process.warmup", self.warmup)?;
        set_flag(
            config,
            "--duration",
            "process.duration",
            self.duration.map(|time| time.as_secs_f64()),
        )?;
        set_flag(config, "--backend", "device.backend", self.backend.as_ref())?;
        set_flag(config, "--timing", "process.timing", self.timing.then_some(true))?;
        set_flag(config, "--trace", "process.trace", self.trace.as_ref())?;
        set_flag(config, "--force", "process.force", self.force.then_some(true))?;
        match self.shard.as_deref() {
            Some("auto") => Rank::detect()?.apply(config),
            shard => set_flag(config, "--shard", "process.shard", shard),
        }
    }

    /// The arguments that give these options to another process.
    pub fn arguments(&self) -> Vec<OsString> {
        let values = [
            ("events", self.most_events().map(|events| events.to_string().into())),
            ("warmup", self.warmup.map(|events| events.to_string().into())),
            ("duration", self.duration.map(|time| time.as_secs_f64().to_string().into())),
            ("backend", self.backend.clone().map(OsString::from)),
            ("trace", self.trace.clone().map(OsString::from)),
            ("shard", self.shard.clone().map(OsString::from)),
        ];
        let sets = self.set.iter().map(|assignment| ("set", Some(assignment.into())));
        let unsets = self.unset.iter().map(|key| ("unset", Some(key.into())));
        let valued = values.into_iter().chain(sets).chain(unsets).filter_map(|(name, value)| {
            Some(OsString::from_iter([format!("--{name}=").into(), value?]))
        });
        let flags = [self.timing.then_some("--timing"), self.force.then_some("--force")];
        valued.chain(flags.into_iter().flatten().map(OsString::from)).collect()
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        options: RunOptions,
    }

    #[test]
    fn options_turn_back_into_their_arguments() {
        let line = "x -n 5 --warmup 2 --duration 1500ms --backend sim --set a=b=c --set d=1 --unset e --timing \
            --trace=-t.json --shard 1/2 --force";
        let options = Line::parse_from(line.split(' ')).options;
        assert_eq!(options.duration, Some(Duration::from_millis(1500)));
        let again = Line::parse_from([vec!["x".into()], options.arguments()].concat()).options;
        assert_eq!(again, options);
    }
}
