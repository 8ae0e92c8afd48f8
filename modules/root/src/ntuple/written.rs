//! An RNTuple that this crate wrote, read so that it can be written again.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::anchor::Anchor;
use super::clusters::{Clusters, Page, Presence};
use super::descriptor::{Descriptor, Field};
use super::entries::Entries;
use super::format::ANCHOR_CLASS;
use crate::error::{Place, Result, bail, ensure, quoted};
use crate::write::{self, Layout, Pages};
use crate::{File, directory};

/// An RNTuple with the fields that a [`Layout`] can have.
pub struct Written {
    layout: Layout,
    clusters: Arc<Clusters>,
}

impl Written {
    /// `None` if the file's top directory has no RNTuple of this name.
    pub fn open(file: &File, name: &str) -> Result<Option<Self>> {
        let keys = directory::top_keys(file)?;
        let Some(key) = keys.iter().find(|key| key.name == name && key.class == ANCHOR_CLASS)
        else {
            return Ok(None);
        };
        let open = || {
            let anchor = Anchor::parse(file, &file.object(key)?)?;
            let Descriptor { fields, groups, header_checksum, .. } = Descriptor::read(&anchor)?;
            let clusters = Arc::new(Clusters::read(anchor.blobs, groups, header_checksum)?);
            Ok(Some(Self { layout: layout(&fields)?, clusters }))
        };
        open().place(|| format!("RNTuple {} at byte {}", quoted(name), key.seek))
    }

    /// Its fields.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// How many it has.
    pub fn clusters(&self) -> usize {
        self.clusters.entries().len()
    }

    /// Reads some fields an entry at a time, with one page of each in memory.
    pub fn entries(&self, fields: Range<usize>) -> Entries {
        let first_column = self.layout.columns_of(fields.clone()).start;
        Entries::new(self.clusters.clone(), &self.layout.fields()[fields], first_column)
    }

    /// The pages of some fields of a cluster, still compressed. They have passed their checksums.
    pub fn pages(&self, cluster: usize, fields: Range<usize>) -> Result<Pages> {
        let entries = &self.clusters.entries()[cluster];
        let mut copy = Pages::new(entries.end - entries.start);
        // By where a column's first page is: columns may share their pages.
        let mut copied: HashMap<u64, Range<usize>> = HashMap::new();
        for column in self.layout.columns_of(fields) {
            let pages = pages_of(&self.clusters, cluster, column)?;
            let start = pages.first().map_or(0, |page| page.locator.start);
            let own = match copied.get(&start) {
                Some(own) => own.clone(),
                None => copy.add_stored(pages.iter().map(|page| {
                    let stored = self.clusters.blobs.stored_page(page.locator, page.has_checksum);
                    Ok((page.elements, stored.place(|| page.place())?))
                }))?,
            };
            copied.insert(start, own.clone());
            copy.add_column(own);
        }
        Ok(copy)
    }
}

pub(super) fn pages_of(clusters: &Clusters, cluster: usize, column: usize) -> Result<Vec<Page>> {
    let (list, position) = clusters.pages_of(cluster)?;
    let Presence::Pages(pages) = list.presence(position, column) else {
        bail!("cluster {cluster} lacks column {column}")
    };
    Ok(list.pages[pages].to_vec())
}

/// Refuses fields that are not stored as the writer stores them.
fn layout(stored: &[Field]) -> Result<Layout> {
    let top = stored.iter().filter(|field| field.is_top).map(|field| {
        let Some(found) = write::Field::of_type(&field.name, &field.type_name) else {
            bail!("{} is a {}", quoted(&field.name), quoted(&field.type_name))
        };
        Ok(found)
    });
    let layout = Layout::new(top.collect::<Result<_>>()?)?;
    let columns = stored.iter().flat_map(|field| &field.columns);
    let found = columns.map(|column| column.map(|it| (it.id, it.encoding, it.first)));
    let expected = layout.columns().enumerate().map(|(id, encoding)| Some((id, encoding, 0)));
    ensure!(found.eq(expected), "its columns are not stored as beamfence stores them");
    Ok(layout)
}
