//! A source's files: finding them, looking at each at load, and leaving out the bad ones.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::Setup;
use super::file_names::expand;
use crate::error::{Error, Result};

/// A thread is worth starting for so many headers.
const FILES_PER_THREAD: usize = 4;
/// That of a program's first thread, which does the same work.
const STACK_BYTES: usize = 8 << 20;

/// What the job says of its input files.
#[derive(Clone, Copy)]
pub(crate) struct FileRules {
    pub threads: usize,
    pub skips_bad: bool,
}

/// A file that `input.bad_files = "skip"` has left out, wholly or in part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SkippedFile {
    /// Its path.
    pub file: String,
    /// The first thing that was wrong with it.
    pub error: String,
    /// Whether that was found only while it was read, so that others of its events may have been run.
    pub in_part: bool,
}

/// All that a module has asked [`Setup::input_files`] for.
#[derive(Default)]
pub(crate) struct InputFiles {
    /// The good ones, in order.
    pub paths: Vec<PathBuf>,
    /// The same, from the folder of the configuration, so that they are equal on another machine.
    pub names: Vec<PathBuf>,
    pub skipped: Vec<SkippedFile>,
    /// The lists and the skipped files, which the job must not replace either.
    pub others: Vec<PathBuf>,
    /// Whether the configuration alone does not tell which they are.
    pub is_indirect: bool,
}

impl Setup<'_> {
    /// The files that the parameter `key` names in `entries`, with wildcards and `@lists` expanded, each
    /// with what `look` makes of it. They count as inputs, which the job refuses to replace.
    ///
    /// `look` is called once for all instances, on several threads. It should read just the header,
    /// so that a bad file is found now and not hours into the job, and leave a pipe alone. Its error
    /// should name the file, which is then left out if `input.bad_files` says so.
    pub fn input_files<T: Send + Sync + 'static>(
        &mut self,
        key: &str,
        entries: &[PathBuf],
        look: impl Fn(&Path) -> Result<T> + Sync,
    ) -> Result<Arc<[(PathBuf, T)]>> {
        let (environment, rules) = (self.environment, self.environment.file_rules());
        let mut all = std::mem::take(&mut self.common.input_files);
        let shared = self.shared(|| {
            if entries.is_empty() {
                return Err(Error::parameter(key, "is empty; name at least one file"));
            }
            let mut named = Vec::new();
            for entry in entries.iter().map(|entry| entry.to_string_lossy()) {
                let place = environment.place_of_text(&entry);
                let refuse = |error: Error| error.context(format_args!("`{key}`")).at(&place);
                let expansion = expand(place.directory(), &entry).map_err(refuse)?;
                let from_folder = |path: PathBuf| {
                    (path.strip_prefix(place.directory()).unwrap_or(&path).to_owned(), path)
                };
                named.extend(expansion.files.into_iter().map(from_folder));
                all.others.extend(expansion.list);
                all.is_indirect |= expansion.is_indirect;
            }
            let paths: Vec<&Path> = named.iter().map(|(_, path)| &**path).collect();
            let look = |path: &Path| Ok((check_file(key, path)?, look(path)?));
            let looks = look_at_all(&paths, rules, look);
            if all.is_indirect {
                let good = paths.iter().zip(&looks);
                warn_of_repeats(good.filter_map(|(path, it)| Some((*path, it.as_ref().ok()?.0))));
            }
            let looks = looks.into_iter().map(|look| look.map(|(_, look)| look));
            all.keep_good(named.into_iter().zip(looks), rules)
        });
        self.common.input_files = all;
        Ok(Arc::clone(&*shared?))
    }
}

impl InputFiles {
    /// Each of `files` comes with its name and its path.
    fn keep_good<T>(
        &mut self,
        files: impl Iterator<Item = ((PathBuf, PathBuf), Result<T>)>,
        rules: FileRules,
    ) -> Result<Arc<[(PathBuf, T)]>> {
        let (mut good, mut first_error) = (Vec::new(), None);
        for ((name, path), look) in files {
            match look {
                Ok(look) => {
                    self.names.push(name);
                    self.paths.push(path.clone());
                    good.push((path, look));
                }
                Err(error) if rules.skips_bad => {
                    tracing::warn!("skipping a bad file: {error}");
                    let (file, in_part) = (path.display().to_string(), false);
                    self.skipped.push(SkippedFile { file, error: error.to_string(), in_part });
                    self.others.push(path);
                    first_error.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        match first_error.filter(|_| good.is_empty()) {
            Some(error) => Err(error.context("every file is bad")),
            None => Ok(good.into()),
        }
    }
}

/// A file's device and inode.
type Identity = (u64, u64);

fn check_file(key: &str, path: &Path) -> Result<Identity> {
    let problem = match path.metadata() {
        Ok(found) if found.is_dir() => "is a folder".to_owned(),
        Ok(found) => return Ok((found.dev(), found.ino())),
        Err(_) if path.to_string_lossy().contains("://") => {
            "is a URL; copy the file, or name it on a mounted file system".to_owned()
        }
        Err(error) => format!("cannot be opened: {error}"),
    };
    Err(Error::parameter(key, format_args!("has {}, which {problem}", path.display())))
}

/// Wildcards and lists that overlap are easy to miss, and count events twice.
fn warn_of_repeats<'p>(files: impl Iterator<Item = (&'p Path, Identity)>) {
    let mut seen = HashMap::new();
    for (path, identity) in files {
        if let Some(first) = seen.insert(identity, path) {
            let (first, path) = (first.display(), path.display());
            return tracing::warn!("{first} is in the input twice, the second time as {path}");
        }
    }
}

/// In the order of `paths`. Unless bad files are skipped, it may end soon after the first error.
fn look_at_all<T: Send>(
    paths: &[&Path],
    rules: FileRules,
    look: impl Fn(&Path) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut looks = Vec::new();
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(path) = paths.get(index) else { return looks };
            let found = Error::catch(|| look(path));
            if found.is_err() && !rules.skips_bad {
                next.store(paths.len(), Relaxed);
            }
            looks.push((index, found));
        }
    };
    let (log, span) = (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
    let help = || tracing::dispatcher::with_default(&log, || span.in_scope(work));
    let mut looks = std::thread::scope(|scope| {
        // The work of a thread that cannot be started is left to the others.
        let start =
            |_| std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, help);
        let threads = rules.threads.min(paths.len() / FILES_PER_THREAD);
        let helpers: Vec<_> = (1..threads).flat_map(start).collect();
        let mut looks = work();
        looks.extend(helpers.into_iter().flat_map(|it| it.join().expect("panics are caught")));
        looks
    });
    looks.sort_by_key(|(index, _)| *index);
    looks.into_iter().map(|(_, look)| look).collect()
}
