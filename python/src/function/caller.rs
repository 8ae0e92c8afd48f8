//! One stream's way to a Python function, whether its events come together or one at a time.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use beamfence::bulk::{Events, Gathering};
use beamfence::prelude::*;
use beamfence::table::Schema;
use beamfence::{BatchLimits, Batches, TableToken};
use serde_json::json;

use super::call::{Answer, Answers, Call, Caller, Function};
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
    /// Its last calls for many events. An output may want those again one by one, and so may an error.
    answered: Vec<Answered>,
}

struct Answered {
    /// Those of its events in the input, rising.
    positions: Vec<u64>,
    /// That for the first. The others' follow.
    first: Answer,
}

impl Answered {
    /// Where the event at this position is among the call's answers.
    fn find(&self, position: &u64) -> Option<usize> {
        Some(self.first.event + self.positions.binary_search(position).ok()?)
    }
}

pub enum Awaited {
    Known(Answer),
    Asked(Pending<Answer>),
}

impl Awaited {
    pub fn take(self, done: &Done) -> Result<Answer> {
        let answer = match self {
            Self::Known(answer) => answer,
            Self::Asked(answer) => done.take(answer)?,
        };
        answer.all.check(&[answer.event]).map(|()| answer)
    }
}

impl FunctionCaller {
    /// A filter has no `out`.
    pub fn new(params: &Params, out: Option<&Schema>, setup: &mut Setup) -> Result<Self> {
        if params.max_events == 0 {
            return Err(Error::parameter("max_events", "must be at least 1"));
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
        setup.gathers(if is_awkward { Gathering::Many(params.max_events) } else { Gathering::Few });

        let Some(bridge) = setup.provided::<Bridge>() else { bail!("it depends on its function") };
        let file = params.file.as_ref().map(|file| setup.path(file));
        let mut imported = None;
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
            let number;
            (number, imported) = serde_json::from_str::<(_, Option<PathBuf>)>(&loaded.text)?;
            let decision = || Schema::from_iter([("passed", beamfence::table::ColumnType::Bool)]);
            Ok(Function {
                number,
                schema: out.cloned().unwrap_or_else(decision),
                most_joined: if is_awkward { params.max_events } else { 0 },
            })
        })?;
        // As an input of the job, it must not have changed when that is resumed.
        _ = imported.map(|file| setup.path(file));
        // One batch fills while Python has the other.
        let most = if is_awkward { params.max_events } else { MOST_IN_A_LOOP };
        let (limits, to) =
            (BatchLimits::default().events(most).calls(2), (bridge.clone(), function.clone()));
        let batches = setup.batches(limits, move |batch| {
            to.0.call(Call::new(to.1.clone(), Caller::Batch(batch)))
        })?;
        Ok(Self { bridge, function, tables, passes_id: params.id, batches, answered: Vec::new() })
    }

    /// Returns a call's answers, and which of them is each event's.
    pub fn call_for_many(&mut self, events: &Events) -> Result<(Arc<Answers>, Vec<usize>)> {
        let (done_before, positions) = events.positions();
        self.answered.retain(|call| call.positions.last() >= Some(&done_before));
        let known = self.answered.iter().find_map(|call| {
            let places: Option<_> = positions.iter().map(|position| call.find(position)).collect();
            Some((call.first.all.clone(), places?))
        });
        let (answers, places): (_, Vec<_>) = match known {
            Some(known) => known,
            None => {
                let first = self.ask(events)?;
                self.answered.push(Answered { positions, first: first.clone() });
                (first.all, (first.event..first.event + events.len()).collect())
            }
        };
        answers.check(&places)?;
        Ok((answers, places))
    }

    fn ask(&self, events: &Events) -> Result<Answer> {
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
        answer.recv()?
    }

    pub fn call_for_one(&mut self, event: &mut Acquire) -> Result<Awaited> {
        for call in &self.answered {
            if let Some(event) = call.find(&event.position()) {
                return Ok(Awaited::Known(Answer { all: call.first.all.clone(), event }));
            }
        }
        let mut inputs = Buffers::new(1);
        for token in &self.tables {
            inputs.add_whole_table(event.get(token)?)?;
        }
        if self.passes_id {
            inputs.add_ids([event.id()].into_iter());
        }
        Ok(Awaited::Asked(event.request(&self.batches, inputs)))
    }
}
