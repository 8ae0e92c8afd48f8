//! `beamfence._core`: what the Python package in ../beamfence is built on.
//!
//! No thread of a job ever enters the interpreter. What needs Python is sent over the
//! [`Bridge`](bridge::Bridge) to one Python thread for each job. So a Python module holds no worker while it
//! waits for the interpreter's lock, and nothing in Rust can be caught by the interpreter's exit.

mod arrays_input;
mod arrays_output;
mod bridge;
mod buffers;
mod errors;
mod function;
mod job;
mod log;
mod numbers;
mod pieces;
mod session;

use std::path::PathBuf;

use beamfence::cli::hosted;
use pyo3::prelude::*;

/// What `run` prints for a job with this summary.
#[pyfunction]
fn figures(summary: &str, with_times: bool) -> PyResult<String> {
    Ok(hosted::figures(&errors::parse(summary)?, with_times))
}

/// What `--cut-flow=PATTERN` prints.
#[pyfunction]
fn cut_flow(summary: &str, pattern: &str) -> PyResult<String> {
    Ok(hosted::cut_flow(&errors::parse(summary)?, pattern))
}

/// The options that make a recipe's changes on a command line.
#[pyfunction]
fn options(recipe: &str) -> PyResult<Vec<String>> {
    errors::parse::<hosted::Recipe>(recipe)?.options().map_err(errors::raise)
}

#[pyfunction]
fn add_toolkits(folders: Vec<PathBuf>) {
    hosted::add_toolkits(folders);
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("LIBRARY_SETTINGS", hosted::LIBRARY_SETTINGS)?;
    module.add("Failure", module.py().get_type::<errors::Failure>())?;
    module.add_class::<job::Job>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<session::Shards>()?;
    module.add_function(wrap_pyfunction!(add_toolkits, module)?)?;
    module.add_function(wrap_pyfunction!(cut_flow, module)?)?;
    module.add_function(wrap_pyfunction!(figures, module)?)?;
    module.add_function(wrap_pyfunction!(log::take_log, module)?)?;
    module.add_function(wrap_pyfunction!(options, module)?)
}
