//! What a job may say about its tree's columns, where their names mislead.

use beamfence::prelude::*;

/// The branches that number the events. One that is not named here is taken to be missing.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct IdBranches {
    /// The branch with the run.
    run: Option<String>,
    /// The branch with the luminosity block.
    lumi: Option<String>,
    /// The branch with the event's number.
    event: Option<String>,
}

impl IdBranches {
    pub fn names(&self) -> [Option<&str>; 3] {
        [&self.run, &self.lumi, &self.event].map(Option::as_deref)
    }
}

/// The source's parameters of these names.
#[derive(Clone, Default)]
pub(super) struct Rules {
    pub ids: Option<IdBranches>,
    pub separate: Vec<String>,
}
