//! The `Select` producer.

use std::sync::Arc;

use beamfence::Consumed;
use beamfence::bulk::{BulkProducer, Events};
use beamfence::prelude::*;
use beamfence_expression::{Bare, Context, Input, Length, Scope};

use super::layout::{Layout, NewTable, Origin};
use super::params::{InOrder, Text};
use super::ranking::Ranking;
use super::work::{Work, Workspace};
use super::{Candidates, Corrections, Formula, Inputs, Names, bind};

/// Passes on the rows of a table that meet a condition, sorted if asked.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The table.
    src: Tag,
    /// What a row must meet, as in `"pt > 20 && abs(eta) < 2.4"`. The default takes every row.
    #[serde(rename = "where")]
    condition: Option<Text>,
    /// The order of the rows, as in `{ descending = "pt" }`. The default is that of `src`.
    sort: Option<Sort>,
    /// Keep at most so many rows in each event, after sorting.
    first: Option<u32>,
    /// More columns, as in `{ iso = "pfRelIso * pt" }`. `where` and `sort` can use them.
    #[serde(default)]
    columns: InOrder<Text>,
    /// Corrections that the expressions can call, as in `{ sf = { file = "sf.json.gz", name = "..." } }`.
    #[serde(default)]
    corrections: Corrections,
}

#[derive(Deserialize, JsonSchema)]
#[serde(expecting = "{ descending = \"...\" } or { ascending = \"...\" }")]
struct Sort {
    /// The row with the least value of this expression comes first.
    ascending: Option<Text>,
    /// Or the row with the greatest.
    descending: Option<Text>,
}

struct Steps {
    src: usize,
    condition: Option<Formula>,
    /// With whether it is descending.
    sort: Option<(Formula, bool)>,
    first: Option<u32>,
    layout: Layout<Origin>,
}

impl Steps {
    fn new(params: &Params, names: &mut Names) -> Result<Self> {
        let src = names.input(&params.src)?;
        let context = Context { rows: &[("", src)], bare: Bare::Row(0) };
        let is_list = names.length(src) == Length::List && params.first != Some(1);
        let mut layout = Layout::new(if is_list { Length::List } else { Length::Unknown });
        layout.pass_on(names, src)?;
        layout.define(names, &params.columns, context)?;
        let condition = params.condition.as_ref().map(|it| names.condition("where", it, context));
        let condition = condition.transpose()?;
        let sort = match params.sort.as_ref().map(|sort| (&sort.ascending, &sort.descending)) {
            None => None,
            Some((Some(by), None)) => Some((names.number("sort.ascending", by, context)?, false)),
            Some((None, Some(by))) => Some((names.number("sort.descending", by, context)?, true)),
            Some(_) => return Err(Error::parameter("sort", "needs `ascending` or `descending`")),
        };
        if params.first == Some(0) {
            return Err(Error::parameter("first", "must be 1 or more"));
        }
        Ok(Self { src, condition, sort, first: params.first, layout })
    }
}

pub(super) struct Select {
    steps: Arc<Steps>,
    inputs: Inputs,
    product: NewTable<Origin>,
    space: Workspace,
    rows: Candidates,
    ranking: Ranking,
}

impl Module for Select {
    type Params = Params;
    const ORDERED_TABLES: &'static [&'static str] = &["columns"];

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let (steps, inputs) =
            bind(setup, |names| Steps::new(params, names.with(&params.corrections)?))?;
        let product = NewTable::new(&steps.layout, setup);
        let (space, rows, ranking) = Default::default();
        Ok(Self { steps, inputs, product, space, rows, ranking })
    }
}

impl BulkProducer for Select {
    fn narrow(&mut self, consumed: &mut Consumed) -> Result {
        self.product.narrow(consumed)?;
        let Steps { condition, sort, .. } = &*self.steps;
        let steps = condition.iter().chain(sort.iter().map(|(by, _)| by));
        self.inputs.narrow(consumed, steps, self.product.reads())
    }

    fn produce(&mut self, events: &mut Events) -> Result {
        let Self { steps, inputs, product, space, rows, ranking } = self;
        let columns = {
            let view = inputs.view(events)?;
            rows.set_to_rows(view.rows(steps.src));
            let mut work = Work::begin(space, &view, rows)?;
            if let Some(condition) = &steps.condition {
                work.retain(condition, rows)?;
            }
            if let Some((by, is_descending)) = &steps.sort {
                work.numbers(by, rows, &mut ranking.keys)?;
                ranking.sort(rows, *is_descending, steps.first);
            } else if let Some(first) = steps.first {
                ranking.truncate(rows, first);
            }
            product.fill(&mut work, (events.len(), rows), |_| unreachable!("it gives no column"))?
        };
        product.put(events, columns)
    }
}
