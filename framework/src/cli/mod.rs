//! The command line, for a program that has its own modules.
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     let registry = beamfence::Registry::new();
//!     beamfence::cli::main(registry)
//! }
//! ```
//!
//! `beamfence_cli::main` is the same, with the bundled modules and pipelines added.

mod check;
mod compare;
mod cut_flow;
mod devices;
mod drawing;
mod figures;
mod formats;
#[doc(hidden)]
pub mod hosted;
mod import;
mod init;
mod inspect;
mod launcher;
mod layout;
mod logging;
mod merge;
mod modules;
mod new;
mod nvcc;
mod options;
mod plot;
mod plugins;
mod progress;
mod resume;
mod run;
mod scan;
mod schema;
mod sdk;
mod signals;
mod stopper;
mod summaries;
mod summary_file;
mod terminal;
mod view;
mod write;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use tracing::Level;

use crate::Registry;
use crate::error::{Error, ErrorKind, Result};
use crate::scan::folder::write_whole;
use crate::scan::program::Program;

/// Runs a graph of modules over a stream of events, on CPU threads and GPUs
#[derive(Parser)]
#[command(name = "beamfence", version, args_override_self = true, after_help = AFTER_HELP)]
struct Line {
    #[command(subcommand)]
    command: Command,
    /// Logs more
    #[arg(short, long, global = true, display_order = 900)]
    verbose: bool,
    /// Logs only warnings and errors, and shows no progress bar
    #[arg(short, long, global = true, display_order = 900, conflicts_with = "verbose")]
    quiet: bool,
}

const AFTER_HELP: &str = "`beamfence CONFIG` is short for `beamfence run CONFIG`. To start: beamfence init\n\
    Exit status: 0 done, 1 the run failed, 2 bad usage or configuration, 130 interrupted.";

#[derive(clap::Subcommand)]
enum Command {
    /// Runs a pipeline
    Run(run::Run),
    /// Measures a pipeline over threads and streams, and recommends a setting
    Scan(scan::Scan),
    /// Compares two scans
    Compare(compare::Compare),
    /// Validates a pipeline, and runs nothing
    Check(check::Check),
    /// Prints a pipeline's plan as DOT or SVG, inserted copies included
    Graph(check::Graph),
    /// Shows the trees, tables and columns that a job would see in input files
    Inspect(inspect::Inspect),
    /// Lists the module types, or describes one
    Modules(modules::Modules),
    /// Shows the driver, the compiler and the GPUs, or why there are none
    Devices,
    /// Prints a pipeline of Busy modules for a Gaudi data-flow graph
    Import(import::Import),
    /// Joins the outputs, histograms or summaries of shards, or with --add of any jobs
    Merge(merge::Merge),
    /// Draws files of histograms on one page
    Plot(plot::Plot),
    /// Writes a bundled pipeline with its sample data
    Init(init::Init),
    /// Writes a crate for your own modules, or a CMake project with --cuda
    New(new::New),
    /// Writes the headers and the CMake commands that plug-ins are built with
    Sdk(sdk::Sdk),
    /// Runs nvcc for a plug-in, so that its kernels can be replayed
    Nvcc(nvcc::Nvcc),
    /// Prints the JSON Schema of configurations, for editors
    Schema(plugins::Plugins),
    /// Prints a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// What the package `beamfence-cli` adds for `init` and `new`. It is no part of the stable API.
#[doc(hidden)]
pub struct Bundle {
    /// The files of configs/, by their paths in it.
    pub files: &'static [(&'static str, &'static [u8])],
    /// The folder in which that package was built.
    pub source: &'static str,
}

/// Runs the command that the process's arguments name, with the types in `registry`.
///
/// This takes over SIGINT and SIGTERM, and those of SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU and SIGXFSZ
/// that are neither ignored nor handled. It logs to standard error unless a `tracing` subscriber is
/// set already. After a time-out or a device fault it ends the process instead of returning.
pub fn main(registry: Registry) -> ExitCode {
    main_with(registry, None)
}

#[doc(hidden)]
pub fn main_with(registry: Registry, bundle: Option<Bundle>) -> ExitCode {
    run_line(std::env::args_os().collect(), &registry, bundle, None).into()
}

/// Returns the exit status. There is a `host` if this process is an interpreter.
fn run_line(
    words: Vec<OsString>,
    registry: &Registry,
    bundle: Option<Bundle>,
    host: Option<Program>,
) -> u8 {
    if let Some(status) = nvcc::stand_in(&words) {
        return status;
    }
    set_up_libraries();
    signals::survive_file_size_limit();
    let mut definition = Line::command();
    let called = PathBuf::from(words.first().cloned().unwrap_or_default());
    let arguments = with_command_first(words, &definition);
    let matches = definition.try_get_matches_from_mut(arguments);
    let line = match matches.and_then(|matches| Line::from_arg_matches(&matches)) {
        Ok(line) => line,
        Err(error) => {
            _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let level = match (line.quiet, line.verbose) {
        (true, _) => Level::WARN,
        (_, true) => Level::DEBUG,
        // Its sources would log what it prints anyway.
        _ if matches!(line.command, Command::Inspect(_)) => Level::WARN,
        _ => Level::INFO,
    };
    logging::start(level, || terminal::Log);
    let Err(error) = dispatch(line.command, registry, bundle, (&called, host)) else { return 0 };
    terminal::say(format_args!("error: {error}"));
    match error.kind() {
        ErrorKind::Config => 2,
        ErrorKind::Interrupted => signals::INTERRUPTED,
        ErrorKind::Device | ErrorKind::Timeout => signals::exit_now(1),
        ErrorKind::Module => 1,
    }
}

fn dispatch(
    command: Command,
    registry: &Registry,
    bundle: Option<Bundle>,
    (called, host): (&Path, Option<Program>),
) -> Result {
    let bundle =
        bundle.ok_or_else(|| Error::config("only the `beamfence` program has this command"));
    match command {
        Command::Run(run) => run.run(registry),
        Command::Scan(scan) => scan.run(registry, host.unwrap_or_else(Program::running)),
        Command::Compare(compare) => compare.run(),
        Command::Check(check) => check.run(registry),
        Command::Graph(graph) => graph.run(registry),
        Command::Inspect(inspect) => inspect.run(registry),
        Command::Modules(modules) => modules.run(registry),
        Command::Devices => devices::run(),
        Command::Import(import) => terminal::print(import.configuration()?),
        Command::Merge(merge) => merge.run(registry),
        Command::Plot(plot) => plot.run(registry),
        Command::Init(init) => init.run(&bundle?),
        Command::New(new) => new.run(&bundle?),
        Command::Sdk(sdk) => sdk.run(),
        Command::Nvcc(nvcc) => nvcc.run(host.map(|_| called)),
        Command::Schema(plugins) => {
            terminal::print(format_args!("{:#}\n", schema::schema(&*plugins.added_to(registry)?)))
        }
        Command::Completions { shell } => {
            let name = called.file_name().and_then(|name| name.to_str()).unwrap_or("beamfence");
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Line::command(), name, &mut script);
            terminal::print(String::from_utf8_lossy(&script))
        }
    }
}

/// Variables that libraries read when they are loaded.
const LIBRARY_SETTINGS: [(&str, &str); 2] = [
    // Otherwise the driver deals streams to 8 hardware queues, in which they wait for each other.
    ("CUDA_DEVICE_MAX_CONNECTIONS", "32"),
    // A job tells nobody that it runs.
    ("ORT_DISABLE_TELEMETRY", "1"),
];

/// Sets those that the user has not.
fn set_up_libraries() {
    let is_alone = std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1);
    for (name, value) in LIBRARY_SETTINGS {
        if is_alone && std::env::var_os(name).is_none() {
            // SAFETY: the process has no other thread that could be reading the environment.
            unsafe { std::env::set_var(name, value) };
        }
    }
}

/// Makes `run` the default command, and lets options stand before the command or the file, where
/// pixeltrack-standalone's scripts put them.
fn with_command_first(mut arguments: Vec<OsString>, definition: &clap::Command) -> Vec<OsString> {
    let run = definition.find_subcommand("run").expect("it is defined above");
    let takes_value = |word: &str| {
        run.get_arguments().filter(|option| option.get_action().takes_values()).any(|option| {
            let mut long =
                option.get_long().into_iter().chain(option.get_all_aliases().unwrap_or_default());
            long.any(|long| word.strip_prefix("--") == Some(long))
                || option.get_short().is_some_and(|short| {
                    !word.starts_with("--") && word.len() <= 3 && word.ends_with(short)
                })
        })
    };
    let mut at = 1;
    while let Some(option) =
        arguments.get(at).and_then(|word| word.to_str()).filter(|word| word.starts_with('-'))
    {
        at += 1 + usize::from(takes_value(option));
    }
    match arguments.get(at).map(|word| word.to_string_lossy()) {
        Some(word) if word == "help" || definition.find_subcommand(&*word).is_some() => {
            arguments[1..=at].rotate_right(1)
        }
        // Any other plain word is more likely a slip for a command, which clap will suggest.
        Some(word) if at == 1 && !word.contains(['.', '/']) && !Path::new(&*word).is_file() => {}
        None if at <= 2 => {}
        _ => arguments.insert(1, "run".into()),
    }
    arguments
}
