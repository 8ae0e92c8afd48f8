//! Files that appear under their final name only when they are whole.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempPath;

use crate::error::{Context, Place, Result};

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
    draft: Mutex<Option<(File, TempPath)>>,
}

/// A device, a pipe or a stream of this process, which is written in place.
fn is_special(path: &Path) -> bool {
    path.starts_with("/dev/fd")
        || ["/dev/stdout", "/dev/stderr"].iter().any(|stream| path == Path::new(stream))
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl OutputFile {
    pub(crate) fn new(path: PathBuf, discard: bool) -> Self {
        Self::given_at(path, discard, Place::default())
    }

    pub(crate) fn given_at(path: PathBuf, discard: bool, place: Place) -> Self {
        Self(Arc::new(Inner { path, discard, place, draft: Mutex::default() }))
    }

    /// Where its name was given.
    pub(crate) fn place(&self) -> &Place {
        &self.0.place
    }

    /// `out.csv` becomes `out.I-of-N.csv`.
    pub(crate) fn part_name(path: &Path, (index, count): (u32, u32)) -> PathBuf {
        if is_special(path) {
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

    /// The file that a rename will replace: a link's target, not the link.
    pub(crate) fn target(&self) -> PathBuf {
        let path = self.path();
        let in_folder = |_| {
            fs::canonicalize(folder_of(path))
                .map(|it| it.join(path.file_name().unwrap_or_default()))
        };
        fs::canonicalize(path).or_else(in_folder).unwrap_or_else(|_| path.to_owned())
    }

    /// Whether a job that ends well replaces a file with this one.
    pub(crate) fn is_renamed(&self) -> bool {
        !self.0.discard && !is_special(self.path())
    }

    /// Refuses, before any work is done, a name that could not or should not be written.
    pub(crate) fn check(&self, overwrite: bool) -> Result {
        let (path, shown) = (self.path(), self.path().display());
        if self.is_renamed() {
            crate::ensure!(
                !path.is_dir() && path.file_name().is_some(),
                "`{shown}` is a folder, not a file"
            );
            crate::ensure!(folder_of(path).is_dir(), "the folder for `{shown}` does not exist");
            crate::ensure!(
                overwrite || !path.exists(),
                "`{shown}` exists; give --force to replace it"
            );
        }
        Ok(())
    }

    /// Creates the file, empty. Flush what is written to it by the end of `end_job`.
    pub fn create(&self) -> Result<File> {
        let create = || {
            if !self.is_renamed() {
                let path = if self.0.discard { Path::new("/dev/null") } else { self.path() };
                // Opened again, a file that a stream was redirected to would be written from its start.
                return match path.to_str() {
                    Some("/dev/stdout") => {
                        io::stdout().as_fd().try_clone_to_owned().map(File::from)
                    }
                    Some("/dev/stderr") => {
                        io::stderr().as_fd().try_clone_to_owned().map(File::from)
                    }
                    _ => File::options().write(true).open(path),
                };
            }
            let target = self.target();
            let name: String =
                target.file_name().unwrap_or_default().to_string_lossy().chars().take(48).collect();
            let draft = tempfile::Builder::new()
                .prefix(&format!(".{name}."))
                .suffix(".partial")
                .permissions(fs::Permissions::from_mode(0o666))
                .tempfile_in(folder_of(&target))?;
            let file = draft.as_file().try_clone()?;
            *self.0.draft.lock() = Some(draft.into_parts());
            Ok(file)
        };
        create().context(|| format!("cannot create {}", self.path().display()))
    }

    /// Makes sure that the contents are on disk. A full disk may show only here.
    pub(crate) fn sync(&self) -> Result {
        let synced = self.0.draft.lock().as_ref().map_or(Ok(()), |(file, _)| file.sync_all());
        synced.context(|| format!("cannot write {}", self.path().display()))
    }

    pub(crate) fn commit(&self) -> Result {
        let Some((_, draft)) = self.0.draft.lock().take() else { return Ok(()) };
        draft.persist(self.target()).context(|| format!("cannot write {}", self.path().display()))
    }

    pub(crate) fn abandon(&self) {
        self.0.draft.lock().take();
    }
}
