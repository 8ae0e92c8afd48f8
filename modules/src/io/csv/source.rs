//! The `Csv` source.

use std::path::PathBuf;
use std::sync::Arc;

use beamfence::Consumed;
use beamfence::prelude::*;

use super::events::{COLUMNS, Events};
use super::table::CsvTable;
use crate::calo::Hits;
use crate::io::{Files, input_files};

/// Reads hits from text tables with the columns `x` or `x0`, `y` or `x1`, `weight`, and optionally
/// `layer`. A file is one event, unless its columns `event`, `run` or `lumi` divide it.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The files, plain or compressed with gzip, zstd, xz or bzip2.
    files: Vec<PathBuf>,
}

pub(crate) struct CsvSource {
    files: Files,
    open: Option<Events>,
    /// That of the last event.
    lumi: LumiId,
    hits: PutToken<Hits>,
}

impl Module for CsvSource {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let (files, hits) = (input_files(&params.files, setup)?, setup.produces());
        Ok(Self { files, open: None, lumi: LumiId { run: 1, lumi: 1 }, hits })
    }
}

impl Source for CsvSource {
    /// An error fails that event alone.
    type Item = Result<Arc<Hits>>;

    fn prepare_input(&mut self, _: &mut Consumed) -> Result {
        // A pipe can be read only once.
        let mut plain = self.files.as_slice().iter().filter(|path| path.is_file());
        plain.try_for_each(|path| CsvTable::check_header(path, &COLUMNS))
    }

    fn read(&mut self) -> Result<Option<Record<Self::Item>>> {
        loop {
            if let Some(record) =
                self.open.as_mut().map_or(Ok(None), |it| it.next(&mut self.lumi))?
            {
                return Ok(Some(record));
            }
            let Some(path) = self.files.next() else { return Ok(None) };
            let expected_hits = self.open.take().map_or(0, |last| last.expected_hits);
            self.open = Some(Events::open(&path, expected_hits)?);
        }
    }

    fn produce(&mut self, hits: &Self::Item, event: &mut Event) -> Result {
        event.put_shared(&self.hits, hits.clone()?)
    }
}
