//! Taking the source through its pieces, past the bad ones if the job says so.

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result};
use crate::module::{Instance, NextPiece, SkippedFile};
use crate::plan::Plan;
use crate::product::Tag;

pub(super) struct Pieces {
    plan: Arc<Plan>,
    /// Those that have not ended. The first is the one that is open, if any is.
    pub remaining: Range<usize>,
    /// The position of that one's first event.
    pub start: u64,
    /// Those whose own shares of tallies have yet to count in this job.
    pub shares_due: Range<usize>,
    skips_bad: bool,
    /// The files in which damage has been passed over.
    pub skipped: Vec<SkippedFile>,
    /// The last tally that a piece has added to.
    tally: Option<Tag>,
}

impl Pieces {
    pub fn new(plan: Arc<Plan>, skips_bad: bool) -> Self {
        let stretch = &plan.inputs.stretch;
        Self {
            remaining: stretch.pieces.clone(),
            start: stretch.start,
            shares_due: stretch.own_pieces.clone(),
            skips_bad,
            skipped: Vec::new(),
            tally: None,
            plan,
        }
    }

    /// Has the source open the first of the remaining pieces, and adds what that says of itself.
    pub fn begin(&mut self, source: &mut dyn Instance) -> Result {
        let (index, plan) = (self.remaining.start, &*self.plan);
        let is_own = self.shares_due.contains(&index);
        let books = plan.modules[0].common.books.iter();
        let mut piece = NextPiece {
            remaining: self.remaining.clone(),
            file: &plan.inputs.pieces[index].file,
            books: books.filter(|book| is_own && book.is_consumed()).collect(),
            shares: Vec::new(),
        };
        Error::catch(|| source.begin_piece(&mut piece))?;
        self.shares_due.start = self.shares_due.start.max(index + 1);
        for (book, run, share) in piece.shares {
            if book.is_lagged() {
                let problem = "comes from the files and not from events, so it cannot be lagged";
                return Err(Error::config(format_args!("the tally `{}` {problem}", book.tag)));
            }
            book.add(run, &share)?;
            if self.tally.replace(book.tag.clone()).is_none() && !plan.inputs.stretch.is_whole {
                self.warn_of_whole_files(
                    "it has `events`, `skip`, `only`, `lumi_mask` or `replay`",
                );
            }
        }
        Ok(())
    }

    /// If files have added to a tally: that the job's events are not theirs, for this `reason`.
    pub fn warn_of_whole_files(&self, reason: &str) {
        if let Some(tag) = &self.tally {
            tracing::warn!("`{tag}` is of whole files, and not of the job's events: {reason}");
        }
    }

    /// The open piece has ended with `outcome`, before the event at `position`. Returns the position of
    /// the next piece's first event.
    pub fn end(&mut self, outcome: Result, position: u64) -> Result<u64> {
        let piece = &self.plan.inputs.pieces[self.remaining.start];
        let (file, found) = (piece.file.display().to_string(), position - self.start);
        let next_start = piece.events.map_or(position, |events| self.start + events);
        match outcome {
            Ok(()) => crate::ensure!(
                position == next_start,
                "{file}: a piece of it has {found} events, and not the {} that it had at load; has the \
                 file changed?",
                next_start - self.start
            ),
            Err(error) if self.skips_bad && error.kind() == ErrorKind::Module => {
                self.note_damage(file, &error, piece.events.map(|_| position..next_start));
            }
            Err(error) => return Err(error),
        }
        (self.remaining.start, self.start) = (self.remaining.start + 1, next_start);
        Ok(next_start)
    }

    /// `lost` are the positions of the events that are passed over, if the piece is counted.
    fn note_damage(&mut self, file: String, error: &Error, lost: Option<Range<u64>>) {
        match lost {
            Some(lost) => {
                let count = lost.end.saturating_sub(lost.start);
                tracing::warn!("skipping {count} events of a bad file: {error}");
            }
            None => tracing::warn!("skipping the rest of a bad file: {error}"),
        }
        if self.skipped.last().is_some_and(|last| last.file == file) {
            return;
        }
        if let Some(book) = self.plan.modules[0].common.books.iter().find(|it| it.is_consumed()) {
            tracing::warn!(
                "what {file} says of itself in `{}` may count events that are skipped; for a sum that \
                 fits the events, run the job without that file",
                book.tag
            );
        }
        self.skipped.push(SkippedFile { file, error: error.to_string(), in_part: true });
    }
}
