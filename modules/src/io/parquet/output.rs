//! The `Parquet` output.

use std::collections::HashSet;
use std::path::PathBuf;

use beamfence::prelude::*;
use beamfence::table::{Column, ColumnType};
use beamfence::{OutputFile, ParallelOutput, Part, TableToken};
use parquet::schema::types::TypePtr;

use super::fields::{field, list_field};
use super::groups::Groups;
use super::row::Row;
use super::writer::Writer;
use super::{FORMAT, column_name, key};
use crate::io::parts::POSITION;
use crate::io::weights::nominal_of;

/// Writes tables to a Parquet file: a row for each event, with `run`, `lumi`, `event` and a list
/// column `LABEL_COLUMN` for each column of each product. Or writes tallies, with a row for each
/// run or luminosity block.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The file to write.
    pub(super) file: PathBuf,
    /// The tags of the tables, or of the tallies. `source:weights` brings `source:nominal_weight`.
    pub(super) products: Vec<Tag>,
}

pub(super) type Metadata = Vec<(&'static str, String)>;

/// What every file says of the job that wrote it.
pub(super) fn provenance(setup: &Setup) -> Metadata {
    let job = setup.job();
    vec![
        (key::FORMAT, FORMAT.to_string()),
        (key::VERSION, job.version.to_owned()),
        (key::CONFIGURATION, job.configuration.clone()),
        (key::FINGERPRINT, job.fingerprint.clone()),
    ]
}

/// Adds what is known only in `end_job`.
pub(super) fn add_ending(metadata: &mut Metadata, part: Option<Part>, hook: &Hook) -> Result {
    if let Some(part) = part {
        metadata.push((key::PART, serde_json::to_string(&part.ended(hook))?));
    }
    if hook.interrupted() {
        metadata.push((key::INTERRUPTED, "true".to_owned()));
    }
    Ok(())
}

pub(crate) struct ParquetOutput {
    target: OutputFile,
    fields: Vec<TypePtr>,
    metadata: Metadata,
    part: Option<Part>,
    writer: Option<Writer>,
    products: Vec<Optional<TableToken>>,
}

impl Module for ParquetOutput {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let part = setup.part();
        let position = part.iter().map(|_| (POSITION, ColumnType::U64));
        let id = [("run", ColumnType::U32), ("lumi", ColumnType::U32), ("event", ColumnType::U64)];
        let fields = position.chain(id).map(|(name, kind)| field(name, kind));
        let mut fields: Vec<TypePtr> = fields.collect::<Result<_>>()?;
        let (mut products, mut listed) = (Vec::new(), serde_json::Map::new());
        let mut names = HashSet::new();
        // The rows of `source:weights` do not tell a later job which of them is the nominal one.
        let tags = setup.tables_matching(&params.products)?;
        let nominal = tags.iter().filter_map(|tag| nominal_of(tag, setup));
        let nominal: Vec<Tag> = nominal.filter(|tag| !tags.contains(tag)).collect();
        for tag in tags.iter().chain(&nominal) {
            let token = setup.consumes_table(tag)?;
            for (column, kind) in token.schema().iter() {
                let name = column_name(tag.as_str(), column);
                if !names.insert(name.clone()) {
                    let problem = format_args!("would give two columns the name `{name}`");
                    return Err(Error::parameter("products", problem));
                }
                fields.push(list_field(&name, kind)?);
            }
            listed.insert(tag.to_string(), token.schema().iter().map(|(name, _)| name).collect());
            products.push(token.optional());
        }
        let mut metadata = provenance(setup);
        metadata.push((key::PRODUCTS, serde_json::to_string(&listed)?));
        let target = setup.output_file(&params.file)?;
        Ok(Self { target, fields, metadata, part, writer: None, products })
    }

    fn begin_job(&mut self, hook: &mut Hook) -> Result {
        let groups = Groups::new(self.target.create()?, self.fields.clone())?;
        self.writer = Some(Writer::new(groups, |groups| hook.chunks(groups)));
        Ok(())
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        add_ending(&mut self.metadata, self.part.take(), hook)?;
        let writer = self.writer.take().expect("begin_job has run");
        writer.finish(std::mem::take(&mut self.metadata)).context(|| self.failure())
    }
}

/// Turns events into rows.
pub(crate) struct RowMaker {
    products: Vec<Optional<TableToken>>,
    has_positions: bool,
    columns: usize,
}

impl ParallelOutput for ParquetOutput {
    type Preparer = RowMaker;
    type Prepared = Row;

    fn preparer(&self) -> RowMaker {
        let (products, has_positions) = (self.products.clone(), self.part.is_some());
        RowMaker { products, has_positions, columns: self.fields.len() }
    }

    fn prepare(maker: &mut RowMaker, event: &Written) -> Result<Row> {
        let mut lists = Vec::with_capacity(maker.columns);
        for token in &maker.products {
            match event.get(token).map_err(Error::bad_event)? {
                Some(table) => lists.extend_from_slice(table.columns()),
                // An empty list has no values, so their type does not matter.
                None => lists.extend(token.required().schema().iter().map(|_| Column::U8(&[]))),
            }
        }
        let (mut row, id) = (Row::with_room(maker.columns, &lists), event.id());
        if maker.has_positions {
            row.push_value(Column::U64(&[event.position()]));
        }
        for id in [Column::U32(&[id.run]), Column::U32(&[id.lumi]), Column::U64(&[id.event])] {
            row.push_value(id);
        }
        lists.into_iter().for_each(|list| row.push_list(list));
        Ok(row)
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
