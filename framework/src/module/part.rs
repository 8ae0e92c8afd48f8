//! The files that shards write, and how `merge` joins them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::{Hook, Registry, Setup};
use crate::error::Result;
use crate::plot::Page;

/// Which shard of which job a file is from. An output gets it from [`Setup::part`], and stores it
/// in its file, with serde, after [`ended`](Self::ended).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub(crate) index: u32,
    pub(crate) count: u32,
    pub(crate) fingerprint: String,
    /// The digest of the job's inputs, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) inputs: Option<String>,
    /// That of the lengths behind its range, if it takes one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ranges: Option<String>,
    /// The output's label.
    pub(crate) output: String,
    /// Whether the shard got to the end of its input.
    pub(crate) whole: bool,
}

impl Part {
    /// The part as it is at `end_job`, whose hook knows whether the job was cut short.
    #[must_use]
    pub fn ended(self, hook: &Hook<'_>) -> Self {
        let [inputs, ranges] = [hook.input_digest, hook.range_digest].map(|it| it.map(Into::into));
        Self { whole: !hook.cut_short(), inputs, ranges, ..self }
    }
}

impl Setup<'_> {
    /// What this module's file is a part of, if the job is a shard.
    pub fn part(&self) -> Option<Part> {
        let job = self.environment.job();
        let (index, count) = job.shard?;
        self.common.has_asked_for_part.store(true, Ordering::Relaxed);
        let (fingerprint, output) = (job.fingerprint.clone(), self.label().to_owned());
        Some(Part { index, count, fingerprint, inputs: None, ranges: None, output, whole: false })
    }
}

/// What a file says of the job that wrote it: see [`PartFormat::origin`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The job's [fingerprint](crate::JobInfo::fingerprint), if the file has one.
    pub fingerprint: Option<String>,
    /// That of [`Hook::input_digest`]. A format that keeps the fingerprint must keep this too.
    pub input_digest: Option<String>,
    /// Whether the file is marked as that of an [interrupted](Hook::interrupted) job.
    pub interrupted: bool,
}

impl Origin {
    /// With these fields.
    pub fn new(
        fingerprint: Option<String>,
        input_digest: Option<String>,
        interrupted: bool,
    ) -> Self {
        Self { fingerprint, input_digest, interrupted }
    }
}

/// A file format whose parts `beamfence merge` can join: see
/// [`Registry::part_format`](crate::Registry::part_format).
#[allow(unused_variables)]
pub trait PartFormat {
    /// The [`Part`] stored in the file, or `None` if the file is not a part in this format.
    fn part(path: &Path) -> Result<Option<Part>>;

    /// Writes to `out` what a single job would have written. `parts` are by index, and known to be
    /// all the parts of one output of one job, each of them whole.
    fn merge(parts: &[PathBuf], out: File) -> Result;

    /// `None` unless an output of this format, `merge` or `merge --add` wrote the file. It is asked
    /// of files that are no parts: by `merge --add`, and by `--resume` of a job that left no record.
    fn origin(path: &Path) -> Result<Option<Origin>> {
        Ok(None)
    }

    /// For `merge --add`: writes to `out` the rows of `files` in their order, or their sums. They are
    /// different files with an [`origin`](Self::origin), and none is a part or interrupted. They may
    /// be of any jobs, so check that they fit together, and name the one that does not.
    fn add(files: &[PathBuf], out: File) -> Result {
        crate::bail!("files of this format cannot be added")
    }

    /// For `beamfence plot`: adds the file's histograms to `page`, as those of `source`. The file is
    /// a part, or has an [`origin`](Self::origin).
    fn plot(path: &Path, source: &str, page: &mut Page) -> Result {
        crate::bail!("files of this format hold no histograms")
    }
}

/// A [`PartFormat`] in the registry.
#[derive(Clone, Copy)]
pub(crate) struct AnyPartFormat {
    pub part: fn(&Path) -> Result<Option<Part>>,
    pub merge: fn(&[PathBuf], File) -> Result,
    pub origin: fn(&Path) -> Result<Option<Origin>>,
    pub add: fn(&[PathBuf], File) -> Result,
    pub plot: fn(&Path, &str, &mut Page) -> Result,
}

impl AnyPartFormat {
    pub fn of<F: PartFormat>() -> Self {
        Self { part: F::part, merge: F::merge, origin: F::origin, add: F::add, plot: F::plot }
    }
}

impl Registry {
    /// Lets `beamfence merge` join parts in the format `F`.
    pub fn part_format<F: PartFormat>(&mut self, name: &str) -> &mut Self {
        self.part_formats.insert(name.to_owned(), AnyPartFormat::of::<F>());
        self
    }
}
