//! The `HepMC` source.

mod extent;
mod inspect;
mod line;
mod names;
mod parse;
mod short_float;
mod split;
mod survey;
#[cfg(test)]
mod tests;
mod weights;
mod words;

use std::path::PathBuf;
use std::sync::Arc;

use beamfence::prelude::*;
use beamfence::table::DynTable;
use beamfence::{Consumed, NextPiece, Piece, Rng};

use self::line::Format;
use self::parse::{Parsed, parse};
use self::split::{EventText, Splitter};
use self::survey::{FirstNames, Survey, first_names};
use self::weights::{Layout, Rows};
use super::distinct::Distinct;
use super::input::Text;
use super::weights::instance;
use super::{Particles, Weights};

/// Reads generator events. Puts the status-1 particles in GeV, `source:weights`,
/// `source:nominal_weight` and `source:named_weights`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// Asciiv3 or IO_GenEvent files, plain or compressed with gzip, zstd, xz or bzip2. Wildcards
    /// and `@LIST` name many.
    files: Vec<PathBuf>,
    /// Accepts a plain file that ends after a whole event, with no END_EVENT_LISTING line.
    #[serde(default)]
    accept_unfinished: bool,
    /// The weights that the job chooses by name from a pipe, whose own names are not known at load.
    #[serde(default)]
    weight_names: Vec<String>,
}

pub(crate) struct HepMc {
    files: Arc<[(PathBuf, FirstNames)]>,
    /// The file to open at the next `read`.
    next: Option<usize>,
    accept_unfinished: bool,
    open: Option<Splitter>,
    survey: Arc<Survey>,
    rows: Rows,
    particles: PutToken<Particles>,
    weights: PutToken<Weights>,
    nominal: PutToken<Weights>,
    /// `None` if no weight has a name.
    named: Option<PutToken<DynTable>>,
}

pub(crate) enum Item {
    Text(EventText, Arc<Layout>),
    /// Under replay.
    Kept(Products),
    /// What fails this event alone.
    Bad(String),
}

impl Item {
    fn new(event: EventText, rows: &mut Rows) -> Result<Self> {
        match rows.layout(&event) {
            Ok(layout) => Ok(Self::Text(event, layout)),
            // There each event has its own line of names. Asciiv3's is the whole listing's.
            Err(error) if event.format == Format::GenEvent => Ok(Self::Bad(error.to_string())),
            Err(error) => Err(error),
        }
    }

    fn parsed(&self) -> Result<(Parsed, &Arc<Layout>)> {
        match self {
            Self::Text(text, layout) => Ok((parse(text, layout)?, layout)),
            Self::Bad(problem) => Err(Error::new(problem)),
            Self::Kept(_) => unreachable!("it is parsed only once"),
        }
    }
}

/// What the source puts into an event.
#[derive(Clone)]
pub(crate) struct Products {
    particles: Arc<Particles>,
    weights: Arc<Weights>,
    nominal: Arc<Weights>,
    named: Option<Arc<DynTable>>,
}

impl Products {
    fn of(item: &Item) -> Result<Self> {
        if let Item::Kept(products) = item {
            return Ok(products.clone());
        }
        let (Parsed { particles, weights }, layout) = item.parsed()?;
        Ok(Self {
            particles: Arc::new(particles),
            named: layout.named_table(&weights)?.map(Arc::new),
            nominal: Arc::new(Weights { weight: vec![weights[layout.nominal]] }),
            weights: Arc::new(Weights { weight: weights }),
        })
    }
}

impl Module for HepMc {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let distinct = Distinct::default();
        let files = setup.input_files("files", &params.files, |path| {
            Ok(first_names(path, params.accept_unfinished)?.map(|names| distinct.share(names)))
        })?;
        let survey = setup.shared(|| Survey::new(&files, &params.weight_names))?;
        let names = survey.schema();
        Ok(Self {
            files,
            next: None,
            accept_unfinished: params.accept_unfinished,
            open: None,
            survey,
            rows: Rows::default(),
            particles: setup.produces(),
            weights: setup.produces_as(instance::ALL),
            nominal: setup.produces_as(instance::NOMINAL),
            named: (!names.is_empty()).then(|| setup.produces_table(instance::NAMED, &names)),
        })
    }
}

impl Source for HepMc {
    type Item = Item;

    fn prepare_input(&mut self, consumed: &mut Consumed<'_>) -> Result {
        if let Some(token) = &self.named
            && let Some(columns) = consumed.narrow(token)?
        {
            self.survey.check_every_file_has(&columns)?;
            self.rows = Rows::new(Some(columns));
        }
        Ok(())
    }

    fn pieces(&self) -> Vec<Piece<'_>> {
        self.files.iter().map(|(path, _)| Piece::uncounted(path).with_own_numbers()).collect()
    }

    fn begin_piece(&mut self, piece: &mut NextPiece) -> Result {
        (self.next, self.open) = (Some(piece.index()), None);
        Ok(())
    }

    fn read(&mut self) -> Result<Option<Record<Item>>> {
        if let Some(next) = self.next.take() {
            let text = Text::open_whole(&self.files[next].0)?;
            self.open = Some(Splitter::new(text, self.accept_unfinished));
        }
        let Some(event) = self.open.as_mut().map_or(Ok(None), Splitter::next_event)? else {
            return Ok(None);
        };
        let number = event.number;
        let record = Record::new(Item::new(event, &mut self.rows)?);
        Ok(Some(match number {
            Some(number) => record.with_number(number),
            None => record,
        }))
    }

    fn produce(&mut self, item: &Item, event: &mut Event) -> Result {
        let Products { particles, weights, nominal, named } = Products::of(item)?;
        if let (Some(token), Some(table)) = (&self.named, named) {
            event.put_shared(token, table)?;
        }
        event.put_shared(&self.particles, particles)?;
        event.put_shared(&self.nominal, nominal)?;
        event.put_shared(&self.weights, weights)
    }

    fn preload(&mut self, item: &mut Item, _: EventId, _: Rng) -> Result {
        *item = match Products::of(item) {
            Ok(products) => Item::Kept(products),
            Err(error) => Item::Bad(error.to_string()),
        };
        Ok(())
    }
}
