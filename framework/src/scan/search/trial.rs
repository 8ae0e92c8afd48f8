//! What a search asks for, and what it is told.

use serde::{Deserialize, Serialize};

use crate::scan::diagnosis::Limit;
use crate::scan::grid::{BATCH, Setting};

/// A place in the space that is searched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Size {
    pub threads: usize,
    pub streams: usize,
    /// 1 where the batch is not searched.
    pub batch: usize,
}

impl Size {
    pub fn one_stream_each(threads: usize) -> Self {
        Self { threads, streams: threads, batch: 1 }
    }

    /// A batch of 1 is left out, so that such a point is the same as that of a grid.
    pub fn setting(self) -> Setting {
        let batch = (self.batch > 1).then(|| (BATCH.to_owned(), self.batch.to_string()));
        let vary = batch.into_iter().collect();
        Setting { threads: self.threads, streams: self.streams, jobs: 1, vary }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    At(Size),
    /// The job with the threads, streams and batch that `run` would give it.
    NoFlags,
}

impl Step {
    pub fn size(self) -> Option<Size> {
        if let Self::At(size) = self { Some(size) } else { None }
    }
}

/// A step that was taken.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Trial {
    pub step: Step,
    /// All that it took, start-up included.
    pub seconds: f64,
    /// `None` if the run failed.
    pub found: Option<Found>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Found {
    /// What the job ran with.
    pub size: Size,
    pub rate: f64,
    pub limit: Limit,
    /// The share that it took of the host's memory or of a GPU's, whichever is larger.
    pub memory: f64,
    pub uses_device: bool,
    /// Its latency was above the user's bound.
    pub is_late: bool,
}
