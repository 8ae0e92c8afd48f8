//! Telling whether a file has changed, in a way that survives copying it to another node.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::module::InputFiles;
use crate::plan::Plan;

/// The most that is read of one output. It takes about a second, which a job that is told to stop has.
pub(super) const OUTPUT_BUDGET: u64 = 1 << 30;
/// The most that is read of the source's files together, and of any other input.
const INPUT_BUDGET: u64 = 64 << 20;
/// Enough for a header and a footer, which is where formats have their identifiers and checksums.
const LEAST_BUDGET: u64 = 8 << 10;
const BLOCK: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    bytes: u64,
    crc32: u32,
}

impl Stamp {
    /// Of a file over `budget`, the checksum covers evenly spaced blocks from the first to the last.
    pub fn of(file: &File, budget: u64) -> io::Result<Self> {
        let (bytes, mut crc) = (file.metadata()?.len(), crc32fast::Hasher::new());
        let mut block = vec![0; BLOCK.min(budget / 2) as usize];
        let size = block.len() as u64;
        let count = if size == 0 { 0 } else { bytes.min(budget).div_ceil(size) };
        for index in 0..count {
            let start = match bytes <= budget {
                true => index * size,
                false => {
                    (u128::from(bytes - size) * u128::from(index) / u128::from(count - 1)) as u64
                }
            };
            let block = &mut block[..size.min(bytes - start) as usize];
            file.read_exact_at(block, start)?;
            crc.update(block);
        }
        Ok(Self { bytes, crc32: crc.finalize() })
    }

    /// `None` if there is no ordinary file that can be read.
    pub fn at(path: &Path, budget: u64) -> Option<Self> {
        let found = path.metadata().ok().filter(|found| found.is_file())?;
        match budget {
            0 => Some(Self { bytes: found.len(), crc32: 0 }),
            _ => Self::of(&File::open(path).ok()?, budget).ok(),
        }
    }
}

/// A file that the job reads. Its folder is left out, since the job may go on in another.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct InputStamp {
    /// What it is to the job, with its name.
    name: String,
    stamp: Option<Stamp>,
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The source's files in order, then the modules' other files and the plug-ins.
pub(super) fn stamp_inputs(plan: &Plan) -> Vec<InputStamp> {
    let stamp = |role: &str, path: &Path, budget| InputStamp {
        name: format!("{role} {:?}", file_name(path)),
        stamp: Stamp::at(path, budget),
    };
    let inputs = &plan.inputs;
    let InputFiles { paths: files, others: lists, .. } = &plan.modules[0].common.input_files;
    let own: HashSet<&Path> = match inputs.pieces.is_empty() {
        true => files.iter().map(|path| &**path).collect(),
        false => inputs.pieces[inputs.stretch.pieces.clone()].iter().map(|it| &*it.file).collect(),
    };
    let share = (INPUT_BUDGET / own.len().max(1) as u64).max(LEAST_BUDGET);
    let budget = |path: &Path| if own.contains(path) { share } else { 0 };
    let mut stamps = Vec::from_iter(files.iter().map(|it| stamp("the input", it, budget(it))));
    // The inputs' digest covers what lists and skipped files mean to the job.
    let mut seen: HashSet<&Path> = files.iter().chain(lists).map(|path| &**path).collect();
    let reads = plan.modules.iter().flat_map(|module| &module.reads);
    let reads = reads.filter(|path| seen.insert(path));
    let mut others = Vec::from_iter(reads.map(|path| stamp("the file", path, INPUT_BUDGET)));
    others.extend(plan.plugins.iter().map(|path| stamp("the plug-in", path, INPUT_BUDGET)));
    others.sort_by_key(|it| (it.name.clone(), it.stamp.map(|it| (it.bytes, it.crc32))));
    stamps.append(&mut others);
    stamps
}

/// Names the first difference.
pub(super) fn compare_inputs(earlier: &[InputStamp], now: &[InputStamp]) -> Result {
    for (earlier, now) in earlier.iter().zip(now) {
        let name = &now.name;
        crate::ensure!(earlier.name == *name, "it has {name} in the place of {}", earlier.name);
        crate::ensure!(earlier.stamp == now.stamp, "{name} has changed");
    }
    match (earlier.get(now.len()), now.get(earlier.len())) {
        (Some(gone), _) => crate::bail!("it no longer has {}", gone.name),
        (_, Some(new)) => crate::bail!("it did not have {}", new.name),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_seen_anywhere_within_the_budget_and_at_both_ends_beyond_it() {
        let (file, length) = (tempfile::tempfile().unwrap(), 3 * BLOCK + 5);
        file.set_len(length).unwrap();
        let sees = |at, budget| {
            let before = Stamp::of(&file, budget).unwrap();
            file.write_all_at(&[1], at).unwrap();
            let after = Stamp::of(&file, budget).unwrap();
            file.write_all_at(&[0], at).unwrap();
            before != after
        };
        let places = [0, length / 2, length - 1];
        assert_eq!(places.map(|at| sees(at, length)), [true; 3]);
        assert_eq!(places.map(|at| sees(at, LEAST_BUDGET)), [true, false, true]);
    }
}
