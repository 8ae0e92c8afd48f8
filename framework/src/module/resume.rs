//! What a module needs to carry its files on when an interrupted job is resumed.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{OutputFile, Setup};
use crate::error::{Context, Result};

/// What passes from one attempt at a file to the next. The states are JSON.
#[derive(Debug, Default)]
pub(crate) struct Handover {
    /// The file under the final name holds the events before this attempt's.
    pub has_earlier: bool,
    pub earlier_state: Option<String>,
    pub state: Option<String>,
}

impl Setup<'_> {
    /// Declares that the module can carry on where an interrupted job stopped, so that `--resume`
    /// may give it only the remaining events. It finds its work so far in `begin_job`, with
    /// [`OutputFile::earlier`] and [`OutputFile::earlier_state`]. Tallies are whole without that.
    ///
    /// A job starts again from its first event if an output, or a module that has a file or a total,
    /// does not declare this.
    pub fn can_resume(&mut self) {
        self.common.can_resume = true;
    }
}

impl OutputFile {
    /// In a resumed job, from `begin_job` on: the file that the interrupted attempt wrote, which is
    /// known to be unchanged. The one from [`create`](Self::create) starts empty and will replace it.
    ///
    /// Copy from it in `begin_job`, since a job that is told to stop has little time for `end_job`.
    pub fn earlier(&self) -> Option<PathBuf> {
        self.handover().has_earlier.then(|| self.path().to_owned())
    }

    /// In the `end_job` of a job that was [cut short](crate::Hook::cut_short): keeps what the next
    /// attempt needs and the file does not hold, such as unrounded sums. It is stored as JSON, so it
    /// can have no infinity or NaN.
    pub fn save_state(&self, state: &impl Serialize) -> Result {
        self.handover().state = Some(serde_json::to_string(state)?);
        Ok(())
    }

    /// In a resumed job, from `begin_job` on: what the interrupted attempt gave to
    /// [`save_state`](Self::save_state).
    pub fn earlier_state<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let state = self.handover().earlier_state.as_deref().map(serde_json::from_str).transpose();
        state.context(|| format!("cannot read the saved state of {}", self.path().display()))
    }
}
