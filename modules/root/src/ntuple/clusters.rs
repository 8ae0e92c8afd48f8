//! The clusters' entries, and where their pages are. Only some groups' page lists are kept.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::anchor::Blobs;
use super::descriptor::Group;
use super::format::envelope;
use super::frame::{self, Locator};
use crate::cursor::Cursor;
use crate::error::{Place, Result, ensure};

/// Page lists are kept up to this many bytes, and the latest two whatever their size.
const KEPT_BYTES: u64 = 4 << 20;
/// A cluster without pages has nothing to show for its entries, so it may claim only this many.
const MAX_ENTRIES_WITHOUT_PAGES: u64 = 1 << 28;

pub(super) struct Clusters {
    pub blobs: Blobs,
    groups: Vec<Group>,
    header_checksum: u64,
    /// Those of each cluster.
    entries: Vec<Range<u64>>,
    /// With their groups, the latest last.
    kept: Mutex<VecDeque<(usize, Arc<PageList>)>>,
}

/// The pages of one group.
#[derive(Default)]
pub(super) struct PageList {
    /// Each cluster's entries, and its part of `columns`.
    clusters: Vec<(Range<u64>, Range<usize>)>,
    /// Each column's part of `pages`, or `None` where another representation has the data.
    columns: Vec<Option<Range<u32>>>,
    pub pages: Vec<Page>,
}

#[derive(Clone, Copy)]
pub(super) struct Page {
    /// How many of the column's stored elements in this cluster come before it.
    pub first: u64,
    pub elements: u32,
    pub has_checksum: bool,
    pub locator: Locator,
}

impl Page {
    pub fn place(&self) -> String {
        format!("the page at byte {}", self.locator.start)
    }

    pub fn end(&self) -> u64 {
        self.first + u64::from(self.elements)
    }
}

/// What a cluster has of a physical column.
pub(super) enum Presence {
    /// This part of [`PageList::pages`].
    Pages(Range<usize>),
    Suppressed,
    /// The column was added after the cluster was written.
    Absent,
}

impl Clusters {
    /// Reads every page list once, since only they tell where the clusters begin.
    pub fn read(blobs: Blobs, groups: Vec<Group>, header_checksum: u64) -> Result<Self> {
        let mut this =
            Self { blobs, groups, header_checksum, entries: Vec::new(), kept: Mutex::default() };
        for group in 0..this.groups.len() {
            let list = this.page_list(group)?;
            this.entries.try_reserve(list.clusters.len())?;
            this.entries.extend(list.clusters.iter().map(|(entries, _)| entries.clone()));
        }
        Ok(this)
    }

    pub fn entries(&self) -> &[Range<u64>] {
        &self.entries
    }

    /// The page list that has this cluster, and the cluster's position in it.
    pub fn pages_of(&self, cluster: usize) -> Result<(Arc<PageList>, usize)> {
        let start = self.entries[cluster].start;
        let list = self.page_list(self.groups.partition_point(|it| it.entries.end <= start))?;
        let position = list.clusters.binary_search_by_key(&start, |(entries, _)| entries.start);
        let position = position.ok().filter(|&at| list.clusters[at].0 == self.entries[cluster]);
        ensure!(position.is_some(), "the file has changed since it was opened");
        Ok((list, position.unwrap_or_default()))
    }

    fn page_list(&self, index: usize) -> Result<Arc<PageList>> {
        let mut kept = self.kept.lock().expect("nothing panics under the lock");
        if let Some((_, list)) = kept.iter().rfind(|(group, _)| *group == index) {
            return Ok(list.clone());
        }
        let group = &self.groups[index];
        let parse = |cursor: &mut Cursor, _| {
            ensure!(
                cursor.little::<u64>()? == self.header_checksum,
                "it belongs to another header"
            );
            PageList::parse(cursor, group).map(Arc::new)
        };
        let list = (self.blobs.envelope(group.page_list, envelope::PAGE_LIST, parse))
            .place(|| format!("the page list at byte {}", group.page_list.locator.start))?;
        kept.push_back((index, list.clone()));
        // Counting a small list as 16 KiB keeps the search above short.
        let bytes = |(group, _): &(usize, _)| self.groups[*group].page_list.length.max(16 << 10);
        while kept.len() > 2 && kept.iter().map(bytes).sum::<u64>() > KEPT_BYTES {
            kept.pop_front();
        }
        Ok(list)
    }
}

impl PageList {
    pub fn presence(&self, cluster: usize, column: usize) -> Presence {
        match self.columns[self.clusters[cluster].1.clone()].get(column) {
            Some(Some(pages)) => Presence::Pages(pages.start as usize..pages.end as usize),
            Some(None) => Presence::Suppressed,
            None => Presence::Absent,
        }
    }

    fn parse(cursor: &mut Cursor, group: &Group) -> Result<Self> {
        let (count, mut summaries) = frame::list(cursor)?;
        let (located, mut locations) = frame::list(cursor)?;
        ensure!(
            count == group.clusters && located == count,
            "it has {count} clusters and the pages of {located}, where the footer says {}",
            group.clusters
        );
        let (mut list, mut end) = (Self::default(), group.entries.start);
        for cluster in 0..count {
            let added = list.add_cluster(&mut summaries, &mut locations, end);
            end = added.place(|| format!("cluster {cluster}"))?;
            ensure!(
                end <= group.entries.end,
                "its clusters go on past entry {}",
                group.entries.end
            );
        }
        ensure!(end == group.entries.end, "its clusters end before entry {}", group.entries.end);
        Ok(list)
    }

    /// Returns the entry at which the cluster ends.
    fn add_cluster(
        &mut self,
        summaries: &mut Cursor,
        locations: &mut Cursor,
        expected: u64,
    ) -> Result<u64> {
        const SHARDED: u64 = 1 << 56;
        let mut summary = frame::record(summaries)?;
        let (start, count_and_flags): (u64, u64) = (summary.little()?, summary.little()?);
        ensure!(start == expected, "it starts at entry {start}, and not at {expected}");
        ensure!(count_and_flags & SHARDED == 0, "it is sharded, which is not supported");
        let entries = count_and_flags % SHARDED;

        let (first_column, first_page) = (self.columns.len(), self.pages.len());
        let (columns, mut columns_pages) = frame::list(locations)?;
        for column in 0..columns {
            self.add_column(&mut columns_pages).place(|| format!("column {column}"))?;
        }
        let longest = self.pages[first_page..].iter().map(Page::end).max();
        ensure!(
            entries <= longest.unwrap_or_default().max(MAX_ENTRIES_WITHOUT_PAGES),
            "it claims {entries} entries, which its pages do not hold"
        );
        if entries > 0 {
            self.clusters.try_reserve(1)?;
            self.clusters.push((start..start + entries, first_column..self.columns.len()));
        }
        Ok(start + entries)
    }

    fn add_column(&mut self, cursor: &mut Cursor) -> Result<()> {
        let (count, mut items) = frame::list(cursor)?;
        let (first_page, mut first) = (self.pages.len() as u32, 0);
        for _ in 0..count {
            let signed: i32 = items.little()?;
            let (elements, has_checksum) = (signed.unsigned_abs(), signed < 0);
            let page = Page { first, elements, has_checksum, locator: frame::locator(&mut items)? };
            if elements > 0 {
                self.pages.try_reserve(1)?;
                self.pages.push(page);
            }
            first = page.end();
        }
        let is_suppressed = items.little::<i64>()? < 0;
        self.columns.try_reserve(1)?;
        self.columns.push((!is_suppressed).then_some(first_page..self.pages.len() as u32));
        Ok(())
    }
}
