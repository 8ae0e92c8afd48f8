//! A network that runs on the thread that calls it, for as many events as that has.

use std::sync::Arc;

use beamfence::bulk::{BulkProducer, Events};
use beamfence::prelude::*;
use beamfence::table::{ColumnData, DynTable};
use beamfence_onnx::Rows;

use super::columns::{self, HostColumns};
use super::network::{Form, Network, column_data};
use super::params::Params;

pub(super) struct OnCpu {
    pub network: Arc<Network>,
    pub src: HostColumns,
    pub out: PutToken<DynTable>,
}

impl Module for OnCpu {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let network = Network::shared(params, setup)?;
        let (picked, inputs) = columns::pick(params, setup)?;
        let src = HostColumns::new(picked, &inputs, setup);
        Ok(Self { out: network.produces_table(params, setup)?, network, src })
    }
}

impl BulkProducer for OnCpu {
    fn produce(&mut self, events: &mut Events) -> Result {
        let tables = events.get(&self.src.table)?;
        let (columns, rows) = (tables.columns(), tables.rows());
        let mut counts = Vec::from_iter(rows.iter().map(|rows| rows.len() as u32));
        let results = match &self.network.form {
            Form::Kernels(program) => {
                let results = program
                    .run(Rows { values: &self.src.collect(columns, rows), counts: &counts })?;
                results.into_iter().map(ColumnData::from).collect()
            }
            Form::Runtime(session, _) => {
                let results = session
                    .run(Rows { values: &self.src.collect(columns, rows), counts: &counts })?;
                results.into_iter().map(column_data).collect()
            }
        };
        if !self.network.is_per_row {
            counts.fill(1);
        }
        events.put(&self.out, DynTable::new(&self.network.schema, results)?, &counts)
    }
}
