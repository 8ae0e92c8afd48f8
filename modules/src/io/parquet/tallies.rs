//! The `Parquet` output of tallies. A file has the rounded values in its rows, and the exact ones,
//! which are all that `merge` uses, in its metadata.

use std::fs::File;

use beamfence::prelude::*;
use beamfence::tally::Per;
use beamfence::{Chunks, OutputFile, Part};
use parquet::schema::types::TypePtr;

use super::fields::fields;
use super::groups::Groups;
use super::output::Params;
use super::row::Row;
use super::writer::writer;
use super::{MAX_PIECE, key};
use crate::io::column_output::metadata::{add_ending, provenance};
use crate::io::column_output::{Ledgers, Metadata, Tallies, add_exact_sums, for_each_period};
use crate::io::contents::TallyOutput;

/// The rest of a footer has room beside this.
const MOST_EXACT_BYTES: usize = MAX_PIECE - (128 << 20);

pub(crate) struct ParquetTallies {
    tallies: Tallies,
    fields: Vec<TypePtr>,
    target: OutputFile,
    metadata: Metadata,
    part: Option<Part>,
}

impl TallyOutput for ParquetTallies {
    type Params = Params;

    fn products(params: &Params) -> &[Tag] {
        &params.products
    }

    fn new(params: &Params, tallies: &[Tag], setup: &mut Setup) -> Result<Self> {
        let tallies = Tallies::consume(tallies, setup)
            .context(|| "a file of tallies can hold nothing else")?;
        let per = match (tallies.first(Per::Run), tallies.first(Per::Lumi)) {
            (Some(runs), Some(blocks)) => {
                let problem = format_args!(
                    "has `{runs}` and `{blocks}`, one of runs and one of blocks; use an output for each"
                );
                return Err(Error::parameter("products", problem));
            }
            (Some(_), None) => Per::Run,
            (None, _) => Per::Lumi,
        };
        let fields = fields(&tallies.fields(per, params.naming())?)?;
        let mut metadata = provenance(setup);
        metadata.push((key::TALLIES, tallies.listed()));
        setup.can_resume();
        let (target, part) = (setup.output_file(&params.file)?, setup.part());
        Ok(Self { tallies, fields, target, metadata, part })
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        let (ledgers, mut metadata) = (self.tallies.ledgers(hook)?, self.metadata.clone());
        add_ending(&mut metadata, self.part.take(), hook)?;
        let written = write(self.target.create()?, &self.fields, &ledgers, metadata);
        written.context(|| format!("cannot write {}", self.target.path().display()))
    }
}

pub(super) fn write(
    file: File,
    fields: &[TypePtr],
    ledgers: &Ledgers,
    mut metadata: Metadata,
) -> Result {
    let Some((_, first)) = ledgers.first() else { bail!("it has no tally") };
    add_exact_sums(&mut metadata, ledgers, MOST_EXACT_BYTES)?;
    let mut writer = writer(Groups::new(file, fields.to_vec())?, Chunks::on_this_thread);
    for_each_period(ledgers, first.tally().per(), |values| {
        ensure!(values.len() == fields.len(), "its unrounded sums are of other columns");
        writer.add_row(Row::new(fields, values))
    })?;
    writer.finish()?.finish(metadata)
}
