//! Giving several files their final names: all of them, or none.

use std::path::PathBuf;
use std::{fs, io};

use tempfile::TempPath;

use super::OutputFile;
use super::draft::Draft;
use crate::error::Result;

/// Files that have been given their final names. Unless it is [kept](Self::keep), dropping it
/// removes them and puts back the files that they replaced.
#[must_use]
pub(crate) struct Commit(Vec<Change>);

struct Change {
    target: PathBuf,
    /// The file that had the name before.
    earlier: Option<TempPath>,
}

impl Commit {
    /// Renames those of `files` that have been created. Without `overwrite`, it is an error if one
    /// of their names has been taken in the meantime.
    pub fn of(files: &[OutputFile], overwrite: bool) -> Result<Self> {
        let mut commit = Self(Vec::new());
        commit.extend(files, overwrite).map(|()| commit)
    }

    /// Renames more, after all that it has.
    pub fn extend(&mut self, files: &[OutputFile], overwrite: bool) -> Result {
        files.iter().try_for_each(OutputFile::sync)?;
        // Rivals go in the same order, so the first file that they share decides between them.
        let mut files: Vec<&OutputFile> = files.iter().collect();
        files.sort_by_cached_key(|file| file.target());
        files.iter().try_for_each(|file| file.rename_with(|draft| self.add(draft, overwrite)))
    }

    fn add(&mut self, draft: Draft, overwrite: bool) -> io::Result<()> {
        let target = draft.target().to_owned();
        if overwrite && let Some(earlier) = draft.save_earlier()? {
            // Noted first: the earlier file may have left its name, and the rename may fail.
            self.0.push(Change { target, earlier: Some(earlier) });
            return draft.replace();
        }
        if overwrite { draft.replace() } else { draft.claim() }?;
        self.0.push(Change { target, earlier: None });
        Ok(())
    }

    /// Lets go of the earlier files.
    pub fn keep(mut self) {
        self.0.clear();
    }
}

impl Drop for Commit {
    fn drop(&mut self) {
        self.0.drain(..).rev().for_each(Change::undo);
    }
}

impl Change {
    fn undo(self) {
        let name = self.target.display();
        let Some(mut earlier) = self.earlier else {
            if let Err(error) = fs::remove_file(&self.target) {
                tracing::warn!("cannot remove {name}: {error}");
            }
            return;
        };
        // If both names are links to one file this does nothing, and `earlier` removes its own.
        if let Err(error) = fs::rename(&earlier, &self.target) {
            earlier.disable_cleanup(true);
            tracing::warn!(
                "cannot restore {name}, which is kept as {}: {error}",
                earlier.display()
            );
        }
    }
}
