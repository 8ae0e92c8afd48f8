//! The `Define` producer.

use std::sync::Arc;

use beamfence::Consumed;
use beamfence::bulk::{BulkProducer, Events};
use beamfence::prelude::*;
use beamfence_expression::{Bare, Context, Input, Length, Scope};

use super::layout::{Layout, NewTable, Origin};
use super::params::{InOrder, Text};
use super::work::{Work, Workspace};
use super::{Candidates, Corrections, Inputs, Names, bind};

/// Adds columns to a table, or makes a table of one row for each event.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The table. Without it, the expressions are about the whole event.
    src: Option<Tag>,
    /// Each column's expression, as in `{ ht = "sum(jets.pt)" }`. It can use the columns before it,
    /// and replaces one of the same name.
    columns: InOrder<Text>,
    /// Corrections that the expressions can call, as in `{ sf = { file = "sf.json.gz", name = "..." } }`.
    #[serde(default)]
    corrections: Corrections,
}

struct Steps {
    table: usize,
    has_src: bool,
    layout: Layout<Origin>,
}

impl Steps {
    fn new(Params { src, columns, .. }: &Params, names: &mut Names) -> Result<Self> {
        let table = match src {
            Some(src) => names.input(src)?,
            None => names.own_table(Length::One),
        };
        let mut layout = Layout::new(names.length(table));
        layout.pass_on(names, table)?;
        layout.define(names, columns, Context { rows: &[("", table)], bare: Bare::Row(0) })?;
        Ok(Self { table, has_src: src.is_some(), layout })
    }
}

pub(super) struct Define {
    steps: Arc<Steps>,
    inputs: Inputs,
    product: NewTable<Origin>,
    space: Workspace,
    rows: Candidates,
}

impl Module for Define {
    type Params = Params;
    const ORDERED_TABLES: &'static [&'static str] = &["columns"];

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let (steps, inputs) =
            bind(setup, |names| Steps::new(params, names.with(&params.corrections)?))?;
        let product = NewTable::new(&steps.layout, setup);
        let (space, rows) = Default::default();
        Ok(Self { steps, inputs, product, space, rows })
    }
}

impl BulkProducer for Define {
    fn narrow(&mut self, consumed: &mut Consumed) -> Result {
        self.product.narrow(consumed)?;
        self.inputs.narrow(consumed, [], self.product.reads())
    }

    fn produce(&mut self, events: &mut Events) -> Result {
        let Self { steps, inputs, product, space, rows } = self;
        let columns = {
            let mut view = inputs.view(events)?;
            if steps.has_src {
                rows.set_to_rows(view.rows(steps.table));
            } else {
                rows.set_to_events(events.len());
                view.own(rows);
            }
            let mut work = Work::begin(space, &view, rows)?;
            product.fill(&mut work, (events.len(), rows), |_| unreachable!("it gives no column"))?
        };
        product.put(events, columns)
    }
}
