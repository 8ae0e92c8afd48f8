//! What the job reads: the source's pieces, and its own stretch of them.

use std::sync::Arc;

use super::PlannedModule;
use super::stretch::{Extent, Order, Stretch};
use crate::config::{Description, Input, Process};
use crate::error::{Error, ErrorKind, Result};
use crate::module::{InputFiles, Instance, Split};

/// How many events of an endless source are kept for replay, unless `replay_events` says.
const ENDLESS_REPLAY: u64 = 1000;

pub(crate) struct Inputs {
    /// Empty if the source has none, and its input is all one.
    pub pieces: Vec<Extent>,
    /// What is read from the source. Under replay those are the events to keep.
    pub stretch: Stretch,
    /// How many events the job takes, warm-up included, if that is known and the input lasts.
    pub events: Option<u64>,
    /// Of the expanded names and the mask, which the fingerprint leaves out. `None` if the configuration
    /// tells all.
    pub digest: Option<String>,
    /// Of the lengths that a shard's range was made of, if it takes one.
    pub range_digest: Option<String>,
}

impl Default for Inputs {
    fn default() -> Self {
        let (pieces, stretch) = (Vec::new(), Stretch::replayed(None, None));
        Self { pieces, stretch, events: None, digest: None, range_digest: None }
    }
}

impl Inputs {
    /// The source has prepared its input.
    pub(super) fn new(
        source: &PlannedModule,
        description: &Description,
        is_endless: bool,
    ) -> Result<Self> {
        let Description { input, process, .. } = description;
        let instances = source.instances.lock();
        let reader = &**instances.last().expect("a source has a reader");
        let pieces = Error::catch(|| Ok(extents(reader))).map_err(|error| {
            error.context(source.title()).with_kind(ErrorKind::Config).at(&source.place)
        })?;
        let split = input.split.unwrap_or(reader.default_split());
        let (shard, limit) = match input.replay {
            true => (None, most_kept(input, process, is_endless)),
            false => (process.shard, process.last_position()),
        };
        let lengths = (split == Split::Ranges && shard.is_some()).then(|| lengths(&pieces));
        let order = Order { input, split, shard, limit, is_endless };
        let stretch = Stretch::new(&pieces, lengths.as_deref().unwrap_or_default(), &order);
        let events = match input.replay {
            true => Stretch::replayed(process.shard, process.last_position()).events,
            false => stretch.events,
        };
        let digest = digest(&source.common.input_files, input);
        let range_digest = lengths.map(|lengths| crate::digest::of_json(&lengths.into()));
        Ok(Self { pieces, stretch, events, digest, range_digest })
    }
}

fn extents(reader: &dyn Instance) -> Vec<Extent> {
    let mut extents: Vec<Extent> = Vec::new();
    for piece in reader.pieces() {
        let last_file = extents.last().map(|last| &last.file);
        let same_file = last_file.filter(|file| file.as_os_str() == piece.file.as_os_str());
        let file = same_file.map_or_else(|| piece.file.into(), Arc::clone);
        extents.push(Extent { file, events: piece.events, has_own_numbers: piece.has_own_numbers });
    }
    extents
}

/// The most events that a replay keeps.
fn most_kept(input: &Input, process: &Process, is_endless: bool) -> Option<u64> {
    let kept = input.replay_events.or(is_endless.then_some(ENDLESS_REPLAY));
    kept.into_iter().chain(process.last_position()).min()
}

fn digest(files: &InputFiles, input: &Input) -> Option<String> {
    let is_plain = !files.is_indirect && files.skipped.is_empty();
    if is_plain && input.lumi_mask.is_none() {
        return None;
    }
    let names: Vec<_> = files.names.iter().map(|name| name.to_string_lossy()).collect();
    let ranges = input.lumi_mask.iter().flat_map(|mask| &mask.ranges);
    let mask: Vec<_> = ranges.map(|(first, last)| [first.run, first.lumi, last.lumi]).collect();
    Some(crate::digest::of_json(&serde_json::json!([names, mask])))
}

/// Each piece's events if all are counted, and otherwise the bytes of each one's file.
fn lengths(pieces: &[Extent]) -> Vec<u64> {
    let counts: Option<Vec<u64>> = pieces.iter().map(|piece| piece.events).collect();
    let bytes = |piece: &Extent| piece.file.metadata().map_or(0, |found| found.len());
    counts.unwrap_or_else(|| pieces.iter().map(bytes).collect())
}
