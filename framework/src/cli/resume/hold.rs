//! One attempt's sole use of a job's record.
//!
//! The record is its own lock, which the kernel lifts when the attempt dies. Its replacement is locked
//! before it gets the name. Where locks do not reach other nodes, an attempt still fails at its end if
//! another has replaced the record meanwhile.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::record::Record;
use crate::OutputFile;
use crate::error::{Context, Error, Result};
use crate::module::{Lock, try_lock};

const BUSY: &str = "another process is writing its files";

pub(super) struct Hold {
    path: PathBuf,
    /// The record as it was found or made, and then its replacements.
    locked: Vec<File>,
}

pub(super) enum Found {
    Nothing,
    /// Another attempt holds it.
    Busy,
    /// With its text.
    Held(Hold, Vec<u8>),
}

pub(super) fn busy() -> Error {
    Error::new(BUSY)
}

pub(super) fn is_busy(error: &Error) -> bool {
    error.to_string() == BUSY
}

impl Hold {
    pub fn find(path: &Path) -> Result<Found> {
        let foreign = || Error::new(format_args!("{} is not a job's record", path.display()));
        match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::Nothing),
            Ok(found) if !found.is_file() => return Err(foreign()),
            _ => {}
        }
        // NFS locks only a file that is open for writing.
        let opened =
            File::options().read(true).write(true).open(path).or_else(|_| File::open(path));
        let file = opened.context(|| format!("cannot open {}", path.display()))?;
        let (lock, hold) = (try_lock(&file), Self { path: path.to_owned(), locked: vec![file] });
        if lock == Lock::Taken || !hold.is_current() {
            return Ok(Found::Busy);
        }
        let mut text = Vec::new();
        let read = (&hold.locked[0]).read_to_end(&mut text);
        read.context(|| format!("cannot read {}", path.display()))?;
        if text.is_empty() || Record::is_one(&text) {
            return Ok(Found::Held(hold, text));
        }
        Err(foreign())
    }

    /// Makes the first record. `None` if another attempt has been quicker.
    pub fn claim(path: &Path, record: &Record) -> Result<Option<Self>> {
        let mut hold = Self { path: path.to_owned(), locked: Vec::new() };
        match hold.draft(record)?.commit_if_new() {
            Err(error) if OutputFile::is_name_taken(&error) => Ok(None),
            claimed => claimed.map(|()| Some(hold)),
        }
    }

    /// A replacement, on disk under a hidden name.
    pub fn draft(&mut self, record: &Record) -> Result<OutputFile> {
        let draft = OutputFile::new(self.path.clone(), false);
        let mut file = draft.create()?;
        let written = file.write_all(record.text()?.as_bytes());
        written.context(|| format!("cannot write {}", self.path.display()))?;
        self.locked.push(file);
        draft.sync().map(|()| draft)
    }

    /// Whether the name is still that of a record which this attempt holds.
    pub fn is_current(&self) -> bool {
        let inode = |found: fs::Metadata| (found.dev(), found.ino());
        let Ok(named) = self.path.metadata().map(inode) else { return false };
        self.locked.iter().any(|file| file.metadata().is_ok_and(|found| inode(found) == named))
    }

    pub fn remove(self) {
        if self.is_current()
            && let Err(error) = fs::remove_file(&self.path)
        {
            tracing::warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}
