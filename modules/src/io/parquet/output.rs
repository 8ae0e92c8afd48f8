//! The `Parquet` output.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array, UInt64Array, new_empty_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use beamfence::prelude::*;
use beamfence::{OutputFile, Part, TableToken};

use super::arrays::{arrow_type, list_of, lists, to_array};
use super::writer::Writer;
use super::{FORMAT, column_name, key};
use crate::io::parts::POSITION;

/// Events are encoded together, until they have this many values.
const BATCH_VALUES: usize = 1 << 15;

/// Writes tables to a Parquet file: a row for each event, with `run`, `lumi`, `event` and a list
/// column `LABEL_COLUMN` for each column of each product.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Params {
    /// The file to write.
    file: PathBuf,
    /// The tags of the tables.
    products: Vec<Tag>,
}

/// One product, with its columns in the events that have not been encoded yet.
struct Gathered {
    token: Optional<TableToken>,
    lengths: Vec<usize>,
    /// Each starts with an empty array, which gives the type.
    columns: Vec<Vec<ArrayRef>>,
}

pub(crate) struct ParquetOutput {
    target: OutputFile,
    schema: SchemaRef,
    metadata: Vec<(&'static str, String)>,
    part: Option<Part>,
    writer: Option<Writer>,
    events: Vec<(u64, EventId)>,
    products: Vec<Gathered>,
    values: usize,
}

impl Module for ParquetOutput {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let part = setup.part();
        let position = part.iter().map(|_| (POSITION, DataType::UInt64));
        let id =
            [("run", DataType::UInt32), ("lumi", DataType::UInt32), ("event", DataType::UInt64)];
        let mut fields: Vec<Field> =
            position.chain(id).map(|(name, kind)| Field::new(name, kind, false)).collect();
        let (mut products, mut listed) = (Vec::new(), serde_json::Map::new());
        for tag in &params.products {
            let token = setup.consumes_table(tag)?;
            let mut columns = Vec::new();
            for (column, kind) in token.schema().iter() {
                let (name, kind) = (column_name(tag.as_str(), column), arrow_type(kind)?);
                if fields.iter().any(|field| *field.name() == name) {
                    let problem = format_args!("would give two columns the name `{name}`");
                    return Err(Error::parameter("products", problem));
                }
                columns.push(vec![new_empty_array(&kind)]);
                fields.push(Field::new(name, list_of(kind), false));
            }
            listed.insert(tag.to_string(), token.schema().iter().map(|(name, _)| name).collect());
            products.push(Gathered { token: token.optional(), lengths: Vec::new(), columns });
        }
        let job = setup.job();
        let metadata = vec![
            (key::FORMAT, FORMAT.to_string()),
            (key::VERSION, job.version.to_owned()),
            (key::CONFIGURATION, job.configuration.clone()),
            (key::FINGERPRINT, job.fingerprint.clone()),
            (key::PRODUCTS, serde_json::to_string(&listed)?),
        ];
        let (target, schema) = (setup.output_file(&params.file)?, Arc::new(Schema::new(fields)));
        Ok(Self {
            target,
            schema,
            metadata,
            part,
            writer: None,
            events: vec![],
            products,
            values: 0,
        })
    }

    fn begin_job(&mut self, _: &mut Hook) -> Result {
        self.writer = Some(Writer::new(self.target.create()?, self.schema.clone())?);
        Ok(())
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        self.encode().context(|| self.failure())?;
        if let Some(part) = self.part.take() {
            self.metadata.push((key::PART, serde_json::to_string(&part.ended(hook))?));
        }
        let writer = self.writer.take().expect("begin_job has run");
        writer.finish(std::mem::take(&mut self.metadata)).context(|| self.failure())
    }
}

impl Output for ParquetOutput {
    fn write(&mut self, event: &Written) -> Result {
        self.events.push((event.position(), event.id()));
        self.values += self.schema.fields().len();
        for product in &mut self.products {
            let table = event.get(&product.token)?.filter(|table| !table.is_empty());
            product.lengths.push(table.as_ref().map_or(0, |table| table.len()));
            let columns = table.iter().flat_map(|table| table.columns());
            for (arrays, column) in product.columns.iter_mut().zip(columns) {
                self.values += column.len();
                arrays.push(to_array(*column)?);
            }
        }
        if self.values >= BATCH_VALUES {
            self.encode().context(|| self.failure())?;
        }
        Ok(())
    }
}

impl ParquetOutput {
    fn encode(&mut self) -> Result {
        let events = || self.events.iter();
        let mut columns: Vec<ArrayRef> = Vec::new();
        if self.part.is_some() {
            columns.push(Arc::new(UInt64Array::from_iter_values(events().map(|(at, _)| *at))));
        }
        columns.push(Arc::new(UInt32Array::from_iter_values(events().map(|(_, id)| id.run))));
        columns.push(Arc::new(UInt32Array::from_iter_values(events().map(|(_, id)| id.lumi))));
        columns.push(Arc::new(UInt64Array::from_iter_values(events().map(|(_, id)| id.event))));
        for product in &mut self.products {
            for arrays in &mut product.columns {
                let pieces: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
                let values = arrow_select::concat::concat(&pieces)?;
                columns.push(lists(values, product.lengths.iter().copied())?);
                arrays.truncate(1);
            }
            product.lengths.clear();
        }
        self.events.clear();
        self.values = 0;
        let batch = RecordBatch::try_new(self.schema.clone(), columns)?;
        self.writer.as_mut().expect("begin_job has run").write(&batch)
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.target.path().display())
    }
}
