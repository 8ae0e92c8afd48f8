//! Whether some files can be added: each is whole, and is there once.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::cli::formats::{Identified, Kind};
use crate::cli::resume::Unfinished;
use crate::error::Result;

/// Their paths, in the order given.
pub(super) fn checked(files: &[Identified]) -> Result<Vec<PathBuf>> {
    let (mut by_inode, mut by_job) = (HashMap::new(), HashMap::new());
    let (mut unfinished, mut twins) = (Unfinished::default(), None);
    for Identified { path, name, kind, .. } in files {
        let shown = path.display();
        let origin = match kind {
            Kind::Whole(origin) => origin,
            Kind::Part(part) => crate::bail!(
                "{shown} is the part of shard {}/{}; merge that job's parts without --add, and add \
                 the result",
                part.index,
                part.count
            ),
        };
        let first = &files[0];
        crate::ensure!(
            *name == first.name,
            "{} is a {} file and {shown} a {name} file; add one kind at a time",
            first.path.display(),
            first.name
        );
        let found = path.metadata()?;
        if let Some(other) = by_inode.insert((found.dev(), found.ino()), path) {
            crate::bail!("{} and {shown} are the same file; give each once", other.display());
        }
        let record = unfinished.record_of(path);
        crate::ensure!(
            !origin.interrupted && !record.is_some_and(|record| record.was_interrupted),
            "{shown} is from a job that was interrupted, and lacks events; finish it with --resume"
        );
        if record.is_some() {
            tracing::warn!("{shown} is from a job that `duration` stopped before its last event");
        }
        let job = origin.fingerprint.as_ref().map(|it| (it, &origin.input_digest));
        let twin = job.and_then(|job| by_job.insert(job, path));
        twins = twins.or(twin.zip(Some(path)));
    }
    if let Some((one, other)) = twins {
        tracing::warn!(
            "{} and {} are from equal configurations, so they may hold the same events",
            one.display(),
            other.display()
        );
    }
    Ok(files.iter().map(|file| file.path.into()).collect())
}
