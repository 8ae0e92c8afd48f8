//! What `inspect` says of a ROOT file.

use std::path::Path;

use beamfence::Result;
use beamfence::inspect::{Description, Inspect, Tree, expect_start};
use beamfence_root::{File, TreeKey};

use super::RootSource;
use super::file::choose;
use super::names::Contents;
use crate::io::column_output::Stored;
use crate::io::columnar::add_unused;
use crate::io::root_output::Texts;

impl Inspect for RootSource {
    fn recognize(path: &Path) -> Result {
        // The zero begins the version. Without it this could be a CSV file with a column `root`.
        expect_start(path, b"root\0")
    }

    fn trees(path: &Path) -> Result<Vec<Tree>> {
        let all = File::open(path)?.trees()?;
        let default = choose(&all, None).ok().map(|key| &key.path);
        let tree = |key: &TreeKey| {
            let entries = key.open().ok().map(|tree| tree.entries());
            Tree::new(&key.path, &key.format.to_string(), entries, Some(&key.path) == default)
        };
        Ok(all.iter().map(tree).collect())
    }

    fn describe(path: &Path, tree: Option<&str>) -> Result<Description> {
        let (file, mut description) = (File::open(path)?, Description::default());
        let events = choose(&file.trees()?, tree)?.open()?;
        description.parameter("files", [path])?.parameter("tree", tree)?;
        description.events(events.entries()).fact("Clusters", events.clusters().len());
        Texts::read(&file)?.describe_job(&mut description);
        let (written, rules) = Default::default();
        let contents = Contents::new(events.schema(), events.entries() > 0, &written, &rules)?;
        for unsupported in &contents.unsupported {
            description.left_out(&unsupported.spelling, &unsupported.reason);
        }
        add_unused(&mut description, path, &contents.listing)?;
        Ok(description)
    }
}
