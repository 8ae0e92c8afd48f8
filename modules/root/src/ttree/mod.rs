//! Reading TTree.
//!
//! The tree's record is parsed into `objects`, as the file's `streamers` describe their classes.
//! `columns` walks its branches, and `contents` gives each column its `layout` within an entry.
//! `stored` finds a column's baskets, and decodes a `basket` by that layout.

mod basket;
mod buffer;
mod clusters;
mod columns;
mod contents;
mod encoding;
mod layout;
mod objects;
mod scratch;
mod stored;
mod streamers;

use std::ops::Range;

use self::buffer::Buffer;
use self::columns::Columns;
use self::objects::Objects;
use self::stored::Baskets;
use self::streamers::Streamers;
use crate::error::Result;
use crate::key::Key;
use crate::{File, Schema, StoredColumn, Tree};

struct TTree {
    file: File,
    record: Vec<u8>,
    entries: u64,
    cluster_starts: Vec<u64>,
    columns: Columns,
}

pub(crate) fn open(file: &File, key: &Key) -> Result<Box<dyn Tree>> {
    let streamers = Streamers::read(file)?;
    let record = file.object(key)?;
    let (tree, objects) =
        Objects::parse(Buffer::new(&record, key.header_size), &key.class, &streamers)?;
    let entries = tree.count("fEntries")?;
    let columns = Columns::find(&tree, &objects, &streamers)?;
    let cluster_starts = clusters::starts(&tree, &record, &columns.branches, entries);
    Ok(Box::new(TTree { file: file.clone(), record, entries, cluster_starts, columns }))
}

impl TTree {
    fn baskets(&self, leaf: usize, counter: Option<Baskets>) -> Result<Baskets> {
        let (branch, leaf) = &self.columns.leaves[leaf];
        Baskets::new(
            &self.file,
            &self.record,
            &self.columns.branches[*branch],
            &leaf.layout,
            counter,
        )
    }
}

impl Tree for TTree {
    fn entries(&self) -> u64 {
        self.entries
    }

    fn schema(&self) -> &Schema {
        &self.columns.schema
    }

    fn clusters(&self) -> Vec<Range<u64>> {
        let ends = self.cluster_starts.iter().skip(1).chain([&self.entries]);
        self.cluster_starts.iter().zip(ends).map(|(&start, &end)| start..end).collect()
    }

    fn column(&self, index: usize) -> Result<Box<dyn StoredColumn>> {
        let leaf = self.columns.leaf_of_column[index];
        let counter = self.columns.counter_of(leaf).map(|counter| self.baskets(counter, None));
        Ok(Box::new(self.baskets(leaf, counter.transpose()?)?))
    }
}
