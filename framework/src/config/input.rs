//! `[input]`, and the keys of `[source]` that belong to the framework.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::keys::{event_id, flag, integer, text};
use super::lumi_mask::LumiMask;
use super::tree::Table;
use crate::error::{ErrorKind, Result};
use crate::id::EventId;
use crate::module::Split;

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub replay: bool,
    /// The most events that a replay keeps. `None` is the whole input, or 1,000 of an endless one.
    pub replay_events: Option<u64>,
    pub first_run: Option<u32>,
    pub events_per_lumi: Option<u64>,
    pub lumis_per_run: Option<u32>,
    /// Number events by their position, whatever numbers the source gives them.
    pub renumber: bool,
    /// How many events to pass over.
    pub skip: u64,
    pub only: Option<BTreeSet<EventId>>,
    pub lumi_mask: Option<Arc<LumiMask>>,
    pub skips_bad_files: bool,
    /// `None` leaves it to the source.
    pub split: Option<Split>,
    /// Where an earlier attempt of the job has stopped.
    pub resume: Option<Bookmark>,
}

/// A place in the input. It means something only to a job with the same configuration and inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bookmark {
    /// The position of the next event.
    pub position: u64,
    /// How many events before that have passed `skip`, `only` and the mask.
    pub chosen: u64,
    /// The piece to go on with, and the position of its first event.
    pub piece: usize,
    pub piece_start: u64,
    /// The pieces before this one have added their shares to the source's tallies.
    pub pieces_begun: usize,
}

impl Input {
    /// The keys have been checked.
    pub(super) fn new(source: &Table, input: &Table) -> Result<Self> {
        let number = |key| source.get(key).and_then(integer);
        let choice = |key| input.get(key).and_then(text);
        let lumi_mask = input.get("lumi_mask").and_then(|node| node.located()).map(|file| {
            LumiMask::read(file.path())
                .map_err(|error| error.with_kind(ErrorKind::Config).at(&file.place))
        });
        Ok(Self {
            replay: source.get("replay").and_then(flag).unwrap_or(false),
            replay_events: number("replay_events"),
            first_run: number("first_run").map(|run| run as u32),
            events_per_lumi: number("events_per_lumi"),
            lumis_per_run: number("lumis_per_run").map(|lumis| lumis as u32),
            renumber: input.get("renumber").and_then(flag).unwrap_or(false),
            skip: input.get("skip").and_then(integer).unwrap_or(0),
            only: input.get("only").map(|ids| ids.items().iter().filter_map(event_id).collect()),
            lumi_mask: lumi_mask.transpose()?.map(Arc::new),
            skips_bad_files: choice("bad_files") == Some("skip"),
            split: choice("split")
                .map(|it| if it == "ranges" { Split::Ranges } else { Split::Interleaved }),
            resume: None,
        })
    }

    /// Whether events are chosen by their runs, blocks or numbers.
    pub fn has_filter(&self) -> bool {
        self.only.is_some() || self.lumi_mask.is_some()
    }

    /// Whether `[input]` asks for nothing.
    pub(super) fn is_default(&self) -> bool {
        !(self.renumber || self.skip > 0 || self.has_filter() || self.skips_bad_files)
            && self.split.is_none()
    }
}
