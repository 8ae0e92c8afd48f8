//! What becomes of the files that modules have declared, and of the trace, when the job ends.

use parking_lot::{Mutex, MutexGuard};

use crate::config::Process;
use crate::error::Result;
use crate::module::{Commit, OutputFile};
use crate::plan::Plan;
use crate::run::observe::trace_file;

pub struct JobFiles {
    /// The trace is among them.
    all: Vec<OutputFile>,
    trace: Option<OutputFile>,
    overwrite: bool,
    /// Held from the first rename until all are kept or undone.
    renaming: Mutex<()>,
}

/// Files of the caller's, which replace others just before and just after the job's get their names.
#[derive(Default)]
pub struct Frame {
    pub before: Option<OutputFile>,
    pub after: Option<OutputFile>,
}

/// A job's files under their final names. Dropping this puts back the files that they replaced.
pub struct Committed<'a> {
    commit: Commit,
    _renaming: MutexGuard<'a, ()>,
}

impl Committed<'_> {
    pub fn keep(self) {
        self.commit.keep();
    }
}

impl JobFiles {
    pub(crate) fn new(plan: &Plan, process: &Process) -> Self {
        let modules = plan.modules.iter().filter(|module| module.node.is_some());
        let trace = trace_file(process);
        let all = modules.flat_map(|module| &module.common.files).chain(&trace).cloned().collect();
        Self { all, trace, overwrite: process.force, renaming: Mutex::default() }
    }

    #[cfg(feature = "cli")]
    pub fn all(&self) -> &[OutputFile] {
        &self.all
    }

    pub fn trace(&self) -> Option<&OutputFile> {
        self.trace.as_ref()
    }

    /// Fails now for a file that would fail the job at its end.
    pub fn probe(&self) -> Result {
        self.all.iter().try_for_each(OutputFile::probe)
    }

    /// Gives them their names, once all of them are safely on disk. After an error none has its name.
    pub fn commit(&self, frame: impl FnOnce() -> Result<Frame>) -> Result<Committed<'_>> {
        // The slow part comes before the lock, so that a second signal need not wait for it.
        let committed = self.all.iter().try_for_each(OutputFile::sync).and_then(|()| {
            let Frame { before, after } = frame()?;
            let renaming = self.renaming.lock();
            let mut commit = Commit::of(before.as_slice(), true)?;
            commit.extend(&self.all, self.overwrite)?;
            commit.extend(after.as_slice(), true)?;
            Ok(Committed { commit, _renaming: renaming })
        });
        self.all.iter().for_each(OutputFile::abandon);
        committed
    }

    /// Removes those of a job that has failed. Its trace is kept if that replaces nothing.
    pub fn abandon(&self) {
        if let Some(trace) = &self.trace
            && let Err(error) = trace.sync().and_then(|()| trace.commit_if_new())
        {
            match OutputFile::is_name_taken(&error) {
                true => tracing::warn!(
                    "the trace is not kept: {} exists, and a job that fails replaces no file",
                    trace.path().display()
                ),
                false => tracing::warn!("{error}"),
            }
        }
        self.all.iter().for_each(OutputFile::abandon);
    }

    /// For a process that is about to exit: lets a commit that has begun end, or else removes the files.
    #[cfg(feature = "cli")]
    pub fn abandon_before_exit(&self) {
        // A commit takes a moment, unless it is stuck, as on a pipe for the summary.
        const PATIENCE: std::time::Duration = std::time::Duration::from_secs(2);
        if let Some(renaming) = self.renaming.try_lock_for(PATIENCE) {
            std::mem::forget(renaming);
            self.all.iter().for_each(OutputFile::abandon_before_exit);
        }
    }
}
