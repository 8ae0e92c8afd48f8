//! Reading RNTuple.
//!
//! An anchor points to two envelopes: the header, with the fields and their physical columns, and
//! the footer, with later additions to those and a link to each group of clusters' list of pages.

mod anchor;
mod clusters;
mod column;
mod decode;
mod descriptor;
mod entries;
mod fields;
pub(crate) mod format;
mod frame;
mod pages;
mod written;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use self::anchor::Anchor;
use self::clusters::Clusters;
use self::column::Reader;
use self::descriptor::{Descriptor, Physical};
pub use self::entries::Entries;
use self::fields::Storage;
use self::pages::{Form, Pages};
pub use self::written::Written;
use crate::error::Result;
use crate::key::Key;
use crate::{File, Schema, StoredColumn, Tree};

struct NTuple {
    schema: Schema,
    /// For each of the schema's columns.
    storage: Vec<Storage>,
    clusters: Arc<Clusters>,
    /// The ends of each collection's lists, by its first physical column. Its members share them.
    ends: Mutex<HashMap<usize, Weak<Pages<Vec<u32>>>>>,
}

pub(crate) fn open(file: &File, key: &Key) -> Result<Box<dyn Tree>> {
    let anchor = Anchor::parse(file, &file.object(key)?)?;
    let descriptor = Descriptor::read(&anchor)?;
    let (schema, storage) = fields::columns(&descriptor.fields)?;
    let clusters = Clusters::read(anchor.blobs, descriptor.groups, descriptor.header_checksum)?;
    Ok(Box::new(NTuple { schema, storage, clusters: Arc::new(clusters), ends: Mutex::default() }))
}

impl NTuple {
    fn pages<F: Form>(&self, physical: &[Physical]) -> Pages<F> {
        Pages::new(self.clusters.clone(), physical.to_vec())
    }

    fn shared_ends(&self, physical: &[Physical]) -> Arc<Pages<Vec<u32>>> {
        let mut all = self.ends.lock().expect("nothing panics under the lock");
        let shared = all.entry(physical[0].id).or_default();
        let pages = shared.upgrade().unwrap_or_else(|| Arc::new(self.pages(physical)));
        *shared = Arc::downgrade(&pages);
        pages
    }
}

impl Tree for NTuple {
    fn entries(&self) -> u64 {
        self.clusters.entries().last().map_or(0, |last| last.end)
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn clusters(&self) -> Vec<Range<u64>> {
        self.clusters.entries().to_vec()
    }

    fn column(&self, index: usize) -> Result<Box<dyn StoredColumn>> {
        let Storage { ends, values } = &self.storage[index];
        Ok(Box::new(Reader {
            column: self.schema.columns[index].clone(),
            clusters: self.clusters.clone(),
            ends: ends.as_ref().map(|physical| self.shared_ends(physical)),
            values: values.as_ref().map(|physical| Arc::new(self.pages(physical))),
        }))
    }
}
