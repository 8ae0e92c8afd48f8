//! The hidden files that other jobs have beside a file's name: those of a killed job, or of a running one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::OutputFile;
use super::draft::{DRAFT, EARLIER, Lock, folder_of, hidden_among, try_lock};
use crate::error::{Context, Result};

pub(crate) struct Leftovers {
    target: PathBuf,
    drafts: Vec<PathBuf>,
    /// What a job had replaced when it was killed amid its renames.
    earlier: Vec<PathBuf>,
}

impl Leftovers {
    pub fn of(file: &OutputFile) -> Self {
        let target = file.target();
        let entries = fs::read_dir(folder_of(&target)).into_iter().flatten().flatten();
        let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let paths: Vec<PathBuf> = files.map(|entry| entry.path()).collect();
        let with = |suffix| hidden_among(&paths, &target, suffix);
        Self { drafts: with(DRAFT), earlier: with(EARLIER), target }
    }

    pub fn is_being_written(&self) -> bool {
        self.drafts.iter().any(|path| lock_of(path) == Lock::Taken)
    }

    /// Whether a job has set out to write the file since it was last written.
    pub fn has_newer_draft(&self) -> bool {
        let time = |path: &PathBuf| path.metadata().and_then(|found| found.modified()).ok();
        self.drafts.iter().any(|draft| time(draft) >= time(&self.target))
    }

    /// Gives the name back to a replaced file that `is_wanted`, and returns whether there was one.
    pub fn restore(&self, is_wanted: impl Fn(&Path) -> bool) -> Result<bool> {
        let mut unused = self.earlier.iter().filter(|path| lock_of(path) != Lock::Taken);
        let Some(earlier) = unused.find(|path| is_wanted(path)) else { return Ok(false) };
        let restored = fs::rename(earlier, &self.target);
        restored.map(|()| true).context(|| format!("cannot restore {}", self.target.display()))
    }

    /// Removes the replaced files, and the drafts that no running job can have.
    pub fn clear(&self) {
        let dead = self.drafts.iter().filter(|path| lock_of(path) == Lock::Free);
        // What cannot be removed does no harm.
        dead.chain(&self.earlier).for_each(|path| _ = fs::remove_file(path));
    }
}

fn lock_of(path: &Path) -> Lock {
    File::options().write(true).open(path).map_or(Lock::Unknown, |file| try_lock(&file))
}
