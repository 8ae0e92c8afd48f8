//! The pages of a physical column, each decompressed once for all the units that overlap it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use super::clusters::{Clusters, Page, PageList, Presence};
use super::decode::{self, Encoded};
use super::descriptor::Physical;
use crate::error::{Place, Result, bail, ensure};

/// The most pages that wait for a unit which may never be asked for.
const MAX_WAITING: usize = 16;
/// The most bytes of the pages that one unit overlaps.
const MAX_BYTES: u64 = 2 << 30;

/// The form in which a page is shared.
pub(super) trait Form: Sized {
    fn of(page: Encoded) -> Result<Self>;
}

/// Values are decoded straight into each unit.
impl Form for Encoded {
    fn of(page: Encoded) -> Result<Self> {
        Ok(page)
    }
}

/// An index can only be decoded from its page's start.
impl Form for Vec<u32> {
    fn of(page: Encoded) -> Result<Self> {
        decode::ends(&page)
    }
}

/// Each column that reads the pages holds one `Arc` of this.
pub(super) struct Pages<F> {
    clusters: Arc<Clusters>,
    representations: Vec<Physical>,
    waiting: Mutex<VecDeque<Waiting<F>>>,
}

/// A page of which some column has yet to read some elements.
struct Waiting<F> {
    /// Its cluster, and its first element there.
    key: (usize, u64),
    unread: u64,
    page: Slot<F>,
}

/// The first thread that needs a page fills it.
type Slot<F> = Arc<OnceLock<Result<Arc<F>>>>;

/// A column's elements in one cluster.
pub(super) struct Stretch {
    cluster: usize,
    physical: Physical,
    list: Arc<PageList>,
    pages: Range<usize>,
    /// The elements before those in the pages, from when the field did not exist yet.
    pub zeros: u64,
}

impl Stretch {
    pub fn pages(&self) -> &[Page] {
        &self.list.pages[self.pages.clone()]
    }

    pub fn elements(&self) -> u64 {
        self.zeros + self.pages().last().map_or(0, Page::end)
    }
}

/// A range of a [`Stretch`]: so many zeros, and then parts of pages.
pub(super) struct Parts<F> {
    pub zeros: usize,
    pub pages: Vec<(Arc<F>, Range<usize>)>,
}

impl<F: Form> Pages<F> {
    pub fn new(clusters: Arc<Clusters>, representations: Vec<Physical>) -> Self {
        Self { clusters, representations, waiting: Mutex::default() }
    }

    /// `per_entry` is the number of elements that each entry has, unless the column is in a list.
    pub fn stretch(&self, cluster: usize, per_entry: Option<u64>) -> Result<Stretch> {
        let (list, position) = self.clusters.pages_of(cluster)?;
        let (mut written, mut not_yet_added) = (None, None);
        for &physical in &self.representations {
            match list.presence(position, physical.id) {
                Presence::Pages(pages) if written.is_none() => written = Some((physical, pages)),
                Presence::Pages(_) => bail!("it is stored in two representations at once"),
                Presence::Absent if physical.first >= 0 => {
                    _ = not_yet_added.get_or_insert((physical, 0..0))
                }
                Presence::Absent | Presence::Suppressed => {}
            }
        }
        let Some((physical, pages)) = written.or(not_yet_added) else {
            bail!("all of its representations are suppressed")
        };
        let mut stretch = Stretch { cluster, physical, list, pages, zeros: 0 };
        if let Some(per_entry) = per_entry {
            let entries = &self.clusters.entries()[cluster];
            let [start, end] = [entries.start, entries.end].map(|it| it.saturating_mul(per_entry));
            let (needed, stored) = (end - start, stretch.elements());
            let before_first = physical.first.unsigned_abs().saturating_sub(start);
            ensure!(
                end < u64::MAX && stored <= needed && needed - stored <= before_first,
                "its pages hold {stored} elements, and not {needed}"
            );
            stretch.zeros = needed - stored;
        }
        Ok(stretch)
    }

    /// Reads `elements`, which must lie in the stretch. The first `lead` of them are another
    /// unit's, so they do not count as read.
    pub fn read(
        self: &Arc<Self>,
        stretch: &Stretch,
        elements: Range<u64>,
        lead: u64,
    ) -> Result<Parts<F>> {
        let [start, own_start, end] = [elements.start, elements.start + lead, elements.end]
            .map(|element| element.saturating_sub(stretch.zeros));
        let zeros = ((elements.end - elements.start) - (end - start)) as usize;
        if start == end {
            return Ok(Parts { zeros, pages: Vec::new() });
        }
        let pages = stretch.pages();
        let pages = &pages[..pages.partition_point(|page| page.first < end)];
        let pages = &pages[pages.partition_point(|page| page.end() <= start)..];
        let encoding = stretch.physical.encoding;
        let bytes: u64 = pages.iter().map(|page| encoding.page_bytes(page.elements)).sum();
        ensure!(bytes <= MAX_BYTES, "its pages claim {bytes} bytes, which is over the limit");

        let slots = self.claim(stretch.cluster, pages, own_start..end);
        // The unit before this one may be at work on the first page, so that is waited for last.
        let mut parts = Vec::new();
        for (page, slot) in pages.iter().zip(slots).rev() {
            let loaded = slot.get_or_init(|| self.load(page, stretch.physical)).clone();
            let loaded = loaded.place(|| page.place())?;
            let within =
                |element: u64| (element.clamp(page.first, page.end()) - page.first) as usize;
            parts.push((loaded, within(start)..within(end)));
        }
        parts.reverse();
        Ok(Parts { zeros, pages: parts })
    }

    /// The place of each page, which is shared with the other units that need it.
    fn claim(self: &Arc<Self>, cluster: usize, pages: &[Page], read: Range<u64>) -> Vec<Slot<F>> {
        let readers = Arc::strong_count(self) as u64;
        let mut waiting = self.waiting.lock().expect("nothing panics under the lock");
        let mut slots = Vec::new();
        for page in pages {
            let key = (cluster, page.first);
            let known =
                waiting.iter().position(|it| it.key == key).and_then(|at| waiting.remove(at));
            let unread = readers * u64::from(page.elements);
            let mut entry = known.unwrap_or_else(|| Waiting { key, unread, page: Arc::default() });
            let count = read.end.min(page.end()).saturating_sub(read.start.max(page.first));
            entry.unread = entry.unread.saturating_sub(count);
            slots.push(entry.page.clone());
            // The page before stayed until now, since a list starts where the last one there ends.
            waiting.retain(|it| it.unread > 0);
            if waiting.len() == MAX_WAITING {
                waiting.pop_front();
            }
            waiting.push_back(entry);
        }
        slots
    }

    fn load(&self, page: &Page, Physical { encoding, range, .. }: Physical) -> Result<Arc<F>> {
        let length = encoding.page_bytes(page.elements);
        let bytes = self.clusters.blobs.page(page.locator, page.has_checksum, length)?;
        let (elements, range) = (page.elements as usize, range.unwrap_or_default());
        F::of(Encoded { bytes, elements, encoding, range }).map(Arc::new)
    }
}
