//! The `Match` producer.

use std::sync::Arc;

use beamfence::Consumed;
use beamfence::bulk::{BulkProducer, Events};
use beamfence::prelude::*;
use beamfence::table::ColumnType;
use beamfence_expression::{Input, Scope};

use super::combinations::{Combinations, default_limit};
use super::cone::{Cone, Rules};
use super::layout::{Layout, NewTable, Origin};
use super::params::Text;
use super::ranking::Ranking;
use super::work::{Work, Workspace};
use super::{Candidates, Corrections, Inputs, Names, bind};

const INDEX: usize = 0;
const DISTANCE: usize = 1;
/// The index of a row that has no match, as in NanoAOD.
const UNMATCHED: i32 = -1;

/// Adds to each row of a table the index of the nearest row of another, and their ΔR.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The table.
    src: Tag,
    /// The other table.
    to: Tag,
    /// A row can match if its ΔR is less than this.
    within: f64,
    /// What else a pair must meet, where `a` is the row of `src` and `b` the other:
    /// `"a.charge == b.charge"`.
    #[serde(rename = "where")]
    condition: Option<Text>,
    /// Give each row of `to` to at most one of `src`. The closest pairs choose first.
    #[serde(default)]
    unique: bool,
    /// The new columns are `NAME_index` and `NAME_dr`.
    #[serde(default = "default_name")]
    name: String,
    /// An event with more pairs fails.
    #[serde(default = "default_limit")]
    max_combinations: u32,
    /// Corrections that the expressions can call, as in `{ sf = { file = "sf.json.gz", name = "..." } }`.
    #[serde(default)]
    corrections: Corrections,
}

fn default_name() -> String {
    "match".into()
}

struct Steps {
    src: usize,
    cone: Cone,
    unique: bool,
    layout: Layout<Origin>,
}

impl Steps {
    fn new(params: &Params, names: &mut Names) -> Result<Self> {
        let src = names.input(&params.src)?;
        let (within, limit) = (params.within, params.max_combinations);
        let rules = Rules { within, condition: params.condition.as_ref(), limit };
        let cone = Cone::new(names, src, ("to", &params.to), rules)?;
        let mut layout = Layout::new(names.length(src));
        layout.pass_on(names, src)?;
        let added = [("index", ColumnType::I32, INDEX), ("dr", ColumnType::F64, DISTANCE)];
        for (suffix, kind, number) in added {
            let column = format!("{}_{suffix}", params.name);
            layout.add_new("name", &column, kind, Origin::Given(number))?;
        }
        Ok(Self { src, cone, unique: params.unique, layout })
    }
}

pub(super) struct Match {
    steps: Arc<Steps>,
    inputs: Inputs,
    product: NewTable<Origin>,
    space: Workspace,
    combinations: Combinations,
    rows: Candidates,
    ranking: Ranking,
}

impl Module for Match {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let (steps, inputs) =
            bind(setup, |names| Steps::new(params, names.with(&params.corrections)?))?;
        let product = NewTable::new(&steps.layout, setup);
        let (space, combinations, rows, ranking) = Default::default();
        Ok(Self { steps, inputs, product, space, combinations, rows, ranking })
    }
}

impl BulkProducer for Match {
    fn narrow(&mut self, consumed: &mut Consumed) -> Result {
        self.product.narrow(consumed)?;
        self.inputs.narrow(consumed, self.steps.cone.conditions(), self.product.reads())
    }

    fn produce(&mut self, events: &mut Events) -> Result {
        let Self { steps, inputs, product, space, combinations, rows, ranking } = self;
        let columns = {
            let mut view = inputs.view(events)?;
            rows.set_to_rows(view.rows(steps.src));
            let pairs = steps.cone.pairs(&mut view, space, combinations)?;
            let mut work = Work::begin(space, &view, rows)?;
            work.numbers(&steps.cone.distance, pairs, &mut ranking.keys)?;

            let positions = Vec::from_iter(rows.positions_of(pairs));
            let others = view.rows(steps.cone.other());
            let choices = Vec::from_iter(pairs.indices(1, others));
            let mut indices = vec![UNMATCHED; rows.len()];
            let mut distances = vec![f64::INFINITY; rows.len()];
            let mut is_taken = Vec::new();
            for event in pairs.by_event() {
                is_taken.clear();
                is_taken.resize(others[pairs.events[event.start] as usize].len(), false);
                for (pair, distance) in ranking.in_order(event) {
                    let (row, choice) = (positions[pair], choices[pair]);
                    if indices[row] == UNMATCHED && !is_taken[choice as usize] {
                        (indices[row], distances[row]) = (choice, distance);
                        is_taken[choice as usize] = steps.unique;
                    }
                }
            }
            product.fill(&mut work, (events.len(), rows), |column| match column {
                INDEX => std::mem::take(&mut indices).into(),
                _ => std::mem::take(&mut distances).into(),
            })?
        };
        product.put(events, columns)
    }
}
