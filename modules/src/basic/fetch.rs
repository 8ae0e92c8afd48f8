use beamfence::prelude::*;
use beamfence::{Counter, RowsToken};

pub(super) struct Fetch {
    tables: Vec<RowsToken>,
    rows: Counter,
}

/// Reads tables on the host, and only counts their rows: the cost of the copies, with no file.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The tables. `*` and `?` are wildcards, and `!` leaves some out.
    products: Vec<Tag>,
}

impl Module for Fetch {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let tags = setup.tables_matching(&params.products)?;
        let tables = tags.iter().map(|tag| Ok(setup.consumes_table(tag)?.rows()));
        Ok(Self { tables: tables.collect::<Result<_>>()?, rows: setup.counter("rows") })
    }
}

impl Analyzer for Fetch {
    fn analyze(&mut self, event: &Event) -> Result {
        let mut rows = 0;
        for table in &self.tables {
            rows += event.get(table)?;
        }
        self.rows.add(rows as u64);
        Ok(())
    }
}
