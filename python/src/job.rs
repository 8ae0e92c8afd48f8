//! A job on a thread of its own, so that Python stays free to hear Ctrl-C.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use beamfence::cli::hosted::Recipe;
use beamfence::{Control, Error, Result, Summary};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::{parse, raise};
use crate::log;
use crate::pieces::{Piece, Pieces};
use crate::session::Session;

/// As a program's first thread has, on which the command line makes its job.
const STACK_BYTES: usize = 8 << 20;

/// No summary, if the job could not be made.
type Outcome = (Option<Summary>, Result);

#[pyclass(frozen)]
pub struct Job {
    session: Py<Session>,
    wishes: Arc<Mutex<Wishes>>,
    /// The job runs once this is dropped.
    brake: Mutex<Option<mpsc::Sender<()>>>,
    thread: Mutex<Option<JoinHandle<Outcome>>>,
    summary: Mutex<Option<Summary>>,
}

/// Python can ask for these while the job is still being made.
#[derive(Default)]
struct Wishes {
    control: Option<Control>,
    stop: bool,
    abandon: bool,
}

impl Wishes {
    fn pass_on(&self) {
        let Some(control) = &self.control else { return };
        if self.abandon {
            control.fail(Error::new("the job was abandoned"));
        } else if self.stop {
            control.stop();
        }
    }
}

/// Tells Python that the job's thread has ended, even by a panic.
struct Ending(Arc<Pieces>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.close();
    }
}

#[pymethods]
impl Job {
    #[new]
    fn new(session: Py<Session>, recipe: &str) -> PyResult<Self> {
        log::capture();
        let (recipe, wishes) = (parse::<Recipe>(recipe)?, Arc::<Mutex<Wishes>>::default());
        let (registry, shared) = (session.get().registry.clone(), wishes.clone());
        let ending = Ending(session.get().pieces.clone());
        let (brake, released) = mpsc::channel();
        let run = move || {
            let _ending = ending;
            let job = match recipe.config().and_then(|it| beamfence::Job::new(&registry, &it)) {
                Ok(job) => job,
                Err(error) => return (None, Err(error)),
            };
            let mut wishes = shared.lock();
            wishes.control = Some(job.control());
            wishes.pass_on();
            drop(wishes);
            _ = released.recv();
            let (summary, outcome) = job.execute();
            (Some(summary), outcome)
        };
        let builder = std::thread::Builder::new().name("beamfence".into()).stack_size(STACK_BYTES);
        let thread = Mutex::new(Some(builder.spawn(run)?));
        Ok(Self {
            session,
            wishes,
            brake: Mutex::new(Some(brake)),
            thread,
            summary: Mutex::default(),
        })
    }

    /// The labels of its `Arrays` outputs, once it is made.
    fn array_outputs(&self) -> Option<Vec<String>> {
        let labels = || self.session.get().pieces.labels.lock().iter().cloned().collect();
        self.wishes.lock().control.is_some().then(labels)
    }

    fn begin(&self) {
        self.brake.lock().take();
    }

    /// Waits for a piece or for the end. Returns whether the job has ended and has no piece left.
    fn wait(&self, py: Python<'_>, seconds: f64) -> bool {
        let pieces = &self.session.get().pieces;
        py.detach(|| pieces.wait(Duration::from_secs_f64(seconds)))
    }

    /// The output's label, its tables as JSON, and their buffers.
    fn take_piece<'py>(
        &self,
        py: Python<'py>,
    ) -> Option<(String, String, Vec<Bound<'py, PyBytes>>)> {
        let Piece { label, layout, buffers } = self.session.get().pieces.take()?;
        Some((label, layout, buffers.into_iter().map(|it| PyBytes::new(py, &it)).collect()))
    }

    /// The events that have ended, and how many will if that is known.
    fn progress(&self) -> (u64, Option<u64>) {
        let control = &self.wishes.lock().control;
        control.as_ref().map_or((0, None), |it| (it.events_ended(), it.expected_events()))
    }

    fn hold(&self, is_held: bool) {
        self.wishes.lock().control.iter().for_each(|control| control.hold(is_held));
    }

    /// As a signal does.
    fn stop(&self) {
        let mut wishes = self.wishes.lock();
        wishes.stop = true;
        wishes.pass_on();
    }

    /// Ends it as soon as can be, with no files.
    fn abandon(&self) {
        let mut wishes = self.wishes.lock();
        wishes.abandon = true;
        wishes.pass_on();
        drop(wishes);
        self.session.get().close();
        self.begin();
    }

    /// Whether its thread has done all its work.
    fn has_ended(&self) -> bool {
        self.thread.lock().as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Waits for its thread, and raises its error.
    fn join(&self, py: Python<'_>) -> PyResult<()> {
        let Some(thread) = self.thread.lock().take() else { return Ok(()) };
        let panicked = |_| (None, Err(Error::new("the job's thread has panicked")));
        let (summary, outcome) = py.detach(|| thread.join()).unwrap_or_else(panicked);
        *self.summary.lock() = summary;
        outcome.map_err(raise)
    }

    /// As JSON, after `join`.
    fn summary(&self) -> Option<String> {
        self.summary.lock().as_ref().map(|it| serde_json::to_string(it).expect("it is plain data"))
    }

    /// Each `Histogram` output's label, and what its file would hold.
    fn take_histograms(&self) -> Vec<(String, Vec<u8>)> {
        self.session.get().histograms.take()
    }
}
