//! `run`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;
use parking_lot::Mutex;

use super::options::{RunOptions, set_flag};
use super::{figures, signals, terminal, write_whole};
use crate::config::Process;
use crate::error::{ErrorKind, Result};
use crate::{Config, Control, Job, OutputFile, Registry, Summary};

#[derive(clap::Args, Debug)]
#[command(args_override_self = true)]
pub(super) struct Run {
    /// The pipeline, as a TOML file
    #[arg(value_hint = clap::ValueHint::FilePath)]
    config: PathBuf,
    /// Worker threads [default: the cores this process may use]
    #[arg(short, long, value_name = "N")]
    threads: Option<u64>,
    /// Events in flight [default: threads]
    #[arg(short, long, value_name = "N")]
    streams: Option<u64>,
    #[command(flatten)]
    options: RunOptions,
    /// Writes the job's figures as JSON, also if it fails
    #[arg(long, value_name = "FILE.json")]
    summary: Option<PathBuf>,
    #[command(flatten)]
    pixeltrack: Pixeltrack,
    /// Prints `ready` once the job is set up, and waits for a line on standard input
    #[arg(long, hide = true)]
    rendezvous: bool,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "As in pixeltrack-standalone (also --warmupEvents)")]
struct Pixeltrack {
    /// Like --threads; 0 is all cores
    #[arg(long = "numberOfThreads", value_name = "N")]
    number_of_threads: Option<u64>,
    /// Like --streams; 0 is as many as threads
    #[arg(long = "numberOfStreams", value_name = "N")]
    number_of_streams: Option<u64>,
    /// Like --events; -1 sets no limit
    #[arg(long = "maxEvents", value_name = "N", allow_negative_numbers = true)]
    max_events: Option<i64>,
    /// Like --duration; -1 sets no limit
    #[arg(long = "runForMinutes", value_name = "N", allow_negative_numbers = true)]
    run_for_minutes: Option<f64>,
}

impl Pixeltrack {
    fn apply(&self, config: &mut Config) -> Result {
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        let threads =
            self.number_of_threads.map(|threads| if threads == 0 { cores() } else { threads });
        set_flag(config, "--numberOfThreads", "process.threads", threads)?;
        set_flag(
            config,
            "--numberOfStreams",
            "process.streams",
            self.number_of_streams.filter(|n| *n > 0),
        )?;
        set_flag(config, "--maxEvents", "process.events", self.max_events.filter(|n| *n != -1))?;
        let seconds =
            self.run_for_minutes.filter(|minutes| *minutes != -1.0).map(|minutes| minutes * 60.0);
        set_flag(config, "--runForMinutes", "process.duration", seconds)
    }
}

impl Run {
    pub(super) fn run(self, registry: &Registry) -> Result {
        let mut config = Config::load(&self.config)?;
        self.options.apply(&mut config)?;
        self.pixeltrack.apply(&mut config)?;
        set_flag(&mut config, "--threads", "process.threads", self.threads)?;
        set_flag(&mut config, "--streams", "process.streams", self.streams)?;
        let process = config.describe()?.process;
        let summary_file =
            self.summary.as_deref().map(|path| summary_file(path, &process)).transpose()?;
        let save = |summary: &Summary| match &summary_file {
            Some(file) => {
                write_whole(file, (serde_json::to_string_pretty(summary)? + "\n").as_bytes())
            }
            None => Ok(()),
        };

        let stopper = Stopper::listen()?;
        let job = match Job::new(registry, &config) {
            Ok(job) => job,
            Err(error) => {
                let (threads, streams, shard) = (process.threads, process.streams, process.shard);
                let (version, why) = (env!("CARGO_PKG_VERSION").into(), Some(error.to_string()));
                // The job's files are not known, so any other file may be one of them.
                if summary_file.as_deref().is_some_and(holds_other_data) {
                    return Err(error);
                }
                _ = save(&Summary {
                    format: 1,
                    version,
                    threads,
                    streams,
                    shard,
                    error: why,
                    ..Summary::default()
                });
                return Err(error);
            }
        };
        if let Some(path) = &summary_file {
            job.check_unused(&OutputFile::new(path.clone(), false), "--summary")?;
        }
        stopper.attach(job.control());
        if self.rendezvous {
            terminal::print("ready\n")?;
            std::io::stdin().read_line(&mut String::new())?;
        }
        let control = job.control();
        let (summary, outcome) = with_progress(&control, || job.execute());
        let saved = save(&summary);
        // Scripts take the last line for a measurement, which a job that never got going is not.
        let printed = match outcome.is_ok() || summary.events.read > 0 {
            true => terminal::print(figures::render(&summary, process.timing)),
            false => Ok(()),
        };
        if let (Err(_), Err(also)) = (&outcome, &saved) {
            tracing::warn!("{also}");
        }
        outcome.and(saved).and(printed)
    }
}

/// Where the summary goes. A place that cannot be written is refused now, and not after the job.
fn summary_file(path: &Path, process: &Process) -> Result<PathBuf> {
    let path =
        process.shard.map_or_else(|| path.into(), |shard| OutputFile::part_name(path, shard));
    // An earlier summary is replaced, but a slip of the hand must not cost a configuration or an input.
    let is_summary =
        || path.extension().is_some_and(|end| end == "json") || !holds_other_data(&path);
    let file = OutputFile::new(path.clone(), false);
    if file.is_renamed() {
        let writable = file.check(process.force || is_summary()).and_then(|()| file.create());
        writable.map_err(|error| error.context("--summary").with_kind(ErrorKind::Config))?;
    }
    Ok(path)
}

/// Whether this is a file with something in it other than a summary.
fn holds_other_data(path: &Path) -> bool {
    let mut start = Vec::new();
    if OutputFile::new(path.into(), false).is_renamed() {
        _ = File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start));
    }
    let start = String::from_utf8_lossy(&start);
    let is_summary = start.starts_with("{\n  \"format\"") && start.contains("\n  \"threads\":");
    !start.is_empty() && !is_summary
}

/// Passes the first signal on to the job, even if it comes while the job is being set up.
#[derive(Default)]
struct Stopper {
    asked: AtomicBool,
    control: Mutex<Option<Control>>,
}

impl Stopper {
    fn listen() -> Result<Arc<Self>> {
        let stopper = Arc::new(Self::default());
        let heard = stopper.clone();
        signals::on_stop(move || {
            heard.asked.store(true, Ordering::Relaxed);
            heard.control.lock().iter().for_each(Control::stop);
            tracing::warn!("stopping after the events in flight; a second signal exits at once");
        })?;
        Ok(stopper)
    }

    fn attach(&self, control: Control) {
        // The lock orders this with the signal's thread: one of the two sees what the other wrote.
        let mut slot = self.control.lock();
        if self.asked.load(Ordering::Relaxed) {
            control.stop();
        }
        *slot = Some(control);
    }
}

fn with_progress<T>(control: &Control, work: impl FnOnce() -> T) -> T {
    let bar = terminal::bar(control.expected_events());
    if bar.is_hidden() || !tracing::enabled!(tracing::Level::INFO) {
        return work();
    }
    let (running, ended) = crossbeam_channel::bounded::<()>(0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while ended.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                bar.set_position(control.events_ended());
                bar.set_message(format!("events, {:.0}/s", bar.per_sec()));
            }
            bar.finish_and_clear();
        });
        let _running = running;
        work()
    })
}
