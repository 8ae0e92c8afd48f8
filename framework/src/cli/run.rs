//! `run`.

use std::io::{stderr, stdout};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;

use super::options::{RunOptions, minutes_to_seconds, set_flag};
use super::resume::{Attempt, Remaining};
use super::stopper::Stopper;
use super::summary_file::SummaryFile;
use super::{cut_flow, figures, progress, terminal};
use crate::config::Process;
use crate::error::{Error, Result};
use crate::run::{Ending, blueprint, check_trace_name};
use crate::{Config, Job, OutputFile, Registry, Summary};

#[derive(clap::Args, Debug)]
#[command(args_override_self = true)]
pub(super) struct Run {
    /// The pipeline, as a TOML file
    #[arg(value_hint = clap::ValueHint::FilePath)]
    config: PathBuf,
    /// Worker threads [default: the cores this process may use]
    #[arg(short, long, value_name = "N")]
    threads: Option<u64>,
    /// Events in flight [default: chosen while the job runs]
    #[arg(short, long, value_name = "N")]
    streams: Option<u64>,
    #[command(flatten)]
    options: RunOptions,
    /// Finishes an interrupted job; starts one that has not begun, and leaves a finished one alone
    #[arg(long)]
    resume: bool,
    /// Writes the job's figures as JSON, also if it fails
    #[arg(long, value_name = "FILE.json")]
    summary: Option<PathBuf>,
    /// Prints how many events pass each filter of each path, or of the paths that match, as in `mu*`
    #[arg(long, value_name = "PATHS", num_args = 0..=1, require_equals = true, default_missing_value = "*")]
    cut_flow: Option<String>,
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
    /// Like --duration; -1 sets no limit, and 0 gives the shortest run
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
        let seconds = self.run_for_minutes.and_then(minutes_to_seconds);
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
        let mut description = config.describe()?;
        description.process.chooses_streams &= self.pixeltrack.number_of_streams != Some(0);
        // A menu's tree is large, and the modules can use its memory.
        drop(config);
        let process = description.process.clone();
        if let Some(pattern) = &self.cut_flow {
            cut_flow::check(pattern, &description)?;
        }
        let summary_file = |path| SummaryFile::new(path, process.shard, process.force);
        let summary_file = self.summary.as_deref().map(summary_file).transpose()?;
        let save = |summary: &Summary, outcome: &Result| {
            summary_file.as_ref().map_or(Ok(()), |file| file.save(summary, outcome))
        };
        let summary_target = summary_file.as_ref().map(|it| &it.file);
        let save_refusal = |error: &Error| {
            // The summary that a resumed job finds belongs with the files that it has.
            if !self.resume || summary_target.is_some_and(|file| !file.path().is_file()) {
                _ = save(&refused(&process, error), &Err(error.clone()));
            }
        };

        let stopper = Stopper::listen()?;
        if self.resume && !process.force {
            check_trace_name(&process).inspect_err(save_refusal)?;
        }
        // Which other files it may replace is for `Attempt::resume` to say.
        description.process.force |= self.resume;
        let mut blueprint = blueprint(registry, description).inspect_err(save_refusal)?;
        summary_target.map_or(Ok(()), |file| blueprint.check_unused(file, "--summary"))?;
        let mut attempt = Attempt::new(&blueprint, summary_target);
        if self.resume
            && let Remaining::Nothing(summary) = attempt.resume(&mut blueprint, registry)?
        {
            tracing::info!("the job is finished already");
            return summary_file.as_ref().map_or(Ok(()), |file| file.restore(summary.as_deref()));
        }
        let job = Job::of(blueprint).inspect_err(save_refusal)?;
        let mut files = job.files().all().to_vec();
        files.extend(summary_target.cloned());
        stopper.attach(&job);
        if self.rendezvous {
            terminal::print("ready\n")?;
            std::io::stdin().read_line(&mut String::new())?;
        }
        let is_taken = |stream: BorrowedFd<'_>| files.iter().any(|file| file.shares(stream));
        // Asked before the job, which may put other files in the place of these.
        let (has_stdout, has_stderr) = (!is_taken(stdout().as_fd()), !is_taken(stderr().as_fd()));
        let control = job.control();
        let mut frame = |ending: &Ending<'_>, summary: &mut Summary| attempt.frame(ending, summary);
        let execute = || job.execute_and_save(&mut frame, &save);
        let (summary, outcome) = match has_stderr && tracing::enabled!(tracing::Level::INFO) {
            true => progress::show_during(&control, process.shard, execute),
            false => execute(),
        };
        attempt.end(&outcome);
        // Scripts take the last line for a measurement, which a job that never got going is not.
        if outcome.is_err() && summary.events.read == 0 {
            return outcome;
        }
        let cut_flows = self.cut_flow.map(|pattern| cut_flow::render(&summary, &pattern));
        let report = cut_flows.unwrap_or_default() + &figures::render(&summary, process.timing);
        outcome.and(print_report(&report, has_stdout, &files))
    }
}

/// The summary of a job that could not be made.
fn refused(process: &Process, error: &Error) -> Summary {
    Summary {
        format: 1,
        version: env!("CARGO_PKG_VERSION").into(),
        threads: process.threads,
        streams: process.streams,
        shard: process.shard,
        error: Some(error.to_string()),
        ..Summary::default()
    }
}

/// The report goes to standard error if standard output is one of the job's `files`, or fails.
fn print_report(report: &str, has_stdout: bool, files: &[OutputFile]) -> Result {
    if has_stdout {
        match terminal::print(report) {
            // The files have their names, and a failure would tell the caller that they have not.
            Err(error) if !files.is_empty() => tracing::warn!("{error}"),
            printed => return printed,
        }
    }
    terminal::say(report.trim_end());
    Ok(())
}
