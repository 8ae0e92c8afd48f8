//! The `Csv` source.

use std::path::PathBuf;
use std::sync::Arc;

use beamfence::prelude::*;
use beamfence::{NextPiece, Piece};

use super::events::{Division, Events};
use crate::calo::Hits;

/// Reads hits from text tables with the columns `x` or `x0`, `y` or `x1`, `weight`, and optionally
/// `layer`. A file is one event, unless its columns `event`, `run` or `lumi` divide it.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The files, plain or compressed with gzip, zstd, xz or bzip2. Wildcards and `@LIST` name many.
    files: Vec<PathBuf>,
}

pub(crate) struct CsvSource {
    files: Arc<[(PathBuf, Division)]>,
    /// The file to open at the next `read`.
    next: Option<usize>,
    open: Option<Events>,
    /// That of the last event.
    lumi: LumiId,
    hits: PutToken<Hits>,
}

impl Module for CsvSource {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let files = setup.input_files("files", &params.files, Division::of)?;
        let lumi = LumiId { run: 1, lumi: 1 };
        Ok(Self { files, next: None, open: None, lumi, hits: setup.produces() })
    }
}

impl Source for CsvSource {
    /// An error fails that event alone.
    type Item = Result<Arc<Hits>>;

    fn pieces(&self) -> Vec<Piece<'_>> {
        let pieces = self.files.iter().map(|(path, division)| match division {
            Division::Whole => Piece::counted(path, 1),
            Division::ByNumbers => Piece::uncounted(path).with_own_numbers(),
            Division::Unknown => Piece::uncounted(path),
        });
        pieces.collect()
    }

    fn begin_piece(&mut self, piece: &mut NextPiece) -> Result {
        self.next = Some(piece.index());
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Record<Self::Item>>> {
        if let Some(next) = self.next.take() {
            let expected_hits = self.open.take().map_or(0, |last| last.expected_hits);
            self.open = Some(Events::open(&self.files[next].0, expected_hits)?);
        }
        self.open.as_mut().map_or(Ok(None), |events| events.next(&mut self.lumi))
    }

    fn produce(&mut self, hits: &Self::Item, event: &mut Event) -> Result {
        event.put_shared(&self.hits, hits.clone()?)
    }
}
