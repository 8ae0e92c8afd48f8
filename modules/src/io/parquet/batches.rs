//! The rows of a job's files, decoded ahead of the source.
//!
//! Small row groups are decoded side by side, each as a whole. A large one would take too much memory
//! for that, so its pages are decompressed side by side, and one thread at a time makes batches of them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use beamfence::ahead::{Ahead, has_helpers};
use beamfence::{Context, Result, ensure};

use super::file::ParquetFile;
use super::leaves::{self, Leaf};
use super::reader::{Batch, GroupReader};
use crate::io::columnar::{Listing, Needs};

/// In bytes once decoded: the largest row group that is small, and the most of them that is ahead.
const SMALL_GROUP: usize = 16 << 20;
const GROUPS_AHEAD: usize = 96 << 20;
/// Of a large row group: the pages of all columns, and the batches.
const PAGES_AHEAD: usize = 32 << 20;
const BATCHES_AHEAD: usize = 16 << 20;

/// Where the job's columns are among those that are read of one file.
pub(super) struct Layout {
    pub path: PathBuf,
    /// Those that are read, with their names.
    pub columns: Arc<[(String, Leaf)]>,
    pub needs: Arc<Needs>,
    /// For each of the needed tables.
    pub tables: Vec<Vec<usize>>,
    /// The run, the block and the event number.
    pub ids: [Option<usize>; 3],
}

/// What a file's footer has said at load.
pub(super) struct Header {
    pub listing: Arc<Listing>,
    /// By row group.
    pub rows: Box<[u64]>,
}

/// A row group, by the place of its file among the job's, and its own in that file.
#[derive(Clone, Copy)]
pub(super) struct GroupAt {
    pub file: usize,
    pub group: usize,
}

/// Those of one row group. Nothing that comes after an error is of use.
pub(super) type Batches = Box<dyn Iterator<Item = Result<(Arc<Layout>, Batch)>> + Send>;
pub(super) type Groups = Box<dyn Iterator<Item = Result<Batches>> + Send>;

/// It has one item for each of `wanted`, whatever goes wrong with the others.
pub(super) fn groups(
    files: Arc<[(PathBuf, Header)]>,
    wanted: Vec<GroupAt>,
    needs: Arc<Needs>,
) -> Groups {
    let mut last: Option<(usize, Result<OpenFile>)> = None;
    let found = wanted.into_iter().map(move |at| {
        let (path, header) = &files[at.file];
        last.take_if(|(file, _)| *file != at.file);
        let opened = || (at.file, open(path, header, &needs).context(|| path.display()));
        match &last.get_or_insert_with(opened).1 {
            Ok(file) => file.group(at.group),
            Err(error) => (Err(error.clone()), GROUPS_AHEAD),
        }
    });
    let begun = Ahead::new(GROUPS_AHEAD, found, |group| group.map(Group::begin));
    Box::new(begun.map(|group| group.map(Group::finish)))
}

struct OpenFile {
    file: Arc<ParquetFile>,
    layout: Arc<Layout>,
    /// By row group.
    first_rows: Vec<u64>,
}

fn open(path: &Path, header: &Header, needs: &Arc<Needs>) -> Result<OpenFile> {
    let file = ParquetFile::open(path)?;
    ensure!(file.rows_by_group()? == header.rows, "it has changed since the job began");
    let (listing, leaves) = leaves::list(&file)?;
    // A column that is in several tables is read once.
    let (mut read, mut positions) = (Vec::new(), HashMap::new());
    let mut position = |index: usize| {
        *positions.entry(index).or_insert_with(|| {
            read.push((listing.columns[index].name.clone(), leaves[index]));
            read.len() - 1
        })
    };
    let tables = needs.locate(&listing)?.into_iter();
    let tables = tables.map(|table| table.into_iter().map(&mut position).collect()).collect();
    let ids = listing.ids().map(|index| index.map(&mut position));
    let (path, columns, needs) = (path.to_owned(), read.into(), needs.clone());
    let layout = Arc::new(Layout { path, columns, needs, tables, ids });
    let pass =
        |next: &mut u64, rows: &u64| Some(std::mem::replace(next, next.saturating_add(*rows)));
    let first_rows = header.rows.iter().scan(0, pass).collect();
    Ok(OpenFile { file: Arc::new(file), layout, first_rows })
}

impl OpenFile {
    /// With the bytes that it may take while it is ahead.
    fn group(&self, index: usize) -> (Result<Group>, usize) {
        let Self { file, layout, first_rows } = self;
        let stated = &file.stated_groups()[index];
        let bytes = layout.columns.iter().map(|(_, leaf)| Batch::bytes_for(stated, *leaf));
        let bytes = bytes.fold(0, usize::saturating_add);
        let is_small = bytes <= SMALL_GROUP;
        let pages_ahead = if is_small || !has_helpers() { 0 } else { PAGES_AHEAD };
        let columns = layout.columns.clone();
        let reader = GroupReader::new(file.clone(), columns, index, first_rows[index], pages_ahead);
        // Without helpers, a batch is best used while it is in the cache.
        let allowance = if is_small && has_helpers() { bytes } else { 0 };
        let (layout, decoded, reader) = (layout.clone(), Vec::new(), Some(reader));
        let group = Group { layout, allowance, decoded, reader };
        (Ok(group), if is_small { bytes } else { GROUPS_AHEAD })
    }
}

struct Group {
    layout: Arc<Layout>,
    /// The bytes to decode before the source gets there. This applies even if the footer understates the size.
    allowance: usize,
    decoded: Vec<Result<Batch>>,
    /// `None` once it has ended.
    reader: Option<GroupReader>,
}

impl Group {
    /// Decodes the first batch at least.
    fn begin(mut self) -> Self {
        let mut bytes = 0;
        while let Some(reader) = self.reader.as_mut().filter(|_| bytes <= self.allowance) {
            match reader.next() {
                Some(batch) => {
                    bytes += batch.as_ref().map_or(0, Batch::bytes);
                    self.decoded.push(batch);
                }
                None => self.reader = None,
            }
        }
        self
    }

    fn finish(self) -> Batches {
        let Self { layout, decoded, reader, .. } = self;
        let rest = reader.map(|reader| {
            let sized = reader.map(|batch| {
                let bytes = batch.as_ref().map_or(0, Batch::bytes);
                (batch, bytes)
            });
            Ahead::new(BATCHES_AHEAD, sized, |batch| batch)
        });
        let all = decoded.into_iter().chain(rest.into_iter().flatten());
        Box::new(
            all.map(move |batch| Ok((layout.clone(), batch.context(|| layout.path.display())?))),
        )
    }
}
