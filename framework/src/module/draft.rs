//! A file under a hidden name, and the renames that give it its final one.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;
use tempfile::{NamedTempFile, TempPath};

/// The suffixes of a file that is being written, and of one that is being replaced.
pub(super) const DRAFT: &str = ".partial";
pub(super) const EARLIER: &str = ".earlier";
const RANDOM_LETTERS: usize = 6;
/// With up to four bytes each, a hidden name stays below 255.
const MOST_LETTERS: usize = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lock {
    /// The caller has it now, until it closes the file.
    Free,
    Taken,
    /// The file system has no locks.
    Unknown,
}

pub(crate) fn try_lock(file: &File) -> Lock {
    match flock(file, FlockOperation::NonBlockingLockExclusive) {
        Ok(()) => Lock::Free,
        Err(Errno::WOULDBLOCK) => Lock::Taken,
        Err(_) => Lock::Unknown,
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Has `make` create `.NAME.XXXXXX.SUFFIX` beside `target`.
fn hidden_beside<T>(
    target: &Path,
    suffix: &str,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    let (prefix, mut builder) = (hidden_prefix(target), tempfile::Builder::new());
    builder
        .prefix(&prefix)
        .rand_bytes(RANDOM_LETTERS)
        .suffix(suffix)
        .make_in(folder_of(target), make)
}

/// Long names that begin alike, as those of shards do, still differ in it.
fn hidden_prefix(target: &Path) -> String {
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    match name.char_indices().nth(MOST_LETTERS) {
        Some((end, _)) => format!(".{}~{:08x}.", &name[..end], crc32fast::hash(name.as_bytes())),
        None => format!(".{name}."),
    }
}

/// Those of `paths` that [`hidden_beside`] could have made.
pub(super) fn hidden_among(paths: &[PathBuf], target: &Path, suffix: &str) -> Vec<PathBuf> {
    let prefix = hidden_prefix(target);
    let is_hidden = |path: &&PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let random = name.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(suffix));
        random.is_some_and(|random| random.len() == RANDOM_LETTERS)
    };
    paths.iter().filter(is_hidden).cloned().collect()
}

/// It is removed when it is dropped, unless it has been given its final name.
#[derive(Debug)]
pub(super) struct Draft {
    hidden: NamedTempFile,
    target: PathBuf,
}

impl Draft {
    pub fn create(target: PathBuf) -> io::Result<Self> {
        let draft =
            Self { hidden: hidden_beside(&target, DRAFT, |it| File::create_new(it))?, target };
        // By this, a job that clears away the drafts of a killed one can tell that this is in use.
        try_lock(draft.hidden.as_file());
        // Before anything is written, since the earlier file may be private.
        draft.adopt_permissions();
        Ok(draft)
    }

    pub fn file(&self) -> io::Result<File> {
        self.hidden.as_file().try_clone()
    }

    pub fn target(&self) -> &Path {
        &self.target
    }

    /// Takes on the owner, group and mode of the file that it is to replace, as far as this user
    /// and the file system may set them.
    fn adopt_permissions(&self) {
        let Ok(earlier) = fs::metadata(&self.target) else { return };
        let file = self.hidden.as_file();
        _ = fchown(file, None, Some(earlier.gid()));
        _ = file.set_permissions(fs::Permissions::from_mode(earlier.mode() & 0o777));
        _ = fchown(file, Some(earlier.uid()), None);
    }

    /// Takes the final name, whether or not a file has it.
    pub fn replace(self) -> io::Result<()> {
        self.adopt_permissions();
        Ok(self.hidden.into_temp_path().persist(&self.target)?)
    }

    /// Takes the final name, or fails with `AlreadyExists`. Of several processes, only one succeeds.
    pub fn claim(self) -> io::Result<()> {
        let hidden = match self.hidden.into_temp_path().persist_noclobber(&self.target) {
            Ok(()) => return Ok(()),
            Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => {
                return Err(failed.error);
            }
            Err(failed) => failed.path,
        };
        // Some file systems have neither an exclusive rename nor hard links. All have an exclusive
        // create, so an empty file holds the name for a moment.
        File::create_new(&self.target)?;
        Ok(hidden.persist(&self.target).inspect_err(|_| _ = fs::remove_file(&self.target))?)
    }

    /// Gives the file that has the final name, if there is one, a hidden name to be restored from.
    pub fn save_earlier(&self) -> io::Result<Option<TempPath>> {
        let target = &self.target;
        match fs::symlink_metadata(target) {
            Ok(found) if found.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(error),
        }
        // With a link, readers find a whole file under the final name at every moment.
        if let Ok(link) = hidden_beside(target, EARLIER, |link| fs::hard_link(target, link)) {
            return Ok(Some(link.into_temp_path()));
        }
        self.adopt_permissions();
        let aside = hidden_beside(target, EARLIER, |it| File::create_new(it))?.into_temp_path();
        fs::rename(target, &aside)?;
        Ok(Some(aside))
    }
}
