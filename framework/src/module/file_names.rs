//! From the names in a source's `files`, with their wildcards and lists, to paths.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use glob::{MatchOptions, Pattern};

use crate::error::{Context, Result};

/// The largest list of files, or mask of luminosity blocks.
const MOST_MIB: u64 = 256;

/// The files that one entry stands for.
#[derive(Default)]
pub(super) struct Expansion {
    pub files: Vec<PathBuf>,
    /// The file that lists them, if one does.
    pub list: Option<PathBuf>,
    /// Whether the entry alone does not tell which they are.
    pub is_indirect: bool,
}

/// A relative `entry` starts at `folder`.
pub(super) fn expand(folder: &Path, entry: &str) -> Result<Expansion> {
    let as_written = folder.join(entry);
    let Some(list) = entry.strip_prefix('@').filter(|_| !is_there(&as_written)) else {
        let files = matches(folder, entry)?;
        return Ok(Expansion { is_indirect: files != [as_written], files, list: None });
    };
    let list = folder.join(list);
    // A pipe's folder is no place to look for files.
    let folder = list.parent().filter(|_| !list.starts_with("/dev")).unwrap_or(folder);
    let mut files = Vec::new();
    for (line, number) in read_text(&list)?.lines().zip(1..) {
        let name = line.trim();
        let name = name.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(name);
        if !name.is_empty() && !name.starts_with('#') {
            let found = matches(folder, name).context(|| format!("{}:{number}", list.display()))?;
            files.extend(found);
        }
    }
    crate::ensure!(!files.is_empty(), "{} names no file", list.display());
    Ok(Expansion { files, list: Some(list), is_indirect: true })
}

fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// The files that match `name`, sorted, or that one name if it has no wildcards or exists as written.
fn matches(folder: &Path, name: &str) -> Result<Vec<PathBuf>> {
    let as_written = folder.join(name);
    // A URL is refused later, as one.
    if !name.contains(['*', '?', '[']) || name.contains("://") || is_there(&as_written) {
        return Ok(vec![as_written]);
    }
    let pattern = Path::new(&Pattern::escape(&folder.to_string_lossy())).join(name);
    // As in a shell. The drafts of outputs are hidden files, and so are macOS's `._NAME`.
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let shown = || format!("`{}`", name.escape_debug());
    let found = glob::glob_with(&pattern.to_string_lossy(), options).context(shown)?;
    let mut files: Vec<PathBuf> = found.collect::<Result<_, _>>().context(shown)?;
    files.retain(|path| !path.is_dir());
    crate::ensure!(!files.is_empty(), "no file matches {}", as_written.display());
    files.sort();
    Ok(files)
}

/// A small text file, with `\n` between its lines.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let (mut bytes, name) = (Vec::new(), path.display());
    let read =
        File::open(path).and_then(|it| it.take((MOST_MIB << 20) + 1).read_to_end(&mut bytes));
    let length = read.context(|| format!("cannot read {name}"))?;
    crate::ensure!(length as u64 <= MOST_MIB << 20, "{name} is over the limit of {MOST_MIB} MiB");
    let (text, _, _) = UTF_8.decode(&bytes);
    crate::ensure!(!text.contains('\0'), "{name} is not a text file");
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
