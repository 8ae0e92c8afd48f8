//! Adds up the histograms of shards, or of unrelated jobs. It holds the totals, and one histogram of
//! one file.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use beamfence::plot::Page;
use beamfence::{Context, Origin, Part, PartFormat, Result, bail, ensure};
use serde_json::Value;

use super::uhi::{self, Stored};
use super::{Histograms, page, stored};

impl PartFormat for Histograms {
    fn part(path: &Path) -> Result<Option<Part>> {
        let Some((job, interrupted)) = stored::job_of(path)? else { return Ok(None) };
        if interrupted && job.part.is_some() {
            tracing::warn!("{} is from a job that was interrupted", path.display());
        }
        Ok(job.part.as_deref().map(serde_json::from_str).transpose()?)
    }

    fn merge(parts: &[PathBuf], out: File) -> Result {
        let mut totals = Totals::default();
        for (at, path) in parts.iter().enumerate() {
            totals.add_part(path, at == 0).context(|| path.display())?;
        }
        totals.write(out)
    }

    fn origin(path: &Path) -> Result<Option<Origin>> {
        Ok(stored::job_of(path)?.map(|(job, interrupted)| {
            Origin::new(Some(job.fingerprint).filter(|it| !it.is_empty()), job.inputs, interrupted)
        }))
    }

    fn add(files: &[PathBuf], out: File) -> Result {
        let (mut totals, mut counts) = (Totals::default(), BTreeMap::<String, usize>::new());
        for path in files {
            let names = stored::for_each(path, |name, stored| totals.add_whole(name, stored));
            for name in names.context(|| path.display())? {
                *counts.entry(name).or_default() += 1;
            }
        }
        for (name, count) in counts.into_iter().filter(|(_, count)| *count < files.len()) {
            let (name, files) = (name.escape_debug(), files.len());
            tracing::warn!("histogram `{name}` is in only {count} of the {files} files");
        }
        totals.write(out)
    }

    fn plot(path: &Path, source: &str, page: &mut Page) -> Result {
        stored::for_each(path, |name, stored| page::add(page, source, name, &stored)).map(drop)
    }
}

#[derive(Default)]
struct Totals {
    histograms: BTreeMap<String, Stored>,
    versions: BTreeSet<String>,
}

impl Totals {
    fn add_part(&mut self, path: &Path, is_first: bool) -> Result {
        let names = stored::for_each(path, |name, share| {
            self.versions.insert(share.job.version.clone());
            if is_first {
                self.histograms.insert(name.to_owned(), share);
                return Ok(());
            }
            let Some(total) = self.histograms.get_mut(name) else {
                bail!("the first part lacks it")
            };
            let is_weighted = |stored: &Stored| stored.contents.squares.is_some();
            let is_alike = total.axes == share.axes && is_weighted(total) == is_weighted(&share);
            ensure!(is_alike, "it has other axes or weights than in the first part");
            total.contents.merge(&share.contents);
            Ok(())
        })?;
        match self.histograms.keys().find(|name| !names.contains(*name)) {
            Some(name) => bail!("histogram `{name}` is missing"),
            None => Ok(()),
        }
    }

    fn add_whole(&mut self, name: &str, mut added: Stored) -> Result {
        self.versions.insert(added.job.version.clone());
        let Some(total) = self.histograms.get_mut(name) else {
            // The sum is of no one configuration.
            (added.job.fingerprint, added.job.inputs) = (String::new(), None);
            added.job.version = env!("CARGO_PKG_VERSION").to_owned();
            self.histograms.insert(name.to_owned(), added);
            return Ok(());
        };
        let is_alike = without_labels(&total.axes) == without_labels(&added.axes);
        ensure!(
            is_alike,
            "it has other axes than in the earlier files: other columns, bins, edges or categories"
        );
        if total.contents.squares.is_some() != added.contents.squares.is_some() {
            // Counts are sums of weights of 1, and so are their own variances.
            for contents in [&mut total.contents, &mut added.contents] {
                contents.squares.get_or_insert_with(|| contents.sums.clone());
            }
        }
        total.contents.merge(&added.contents);
        Ok(())
    }

    fn write(self, out: File) -> Result {
        // The fingerprint does not cover the program, whose corrections change weights and bins.
        if self.versions.len() > 1 {
            tracing::warn!(
                "the files are from different versions of beamfence ({}), which may weigh or bin \
                 events differently",
                Vec::from_iter(self.versions).join(", ")
            );
        }
        uhi::write(out, &self.histograms)
    }
}

fn without_labels(axes: &Value) -> Value {
    let mut axes = axes.clone();
    for axis in axes.as_array_mut().into_iter().flatten() {
        axis.pointer_mut("/metadata/label").map(Value::take);
    }
    axes
}
