//! The `Clean` producer.

use std::sync::Arc;

use beamfence::Consumed;
use beamfence::bulk::{BulkProducer, Events};
use beamfence::prelude::*;
use beamfence_expression::{Input, Length, Scope};

use super::combinations::{Combinations, default_limit};
use super::cone::{Cone, Rules};
use super::layout::{Layout, NewTable, Origin};
use super::params::Text;
use super::work::{Work, Workspace};
use super::{Candidates, Corrections, Inputs, Names, bind};

/// Passes on the rows of a table that have no row of some others close by in ΔR.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The table.
    src: Tag,
    /// The other tables.
    against: Vec<Tag>,
    /// A row is close if its ΔR is less than this.
    within: f64,
    /// What else a close pair must meet, where `a` is the row of `src` and `b` the other: `"b.pt > 10"`.
    #[serde(rename = "where")]
    condition: Option<Text>,
    /// An event with more pairs of `src` and another table fails.
    #[serde(default = "default_limit")]
    max_combinations: u32,
    /// Corrections that the expressions can call, as in `{ sf = { file = "sf.json.gz", name = "..." } }`.
    #[serde(default)]
    corrections: Corrections,
}

struct Steps {
    src: usize,
    cones: Vec<Cone>,
    layout: Layout<Origin>,
}

impl Steps {
    fn new(params: &Params, names: &mut Names) -> Result<Self> {
        if params.against.is_empty() {
            return Err(Error::parameter("against", "must name a table or more"));
        }
        let src = names.input(&params.src)?;
        let (within, limit) = (params.within, params.max_combinations);
        let rules = Rules { within, condition: params.condition.as_ref(), limit };
        let cones = params.against.iter().map(|tag| Cone::new(names, src, ("against", tag), rules));
        let cones = cones.collect::<Result<_>>()?;
        let is_list = names.length(src) == Length::List;
        let mut layout = Layout::new(if is_list { Length::List } else { Length::Unknown });
        layout.pass_on(names, src)?;
        Ok(Self { src, cones, layout })
    }
}

pub(super) struct Clean {
    steps: Arc<Steps>,
    inputs: Inputs,
    product: NewTable<Origin>,
    space: Workspace,
    combinations: Combinations,
    rows: Candidates,
}

impl Module for Clean {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let (steps, inputs) =
            bind(setup, |names| Steps::new(params, names.with(&params.corrections)?))?;
        let product = NewTable::new(&steps.layout, setup);
        let (space, combinations, rows) = Default::default();
        Ok(Self { steps, inputs, product, space, combinations, rows })
    }
}

impl BulkProducer for Clean {
    fn narrow(&mut self, consumed: &mut Consumed) -> Result {
        self.product.narrow(consumed)?;
        let steps = self.steps.cones.iter().flat_map(Cone::conditions);
        self.inputs.narrow(consumed, steps, self.product.reads())
    }

    fn produce(&mut self, events: &mut Events) -> Result {
        let Self { steps, inputs, product, space, combinations, rows } = self;
        let columns = {
            let mut view = inputs.view(events)?;
            rows.set_to_rows(view.rows(steps.src));
            let mut is_alone = vec![true; rows.len()];
            for cone in &steps.cones {
                let pairs = cone.pairs(&mut view, space, combinations)?;
                rows.positions_of(pairs).for_each(|row| is_alone[row] = false);
            }
            rows.retain(&is_alone);
            let mut work = Work::begin(space, &view, rows)?;
            product.fill(&mut work, (events.len(), rows), |_| unreachable!("it gives no column"))?
        };
        product.put(events, columns)
    }
}
