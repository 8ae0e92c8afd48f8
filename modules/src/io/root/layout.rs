//! Opening a file to read it: where the job's columns are, and what it says of its runs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use beamfence::{Result, ensure};

use super::file::Trees;
use super::names::{Contents, Place};
use super::part::Branch;
use super::rules::Rules;
use super::runs::{RUNS, RunShare, Sums};
use crate::io::column_output::WrittenAs;
use crate::io::columnar::Needs;

/// What the job reads of each file.
#[derive(Default)]
pub(super) struct Request {
    /// The parameter `tree`.
    pub tree: Option<String>,
    pub rules: Rules,
    pub needs: Arc<Needs>,
    /// The consumed tallies, each with its position among the source's.
    pub sums: Vec<(usize, Sums)>,
}

/// What events need to know of their file. It does not keep the file open.
pub(super) struct Layout {
    pub path: PathBuf,
    pub needs: Arc<Needs>,
    /// How many branches are read.
    pub branches: usize,
    /// The columns of each needed table.
    pub tables: Vec<Vec<Located>>,
    /// The run, the block and the event number.
    pub ids: [Option<Located>; 3],
    pub runs: Vec<RunShare>,
}

/// One column of a table.
pub(super) struct Located {
    /// As the file spells it.
    pub name: String,
    /// Its position among the branches that are read, and among that branch's members.
    pub branch: usize,
    pub member: usize,
}

impl Request {
    /// `entries` is how many the file had at load. Errors do not name the file.
    pub fn open(&self, path: PathBuf, entries: u64) -> Result<(Layout, Vec<Branch>)> {
        let trees = Trees::find(&path, self.tree.as_deref())?;
        let mut runs = Vec::new();
        for (tally, sums) in &self.sums {
            let shares = sums.read(trees.runs.as_ref(), *tally)?;
            let lacks_sums = shares.is_empty() && entries > 0;
            ensure!(
                !lacks_sums,
                "it has events, but its tree `{RUNS}` has no entry with their sums"
            );
            runs.extend(shares);
        }
        let (needs, tables, ids) = (self.needs.clone(), Vec::new(), Default::default());
        let mut layout = Layout { path, needs, branches: 0, tables, ids, runs };
        if entries == 0 {
            return Ok((layout, Vec::new()));
        }
        let tree = trees.events.open()?;
        let now = tree.entries();
        ensure!(now == entries, "it has {now} entries, but had {entries} when the job began");
        let Contents { listing, places, .. } =
            Contents::new(tree.schema(), true, &WrittenAs::default(), &self.rules)?;
        // A branch is read once, however many columns of however many tables come from it.
        let (mut read, mut positions) = (Vec::<(usize, Vec<usize>)>::new(), HashMap::new());
        let mut locate = |column: usize| {
            let Place { stored, member, .. } = places[column];
            let branch = *positions.entry(stored).or_insert_with(|| {
                read.push((stored, Vec::new()));
                read.len() - 1
            });
            let members = &mut read[branch].1;
            let member = members.iter().position(|it| *it == member).unwrap_or_else(|| {
                members.push(member);
                members.len() - 1
            });
            Located { name: listing.columns[column].spelling().to_owned(), branch, member }
        };
        for table in self.needs.locate(&listing)? {
            layout.tables.push(table.into_iter().map(&mut locate).collect());
        }
        layout.ids = listing.ids().map(|column| column.map(&mut locate));
        layout.branches = read.len();
        let branch = |(index, members): (usize, _)| {
            let shape = tree.schema().columns[index].shape.clone();
            Ok(Branch { stored: tree.column(index)?, shape, members })
        };
        Ok((layout, read.into_iter().map(branch).collect::<Result<_>>()?))
    }
}
