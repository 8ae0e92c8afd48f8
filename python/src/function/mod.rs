//! `PythonFilter` and `PythonProducer`.

mod call;
mod caller;
mod params;

use beamfence::Implementation;
use beamfence::bulk::{BulkFilter, BulkProducer, Events};
use beamfence::prelude::*;
use beamfence::table::DynTable;

use self::call::Answer;
pub use self::call::Call;
use self::caller::{Awaited, FunctionCaller};
use self::params::{FilterParams, ProducerParams};

pub fn register(registry: &mut Registry) {
    registry.bulk_or_external_filter::<PythonFilter>("PythonFilter");
    registry.choice("PythonProducer", |_, _| {
        Ok(Implementation::bulk_or_external_work::<PythonProducer>())
    });
}

struct PythonFilter(FunctionCaller);

impl Module for PythonFilter {
    type Params = FilterParams;

    fn new(FilterParams(params): &FilterParams, setup: &mut Setup) -> Result<Self> {
        for (key, is_given) in [("out", !params.out.is_empty()), ("one_row", params.one_row)] {
            if is_given {
                return Err(Error::parameter(
                    key,
                    "is for a PythonProducer; a filter puts no table",
                ));
            }
        }
        FunctionCaller::new(params, None, setup).map(Self)
    }
}

impl BulkFilter for PythonFilter {
    fn filter(&mut self, events: &Events, passed: &mut [bool]) -> Result {
        let (answers, places) = self.0.call_for_many(events)?;
        let decisions = answers.decisions();
        passed.iter_mut().zip(places).for_each(|(passed, place)| *passed = decisions[place]);
        Ok(())
    }
}

impl ExternalFilter for PythonFilter {
    type State = Awaited;

    fn acquire(&mut self, event: &mut Acquire) -> Result<Awaited> {
        self.0.call_for_one(event)
    }

    fn filter(&mut self, _: &mut Event, answer: Awaited, done: &Done) -> Result<bool> {
        answer.take(done).map(|Answer { all, event }| all.decisions()[event])
    }
}

struct PythonProducer {
    caller: FunctionCaller,
    out: PutToken<DynTable>,
}

impl Module for PythonProducer {
    type Params = ProducerParams;

    fn new(ProducerParams(params): &ProducerParams, setup: &mut Setup) -> Result<Self> {
        let schema = params.out_schema()?;
        let caller = FunctionCaller::new(params, Some(&schema), setup)?;
        let out = setup.produces_table("", &schema);
        if params.one_row {
            setup.declare_one_row(&out, true);
        }
        Ok(Self { caller, out })
    }
}

impl BulkProducer for PythonProducer {
    fn produce(&mut self, events: &mut Events) -> Result {
        let (answers, places) = self.caller.call_for_many(events)?;
        let rows = places.into_iter().map(|place| answers.rows(place));
        events.put_rows(&self.out, &answers.table, rows)
    }
}

impl ExternalWork for PythonProducer {
    type State = Awaited;

    fn acquire(&mut self, event: &mut Acquire) -> Result<Awaited> {
        self.caller.call_for_one(event)
    }

    fn produce(&mut self, event: &mut Event, answer: Awaited, done: &Done) -> Result {
        let answer = answer.take(done)?;
        event.put_rows(&self.out, &answer.all.table, answer.all.rows(answer.event))
    }
}
