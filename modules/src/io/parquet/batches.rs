//! The rows of a job's files, decoded ahead of the source.
//!
//! Small row groups are decoded side by side, each as a whole. A large one would take too much memory
//! for that, so its pages are decompressed side by side, and one thread at a time makes batches of them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use beamfence::ahead::{Ahead, has_helpers};
use beamfence::{Context, Result};

use super::file::ParquetFile;
use super::leaves::{self, Leaf};
use super::reader::{Batch, GroupReader};
use crate::io::Files;
use crate::io::columnar::Needs;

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

/// Nothing that comes after an error is of use.
pub(super) type Batches = Box<dyn Iterator<Item = Result<(Arc<Layout>, Batch)>> + Send>;

pub(super) fn batches(files: Files, needs: Arc<Needs>) -> Batches {
    let groups = files.flat_map(move |path| -> Box<dyn Iterator<Item = _> + Send> {
        match open(&path, &needs).context(|| path.display()) {
            Ok(Some((layout, file))) => Box::new(groups(layout, file)),
            Ok(None) => Box::new(std::iter::empty()),
            Err(error) => Box::new(std::iter::once((Err(error), GROUPS_AHEAD))),
        }
    });
    let begun = Ahead::new(GROUPS_AHEAD, groups, |group| group.map(Group::begin));
    Box::new(begun.flat_map(|group| match group {
        Ok(group) => group.finish(),
        Err(error) => Box::new(std::iter::once(Err(error))),
    }))
}

/// `None` if it has no rows.
fn open(path: &Path, needs: &Arc<Needs>) -> Result<Option<(Arc<Layout>, Arc<ParquetFile>)>> {
    let file = ParquetFile::open(path)?;
    if !file.has_rows() {
        return Ok(None);
    }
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
    Ok(Some((Arc::new(Layout { path, columns, needs, tables, ids }), Arc::new(file))))
}

/// Each with the bytes that it may take while it is ahead.
fn groups(
    layout: Arc<Layout>,
    file: Arc<ParquetFile>,
) -> impl Iterator<Item = (Result<Group>, usize)> {
    let mut first_row = 0u64;
    (0..file.stated_groups().len()).map(move |index| {
        let stated = &file.stated_groups()[index];
        let bytes = layout.columns.iter().map(|(_, leaf)| Batch::bytes_for(stated, *leaf));
        let bytes = bytes.fold(0, usize::saturating_add);
        let is_small = bytes <= SMALL_GROUP;
        let pages_ahead = if is_small || !has_helpers() { 0 } else { PAGES_AHEAD };
        let columns = layout.columns.clone();
        let reader = GroupReader::new(file.clone(), columns, index, first_row, pages_ahead);
        first_row = first_row.wrapping_add(stated.num_rows() as u64);
        // Without helpers, a batch is best used while it is in the cache.
        let allowance = if is_small && has_helpers() { bytes } else { 0 };
        let (layout, decoded, reader) = (layout.clone(), Vec::new(), Some(reader));
        let group = Group { layout, allowance, decoded, reader };
        (Ok(group), if is_small { bytes } else { GROUPS_AHEAD })
    })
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
