//! `scan`.

use std::io::{stderr, stdout};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::options::{RunOptions, minutes_to_seconds, parse_duration, set_flag};
use super::summary_file::SummaryFile;
use super::{signals, terminal};
use crate::error::{Error, Result};
use crate::scan::analysis::Analysis;
use crate::scan::grid::{self, Axis, BATCH, Counts, Numbers, Setting, StreamCounts, Streams};
use crate::scan::keys::Key;
use crate::scan::machine::{Machine, allowed_cpus};
use crate::scan::nvml::Devices;
use crate::scan::program::Program;
use crate::scan::record::Method;
use crate::scan::runs::Ended;
use crate::scan::search::{REPEATS, Search, Size};
use crate::scan::{folder, units};
use crate::{Config, Job, OutputFile, Registry, report};

/// Enough events to vary as the input does, and few enough to load again for every run.
const PRELOAD: u64 = 256;
const BUDGET: Duration = Duration::from_secs(90);
/// Each is a process, and all start at once.
const MAX_JOBS: usize = 1024;

#[derive(clap::Args, Debug)]
#[command(
    args_override_self = true,
    mut_arg("duration", |option| option.help("The measured time of each run [default: 1s to 4s, to end in about a minute]")),
    mut_arg("events", |option| option.help("Ends each run after this many events")),
    mut_arg("warmup", |option| option.help("The least warm-up; a point with a slow start gets more")),
    mut_arg("trace", |option| option.help("Writes a timeline of one more run, at the recommended setting")),
    mut_arg("force", |option| option.help("Starts over, instead of resuming the scan in the folder")),
)]
pub(super) struct Scan {
    /// The pipeline, as a TOML file
    #[arg(value_hint = clap::ValueHint::FilePath)]
    config: PathBuf,
    /// The time for a search of threads, streams and the batch, which is made unless other options ask for a grid [default: 90s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    budget: Option<Duration>,
    /// Thread counts, such as 1,2,4 or 1..8 [default: up to eight, from 1 to the cores]
    #[arg(short, long, value_name = "LIST")]
    threads: Option<Counts>,
    /// Stream counts; 2x is two for each thread [default: 1x]
    #[arg(short, long, value_name = "LIST")]
    streams: Option<StreamCounts>,
    /// Adds a configuration key as an axis
    #[arg(long, value_name = "KEY=A,B")]
    vary: Vec<Axis>,
    /// Counts of processes that run at once and share the GPUs [default: 1]
    #[arg(long, value_name = "LIST")]
    jobs: Option<Counts>,
    /// Runs of each point [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    repeat: Option<u16>,
    /// The folder for the results [default: scan-NAME, for NAME.toml]
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    out: Option<PathBuf>,
    /// The most events to load once and replay [default: source.replay_events, or 256]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    preload: Option<u64>,
    /// Reads the input as run does, so that reading is measured too
    #[arg(long, conflicts_with = "preload")]
    no_replay: bool,
    /// Confines each job to one CPU for each of its threads
    #[arg(long)]
    pin: bool,
    /// The CPUs for the jobs, such as 0-7,16-23
    #[arg(long, value_name = "LIST")]
    cpus: Option<Numbers<0>>,
    #[command(flatten)]
    options: RunOptions,
    /// Writes the figures of the recommended setting's median repeat as JSON
    #[arg(long, value_name = "FILE.json")]
    summary: Option<PathBuf>,
    #[command(flatten)]
    pixeltrack: Pixeltrack,
}

/// Unlike those of `run`, the counts are lists.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "As in pixeltrack-standalone (also --warmupEvents)")]
struct Pixeltrack {
    /// Like --threads; 0 is all cores
    #[arg(long = "numberOfThreads", value_name = "LIST", conflicts_with = "threads")]
    thread_counts: Option<Numbers<0>>,
    /// Like --streams; 0 is as many as threads
    #[arg(long = "numberOfStreams", value_name = "LIST", conflicts_with = "streams")]
    stream_counts: Option<Numbers<0>>,
    /// Like --events; -1 sets no limit
    #[arg(
        long = "maxEvents",
        value_name = "N",
        allow_negative_numbers = true,
        conflicts_with = "events"
    )]
    max_events: Option<i64>,
    /// Like --duration; -1 leaves the time to the scan
    #[arg(
        long = "runForMinutes",
        value_name = "N",
        allow_negative_numbers = true,
        conflicts_with = "duration"
    )]
    minutes: Option<f64>,
}

impl Scan {
    pub(super) fn run(self, registry: &Registry, program: Program) -> Result {
        let scan = self.plan(registry, program)?;
        let interrupted = Arc::new(AtomicBool::new(false));
        let heard = interrupted.clone();
        signals::on_stop(move || heard.store(true, Ordering::Relaxed))?;

        let total = scan.grid.len() * scan.repeats;
        let (length, unit, of_total) = match scan.method.search {
            Some(search) => (search.budget_seconds as u64, "s", String::new()),
            None => (total as u64, "runs", format!("/{total}")),
        };
        let shown = tracing::enabled!(tracing::Level::INFO);
        let bar =
            if shown { terminal::bar(Some(length)) } else { indicatif::ProgressBar::hidden() };
        bar.set_message(unit);
        let progress = |Ended { number, setting, outcome, seconds }: Ended| {
            let outcome = match outcome {
                Ok(result) => format!("{} events/s", units::number(result.throughput)),
                Err(error) => {
                    format!("failed: {}", error.to_string().lines().next().unwrap_or_default())
                }
            };
            let setting = setting.map_or("with no flags".to_owned(), units::setting);
            tracing::info!(
                "{}",
                report::printable(&format!("[{number}{of_total}] {setting}: {outcome}"))
            );
            bar.set_position(seconds.map_or(number as u64, |seconds| seconds as u64).min(length));
        };
        let record = scan.run(&interrupted, &progress);
        bar.finish_and_clear();

        let record = record?;
        let analysis = Analysis::of(&record);
        let page = scan.out.join(folder::REPORT);
        let text = format!("{}\nReport: {}", report::scan::text(&analysis), page.display());
        let is_stdout =
            |file: &PathBuf| OutputFile::new(file.clone(), false).shares(stdout().as_fd());
        match self.summary.as_ref().is_some_and(is_stdout) {
            true => terminal::say(text),
            false => terminal::print(text + "\n")?,
        }
        let typical = analysis.recommended().and_then(|point| point.typical);
        let typical = typical.ok_or_else(|| Error::new("no point could be measured"))?;
        match (&self.summary, typical.details.summaries.first()) {
            (Some(file), Some(summary)) => {
                SummaryFile::new(file, None, self.options.force)?.save(summary, &Ok(()))
            }
            _ => Ok(()),
        }
    }

    /// Checks everything that can be checked before the first run.
    fn plan(&self, registry: &Registry, program: Program) -> Result<crate::scan::Scan> {
        let mut config = Config::load(&self.config)?;
        if !self.config.is_file() {
            let name = self.config.display();
            return Err(Error::config(format!(
                "each run reads {name} again, so it must be an ordinary file"
            )));
        }
        let passed_on = RunOptions {
            events: None,
            warmup: None,
            duration: None,
            trace: None,
            force: false,
            ..self.options.clone()
        };
        // This comes first, since it refuses a value that is too deep to parse again.
        passed_on.apply(&mut config)?;
        self.refuse_overridden_axes()?;
        let max_events = self.pixeltrack.max_events.filter(|events| *events != -1);
        let seconds = self.pixeltrack.minutes.and_then(minutes_to_seconds);
        set_flag(&mut config, "--maxEvents", "process.events", max_events)?;
        set_flag(&mut config, "--runForMinutes", "process.duration", seconds)?;
        let described = config.describe()?;
        let process = described.process;
        // The file's own limits are meant for `run`; those of the command line are meant for the scan.
        let typed = |key| self.is_set(key);
        let replay = !self.no_replay && (described.input.replay || !typed("source.replay"));
        let duration = self
            .options
            .duration
            .or(process.duration.filter(|_| seconds.is_some() || typed("process.duration")));
        let events = self
            .options
            .most_events()
            .or(process.events.filter(|_| max_events.is_some() || typed("process.events")));
        if events == Some(0) {
            return Err(Error::config("a scan cannot measure 0 events"));
        }
        let mut options: Vec<String> = passed_on
            .arguments()
            .iter()
            .map(|option| option.to_string_lossy().into_owned())
            .collect();
        // Tracing would slow every run, and each would overwrite the file. No value turns it off.
        if let Some(toml::Value::Table(mut keys)) =
            config.get("process").filter(|_| process.trace.is_some())
        {
            keys.remove("trace");
            // On a command line, paths are no longer relative to the file that held them.
            if let Some(plugins) = keys.get_mut("plugins") {
                let paths = process.plugins.iter().map(|plugin| plugin.path());
                *plugins = toml::Value::try_from(paths.collect::<Vec<_>>())?;
            }
            options.push(format!("--set=process={}", toml::Value::Table(keys)));
        }
        let cpus = self.cpus()?;
        let cores = Machine::detect(None, cpus.as_deref()).cores;
        let budget = self.budget()?;
        // A file that says "auto" leaves the batch as open as one that says nothing.
        let sets_batch = config
            .get(BATCH)
            .is_none_or(|batch| budget.is_some() && batch.is_str() && !typed(BATCH));
        let method = Method {
            seconds: duration.map(|duration| duration.as_secs_f64()),
            settle_seconds: process.settle.as_secs_f64(),
            events,
            warmup: self.options.warmup.unwrap_or(process.warmup),
            preload: replay
                .then(|| self.preload.or(described.input.replay_events).unwrap_or(PRELOAD)),
            cpus,
            pin: self.pin,
            options,
            sets_batch,
            max_latency_seconds: process.max_latency.map(|time| time.as_secs_f64()),
            search: budget.map(|budget| Search {
                budget_seconds: budget.as_secs_f64(),
                cores,
                batches: sets_batch,
            }),
        };

        let jobs = self.jobs.as_ref().map_or(&[1][..], |jobs| &jobs.0);
        let most_jobs = jobs.iter().copied().max().unwrap_or(1);
        if most_jobs > MAX_JOBS {
            return Err(Error::config(format!(
                "--jobs may be at most {MAX_JOBS}, not {most_jobs}"
            )));
        }
        let threads = match (&self.threads, &self.pixeltrack.thread_counts) {
            (Some(Numbers(counts)), _) => counts.clone(),
            (_, Some(Numbers(counts))) => {
                counts.iter().map(|&n| if n == 0 { cores } else { n }).collect()
            }
            _ if typed("process.threads") => vec![process.threads],
            _ => grid::default_threads((cores / most_jobs).max(1)),
        };
        let or_threads =
            |&n: &usize| if n == 0 { Streams::PerThread(1) } else { Streams::Fixed(n) };
        let streams = match (&self.streams, &self.pixeltrack.stream_counts) {
            (Some(StreamCounts(counts)), _) => counts.clone(),
            (_, Some(Numbers(counts))) => counts.iter().map(or_threads).collect(),
            _ if typed("process.streams") => vec![Streams::Fixed(process.streams)],
            _ => vec![Streams::PerThread(1)],
        };
        let (grid, checked) = match method.search {
            Some(_) => (Vec::new(), vec![Size::one_stream_each(cores).setting()]),
            None => {
                let grid = grid::span(&threads, &streams, jobs, &self.vary)?;
                (grid.clone(), grid)
            }
        };
        let trace = self.options.trace.clone().or(process.trace.filter(|_| typed("process.trace")));
        let files = [(&self.summary, "--summary"), (&trace, "--trace")];
        let files: Vec<_> =
            files.iter().filter_map(|(file, option)| Some((file.as_deref()?, *option))).collect();
        let devices = validate(registry, &config, &checked, &files)?;
        for (file, _) in files {
            let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty());
            if file.is_dir()
                || folder
                    .is_some_and(|folder| !folder.is_dir() && Some(folder) != self.out.as_deref())
            {
                return Err(Error::config(format!(
                    "cannot write {}: it is a folder, or its folder is missing",
                    file.display()
                )));
            }
        }
        if let Some(file) = self.summary.as_ref().filter(|file| file.exists()) {
            SummaryFile::new(file, None, self.options.force)?;
        }
        if let Some(file) = trace.as_ref().filter(|file| file.is_file() && !self.options.force) {
            return Err(Error::config(format!(
                "{} exists; choose another --trace",
                file.display()
            )));
        }
        // The run that writes it has a standard output and a log of its own, which are thrown away.
        let is_own_stream = |file: &&PathBuf| {
            let file = OutputFile::new(file.into(), false);
            file.shares(stdout().as_fd()) || file.shares(stderr().as_fd())
        };
        if let Some(file) = trace.as_ref().filter(is_own_stream) {
            return Err(Error::config(format!(
                "a scan cannot write its trace to {}; give --trace a file of its own",
                file.display()
            )));
        }
        Ok(crate::scan::Scan {
            program,
            config: self.config.clone(),
            configuration: described.resolved,
            plot: report::scan::plot,
            page: report::scan::page,
            grid,
            repeats: self.repeat.map_or(REPEATS, usize::from),
            devices,
            method,
            out: self.out.clone().unwrap_or_else(|| default_folder(&self.config)),
            force: self.options.force,
            trace,
        })
    }

    /// The time for a search, or `None` if an option says which points to measure or for how long.
    fn budget(&self) -> Result<Option<Duration>> {
        let (options, pixeltrack) = (&self.options, &self.pixeltrack);
        let flags = [
            ("--threads", self.threads.is_some() || pixeltrack.thread_counts.is_some()),
            ("--streams", self.streams.is_some() || pixeltrack.stream_counts.is_some()),
            ("--vary", !self.vary.is_empty()),
            ("--jobs", self.jobs.is_some()),
            ("--repeat", self.repeat.is_some()),
            ("--duration", options.duration.is_some() || pixeltrack.minutes.is_some()),
            ("--events", options.events.is_some() || pixeltrack.max_events.is_some()),
        ];
        let keys = ["process.threads", "process.streams", "process.duration", "process.events"];
        let mut given = flags.into_iter().chain(keys.map(|key| (key, self.is_set(key))));
        match (given.find(|option| option.1), self.budget) {
            (None, budget) => Ok(budget.or(Some(BUDGET))),
            (Some(_), None) => Ok(None),
            (Some((option, _)), Some(_)) => Err(Error::config(format!(
                "--budget is for a search, and {option} asks for a grid; drop one"
            ))),
        }
    }

    /// Whether `--set` gives `key` a value.
    fn is_set(&self, key: &str) -> bool {
        self.options.set.iter().any(|assignment| Key::set_by(assignment).contains(&Key::new(key)))
    }

    /// A point would be labelled with one value and run with another, or an option would be lost.
    fn refuse_overridden_axes(&self) -> Result {
        let (options, pixeltrack) = (&self.options, &self.pixeltrack);
        let counts = [
            ("--threads", "process.threads", self.threads.is_some()),
            ("--streams", "process.streams", self.streams.is_some()),
            ("--numberOfThreads", "process.threads", pixeltrack.thread_counts.is_some()),
            ("--numberOfStreams", "process.streams", pixeltrack.stream_counts.is_some()),
        ];
        if let Some((flag, key, _)) =
            counts.iter().find(|(_, key, given)| *given && self.is_set(key))
        {
            return Err(Error::config(format!("{flag} and --set both set `{key}`; drop one")));
        }
        let flags = [
            // These two are axes whether or not they are given.
            ("--threads", "process.threads", true),
            ("--streams", "process.streams", true),
            ("--events", "process.events", options.events.is_some()),
            ("--maxEvents", "process.events", pixeltrack.max_events.is_some()),
            ("--warmup", "process.warmup", options.warmup.is_some()),
            ("--duration", "process.duration", options.duration.is_some()),
            ("--runForMinutes", "process.duration", pixeltrack.minutes.is_some()),
            ("--backend", "device.backend", options.backend.is_some()),
            ("--timing", "process.timing", options.timing),
            ("--trace", "process.trace", options.trace.is_some()),
            ("--shard", "process.shard", options.shard.is_some()),
            ("--preload", "source.replay_events", self.preload.is_some()),
            ("--no-replay", "source.replay", self.no_replay),
        ];
        let flags = flags.into_iter().filter(|(.., given)| *given);
        let mut taken: Vec<_> =
            flags.map(|(flag, key, _)| (flag.to_owned(), Key::new(key))).collect();
        for assignment in &options.set {
            let keys = Key::set_by(assignment).into_iter();
            taken.extend(keys.map(|key| (format!("--set {assignment}"), key)));
        }
        for Axis { key, .. } in &self.vary {
            let axis = Key::new(key);
            if let Some((option, _)) = taken.iter().find(|(_, key)| key.overlaps(&axis)) {
                return Err(Error::config(format!(
                    "--vary {key} and {option} set the same key twice; drop one"
                )));
            }
            taken.push((format!("--vary {key}"), axis));
        }
        Ok(())
    }

    fn cpus(&self) -> Result<Option<Vec<usize>>> {
        let allowed = allowed_cpus();
        let Some(Numbers(cpus)) = &self.cpus else { return Ok(self.pin.then_some(allowed)) };
        match cpus.iter().find(|cpu| !allowed.contains(cpu)) {
            Some(cpu) => Err(Error::config(format!(
                "--cpus: this process may not use CPU {cpu}, only {allowed:?}"
            ))),
            None => Ok(Some(cpus.clone())),
        }
    }
}

/// Checks each variant of the pipeline, and the largest counts, as the runs will have them.
/// None may read one of the scan's own `files`. Returns the GPUs that each asks for.
fn validate(
    registry: &Registry,
    config: &Config,
    grid: &[Setting],
    files: &[(&Path, &str)],
) -> Result<Devices> {
    let mut devices = Devices::new();
    let most = |count: fn(&Setting) -> usize| grid.iter().map(count).max().unwrap_or(1) as u64;
    for variant in grid::distinct(grid.iter().map(|setting| &setting.vary)) {
        let mut config = config.clone();
        for (key, value) in variant {
            config.set_text(&format!("{key}={value}")).map_err(|error| error.context("--vary"))?;
        }
        config.set("process.discard_outputs", true)?;
        config.set_from("process.threads", most(|setting| setting.threads), "--threads".into())?;
        config.set_from("process.streams", most(|setting| setting.streams), "--streams".into())?;
        let description = config.describe()?;
        Job::check(registry, &description, None, files)?;
        let mut variant = variant.clone();
        variant.remove(BATCH);
        devices.push((variant, description.device.devices));
    }
    Ok(devices)
}

fn default_folder(config: &Path) -> PathBuf {
    std::ffi::OsString::from_iter(["scan-".as_ref(), config.file_stem().unwrap_or_default()]).into()
}
