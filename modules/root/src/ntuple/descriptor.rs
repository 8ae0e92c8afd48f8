//! What the header and the footer say: the tree of fields, and the groups of clusters.

use std::ops::Range;

use super::anchor::Anchor;
use super::format::{ColumnType, column_flag, envelope, field_flag};
use super::frame::{self, Link, each_record};
use crate::cursor::Cursor;
use crate::error::{Place, Result, bail, ensure};

/// Of fields, and of columns. The largest real files have some ten thousand.
const MAX_ITEMS: usize = 1 << 18;

#[derive(Default)]
pub(super) struct Descriptor {
    /// A parent comes before its children, so they cannot form a circle.
    pub fields: Vec<Field>,
    columns: Vec<Option<Physical>>,
    pub groups: Vec<Group>,
    /// The other envelopes repeat it, to show that they belong to this header.
    pub header_checksum: u64,
}

pub(super) struct Field {
    pub name: String,
    /// Empty for an untyped record or collection.
    pub type_name: String,
    pub role: u16,
    /// That of a fixed array or a bitset.
    pub length: Option<u64>,
    pub is_top: bool,
    pub children: Vec<usize>,
    /// Its own, or those of the field that it is a projection of. `None` is of an unknown type.
    pub columns: Vec<Option<Physical>>,
}

/// A column that has pages. A field may have several representations, one of which each cluster uses.
#[derive(Clone, Copy)]
pub(super) struct Physical {
    /// Its position in each cluster's list of columns.
    pub id: usize,
    pub representation: u16,
    pub encoding: ColumnType,
    /// Those before this element are zeros. If it is negative, another representation has them.
    pub first: i64,
    pub range: Option<[f64; 2]>,
}

/// Clusters that share a page list.
pub(super) struct Group {
    pub entries: Range<u64>,
    pub clusters: usize,
    pub page_list: Link,
}

impl Descriptor {
    pub fn read(Anchor { header, footer, blobs }: &Anchor) -> Result<Self> {
        let mut this = Self::default();
        (blobs
            .envelope(*header, envelope::HEADER, |cursor, checksum| this.header(cursor, checksum)))
        .place(|| format!("its header at byte {}", header.locator.start))?;
        (blobs.envelope(*footer, envelope::FOOTER, |cursor, _| this.footer(cursor)))
            .place(|| format!("its footer at byte {}", footer.locator.start))?;
        Ok(this)
    }

    fn header(&mut self, cursor: &mut Cursor, checksum: u64) -> Result<()> {
        self.header_checksum = checksum;
        frame::refuse_features(cursor)?;
        for _name_description_and_writer in 0..3 {
            frame::string(cursor)?;
        }
        self.extend_schema(cursor)
    }

    fn footer(&mut self, cursor: &mut Cursor) -> Result<()> {
        frame::refuse_features(cursor)?;
        ensure!(cursor.little::<u64>()? == self.header_checksum, "it belongs to another header");
        let mut extension = frame::record(cursor)?;
        if !extension.rest().is_empty() {
            self.extend_schema(&mut extension)?;
        }
        each_record(cursor, "cluster group", |record| self.add_group(record))
    }

    fn extend_schema(&mut self, cursor: &mut Cursor) -> Result<()> {
        each_record(cursor, "field", |record| self.add_field(record))?;
        each_record(cursor, "column", |record| self.add_column(record))?;
        let mut aliases = 0;
        each_record(cursor, "alias column", |record| {
            aliases += 1;
            ensure!(aliases <= MAX_ITEMS, "there are more than {MAX_ITEMS}");
            let id = record.little::<u32>()? as usize;
            let Some(&column) = self.columns.get(id) else { bail!("there is no column {id}") };
            self.attach(column, record.little()?)
        })
    }

    fn add_field(&mut self, record: &mut Cursor) -> Result<()> {
        let id = self.fields.len();
        ensure!(id < MAX_ITEMS, "there are more than {MAX_ITEMS}");
        let _field_and_type_versions = record.take(8)?;
        let parent = record.little::<u32>()? as usize;
        let (role, flags): (u16, u16) = (record.little()?, record.little()?);
        let (name, type_name) = (frame::string(record)?, frame::string(record)?);
        let _alias_and_description = (frame::string(record)?, frame::string(record)?);
        let length = (flags & field_flag::REPEATED != 0).then(|| record.little()).transpose()?;
        ensure!(parent <= id, "its parent, field {parent}, does not come before it");
        let is_top = parent == id;
        if !is_top {
            self.fields[parent].children.push(id);
        }
        let (children, columns) = (Vec::new(), Vec::new());
        self.fields.push(Field { name, type_name, role, length, is_top, children, columns });
        Ok(())
    }

    fn add_column(&mut self, record: &mut Cursor) -> Result<()> {
        let id = self.columns.len();
        ensure!(id < MAX_ITEMS, "there are more than {MAX_ITEMS}");
        let encoding = ColumnType::from_code(record.little()?, record.little()?);
        let field = record.little()?;
        let (flags, representation): (u16, u16) = (record.little()?, record.little()?);
        let first = if flags & column_flag::DEFERRED != 0 { record.little()? } else { 0 };
        let has_range = flags & column_flag::RANGE != 0;
        let range = if has_range { Some([record.little()?, record.little()?]) } else { None };
        let column =
            encoding.map(|encoding| Physical { id, representation, encoding, first, range });
        self.columns.push(column);
        self.attach(column, field)
    }

    fn attach(&mut self, column: Option<Physical>, field: u32) -> Result<()> {
        let Some(owner) = self.fields.get_mut(field as usize) else {
            bail!("there is no field {field}")
        };
        owner.columns.push(column);
        Ok(())
    }

    fn add_group(&mut self, record: &mut Cursor) -> Result<()> {
        let (start, count): (u64, u64) = (record.little()?, record.little()?);
        let expected = self.groups.last().map_or(0, |last| last.entries.end);
        ensure!(start == expected, "it starts at entry {start}, and not at {expected}");
        let end = start.checked_add(count).filter(|&end| end < 1 << 56);
        let Some(end) = end else { bail!("it claims {count} entries") };
        let clusters = record.little::<u32>()? as usize;
        let page_list = Link { length: record.little()?, locator: frame::locator(record)? };
        if count > 0 {
            self.groups.push(Group { entries: start..end, clusters, page_list });
        }
        Ok(())
    }
}
