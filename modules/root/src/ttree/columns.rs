//! From a tree's nested branches to a flat list of named columns.

use std::collections::{HashMap, HashSet};

use super::buffer::Id;
use super::contents::{self, Leaf, role, without_dimensions};
use super::objects::{Object, Objects};
use super::stored::Branch;
use super::streamers::Streamers;
use crate::error::{Place, Result, ensure, quoted};
use crate::{Column, LeftOut, Schema};

/// Of branches within each other.
const MAX_DEPTH: usize = 50;
/// A name is repeated in each of the branch's leaves and children, so this bounds their memory.
const MAX_NAME: usize = 4096;

/// All that can be read of a tree.
#[derive(Default)]
pub(super) struct Columns {
    pub schema: Schema,
    pub branches: Vec<Branch>,
    /// Each with the index of its branch. Some only count the items of a split collection.
    pub leaves: Vec<(usize, Leaf)>,
    /// Which of `leaves` each of the schema's columns is.
    pub leaf_of_column: Vec<usize>,
    leaf_of_id: HashMap<Id, usize>,
}

impl Columns {
    pub fn find(tree: &Object, objects: &Objects, streamers: &Streamers) -> Result<Self> {
        let entries = tree.count("fEntries")?;
        let mut walk = Walk {
            objects,
            streamers,
            entries,
            most_entries: None,
            seen: HashSet::new(),
            parents: Vec::new(),
            prefixes: Vec::new(),
            left_out_prefixes: Vec::new(),
            found: Self::default(),
        };
        walk.children(tree)?;
        if let Some(most) = walk.most_entries.filter(|_| walk.found.branches.is_empty()) {
            ensure!(most == entries, "it claims {entries} entries, but its branches have {most}");
        }
        walk.tell_namesakes_apart();
        Ok(walk.found)
    }

    /// Which of `leaves` has the lengths of this one's lists, if it has one number for each entry.
    pub fn counter_of(&self, leaf: usize) -> Option<usize> {
        let counter = *self.leaf_of_id.get(&self.leaves[leaf].1.counter?)?;
        let shape = &self.leaves[counter].1.layout.shape;
        (!shape.is_list && shape.width() == 1).then_some(counter)
    }

    /// Adds a leaf of the latest branch.
    fn add(&mut self, leaf: Leaf) {
        self.leaf_of_id.extend(leaf.id.map(|id| (id, self.leaves.len())));
        self.leaves.push((self.branches.len() - 1, leaf));
    }
}

struct Parent {
    name: String,
    path: Vec<String>,
}

struct Walk<'w> {
    objects: &'w Objects<'w>,
    streamers: &'w Streamers,
    entries: u64,
    /// Of any branch so far that has data.
    most_entries: Option<u64>,
    seen: HashSet<Id>,
    parents: Vec<Parent>,
    /// For each column, and each branch that is left out: its parents' names, with `/` after each.
    prefixes: Vec<String>,
    left_out_prefixes: Vec<String>,
    found: Columns,
}

impl Walk<'_> {
    fn children(&mut self, parent: &Object) -> Result<()> {
        ensure!(self.parents.len() < MAX_DEPTH, "its branches are nested too deeply");
        let mut names = HashSet::new();
        for &id in parent.pointers("fBranches")?.iter().flatten() {
            let branch = self.objects.get(id)?;
            let name = branch.text("fName");
            let place = || format!("branch {}", quoted(&name));
            ensure!(self.seen.insert(id), "{} is in it twice", place());
            let length =
                self.parents.iter().fold(name.len(), |sum, parent| sum + parent.name.len());
            ensure!(length <= MAX_NAME, "{} has a name of {length} bytes", place());
            let name = without_dimensions(&name);
            if names.insert(name.to_owned()) {
                self.branch(branch, name).place(place)?;
            } else {
                self.leave_out(name, "an earlier branch has the same name");
            }
        }
        Ok(())
    }

    fn branch(&mut self, branch: &Object, name: &str) -> Result<()> {
        let can_split = matches!(branch.class, "TBranch" | "TBranchElement" | "TBranchObject");
        if !can_split || branch.pointers("fBranches")?.is_empty() {
            return self.columns(branch, name);
        }
        let role = branch.optional("fType").unwrap_or(0);
        if role::LENGTHS.contains(&role) && self.check_entries(branch).is_ok() {
            self.found.branches.push(Branch::new(branch, self.objects)?);
            self.found.add(contents::lengths(branch)?);
        }
        let path = match self.parents.last() {
            Some(parent) if role == role::BASE_CLASS => parent.path.clone(),
            _ => self.path(name),
        };
        self.parents.push(Parent { name: name.into(), path });
        self.children(branch)?;
        self.parents.pop();
        Ok(())
    }

    fn columns(&mut self, branch: &Object, name: &str) -> Result<()> {
        if branch.class == "TBranch" {
            let mut leaves = branch.pointers("fLeaves")?.iter().flatten();
            ensure!(
                leaves.all(|&id| self.seen.insert(id)),
                "one of its leaves is in the tree twice"
            );
        }
        self.most_entries = self.most_entries.max(branch.count("fEntries").ok());
        let leaves = contents::leaves(branch, self.objects, self.streamers);
        let leaves = match leaves.and_then(|leaves| self.check_entries(branch).map(|()| leaves)) {
            Ok(leaves) => leaves,
            Err(reason) => {
                self.leave_out(name, reason);
                return Ok(());
            }
        };
        self.found.branches.push(Branch::new(branch, self.objects)?);
        for leaf in leaves {
            let (mut name, mut path) = (name.to_owned(), self.path(name));
            if let Some(own) = &leaf.name {
                name = format!("{name}.{own}");
                path.push(own.clone());
            }
            let (kind, shape) = (leaf.layout.encoding.kind(), leaf.layout.shape.clone());
            self.found.schema.columns.push(Column { name, path, kind, shape });
            self.prefixes.push(self.prefix());
            self.found.leaf_of_column.push(self.found.leaves.len());
            self.found.add(leaf);
        }
        Ok(())
    }

    fn leave_out(&mut self, name: &str, reason: impl ToString) {
        let (path, reason) = (self.path(name), reason.to_string());
        self.found.schema.left_out.push(LeftOut { name: name.into(), path, reason });
        self.left_out_prefixes.push(self.prefix());
    }

    fn prefix(&self) -> String {
        self.parents.iter().flat_map(|parent| [&parent.name, "/"]).collect()
    }

    fn check_entries(&self, branch: &Object) -> Result<()> {
        let (entries, file) = (branch.count("fEntries")?, branch.text("fFileName"));
        ensure!(file.is_empty(), "it is stored in another file, {}", quoted(&file));
        ensure!(
            entries == self.entries,
            "it has {entries} entries, and the tree has {}",
            self.entries
        );
        Ok(())
    }

    /// A branch's name may or may not start with that of one of its parents.
    fn path(&self, name: &str) -> Vec<String> {
        let within = |parent: &Parent| {
            name.strip_prefix(parent.name.trim_end_matches('.'))?.strip_prefix('.')
        };
        let named =
            self.parents.iter().rev().find_map(|parent| Some((Some(parent), within(parent)?)));
        let (parent, rest) = named.unwrap_or((self.parents.last(), name));
        let mut path = parent.map_or(Vec::new(), |parent| parent.path.clone());
        path.extend(rest.split('.').filter(|part| !part.is_empty()).map(String::from));
        if path.is_empty() { vec![name.into()] } else { path }
    }

    /// Two objects of one class have branches of the same names. Those get their parents' too.
    fn tell_namesakes_apart(&mut self) {
        let Schema { columns, left_out } = &mut self.found.schema;
        let names = columns.iter_mut().map(|column| &mut column.name);
        let mut names: Vec<_> =
            names.chain(left_out.iter_mut().map(|branch| &mut branch.name)).collect();
        let mut uses: HashMap<&str, usize> = HashMap::with_capacity(names.len());
        names.iter().for_each(|name| *uses.entry(name).or_default() += 1);
        let are_shared: Vec<bool> = names.iter().map(|name| uses[name.as_str()] > 1).collect();
        for (index, prefix) in self.prefixes.iter().chain(&self.left_out_prefixes).enumerate() {
            if are_shared[index] {
                names[index].insert_str(0, prefix);
            }
        }
    }
}
