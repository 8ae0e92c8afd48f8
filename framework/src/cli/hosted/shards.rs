//! The files of a job whose shards something else runs, such as Dask.

use std::path::PathBuf;

use super::Recipe;
use crate::cli::formats::Identified;
use crate::cli::merge::{allow_many_open_files, parts};
use crate::error::{Context, Error, Result};
use crate::module::{Commit, Leftovers};
use crate::{Config, Job, OutputFile, Registry};

/// The files that the whole job would write, each of which is written in `count` parts first.
pub struct Shards {
    files: Vec<PathBuf>,
    count: u32,
    force: bool,
}

impl Shards {
    /// For files whose parts are there already.
    pub fn of_files(files: Vec<PathBuf>, count: u32) -> Self {
        Self { files, count, force: false }
    }

    /// Checks the job. Its shards then may replace their parts, as one that is run again has to.
    pub fn plan(registry: &Registry, recipe: &Recipe, count: u32) -> Result<Self> {
        let config = recipe.config()?;
        let description = config.describe()?;
        if description.process.shard.is_some() {
            return Err(Error::config("`process.shard` is set, but the cluster splits the job"));
        }
        let mut shards = Self { files: Vec::new(), count, force: description.process.force };
        for file in Job::check(registry, &description, None, &[])?.files {
            if file.is_stream() {
                let name = file.path().display();
                return Err(Error::config(format_args!(
                    "a cluster cannot write to {name}, which is no file"
                )));
            }
            shards.files.extend(file.is_renamed().then(|| file.path().to_owned()));
        }
        for file in &shards.files {
            for name in [file.clone()].into_iter().chain(shards.parts_of(file)) {
                OutputFile::new(name, false).check(shards.force).map_err(Error::config)?;
            }
        }
        shards.keep_files_with_parts(registry, config)?;
        Ok(shards)
    }

    /// A module may leave a file out in a shard, as `Histogram` does its page. Only a shard's plan tells.
    fn keep_files_with_parts(&mut self, registry: &Registry, mut config: Config) -> Result {
        config.set("process.shard", format!("0/{}", self.count))?;
        // The files are the same for either split, and this one need not count the input's events.
        config.set("input.split", "interleaved")?;
        let parts = Job::check(registry, &config.describe()?, None, &[])?.files;
        self.files.retain(|file| {
            let first = OutputFile::part_name(file, (0, self.count));
            let has_parts = parts.iter().any(|part| part.path() == first);
            if !has_parts {
                tracing::warn!(
                    "{} is not written, since shards make no part of it",
                    file.display()
                );
            }
            has_parts
        });
        Ok(())
    }

    fn parts_of(&self, file: &std::path::Path) -> Vec<PathBuf> {
        (0..self.count).map(|index| OutputFile::part_name(file, (index, self.count))).collect()
    }

    /// Writes all the files, or none.
    pub fn merge(&self, registry: &Registry) -> Result {
        allow_many_open_files();
        let mut merged = Vec::new();
        for file in &self.files {
            let (name, paths) = (file.display(), self.parts_of(file));
            let identify = |path| {
                let unknown = || Error::new("its format cannot be merged");
                Identified::of(path, registry)?.ok_or_else(unknown)
            };
            let out = OutputFile::new(file.clone(), false);
            let join = || {
                let found: Vec<_> = paths.iter().map(|it| identify(it)).collect::<Result<_>>()?;
                (found[0].format.merge)(&parts::checked(&found)?, out.create()?)
            };
            Error::catch(join).context(|| format!("cannot make {name} of the shards' parts"))?;
            merged.push(out);
        }
        Commit::of(&merged, self.force).map(Commit::keep)
    }

    /// Removes the parts, and what killed shards have left of them.
    pub fn remove_parts(&self) {
        for part in self.files.iter().flat_map(|file| self.parts_of(file)) {
            // One that cannot be removed does no harm.
            _ = std::fs::remove_file(&part);
            Leftovers::of(&OutputFile::new(part, false)).clear();
        }
    }
}
