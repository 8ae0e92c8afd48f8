//! A network in ONNX Runtime, for which events that come one at a time are brought together.

use std::ops::Range;
use std::sync::Arc;

use beamfence::bulk::{BulkProducer, Events};
use beamfence::prelude::*;
use beamfence::table::SharedTable;
use beamfence::{Batch, BatchLimits, Batches};
use beamfence_onnx::Rows;

use super::network::{Form, Network, column_data};
use super::on_cpu::OnCpu;
use super::params::Params;

/// One event's inputs, one after another.
struct Request {
    values: Vec<f64>,
    rows: u32,
}

/// The results of a batch, and which of its rows are one event's.
type Answer = (SharedTable, Range<usize>);

pub(super) struct InRuntime {
    direct: OnCpu,
    batches: Batches<Request, Answer>,
}

fn run(network: &Network, columns: usize, requests: &[Request]) -> Result<Vec<Answer>> {
    let Form::Runtime(session, _) = &network.form else { unreachable!("it was chosen for that") };
    let counts = Vec::from_iter(requests.iter().map(|it| it.rows));
    let mut values = Vec::with_capacity(requests.iter().map(|it| it.values.len()).sum());
    for column in 0..columns {
        for Request { values: own, rows } in requests {
            values.extend_from_slice(&own[column * *rows as usize..][..*rows as usize]);
        }
    }
    let whole = |values| {
        let column = column_data(values);
        let rows = 0..column.as_column().len();
        (Arc::new(column), rows)
    };
    let results = session.run(Rows { values: &values, counts: &counts })?;
    let table = SharedTable::new(&network.schema, results.into_iter().map(whole).collect())?;
    let mut end = 0;
    let answer = |count: u32| {
        let start = end;
        end += if network.is_per_row { count as usize } else { 1 };
        (table.clone(), start..end)
    };
    Ok(counts.into_iter().map(answer).collect())
}

impl Module for InRuntime {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let direct = OnCpu::new(params, setup)?;
        let (network, columns) = (direct.network.clone(), direct.src.len());
        let call = move |batch: Batch<Request, Answer>| {
            let answers = run(&network, columns, batch.requests());
            batch.answer(answers);
        };
        Ok(Self { direct, batches: setup.batches(BatchLimits::default(), call)? })
    }
}

impl ExternalWork for InRuntime {
    type State = Pending<Answer>;

    fn acquire(&mut self, event: &mut Acquire) -> Result<Self::State> {
        let table = event.get(&self.direct.src.table)?;
        let rows = u32::try_from(table.len())?;
        let values = self.direct.src.collect(table.columns(), std::slice::from_ref(&(0..rows)));
        Ok(event.request(&self.batches, Request { values, rows }))
    }

    fn produce(&mut self, event: &mut Event, answer: Self::State, done: &Done) -> Result {
        let (table, rows) = done.take(answer)?;
        event.put_rows(&self.direct.out, &table, rows)
    }
}

impl BulkProducer for InRuntime {
    fn produce(&mut self, events: &mut Events) -> Result {
        self.direct.produce(events)
    }
}
