//! A file's tree of events, and the pieces that it is read in.

use std::ops::Range;
use std::path::Path;

use beamfence::{Result, bail, ensure};
use beamfence_root::{File, TreeKey};

use crate::io::columnar::some_of;
use crate::io::input::excerpt;

/// The trees of events in files that have others too: NanoAOD's, PHYSLITE's two, and EDM4hep's.
const USUAL_TREES: [&str; 4] = ["Events", "CollectionTree", "EventData", "events"];
/// A job keeps every piece of every file, so small clusters are joined to stay below about this many.
const MOST_PIECES: u64 = 128;
/// A cluster with twice as many events is cut, so that shards can share it.
const LARGE_PIECE: u64 = 100_000;

/// Its errors do not name the file.
pub(super) struct Trees {
    pub events: TreeKey,
    /// NanoAOD's `Runs`, from the same directory.
    pub runs: Option<TreeKey>,
}

impl Trees {
    /// `wanted` is the parameter `tree`.
    pub fn find(path: &Path, wanted: Option<&str>) -> Result<Self> {
        let is_file = path.metadata()?.is_file();
        ensure!(is_file, "ROOT is not read from start to end, so it cannot come through a pipe");
        let all = File::open(path)?.trees()?;
        let events = choose(&all, wanted)?.clone();
        let directory = events.path.rfind('/').map_or("", |end| &events.path[..=end]);
        let runs = all.iter().find(|tree| tree.path.strip_prefix(directory) == Some("Runs"));
        Ok(Self { runs: runs.cloned(), events })
    }
}

pub(super) fn choose<'t>(all: &'t [TreeKey], wanted: Option<&str>) -> Result<&'t TreeKey> {
    let named = |name: &str| all.iter().find(|tree| tree.path == name);
    let found = match (wanted, all) {
        (_, []) => bail!("it has no TTree and no RNTuple"),
        (Some(name), _) => named(name.trim_start_matches('/')),
        (None, [only]) => Some(only),
        (None, _) => USUAL_TREES.into_iter().find_map(named),
    };
    let names = || some_of(all.iter().map(|tree| tree.path.as_str()));
    match (found, wanted) {
        (Some(tree), _) => Ok(tree),
        (None, Some(name)) => {
            bail!("it has no tree {}, only {}", excerpt(name.as_bytes()), names())
        }
        (None, None) => bail!("it has the trees {}; choose one with `tree`", names()),
    }
}

/// The entry at which each piece ends. A tree without entries has one piece.
pub(super) fn piece_ends(clusters: &[Range<u64>], entries: u64) -> Box<[u64]> {
    let least = entries / MOST_PIECES;
    let mut ends = Vec::new();
    for cluster in clusters {
        let length = cluster.end - cluster.start;
        let cuts = (length / least.max(LARGE_PIECE)).max(1);
        for end in (0..cuts).rev().map(|later| cluster.end - later * (length / cuts)) {
            if end < entries && end - ends.last().unwrap_or(&0) >= least {
                ends.push(end);
            }
        }
    }
    ends.push(entries);
    ends.into()
}

#[cfg(test)]
mod tests {
    use super::piece_ends;

    fn pieces(entries: u64, cluster: u64) -> Box<[u64]> {
        let starts = (0..entries).step_by(cluster as usize);
        let clusters = starts.map(|start| start..entries.min(start.saturating_add(cluster)));
        piece_ends(&Vec::from_iter(clusters), entries)
    }

    #[test]
    fn pieces_are_clusters_unless_those_are_very_many_or_very_large() {
        assert_eq!(*pieces(0, 1), [0]);
        assert_eq!(*pieces(25, 10), [10, 20, 25]);
        assert_eq!(*pieces(300_001, 400_000), [100_001, 200_001, 300_001]);
        assert_eq!(pieces(128_000, 10).len(), 128);
        assert_eq!(pieces(u64::MAX, u64::MAX).len(), 128);
    }
}
