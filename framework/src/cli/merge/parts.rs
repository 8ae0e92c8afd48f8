//! Whether some files are all the parts of one output of one job.

use std::path::{Path, PathBuf};

use crate::Part;
use crate::cli::formats::{Identified, Kind};
use crate::error::Result;

struct Found<'a> {
    path: &'a Path,
    format: &'a str,
    part: &'a Part,
}

/// Their paths, by index.
pub(in crate::cli) fn checked(files: &[Identified]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for Identified { path, name, kind, .. } in files {
        let Kind::Part(part) = kind else {
            crate::bail!(
                "{}: not a part that a job with --shard wrote; to join the files of separate jobs, \
                 give --add",
                path.display()
            )
        };
        found.push(Found { path, format: name, part });
    }
    found.sort_by_key(|found| found.part.index);
    check_set(&found)?;
    Ok(found.iter().map(|found| found.path.into()).collect())
}

/// `found` is sorted by index.
fn check_set(found: &[Found]) -> Result {
    let count = found[0].part.count;
    for pair in found.windows(2) {
        let (a, b) = (&pair[0].part, &pair[1].part);
        let problem = if pair[0].format != pair[1].format || a.output != b.output {
            "are parts of different outputs; merge one output at a time".to_owned()
        } else if a.fingerprint != b.fingerprint {
            "come from different configurations".to_owned()
        } else if a.inputs != b.inputs || a.ranges != b.ranges {
            "come from different inputs: their wildcards or lists gave other files, one skipped a file \
             that the other could read, or their masks, ranges or `input.split` differ"
                .to_owned()
        } else if a.count != b.count {
            format!("come from jobs of {} and of {} shards", a.count, b.count)
        } else if a.index == b.index {
            format!("are both shard {}; a part is repeated", a.index)
        } else {
            continue;
        };
        crate::bail!("{} and {} {problem}", pair[0].path.display(), pair[1].path.display());
    }
    for Found { path, part: Part { index, whole, .. }, .. } in found {
        let path = path.display();
        crate::ensure!(*index < count, "{path} claims to be shard {index} of {count}");
        crate::ensure!(
            *whole,
            "{path} is incomplete: its job failed, was interrupted or ran out of `duration`; \
             finish it with --shard {index}/{count} --resume, or run it again with \
             --shard {index}/{count} --force"
        );
    }
    let is_missing = |index: &u32| found.binary_search_by_key(index, |it| it.part.index).is_err();
    let listed: Vec<String> =
        (0..count).filter(is_missing).take(50).map(|it| it.to_string()).collect();
    let missing = count as usize - found.len();
    crate::ensure!(
        missing == 0,
        "missing {missing} of {count} parts: shard {}{}; run each alone, as with --shard {}/{count}",
        listed.join(", "),
        if missing > listed.len() { " and more" } else { "" },
        listed[0]
    );
    Ok(())
}
