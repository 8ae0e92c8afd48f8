//! The table `paths` as the nominal job or one variation sees it. The scheduler's own table has a
//! column for every path, varied ones too, and so would change when a variation is added.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Located, ModuleSpec, PathSpec, varied_name};
use crate::error::Result;
use crate::module::bulk::{BulkProducer, Events};
use crate::module::{Module, ModuleType, Registry, Setup};
use crate::plan::build::DECISIONS;
use crate::product::table::{ColumnType, DynTable, Schema};
use crate::product::{PutToken, TableToken};

const TYPE_NAME: &str = "decisions";

#[derive(Deserialize, JsonSchema)]
struct Params {
    names: Vec<String>,
    /// Where each of them is in the scheduler's table.
    columns: Vec<usize>,
}

struct PathTable {
    all: TableToken,
    layout: Arc<(Schema, Vec<usize>)>,
    out: PutToken<DynTable>,
}

impl Module for PathTable {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup<'_>) -> Result<Self> {
        let layout = setup.shared(|| {
            let schema: Schema = params.names.iter().map(|name| (name, ColumnType::Bool)).collect();
            Ok((schema, params.columns.clone()))
        })?;
        let out = setup.produces_table("", &layout.0);
        Ok(Self { all: setup.consumes_table(&DECISIONS.into())?, layout, out })
    }
}

impl BulkProducer for PathTable {
    fn produce(&mut self, events: &mut Events<'_>) -> Result {
        let (all, (schema, columns)) = (events.get(&self.all)?, &*self.layout);
        let copy = |&column: &usize| {
            let passed = all.columns()[column].values::<bool>().expect("decisions are booleans");
            Vec::from_iter(all.rows().iter().map(|rows| passed[rows.start as usize])).into()
        };
        let table = DynTable::new(schema, columns.iter().map(copy).collect())?;
        events.put(&self.out, table, &vec![1; events.len()])
    }
}

pub(super) fn module_type() -> ModuleType {
    let mut registry = Registry::new();
    registry.bulk_producer::<PathTable>(TYPE_NAME);
    registry.find("modules", TYPE_NAME).expect("it was just registered").clone()
}

/// The module `paths@VIEW`, whose table has the names of `paths` over these `columns`.
pub(super) fn spec(view: &Located, paths: &[PathSpec], columns: &[usize]) -> ModuleSpec {
    let located = |text| Located { text, place: view.place.clone() };
    let names = paths.iter().map(|path| path.name.text.as_str().into()).collect();
    let columns = columns.iter().map(|&column| (column as i64).into()).collect();
    let params = [("names", names), ("columns", columns)];
    ModuleSpec {
        label: located(varied_name(DECISIONS, &view.text)),
        type_name: located(TYPE_NAME.to_owned()),
        params: params
            .map(|(key, list)| (key.into(), toml::Value::Array(list)))
            .into_iter()
            .collect(),
        keys: Vec::new(),
        strings: Vec::new(),
        concurrency: None,
    }
}
