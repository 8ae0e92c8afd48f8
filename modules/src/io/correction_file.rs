//! Reading correctionlib's files, for expressions and for `inspect`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use beamfence::inspect::{Description, Inspect};
use beamfence::{Context, Result, ensure};
use beamfence_correction::CorrectionSet;
use memchr::memmem;
use parking_lot::Mutex;

use super::input::Text;

/// Of the text, after decompression.
const MOST_MIB: usize = 1024;

/// A file's device, inode, length and time, so that a later job sees a change to it.
type Version = (u64, u64, u64, SystemTime);

/// The files that modules still hold. Reading one takes far longer than all else in a module's `new`.
static READ: Mutex<Vec<(Version, Weak<CorrectionSet>)>> = Mutex::new(Vec::new());

/// Reads a file, unless an earlier result for it is still held. Errors name it.
pub(crate) fn read(path: &Path) -> Result<Arc<CorrectionSet>> {
    let found = path.metadata().context(|| format!("cannot open {}", path.display()))?;
    let version = (found.dev(), found.ino(), found.len(), found.modified()?);
    let known =
        READ.lock().iter().find_map(|(own, set)| (*own == version).then(|| set.upgrade())?);
    if let Some(set) = known {
        return Ok(set);
    }
    let set = Arc::new(CorrectionSet::parse(whole(path)?).context(|| path.display())?);
    let mut read = READ.lock();
    read.retain(|(_, set)| set.strong_count() > 0);
    read.push((version, Arc::downgrade(&set)));
    Ok(set)
}

fn whole(path: &Path) -> Result<String> {
    let mut text = Text::open(path)?;
    while text.read_more()? {
        let is_small = text.window().len() <= MOST_MIB << 20;
        ensure!(is_small, "{} is over the limit of {MOST_MIB} MiB", text.name());
    }
    // A description in another encoding does no harm.
    Ok(String::from_utf8_lossy(text.window()).into_owned())
}

pub(super) struct CorrectionFile;

impl Inspect for CorrectionFile {
    fn recognize(path: &Path) -> Result {
        const START: usize = 1 << 16;
        let mut text = Text::open(path)?;
        while text.window().len() < START && text.read_more()? {}
        // A writer that sorts its keys puts the version last.
        let has = |key: &str| memmem::find(text.window(), key.as_bytes()).is_some();
        let has_key = ["\"schema_version\"", "\"nodetype\"", "\"input_op\""].into_iter().any(has);
        let is_object = text.window().trim_ascii_start().starts_with(b"{");
        ensure!(is_object && has_key, "it is not JSON with a `schema_version`");
        Ok(())
    }

    fn describe(path: &Path, _: Option<&str>) -> Result<Description> {
        let mut description = Description::default();
        for signature in read(path)?.signatures() {
            let text = format!("{}\n{}", signature.description, signature.numbered_inputs());
            description.fact(&signature.name, text.trim());
        }
        Ok(description)
    }
}
