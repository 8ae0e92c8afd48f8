use beamfence::AnyToken;
use beamfence::prelude::*;

/// Products of any type that a module waits for, and does not read.
pub(crate) struct Inputs(Vec<AnyToken>);

impl Inputs {
    pub(crate) fn new(tags: &[Tag], setup: &mut Setup) -> Self {
        Self(tags.iter().map(|tag| setup.depends_on(tag)).collect())
    }

    /// Fails as a real consumer would if one is missing.
    pub(crate) fn require<T>(&self, get: impl Fn(&AnyToken) -> Result<T>) -> Result {
        self.0.iter().try_for_each(|token| get(token).map(drop))
    }
}
