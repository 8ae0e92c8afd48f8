//! Reading whole entries in order, for a writer that interleaves those of several files.

use std::sync::Arc;

use super::clusters::{Clusters, Page};
use super::decode::{self, Encoded};
use super::format::{ColumnType, Element};
use super::written::pages_of;
use crate::Kind;
use crate::error::{Place, Result, bail, ensure, quoted};
use crate::write::{Entry, Field};

/// The entries of some fields, from [`Written::entries`](super::Written::entries).
pub struct Entries {
    clusters: Arc<Clusters>,
    /// With the columns of each: an index for each level of lists, and then the numbers.
    fields: Vec<(String, Vec<Column>)>,
    first_column: usize,
    /// The clusters that have been begun, and the unread entries of the last of them.
    begun: usize,
    left: u64,
    /// Space to work in.
    cell: Vec<u8>,
}

struct Column {
    encoding: ColumnType,
    kind: Kind,
    /// Those of the cluster that have yet to be decoded.
    pages: std::vec::IntoIter<Page>,
    /// The decoded page as little-endian numbers, and how many of its bytes have been taken.
    bytes: Vec<u8>,
    taken: usize,
    /// Of an index: where the last list that was taken ends.
    end: u32,
}

impl Entries {
    pub(super) fn new(clusters: Arc<Clusters>, fields: &[Field], first_column: usize) -> Self {
        let columns = |field: &Field| {
            let column = |encoding: ColumnType| {
                let kind = if encoding.element == Element::Index { Kind::U32 } else { field.kind };
                let (pages, bytes) = Default::default();
                Column { encoding, kind, pages, bytes, taken: 0, end: 0 }
            };
            (field.name.clone(), field.columns().map(column).collect())
        };
        let fields = fields.iter().map(columns).collect();
        Self { clusters, fields, first_column, begun: 0, left: 0, cell: Vec::new() }
    }

    /// `None` after the last.
    pub fn next_entry(&mut self) -> Result<Option<Entry>> {
        if self.left == 0 {
            let Some(entries) = self.clusters.entries().get(self.begun) else { return Ok(None) };
            let columns = self.fields.iter_mut().flat_map(|(_, columns)| columns);
            for (column, id) in columns.zip(self.first_column..) {
                column.pages = pages_of(&self.clusters, self.begun, id)?.into_iter();
                (column.taken, column.end) = (column.bytes.len(), 0);
            }
            (self.begun, self.left) = (self.begun + 1, entries.end - entries.start);
        }
        self.left -= 1;
        let mut entry = Entry::with_capacity(self.fields.len(), 8 * self.fields.len());
        for (name, columns) in &mut self.fields {
            let copied = copy_field(&self.clusters, columns, &mut self.cell, &mut entry);
            copied.place(|| format!("field {}", quoted(name)))?;
        }
        Ok(Some(entry))
    }
}

/// Pushes one entry's values of a field.
fn copy_field(
    clusters: &Clusters,
    columns: &mut [Column],
    cell: &mut Vec<u8>,
    entry: &mut Entry,
) -> Result<()> {
    let mut count = 1;
    for (level, column) in columns.iter_mut().enumerate() {
        column.take(clusters, count, cell)?;
        if column.encoding.element == Element::Index {
            count = column.count_from_last_end(cell)?;
            // The length of the outermost list follows from what is in it.
            if level == 0 {
                continue;
            }
        }
        entry.push(cell);
    }
    Ok(())
}

impl Column {
    /// Puts its next `count` numbers in `out`.
    fn take(&mut self, clusters: &Clusters, count: u32, out: &mut Vec<u8>) -> Result<()> {
        let wanted = count as usize * self.kind.size();
        out.clear();
        while out.len() < wanted {
            if self.taken == self.bytes.len() {
                let Some(page) = self.pages.next() else { bail!("its pages hold too few numbers") };
                (self.bytes, self.taken) = (self.decode(clusters, page).place(|| page.place())?, 0);
            }
            let more = (wanted - out.len()).min(self.bytes.len() - self.taken);
            out.extend_from_slice(&self.bytes[self.taken..][..more]);
            self.taken += more;
        }
        Ok(())
    }

    fn decode(&self, clusters: &Clusters, page: Page) -> Result<Vec<u8>> {
        let (encoding, elements) = (self.encoding, page.elements as usize);
        let length = encoding.page_bytes(page.elements);
        let bytes = clusters.blobs.page(page.locator, page.has_checksum, length)?;
        let page = Encoded { bytes, elements, encoding, range: [0.0; 2] };
        let values = match encoding.element {
            Element::Index => decode::ends(&page)?.into(),
            _ => decode::values(self.kind, 0, &[(Box::new(page), 0..elements)])?,
        };
        Ok(values.bytes().to_vec())
    }

    /// Makes the next `ends` of an index count from where the first of their lists starts. Returns
    /// how many items those lists have.
    fn count_from_last_end(&mut self, ends: &mut [u8]) -> Result<u32> {
        let start = self.end;
        for bytes in ends.as_chunks_mut().0 {
            let end = u32::from_le_bytes(*bytes);
            ensure!(end >= self.end, "one of its lists ends before it starts");
            (*bytes, self.end) = ((end - start).to_le_bytes(), end);
        }
        Ok(self.end - start)
    }
}
