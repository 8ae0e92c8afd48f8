//! The module types of one job, tied to the Python thread that serves them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use beamfence::cli::hosted::{self, Program};
use beamfence::{Error, Registry};
use beamfence_modules::hosted::{ArrayInput, ArraySource, KeptHistograms};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::arrays_input::PythonArrays;
use crate::arrays_output::ArraysOutput;
use crate::bridge::{Bridge, Reply, Task};
use crate::buffers::Buffers;
use crate::errors::{parse, raise};
use crate::pieces::Pieces;
use crate::{function, log, numbers};

#[pyclass(frozen)]
pub struct Session {
    pub registry: Registry,
    pub bridge: Arc<Bridge>,
    pub pieces: Arc<Pieces>,
    pub histograms: Arc<KeptHistograms>,
}

/// The topic, its details as JSON, and for a call the buffers of its events.
type Question<'py> = (&'static str, String, Vec<Bound<'py, PyBytes>>);

/// Python gets its own copy, so whatever it keeps of it stays valid.
fn joined<'py>(
    py: Python<'py>,
    inputs: &[&Buffers],
    index: usize,
) -> PyResult<Bound<'py, PyBytes>> {
    let parts = || inputs.iter().map(|inputs| inputs.get(index));
    PyBytes::new_with(py, parts().map(<[u8]>::len).sum(), |room| {
        let mut end = 0;
        for part in parts() {
            room[end..][..part.len()].copy_from_slice(part);
            end += part.len();
        }
        Ok(())
    })
}

#[pymethods]
impl Session {
    /// Unless Python `takes_results`, outputs need files. It takes arrays in pieces of `step` events.
    #[new]
    fn new(has_arrays: bool, takes_results: bool, step: Option<usize>) -> Self {
        let (bridge, histograms) = (Arc::<Bridge>::default(), Arc::<KeptHistograms>::default());
        let (mut registry, pieces) = (Registry::new(), Arc::new(Pieces::new(step)));
        beamfence_modules::register(&mut registry);
        function::register(&mut registry);
        registry.bulk_source::<ArraySource>("Arrays").parallel_output::<ArraysOutput>("Arrays");
        registry.provide(bridge.clone());
        if has_arrays {
            registry.provide(Arc::new(ArrayInput(Box::new(PythonArrays(bridge.clone())))));
        }
        if takes_results {
            registry.provide(pieces.clone()).provide(histograms.clone());
        }
        Self { registry, bridge, pieces, histograms }
    }

    /// Waits for something to do. `None` once the session is closed.
    fn next_question<'py>(&self, py: Python<'py>) -> PyResult<Option<Question<'py>>> {
        let Some(task) = py.detach(|| self.bridge.take()) else { return Ok(None) };
        let question = match &task {
            Task::Question { topic, details, .. } => Ok((*topic, details.clone(), Vec::new())),
            Task::Calls(calls) => {
                let inputs = Vec::from_iter(calls.iter().flat_map(|call| call.inputs()));
                let events: usize = calls.iter().map(|call| call.events).sum();
                let buffers = (0..inputs[0].iter().count()).map(|index| joined(py, &inputs, index));
                let details = format!("[{}, {events}]", calls[0].function.number);
                buffers.collect::<PyResult<_>>().map(|buffers| ("call", details, buffers))
            }
        };
        self.bridge.begin(task);
        question.map(Some)
    }

    /// Each of `columns` is a type's name and an array.
    fn reply(&self, text: String, columns: Vec<(String, Bound<'_, PyAny>)>) -> PyResult<()> {
        let columns = columns.iter().map(|(kind, array)| numbers::copy_of(kind, array));
        self.bridge.finish(Ok(Reply { text, columns: columns.collect::<PyResult<_>>()? }));
        Ok(())
    }

    fn refuse(&self, message: String, ends_job: bool) {
        let error = Error::new(message);
        self.bridge.finish(Err(if ends_job { error.ending_job() } else { error }));
    }

    /// Fails what waits for Python, and drops later arrays.
    pub fn close(&self) {
        self.bridge.close();
        self.pieces.close();
    }

    fn drop_arrays(&self) {
        self.pieces.close();
    }

    /// Runs a command line. `command` starts this program again, whose code is in `file`.
    fn main(
        &self,
        py: Python<'_>,
        words: Vec<OsString>,
        command: Vec<OsString>,
        file: PathBuf,
    ) -> u8 {
        py.detach(|| {
            hosted::main(words, &self.registry, beamfence_cli::bundle(), Program { command, file })
        })
    }

    fn check(&self, py: Python<'_>, recipe: &str, arch: Option<u32>) -> PyResult<String> {
        log::capture();
        let recipe = parse(recipe)?;
        py.detach(|| hosted::check(&self.registry, &recipe, arch)).map_err(raise)
    }

    fn graph(&self, py: Python<'_>, recipe: &str) -> PyResult<String> {
        let recipe = parse(recipe)?;
        py.detach(|| hosted::graph(&self.registry, &recipe)).map_err(raise)
    }

    fn plan_shards(&self, py: Python<'_>, recipe: &str, count: u32) -> PyResult<Shards> {
        log::capture();
        let recipe = parse(recipe)?;
        py.detach(|| hosted::Shards::plan(&self.registry, &recipe, count))
            .map(Shards)
            .map_err(raise)
    }

    fn merge(&self, py: Python<'_>, shards: &Shards) -> PyResult<()> {
        py.detach(|| shards.0.merge(&self.registry)).map_err(raise)
    }
}

#[pyclass(frozen)]
pub struct Shards(hosted::Shards);

#[pymethods]
impl Shards {
    #[new]
    fn new(files: Vec<PathBuf>, count: u32) -> Self {
        Self(hosted::Shards::of_files(files, count))
    }

    fn remove_parts(&self, py: Python<'_>) {
        py.detach(|| self.0.remove_parts());
    }
}
