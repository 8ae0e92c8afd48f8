//! The pieces of a source's input, which a job can read apart from each other.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::tally::{Book, Per, PutTally, Share, TallyShare};
use crate::error::Result;
use crate::id::LumiId;

/// How shards divide the input: the key `input.split`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split {
    /// Every shard reads all of it, and takes every Nth event.
    #[default]
    Interleaved,
    /// A shard takes one stretch of it, and reads only the [pieces](Piece) that hold that.
    Ranges,
}

/// A file, or a part of one that can be read without what comes before it: see
/// [`Source::pieces`](crate::Source::pieces).
#[derive(Clone, Copy, Debug)]
pub struct Piece<'f> {
    pub(crate) file: &'f Path,
    pub(crate) events: Option<u64>,
    pub(crate) has_own_numbers: bool,
}

impl<'f> Piece<'f> {
    /// So many events of `file`. It is an error if `read` then gives more or fewer.
    pub fn counted(file: &'f Path, events: u64) -> Self {
        Self { file, events: Some(events), has_own_numbers: false }
    }

    /// All of a `file` whose events can be counted only by reading it.
    pub fn uncounted(file: &'f Path) -> Self {
        Self { file, events: None, has_own_numbers: false }
    }

    /// Says that its events come [with numbers](crate::Record::with_number). Otherwise they are numbered
    /// by their position, for which a shard has to read all uncounted pieces before its own.
    #[must_use]
    pub fn with_own_numbers(self) -> Self {
        Self { has_own_numbers: true, ..self }
    }
}

/// The piece that the job wants next: see [`Source::begin_piece`](crate::Source::begin_piece).
pub struct NextPiece<'p> {
    pub(crate) remaining: Range<usize>,
    pub(crate) file: &'p Path,
    /// The source's tallies that somebody reads, unless another job counts this piece.
    pub(crate) books: Vec<&'p Arc<Book>>,
    pub(crate) shares: Vec<(&'p Book, LumiId, TallyShare)>,
}

impl<'p> NextPiece<'p> {
    /// Its place among the source's pieces.
    pub fn index(&self) -> usize {
        self.remaining.start
    }

    /// The file that it is in.
    pub fn file(&self) -> &Path {
        self.file
    }

    /// This piece and those that follow it, as far as the job may go. It asks for each in turn, so
    /// these are the ones to decode ahead.
    pub fn remaining(&self) -> Range<usize> {
        self.remaining.clone()
    }

    /// Whether [`add_to_run`](Self::add_to_run) would keep a share of `tally`.
    pub fn wants(&self, tally: &PutTally) -> bool {
        self.book(tally).is_some()
    }

    /// Adds to a tally of runs what a file says of itself, such as its sum of weights. It counts once,
    /// though several shards, or several attempts of a job, may begin the piece.
    pub fn add_to_run(&mut self, run: u32, share: Share<'_>) -> Result {
        let Some(book) = self.book(share.token) else { return Ok(()) };
        crate::ensure!(book.tally.per() == Per::Run, "`{}` is no tally of runs", book.tag);
        self.shares.push((book, LumiId { run, lumi: 0 }, share.product));
        Ok(())
    }

    fn book(&self, tally: &PutTally) -> Option<&'p Book> {
        self.books.iter().map(|&book| &**book).find(|book| book.tag == tally.tag)
    }
}
