//! One stream's way to a Python function, whether its events come together or one at a time.

use std::ops::RangeInclusive;
use std::sync::{Arc, mpsc};

use beamfence::bulk::{Events, Gathering};
use beamfence::prelude::*;
use beamfence::table::Schema;
use beamfence::{BatchLimits, Batches, TableToken};
use serde_json::json;

use super::call::{Answer, Call, Caller, Function};
use super::params::{Arrays, Params};
use crate::bridge::Bridge;
use crate::buffers::{Buffers, describe, id_schema};

/// More would only make an event wait longer for those that share its batch.
const MOST_IN_A_LOOP: usize = 256;

pub struct FunctionCaller {
    bridge: Arc<Bridge>,
    function: Arc<Function>,
    tables: Vec<TableToken>,
    passes_id: bool,
    batches: Batches<Buffers, Answer>,
    /// The positions of the events that the stream has last run together.
    together: RangeInclusive<u64>,
    /// The calls for those, each with its events' positions. An output may want them again, one by one.
    answered: Vec<(Vec<u64>, Answer)>,
}

pub enum Awaited {
    Known(Answer),
    Asked(Pending<Answer>),
}

impl Awaited {
    pub fn take(self, done: &Done) -> Result<Answer> {
        match self {
            Self::Known(answer) => Ok(answer),
            Self::Asked(answer) => done.take(answer),
        }
    }
}

impl FunctionCaller {
    /// A filter has no `out`.
    pub fn new(params: &Params, out: Option<&Schema>, setup: &mut Setup) -> Result<Self> {
        if params.events == 0 {
            return Err(Error::parameter("events", "must be at least 1"));
        }
        let (mut tables, mut described) = (Vec::new(), Vec::new());
        for source in params.sources()? {
            let mut picker = setup.pick_columns(&source.tag)?;
            let table = match &source.columns {
                None => setup.consumes_table(&source.tag)?,
                Some(names) => {
                    let picked = names.iter().try_for_each(|name| picker.pick(name).map(drop));
                    picked.map_err(|error| {
                        Error::parameter(
                            "columns",
                            format_args!("is wrong for `{}`: {error}", source.tag),
                        )
                    })?;
                    setup.consumes_columns(picker)
                }
            };
            described.push((source.name, setup.has_one_row(&source.tag)? == Some(true)));
            tables.push(table);
        }
        let is_awkward = params.arrays == Arrays::Awkward;
        setup.gathers(if is_awkward { Gathering::Many(params.events) } else { Gathering::Few });

        let Some(bridge) = setup.provided::<Bridge>() else { bail!("it depends on its function") };
        let file = params.file.as_ref().map(|file| setup.path(file));
        let function = setup.shared(|| {
            let inputs = tables.iter().zip(&described);
            let inputs = inputs.map(|(table, (name, one))| describe(*name, table.schema(), *one));
            let id = params.id.then(|| describe(Some("id"), &id_schema(), true));
            let details = json!({
                "name": params.function,
                "file": file.map(|file| file.to_string_lossy().into_owned()),
                "is_awkward": is_awkward,
                "inputs": Vec::from_iter(inputs.chain(id)),
                "out": out.map(|schema| describe(None, schema, params.one_row)),
                // JSON has no infinity.
                "parameters": params.parameters.to_string(),
            });
            let loaded = bridge.ask("function", details);
            let loaded = loaded.map_err(|error| Error::parameter("function", error))?;
            let decision = || Schema::from_iter([("passed", beamfence::table::ColumnType::Bool)]);
            Ok(Function {
                number: loaded.text.parse()?,
                schema: out.cloned().unwrap_or_else(decision),
                most_joined: if is_awkward { params.events } else { 0 },
            })
        })?;
        // One batch fills while Python has the other.
        let most = if is_awkward { params.events } else { MOST_IN_A_LOOP };
        let (limits, to) =
            (BatchLimits::default().events(most).calls(2), (bridge.clone(), function.clone()));
        let batches = setup.batches(limits, move |batch| {
            to.0.call(Call::new(to.1.clone(), Caller::Batch(batch)))
        })?;
        let (together, answered) = (0..=0, Vec::new());
        Ok(Self { bridge, function, tables, passes_id: params.id, batches, together, answered })
    }

    /// Returns the answer for the first of them. The others' follow it.
    pub fn call_for_many(&mut self, events: &Events) -> Result<Answer> {
        let (together, positions) = events.positions();
        if together != self.together {
            (self.together, self.answered) = (together, Vec::new());
        }
        let mut inputs = Buffers::new(events.len());
        for token in &self.tables {
            let tables = events.get(token)?;
            inputs.add_table(tables.columns(), tables.rows());
        }
        if self.passes_id {
            inputs.add_ids((0..events.len()).map(|event| events.id(event)));
        }
        let (worker, answer) = mpsc::channel();
        self.bridge.call(Call::new(self.function.clone(), Caller::Worker(inputs, worker)));
        let answer = answer.recv()??;
        self.answered.push((positions, answer.clone()));
        Ok(answer)
    }

    pub fn call_for_one(&mut self, event: &mut Acquire) -> Result<Awaited> {
        for (positions, Answer { all, event: first }) in &self.answered {
            if let Ok(index) = positions.binary_search(&event.position()) {
                return Ok(Awaited::Known(Answer { all: all.clone(), event: first + index }));
            }
        }
        let mut inputs = Buffers::new(1);
        for token in &self.tables {
            let table = event.get(token)?;
            inputs.add_table(table.columns(), std::slice::from_ref(&(0..table.len().try_into()?)));
        }
        if self.passes_id {
            inputs.add_ids([event.id()].into_iter());
        }
        Ok(Awaited::Asked(event.request(&self.batches, inputs)))
    }
}
