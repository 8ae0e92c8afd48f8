//! Appending clusters to an RNTuple, and saying where their pages are.

use super::compress::{SETTING, compress};
use super::envelope::Frames;
use super::{FileWriter, Layout, Pages, streamed};
use crate::error::{Result, ensure};
use crate::ntuple::format::{ANCHOR_CLASS, CHECKSUM_BYTES, envelope};

/// A group of clusters ends when its list of pages is this long, so no more is kept in memory.
const GROUP_LIST_BYTES: usize = if cfg!(test) { 1 << 10 } else { 4 << 20 };
/// Pages are small, so this many are far below the limit of a record.
const PAGES_IN_A_BLOB: usize = 512;
/// A reader takes a larger blob to be in pieces. None is.
const MAX_KEY_SIZE: u64 = 1 << 30;
const NO_FEATURES: u64 = 0;

/// An RNTuple that is being written, from [`FileWriter::ntuple`].
pub struct NtupleWriter {
    file: FileWriter,
    name: String,
    header: Link,
    header_checksum: u64,
    /// Those of the whole clusters.
    entries: u64,
    /// How many each column has so far.
    elements: Vec<u64>,
    /// The cluster that has begun: how many columns it has yet, and where their pages are.
    columns: usize,
    cluster: Frames,
    /// The group that has begun: each cluster's first entry and entries, and where its pages are.
    clusters: Vec<(u64, u64)>,
    locations: Frames,
    groups: Vec<Group>,
}

/// Where an envelope is, and its bytes there and plain.
#[derive(Clone, Copy)]
struct Link {
    start: u64,
    stored: u64,
    plain: u64,
}

struct Group {
    first_entry: u64,
    entries: u64,
    clusters: usize,
    page_list: Link,
}

impl Link {
    fn write(file: &mut FileWriter, envelope: &[u8]) -> Result<Self> {
        let stored = compress(envelope)?;
        let start = file.blob(&[&stored])?;
        Ok(Self { start, stored: stored.len() as u64, plain: envelope.len() as u64 })
    }
}

impl NtupleWriter {
    pub(super) fn new(mut file: FileWriter, name: &str, layout: &Layout) -> Result<Self> {
        let (header, header_checksum) = Frames::envelope(envelope::HEADER, |it| {
            let (description, writer) = ("", concat!("beamfence ", env!("CARGO_PKG_VERSION")));
            it.u64(NO_FEATURES).string(name).string(description).string(writer);
            // It has no aliases of columns, and no extra information on types.
            layout.describe(it).empty_list().empty_list()
        });
        Ok(Self {
            header: Link::write(&mut file, &header)?,
            file,
            name: name.to_owned(),
            header_checksum,
            entries: 0,
            elements: vec![0; layout.columns().count()],
            columns: 0,
            cluster: Frames::default(),
            clusters: Vec::new(),
            locations: Frames::default(),
            groups: Vec::new(),
        })
    }

    /// Adds the next fields of a cluster, which ends with the last field.
    pub fn append(&mut self, Pages { entries, pages, columns }: Pages) -> Result<()> {
        if entries == 0 {
            return Ok(());
        }
        let after = self.columns + columns.len();
        ensure!(after <= self.elements.len(), "a cluster has more fields than its RNTuple");
        let mut starts = Vec::with_capacity(pages.len());
        for pages in pages.chunks(PAGES_IN_A_BLOB) {
            let parts = pages.iter().flat_map(|page| [&page.stored[..], &page.checksum]);
            let mut start = self.file.blob(&Vec::from_iter(parts))?;
            for page in pages {
                starts.push(start);
                start += (page.stored.len() + CHECKSUM_BYTES) as u64;
            }
        }
        for (own, elements) in columns.into_iter().zip(&mut self.elements[self.columns..]) {
            self.cluster.list(own.len(), |list| {
                let first_element = *elements;
                for (page, &start) in pages[own.clone()].iter().zip(&starts[own]) {
                    // The sign says that a checksum follows the page.
                    list.u32(page.elements.wrapping_neg()).u32(page.stored.len() as u32).u64(start);
                    *elements += u64::from(page.elements);
                }
                list.u64(first_element).u32(SETTING)
            });
        }
        self.columns = after;
        if after == self.elements.len() { self.end_cluster(entries) } else { Ok(()) }
    }

    fn end_cluster(&mut self, entries: u64) -> Result<()> {
        let (columns, cluster) = (self.columns, std::mem::take(&mut self.cluster));
        self.locations.list(columns, |it| it.bytes(&cluster.0));
        self.clusters.push((self.entries, entries));
        (self.entries, self.columns) = (self.entries + entries, 0);
        if self.locations.0.len() >= GROUP_LIST_BYTES { self.end_group() } else { Ok(()) }
    }

    fn end_group(&mut self) -> Result<()> {
        let (clusters, locations) =
            (std::mem::take(&mut self.clusters), std::mem::take(&mut self.locations));
        let Some(&(first_entry, _)) = clusters.first() else { return Ok(()) };
        let (page_list, _) = Frames::envelope(envelope::PAGE_LIST, |it| {
            it.u64(self.header_checksum);
            it.records(&clusters, |record, &(first, entries)| record.u64(first).u64(entries));
            it.list(clusters.len(), |it| it.bytes(&locations.0))
        });
        let (entries, clusters) = (self.entries - first_entry, clusters.len());
        let page_list = Link::write(&mut self.file, &page_list)?;
        self.groups.push(Group { first_entry, entries, clusters, page_list });
        Ok(())
    }

    /// Gives the file back, with this RNTuple in its directory.
    pub fn finish(mut self) -> Result<FileWriter> {
        ensure!(self.columns == 0, "the last cluster lacks some fields");
        self.end_group()?;
        let (footer, _) = Frames::envelope(envelope::FOOTER, |it| {
            it.u64(NO_FEATURES).u64(self.header_checksum);
            // Nothing was added to the header's four lists.
            it.record(|it| it.empty_list().empty_list().empty_list().empty_list());
            it.records(&self.groups, |record, group| {
                let Link { start, stored, plain } = group.page_list;
                record.u64(group.first_entry).u64(group.entries).u32(group.clusters as u32);
                record.u64(plain).u32(stored as u32).u64(start)
            })
        });
        let (header, footer) = (self.header, Link::write(&mut self.file, &footer)?);
        let anchor = streamed::anchor([
            header.start,
            header.stored,
            header.plain,
            footer.start,
            footer.stored,
            footer.plain,
            MAX_KEY_SIZE,
        ]);
        self.file.object(ANCHOR_CLASS, &self.name, &anchor)?;
        Ok(self.file)
    }
}
