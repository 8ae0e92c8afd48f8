//! Where in the input a job is, and which of the events there are its own.

use std::sync::Arc;

use super::filter::Filter;
use super::numbering::identify;
use super::pieces::Pieces;
use super::repeats::Repeats;
use crate::config::{Bookmark, Input};
use crate::error::{Error, Result};
use crate::id::{EventId, LumiId};
use crate::module::{Given, Instance, Item, SkippedFile};
use crate::plan::{Plan, Stretch};

pub(super) enum Step {
    Event,
    /// A piece has ended or begun, or an event has been passed over.
    Moved,
    End,
}

pub(super) struct Cursor {
    /// Of the next event, in the whole input.
    pub position: u64,
    /// How many events have passed `skip` and the filter, other shards' turns included.
    chosen: u64,
    /// The events before this position are passed over.
    first: u64,
    /// Whether the source has a piece open, or has no pieces.
    is_open: bool,
    /// Of the event that has just been read.
    given: Given,
    stretch: Stretch,
    filter: Option<Filter>,
    pieces: Pieces,
    repeats: Repeats,
    input: Input,
    plan: Arc<Plan>,
}

impl Cursor {
    pub fn new(plan: Arc<Plan>, input: Input) -> Self {
        let stretch = plan.inputs.stretch.clone();
        let mut cursor = Self {
            position: stretch.start,
            chosen: 0,
            first: stretch.positions.start,
            is_open: plan.inputs.pieces.is_empty(),
            given: Given::default(),
            stretch,
            filter: Filter::new(&input),
            pieces: Pieces::new(plan.clone(), input.skips_bad_files),
            repeats: Repeats::default(),
            input,
            plan,
        };
        if let Some(bookmark) = cursor.input.resume {
            cursor.go_to(bookmark);
        }
        cursor
    }

    fn go_to(&mut self, bookmark: Bookmark) {
        (self.first, self.chosen) = (self.first.max(bookmark.position), bookmark.chosen);
        (self.position, self.pieces.start) = (bookmark.piece_start, bookmark.piece_start);
        self.pieces.remaining.start = bookmark.piece;
        self.pieces.shares_due.start = bookmark.pieces_begun;
    }

    /// Where a later attempt would go on.
    pub fn bookmark(&self) -> Bookmark {
        Bookmark {
            position: self.position.max(self.first),
            chosen: self.chosen,
            piece: self.pieces.remaining.start,
            piece_start: self.pieces.start,
            pieces_begun: self.pieces.shares_due.start,
        }
    }

    pub fn is_for_replay(&self) -> bool {
        self.input.replay
    }

    /// Starts again from position 0, for the events that have been kept.
    pub fn begin_replay(&mut self, stretch: Stretch) {
        (self.position, self.chosen, self.first) = (0, 0, 0);
        (self.stretch, self.filter, self.given) = (stretch, None, Given::default());
    }

    /// How many events it has gone through, for messages.
    pub fn events_seen(&self) -> u64 {
        self.position - if self.stretch.is_uncounted { self.stretch.start } else { 0 }
    }

    /// The files in which damage has been passed over.
    pub fn skipped_files(&self) -> &[SkippedFile] {
        &self.pieces.skipped
    }

    /// For a job that has been stopped before the end of its input.
    pub fn warn_of_early_end(&self) {
        self.pieces.warn_of_whole_files("it has stopped early; finish it with --resume");
    }

    /// Whether the job has had all the events that it asks for, though the input may have more.
    #[inline]
    pub fn is_at_limit(&self) -> bool {
        self.position >= self.stretch.positions.end || self.chosen >= self.stretch.most_chosen
    }

    /// Puts the source's next event in `item`, which holds `()`, if that is what comes next.
    /// [`choose`](Self::choose) must then follow.
    #[inline(always)]
    pub fn step(&mut self, source: &mut dyn Instance, item: &mut Item) -> Result<Step> {
        if !self.is_open {
            return self.begin_piece(source);
        }
        match Error::catch(|| source.read_into(item, &mut self.given)) {
            Ok(true) => Ok(Step::Event),
            outcome => self.end_piece(outcome.map(drop)),
        }
    }

    #[cold]
    fn begin_piece(&mut self, source: &mut dyn Instance) -> Result<Step> {
        if self.pieces.remaining.is_empty() {
            return Ok(Step::End);
        }
        self.is_open = true;
        match self.pieces.begin(source) {
            Ok(()) => Ok(Step::Moved),
            failed => self.end_piece(failed),
        }
    }

    #[cold]
    fn end_piece(&mut self, outcome: Result) -> Result<Step> {
        if self.plan.inputs.pieces.is_empty() {
            return outcome.map(|()| Step::End);
        }
        self.position = self.pieces.end(outcome, self.position)?;
        self.is_open = false;
        Ok(Step::Moved)
    }

    /// Counts an event, and returns whether it is this job's. If so, it has got its `id`.
    #[inline(always)]
    pub fn choose(&mut self, id: &mut EventId) -> Result<bool> {
        self.choose_numbered(self.given.number, self.given.lumi(), id)
    }

    /// The same for an event that the source has passed over, of which it has said this.
    #[inline(always)]
    pub fn choose_numbered(
        &mut self,
        number: Option<u64>,
        lumi: Option<LumiId>,
        id: &mut EventId,
    ) -> Result<bool> {
        let position = self.position;
        self.position += 1;
        let is_only_counted = self.pieces.remaining.start < self.stretch.first_run_piece;
        if position < self.first || is_only_counted {
            if self.filter.is_some() && self.plan.endless_source && position >= self.input.skip {
                // An earlier attempt has run it, and the filter must know that to end the job.
                self.admits(&identify(&self.input, position, number, lumi)?);
            }
            return Ok(false);
        }
        // Field by field: a wider copy would wait for the stores that it reads across.
        let EventId { run, lumi, event } = identify(&self.input, position, number, lumi)?;
        *id = EventId { run, lumi, event };
        if self.filter.is_some() && !self.admits(id) {
            return Ok(false);
        }
        // Before the turns of shards, which would part an event from its repeat. A replay numbers anew.
        if number.is_some() && !self.input.renumber && !self.input.replay {
            self.repeats.note(EventId { run, lumi, event }, self.events_seen() - 1);
        }
        let chosen = self.chosen;
        self.chosen += 1;
        let is_own = |(index, count)| chosen % u64::from(count) == u64::from(index);
        Ok(self.stretch.turn.is_none_or(is_own))
    }

    #[inline(never)]
    fn admits(&mut self, id: &EventId) -> bool {
        let Some(filter) = &mut self.filter else { return true };
        let admits = filter.admits(*id);
        // A file can have an event twice, but nothing else would end an endless source.
        if self.plan.endless_source && filter.is_satisfied() {
            self.stretch.positions.end = self.position;
        }
        admits
    }

    /// At the input's end: warns of what the filter was to find and has not, if this job can know.
    pub fn warn_of_misses(&self) {
        let has_read_last_piece = self.stretch.pieces.end == self.plan.inputs.pieces.len();
        let has_seen_all = has_read_last_piece
            && !self.stretch.is_uncounted
            && self.stretch.first_run_piece == 0
            && self.first == self.input.skip
            && self.stretch.positions.end == u64::MAX
            && self.chosen < self.stretch.most_chosen;
        let skip = self.input.skip;
        if skip > 0 && self.position <= skip && !self.is_at_limit() && has_read_last_piece {
            tracing::warn!("`input.skip` passes over all {} events", self.position);
        } else if let Some(filter) = self.filter.as_ref().filter(|_| has_seen_all) {
            filter.warn_of_misses(self.chosen);
        }
    }
}
