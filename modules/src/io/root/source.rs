//! The `Root` source.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use beamfence::bulk::{self, BulkSource};
use beamfence::prelude::*;
use beamfence::table::DynTable;
use beamfence::tally::PutTally;
use beamfence::{Consumed, NextPiece, Piece, Split};

use super::decoding::{Span, arrivals};
use super::events::{Events, Item};
use super::layout::Request;
use super::rules::{IdBranches, Rules};
use super::runs::RunShare;
use super::tables::{Files, Header, Products};
use crate::io::distinct::Distinct;

/// Reads ROOT files with a TTree or an RNTuple of events. `Jet_pt` and `Jet_eta` become the table
/// `source:Jet`, and NanoAOD's sums of weights `source:Runs`. Only what the job consumes is read.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The files, with wildcards and `@LIST`. The tables are those of the first, and all must have the consumed columns.
    files: Vec<PathBuf>,
    /// The TTree or RNTuple, such as `folder/tree`. The default is the only one, or else `Events`.
    tree: Option<String>,
    /// The columns that tables are made of, where `Jet_*` is all that start so. The default is all.
    columns: Option<Vec<String>>,
    /// The lists that are each a table of their own, such as `jet_truth_*`. The default is none.
    separate: Option<Vec<String>>,
    /// The branches with the run, the block and the event number. The default is the usual names.
    ids: Option<IdBranches>,
}

pub(crate) struct RootSource {
    files: Files,
    tree: Option<String>,
    rules: Rules,
    products: Arc<Products>,
    /// One for each of the products' tables, and one for each of their sums.
    tables: Vec<PutToken<DynTable>>,
    tallies: Vec<PutTally>,
    /// Only the instance that reads has it.
    request: Arc<Request>,
    /// From the first piece on.
    events: Option<Events>,
}

impl Module for RootSource {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let (tree, distinct) = (params.tree.as_deref(), Distinct::default());
        let rules = Rules {
            ids: params.ids.clone(),
            separate: params.separate.clone().unwrap_or_default(),
        };
        let look =
            |path: &Path| Header::read(path, tree, &rules, &distinct).context(|| path.display());
        let files = setup.input_files("files", &params.files, look)?;
        let products = setup.shared(|| Products::new(&files, tree, params.columns.as_deref()))?;
        setup.reads_without_waiting();
        setup.declare_input_names(|| products.input_names(&files));
        setup.declare_left_out(|| products.left_out.clone());
        let tables = products.dataset.tables.iter();
        let tables = tables.map(|it| setup.produces_table(&it.instance, &it.schema)).collect();
        let tallies =
            products.sums.iter().map(|it| setup.produces_tally(it.instance(), it.tally()));
        let (tallies, tree) = (tallies.collect::<Result<_>>()?, params.tree.clone());
        Ok(Self {
            files,
            tree,
            rules,
            products,
            tables,
            tallies,
            request: Arc::default(),
            events: None,
        })
    }
}

impl Source for RootSource {
    type Item = Item;

    const SPLIT: Split = Split::Ranges;

    fn prepare_input(&mut self, consumed: &mut Consumed) -> Result {
        let columns = self.tables.iter().map(|token| consumed.narrow(token));
        let needs = Arc::new(self.products.dataset.needs(columns.collect::<Result<_>>()?)?);
        let all = self.products.sums.iter().cloned().enumerate();
        let sums = Vec::from_iter(all.filter(|(at, _)| consumed.has_tally(&self.tallies[*at])));
        if let Some((_, sums)) = sums.first()
            && let Some((path, _)) = self.files.iter().find(|(_, header)| !header.has_runs)
        {
            bail!("{}: {}", path.display(), sums.lacks_tree());
        }
        self.request =
            Arc::new(Request { tree: self.tree.clone(), rules: self.rules.clone(), needs, sums });
        Ok(())
    }

    fn pieces(&self) -> Vec<Piece<'_>> {
        let files = self.files.iter();
        let pieces = files.flat_map(|(path, header)| header.pieces().map(move |it| (path, it)));
        pieces.map(|(path, entries)| Piece::counted(path, entries.end - entries.start)).collect()
    }

    fn begin_piece(&mut self, piece: &mut NextPiece) -> Result {
        let start = || {
            let spans = spans(self.files.clone(), piece.remaining());
            Events::new(arrivals(spans, self.request.clone()))
        };
        let (entries, layout) = self.events.get_or_insert_with(start).begin_piece()?;
        for RunShare { tally, run, rows } in layout.runs.iter().filter(|_| entries.start == 0) {
            let mut share = self.tallies[*tally].share();
            rows.iter().enumerate().try_for_each(|(row, values)| share.add(row, values))?;
            piece.add_to_run(*run, share)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn read(&mut self) -> Result<Option<Record<Item>>> {
        self.events.as_mut().map_or(Ok(None), Events::next)
    }

    fn produce(&mut self, item: &Item, event: &mut Event) -> Result {
        item.batch.put(item.event, &self.tables, event)
    }
}

impl BulkSource for RootSource {
    fn read_more(&mut self, most: usize, records: &mut Vec<Record<()>>) {
        self.events.as_mut().expect("an event has been read").pass_over(most, records);
    }

    fn item_after(first: &Item, later: u32) -> Item {
        Item { batch: first.batch.clone(), event: first.event + later as usize }
    }

    fn distance(first: &Item, other: &Item) -> Option<u32> {
        let later = other.event.checked_sub(first.event)?;
        Arc::ptr_eq(&first.batch, &other.batch).then_some(later as u32)
    }

    fn produce_many(&mut self, first: &Item, later: &[u32], events: &mut bulk::Events) -> Result {
        first.batch.put_many((first.event, later), &self.tables, events)
    }
}

/// The `wanted` ones of all files' pieces, by file.
fn spans(files: Files, wanted: Range<usize>) -> impl Iterator<Item = Span> {
    let mut before = 0;
    (0..files.len()).filter_map(move |file| {
        let (path, header) = &files[file];
        let own = header.pieces().zip(before..).filter(|(_, index)| wanted.contains(index));
        let pieces = Vec::from_iter(own.map(|(entries, _)| entries));
        before += header.pieces().count();
        (!pieces.is_empty()).then(|| Span { path: path.clone(), entries: header.entries(), pieces })
    })
}
