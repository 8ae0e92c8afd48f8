//! The `Parquet` output.

use std::path::PathBuf;

use beamfence::prelude::*;
use beamfence::{OutputFile, ParallelOutput, Part};
use parquet::schema::types::TypePtr;

use super::fields::fields;
use super::file::ParquetFile;
use super::groups::Groups;
use super::row::Row;
use super::writer::{Writer, writer};
use crate::io::column_output::metadata::{add_ending, provenance};
use crate::io::column_output::{EventColumns, Gatherer, Metadata, Naming};

/// Writes tables to a Parquet file: a row for each event, with `run`, `lumi`, `event` and a list
/// column `LABEL_COLUMN` for each column of each product. Or writes tallies, with a row for each
/// run or luminosity block.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The file to write.
    pub(super) file: PathBuf,
    /// The tags of the tables, or of the tallies. `source:weights` brings `source:nominal_weight`.
    pub(super) products: Vec<Tag>,
    /// Gives the columns of a `Root` or `Parquet` source the names and shapes that they had there.
    #[serde(default)]
    keep_names: bool,
}

impl Params {
    pub(super) fn naming(&self) -> Naming {
        Naming { keeps_input: self.keep_names, is_forbidden: |_| false }
    }
}

pub(crate) struct ParquetOutput {
    target: OutputFile,
    fields: Vec<TypePtr>,
    gatherer: Gatherer,
    metadata: Metadata,
    part: Option<Part>,
    writer: Option<Writer>,
}

impl Module for ParquetOutput {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let tags = setup.tables_matching(&params.products)?;
        let columns = EventColumns::new(&tags, params.naming(), setup)?;
        setup.can_resume();
        Ok(Self {
            target: setup.output_file(&params.file)?,
            fields: fields(&columns.fields)?,
            gatherer: columns.gatherer,
            metadata: [provenance(setup), columns.metadata].concat(),
            part: setup.part(),
            writer: None,
        })
    }

    fn begin_job(&mut self, hook: &mut Hook) -> Result {
        let mut groups = Groups::new(self.target.create()?, self.fields.clone())?;
        if let Some(earlier) = self.target.earlier() {
            let copied = ParquetFile::open_to_copy(&earlier).and_then(|file| groups.copy(&file));
            copied.context(|| format!("cannot carry on from {}", earlier.display()))?;
        }
        self.writer = Some(writer(groups, |groups| hook.chunks(groups)));
        Ok(())
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        add_ending(&mut self.metadata, self.part.take(), hook)?;
        let groups = self.writer.take().expect("begin_job has run").finish();
        let metadata = std::mem::take(&mut self.metadata);
        groups.and_then(|groups| groups.finish(metadata)).context(|| self.failure())
    }
}

impl ParallelOutput for ParquetOutput {
    type Preparer = (Gatherer, Vec<TypePtr>);
    type Prepared = Row;

    fn preparer(&self) -> Self::Preparer {
        (self.gatherer.clone(), self.fields.clone())
    }

    fn prepare((gatherer, fields): &mut Self::Preparer, event: &Written) -> Result<Row> {
        gatherer.gather(event, |values| Row::new(fields, values))
    }

    fn write(&mut self, row: Row) -> Result {
        let written = self.writer.as_mut().expect("begin_job has run").add_row(row);
        written.context(|| self.failure())
    }
}

impl ParquetOutput {
    fn failure(&self) -> String {
        format!("cannot write {}", self.target.path().display())
    }
}
