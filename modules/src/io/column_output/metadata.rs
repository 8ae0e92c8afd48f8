//! What a file says of the job that wrote it.

use std::path::Path;

use beamfence::inspect::Description;
use beamfence::{Context, Hook, Origin, Part, Result, Setup, ensure};
use serde::de::DeserializeOwned;

/// The version of the layout and of the keys below.
const FORMAT: u32 = 1;

pub mod key {
    pub const FORMAT: &str = "beamfence.format";
    pub const VERSION: &str = "beamfence.version";
    pub const CONFIGURATION: &str = "beamfence.configuration";
    pub const FINGERPRINT: &str = "beamfence.fingerprint";
    /// Only there if the job has a digest of them.
    pub const INPUTS: &str = "beamfence.inputs";
    /// For each product's tag, the names of its columns.
    pub const PRODUCTS: &str = "beamfence.products";
    /// For each product's tag, the file's names for those columns, if they need not be `TAG_COLUMN`.
    pub const NAMES: &str = "beamfence.names";
    /// For each tally's tag, the names of its columns.
    pub const TALLIES: &str = "beamfence.tallies";
    /// Each tally's tag and ledger.
    pub const EXACT: &str = "beamfence.exact";
    /// In a file from `merge --add`: each job's fingerprint and configuration.
    pub const ADDED: &str = "beamfence.added";
    pub const CHECKSUMS: &str = "beamfence.checksums";
    pub const PART: &str = "beamfence.part";
    /// Only there if the job was.
    pub const INTERRUPTED: &str = "beamfence.interrupted";
}

/// Keys and their values, for a file that is being written.
pub type Metadata = Vec<(&'static str, String)>;

/// What every file has.
pub fn provenance(setup: &Setup) -> Metadata {
    let job = setup.job();
    vec![
        (key::FORMAT, FORMAT.to_string()),
        (key::VERSION, job.version.to_owned()),
        (key::CONFIGURATION, job.configuration.clone()),
        (key::FINGERPRINT, job.fingerprint.clone()),
    ]
}

/// Adds what is known only in `end_job`.
pub fn add_ending(metadata: &mut Metadata, part: Option<Part>, hook: &Hook) -> Result {
    if let Some(part) = part {
        metadata.push((key::PART, serde_json::to_string(&part.ended(hook))?));
    }
    metadata.extend(hook.input_digest().map(|digest| (key::INPUTS, digest.to_owned())));
    if hook.interrupted() {
        metadata.push((key::INTERRUPTED, "true".to_owned()));
    }
    Ok(())
}

/// The metadata of a file that is read.
pub trait Stored {
    fn metadata(&self, key: &str) -> Option<&str>;

    fn json<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let parsed = self.metadata(key).map(serde_json::from_str).transpose();
        parsed.context(|| format!("its `{key}` is corrupt"))
    }

    fn check_format(&self) -> Result {
        let format = self.json(key::FORMAT)?.unwrap_or(FORMAT);
        ensure!(format <= FORMAT, "the file has format {format}; update beamfence");
        Ok(())
    }

    fn origin(&self) -> Origin {
        let text = |key| self.metadata(key).map(str::to_owned);
        Origin::new(
            text(key::FINGERPRINT),
            text(key::INPUTS),
            self.metadata(key::INTERRUPTED).is_some(),
        )
    }

    /// For `inspect`.
    fn describe_job(&self, description: &mut Description) {
        if let Some(version) = self.metadata(key::VERSION) {
            let configuration = self.metadata(key::CONFIGURATION).unwrap_or_default();
            description.written_by(
                version,
                configuration,
                self.metadata(key::INTERRUPTED).is_some(),
            );
        }
        if let Ok(Some(jobs)) = self.json::<Vec<serde::de::IgnoredAny>>(key::ADDED) {
            description.fact("Jobs added together", jobs.len());
        }
    }

    /// For a source.
    fn warn_if_interrupted(&self, path: &Path) {
        if self.metadata(key::INTERRUPTED).is_some() {
            let path = path.display();
            tracing::warn!(
                "{path} is from a job that was interrupted, so it lacks the later events"
            );
        }
    }
}
