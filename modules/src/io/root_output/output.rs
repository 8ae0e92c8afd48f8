//! The output's life in a job.

use std::path::PathBuf;

use beamfence::prelude::*;
use beamfence::{OutputFile, ParallelOutput, Part};
use beamfence_root::write::{Entry, FileWriter, Layout, is_forbidden};

use super::entries::{Clusters, entry, layout};
use super::merge::copy_events;
use super::{EVENTS, Layouts, PERIODS, finish, quotients};
use crate::io::column_output::metadata::{add_ending, provenance};
use crate::io::column_output::{Batches, EventColumns, Gatherer, Metadata, Naming, Tallies, key};

const NAMING: Naming = Naming { keeps_input: true, is_forbidden };

/// Writes a ROOT file. Tables go to the RNTuple `Events`, where the columns of a `Root` or `Parquet`
/// source keep their names and shapes, and others are lists `LABEL_COLUMN`. Tallies go to `Runs`
/// and `LuminosityBlocks`.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The file to write.
    file: PathBuf,
    /// The tags of the tables and the tallies. `source:*` is all of the input.
    products: Vec<Tag>,
}

pub(crate) struct RootOutput {
    target: OutputFile,
    layouts: Layouts,
    /// `None` in a file of tallies alone.
    gatherer: Option<Gatherer>,
    tallies: Tallies,
    metadata: Metadata,
    part: Option<Part>,
    events: Option<Batches<Clusters>>,
}

/// Whoever asks for all of the input expects its sums of weights too.
fn warn_of_lost_sums(products: &[Tag], setup: &Setup) -> Result {
    if let Some(all) = products.iter().find(|tag| ["source:*", "*", "*:*"].contains(&tag.as_str()))
        && let Some(reason) = setup.input_names()?.and_then(|names| names.why_no_tallies.as_ref())
    {
        tracing::warn!("`{all}` brings no sums of weights to `Runs`: {reason}");
    }
    Ok(())
}

impl Module for RootOutput {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let target = setup.output_file(&params.file)?;
        if target.is_stream() {
            let problem = "is a pipe or a device, but the start of a ROOT file is written last; \
                           name a file";
            return Err(Error::parameter("file", problem));
        }
        let (table_tags, tally_tags) = setup.tables_and_tallies_matching(&params.products)?;
        let (mut layouts, mut gatherer, mut metadata) =
            (Layouts::default(), None, provenance(setup));
        if !table_tags.is_empty() || tally_tags.is_empty() {
            let columns = EventColumns::new(&table_tags, NAMING, setup)?;
            (layouts.events, gatherer) = (Some(layout(&columns.fields)?), Some(columns.gatherer));
            metadata.extend(columns.metadata);
        } else {
            setup.needs_no_events();
        }
        warn_of_lost_sums(&params.products, setup)?;
        let tallies = Tallies::consume(&tally_tags, setup)?;
        for ((per, _), own) in PERIODS.into_iter().zip(&mut layouts.periods) {
            if tallies.first(per).is_some() {
                let mut fields = tallies.fields(per, NAMING)?;
                quotients::add_fields(&mut fields);
                *own = Some(layout(&fields)?);
            }
        }
        if !tally_tags.is_empty() {
            metadata.push((key::TALLIES, tallies.listed()));
        }
        setup.can_resume();
        Ok(Self { target, layouts, gatherer, tallies, metadata, part: setup.part(), events: None })
    }

    fn begin_job(&mut self, hook: &mut Hook) -> Result {
        let Some(layout) = &self.layouts.events else { return Ok(()) };
        let begun = FileWriter::new(self.target.create()?).and_then(|it| it.ntuple(EVENTS, layout));
        let mut events = begun.context(|| self.failure())?;
        if let Some(earlier) = self.target.earlier() {
            let copied = copy_events(&earlier, layout, &mut events);
            copied.context(|| format!("cannot carry on from {}", earlier.display()))?;
        }
        self.events = Some(Batches::new(Clusters(layout.clone()), hook.chunks(events)));
        Ok(())
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        let (ledgers, mut metadata) = (self.tallies.ledgers(hook)?, self.metadata.clone());
        add_ending(&mut metadata, self.part.take(), hook)?;
        let end = || {
            let file = match self.events.take() {
                Some(events) => events.finish()?.finish()?,
                None => FileWriter::new(self.target.create()?)?,
            };
            finish(file, &self.layouts, &ledgers, metadata)
        };
        end().context(|| self.failure())
    }
}

impl ParallelOutput for RootOutput {
    type Preparer = Option<(Gatherer, Layout)>;
    type Prepared = Option<Entry>;

    fn preparer(&self) -> Self::Preparer {
        self.gatherer.clone().zip(self.layouts.events.clone())
    }

    fn prepare(preparer: &mut Self::Preparer, event: &Written) -> Result<Option<Entry>> {
        let Some((gatherer, layout)) = preparer else { return Ok(None) };
        gatherer.gather(event, |values| Some(entry(layout, values)))
    }

    fn write(&mut self, entry: Option<Entry>) -> Result {
        let Some((events, entry)) = self.events.as_mut().zip(entry) else { return Ok(()) };
        events.add_row(entry).context(|| self.failure())
    }
}

impl RootOutput {
    fn failure(&self) -> String {
        format!("cannot write {}", self.target.path().display())
    }
}
