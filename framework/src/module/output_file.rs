//! Files that appear under their final name only when they are whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::draft::{Draft, folder_of};
use super::in_place;
use super::resume::Handover;
use crate::error::{Context, Error, Place, Result};

/// The most links that Linux follows in one name.
const MOST_LINKS: usize = 40;
/// The key that an error is about when another file is in the way.
const FORCE: &str = "process.force";

/// A file that the job writes, from [`Setup::output_file`](crate::Setup::output_file).
///
/// It is written under a hidden name, and renamed once the whole job has ended well.
#[derive(Clone, Debug)]
pub struct OutputFile(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    path: PathBuf,
    discard: bool,
    place: Place,
    draft: Mutex<Option<Draft>>,
    handover: Mutex<Handover>,
}

impl OutputFile {
    pub(crate) fn new(path: PathBuf, discard: bool) -> Self {
        Self::given_at(path, discard, Place::default())
    }

    pub(crate) fn given_at(path: PathBuf, discard: bool, place: Place) -> Self {
        let (draft, handover) = Default::default();
        Self(Arc::new(Inner { path, discard, place, draft, handover }))
    }

    pub(crate) fn handover(&self) -> MutexGuard<'_, Handover> {
        self.0.handover.lock()
    }

    /// Where its name was given.
    pub(crate) fn place(&self) -> &Place {
        &self.0.place
    }

    /// `out.csv` becomes `out.I-of-N.csv`.
    pub(crate) fn part_name(path: &Path, (index, count): (u32, u32)) -> PathBuf {
        if in_place::applies_to(path) {
            return path.to_owned();
        }
        let mut extension = std::ffi::OsString::from(format!("{index}-of-{count}"));
        extension.extend(path.extension().into_iter().flat_map(|old| [".".as_ref(), old]));
        path.with_extension(extension)
    }

    /// The final name. In a sharded job it is that of this shard's part.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// The file that a rename will replace: a link's target, not the link, even if that is missing.
    pub(crate) fn target(&self) -> PathBuf {
        let follow = |link: &PathBuf| Some(folder_of(link).join(fs::read_link(link).ok()?));
        let names = std::iter::successors(Some(self.path().to_owned()), follow);
        let path = names.take(MOST_LINKS + 1).last().expect("there is a first name");
        match (fs::canonicalize(folder_of(&path)), path.file_name()) {
            (Ok(folder), Some(name)) => folder.join(name),
            _ => path,
        }
    }

    /// Whether what is written to it is thrown away.
    pub(crate) fn is_discarded(&self) -> bool {
        self.0.discard || self.path() == Path::new(in_place::NOWHERE)
    }

    /// Whether a job that ends well replaces a file with this one.
    pub(crate) fn is_renamed(&self) -> bool {
        !self.0.discard && !in_place::applies_to(self.path())
    }

    /// Whether it is a pipe, a device or a stream of this process, which is written as the job goes.
    /// A format that has to go back in its file refuses those.
    pub fn is_stream(&self) -> bool {
        !self.is_renamed() && !self.is_discarded()
    }

    /// Whether what the process writes to `stream` would end up in this file.
    #[cfg(feature = "cli")]
    pub(crate) fn shares(&self, stream: std::os::fd::BorrowedFd<'_>) -> bool {
        !self.0.discard && in_place::share(stream, self.path()).is_some()
    }

    /// Refuses, before any work is done, a name that could not or should not be written.
    pub(crate) fn check(&self, overwrite: bool) -> Result {
        if !self.is_renamed() {
            return Ok(());
        }
        let (path, shown) = (self.path(), self.path().display());
        crate::ensure!(
            !path.is_dir() && path.file_name().is_some(),
            "`{shown}` is a folder, not a file"
        );
        crate::ensure!(
            folder_of(&self.target()).is_dir(),
            "the folder for `{shown}` does not exist"
        );
        match fs::metadata(path) {
            Ok(_) if !overwrite => Err(self.name_is_taken("exists")),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                crate::bail!("`{shown}` cannot be written: {error}")
            }
            _ => Ok(()),
        }
    }

    fn name_is_taken(&self, how: &str) -> Error {
        let name = self.path().display();
        Error::new(format_args!("`{name}` {how}; give --force to replace it")).about(FORCE.into())
    }

    /// Whether `error` says that a file was left as it is, for want of `--force`.
    pub(crate) fn is_name_taken(error: &Error) -> bool {
        error.parameter_key() == Some(FORCE)
    }

    /// Fails now if creating the file later is sure to, and leaves nothing behind.
    pub(crate) fn probe(&self) -> Result {
        let probed = if self.is_renamed() {
            tempfile::tempfile_in(folder_of(&self.target())).map(drop)
        } else {
            in_place::probe(self.place_to_write())
        };
        probed.context(|| format!("cannot write {}", self.path().display()))
    }

    fn place_to_write(&self) -> &Path {
        if self.0.discard { Path::new(in_place::NOWHERE) } else { self.path() }
    }

    /// Creates the file, empty. Flush what is written to it by the end of `end_job`.
    pub fn create(&self) -> Result<File> {
        let created = if self.is_renamed() {
            let mut slot = self.0.draft.lock();
            Draft::create(self.target()).and_then(|draft| slot.insert(draft).file())
        } else {
            in_place::open(self.place_to_write())
        };
        created.context(|| format!("cannot create {}", self.path().display()))
    }

    /// The file under its hidden name, if it has been created and is to be renamed.
    pub(crate) fn draft(&self) -> Option<io::Result<File>> {
        self.0.draft.lock().as_ref().map(Draft::file)
    }

    /// Makes sure that the contents are on disk. A full disk may show only here.
    pub(crate) fn sync(&self) -> Result {
        let Some(file) = self.draft() else { return Ok(()) };
        let synced = file.and_then(|file| file.sync_all());
        synced.context(|| format!("cannot write {}", self.path().display()))
    }

    /// Gives the file its final name, whether or not another has it.
    #[cfg(feature = "cli")]
    pub(crate) fn commit(&self) -> Result {
        self.rename_with(Draft::replace)
    }

    /// Gives the file its final name, unless another has it.
    pub(crate) fn commit_if_new(&self) -> Result {
        self.rename_with(Draft::claim)
    }

    /// Does nothing if the file was never created, or is written in place.
    pub(super) fn rename_with(&self, rename: impl FnOnce(Draft) -> io::Result<()>) -> Result {
        let mut slot = self.0.draft.lock();
        match slot.take().map_or(Ok(()), rename) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(self.name_is_taken("was written by another process in the meantime"))
            }
            renamed => renamed.context(|| format!("cannot write {}", self.path().display())),
        }
    }

    pub(crate) fn abandon(&self) {
        self.0.draft.lock().take();
    }

    /// Like [`abandon`](Self::abandon), for a process that is about to exit. Its other threads wait
    /// for that if they come to create or to rename the file.
    #[cfg(feature = "cli")]
    pub(crate) fn abandon_before_exit(&self) {
        MutexGuard::leak(self.0.draft.lock()).take();
    }
}
