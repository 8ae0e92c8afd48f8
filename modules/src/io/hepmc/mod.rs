//! The `HepMC` source.

mod parse;
mod split;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use beamfence::Rng;
use beamfence::prelude::*;

use self::parse::{Parsed, parse};
use self::split::{EventText, Splitter};
use super::input::Text;
use super::{Files, Particles, Weights, input_files};

/// Reads generator events. Puts the status-1 particles in GeV, and `source:weights`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// Asciiv3 or IO_GenEvent files, plain or compressed with gzip or zstd.
    files: Vec<PathBuf>,
    /// Accepts a plain file that ends after a whole event, with no END_EVENT_LISTING line.
    #[serde(default)]
    accept_unfinished: bool,
}

pub(crate) struct HepMc {
    files: Files,
    accept_unfinished: bool,
    open: Option<Splitter>,
    particles: PutToken<Particles>,
    weights: PutToken<Weights>,
}

pub(crate) enum Item {
    Text(EventText),
    /// Under replay.
    Parsed(Parsed),
}

impl Item {
    fn parsed(&self) -> Result<Parsed> {
        match self {
            Self::Text(text) => parse(text),
            Self::Parsed(parsed) => Ok(parsed.clone()),
        }
    }
}

impl Module for HepMc {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let files = input_files(&params.files, setup)?;
        Ok(Self {
            files,
            accept_unfinished: params.accept_unfinished,
            open: None,
            particles: setup.produces(),
            weights: setup.produces_as("weights"),
        })
    }
}

impl Source for HepMc {
    type Item = Item;

    fn read(&mut self) -> Result<Option<Record<Item>>> {
        loop {
            if let Some(event) = self.open.as_mut().map_or(Ok(None), Splitter::next_event)? {
                let number = event.number;
                return Ok(Some(Record::new(Item::Text(event)).with_number(number)));
            }
            self.open = None;
            let Some(path) = self.files.next() else { return Ok(None) };
            self.open = Some(Splitter::new(Text::open(&path)?, self.accept_unfinished));
        }
    }

    fn produce(&mut self, item: &Item, event: &mut Event) -> Result {
        let Parsed { particles, weights } = item.parsed()?;
        event.put(&self.particles, particles)?;
        event.put(&self.weights, Weights { weight: weights })
    }

    fn preload(&mut self, item: &mut Item, _: EventId, _: Rng) -> Result {
        *item = Item::Parsed(item.parsed()?);
        Ok(())
    }
}
