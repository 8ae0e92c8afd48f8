//! The command line's parts, for the Python package. No part of the stable API.

mod recipe;
mod shards;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

pub use self::recipe::Recipe;
pub use self::shards::Shards;
use super::view::View;
use super::{Bundle, check, cut_flow, figures, logging};
use crate::backend::cuda::nvrtc::search::ADDED_TOOLKITS;
use crate::error::Result;
pub use crate::scan::program::Program;
use crate::{Job, Registry, Summary};

/// The environment variables to set, unless the user has, before the first job.
pub const LIBRARY_SETTINGS: &[(&str, &str)] = &super::LIBRARY_SETTINGS;

/// Runs a command line in an interpreter, which `host` starts again. Returns the exit status.
pub fn main(words: Vec<OsString>, registry: &Registry, bundle: Bundle, host: Program) -> u8 {
    super::run_line(words, registry, Some(bundle), Some(host))
}

/// Seeks NVRTC in these folders too. Only a call before the first job has an effect.
pub fn add_toolkits(folders: Vec<PathBuf>) {
    ADDED_TOOLKITS.get_or_init(|| folders);
}

/// Writes each line of the log, as the command line words it, to a new `log`.
pub fn log_to<W: Write + 'static>(log: fn() -> W) {
    logging::start(tracing::Level::INFO, log);
}

/// What `check` prints.
pub fn check(registry: &Registry, recipe: &Recipe, arch: Option<u32>) -> Result<String> {
    let description = recipe.config()?.describe()?;
    let outline = Job::check(registry, &description, arch, &[])?;
    Ok(check::report(&recipe.name(), &outline, &description.variations))
}

/// What `graph` draws, as SVG.
pub fn graph(registry: &Registry, recipe: &Recipe) -> Result<String> {
    let outline = Job::check(registry, &recipe.config()?.describe()?, None, &[])?;
    Ok(check::draw(&outline, &View::whole(&outline)).svg())
}

/// What `run` prints at its end.
pub fn figures(summary: &Summary, with_times: bool) -> String {
    figures::render(summary, with_times)
}

/// What `--cut-flow=PATTERN` adds to that.
pub fn cut_flow(summary: &Summary, pattern: &str) -> String {
    cut_flow::render(summary, pattern)
}
