//! A call of a Python function for some events, and its answers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, mpsc};

use beamfence::table::{ColumnData, Schema, SharedTable};
use beamfence::{Batch, Result, bail, ensure};

use crate::bridge::Reply;
use crate::buffers::Buffers;

/// A function that Python has loaded.
pub struct Function {
    /// What Python knows it by.
    pub number: usize,
    /// That of its results. A filter's has one `bool`.
    pub schema: Schema,
    /// Its calls are joined up to so many events.
    pub most_joined: usize,
}

/// What a function has given for all the events of a call.
pub struct Answers {
    pub table: SharedTable,
    columns: Vec<Arc<ColumnData>>,
    /// Where each event's rows begin, and where the last one's end.
    offsets: Vec<usize>,
    /// By event, for those in which the function has failed.
    errors: BTreeMap<usize, String>,
}

/// That for one event, or the first of several.
#[derive(Clone)]
pub struct Answer {
    pub all: Arc<Answers>,
    pub event: usize,
}

impl Answers {
    /// The reply has each event's number of rows, and then the columns. Its text has the errors.
    fn new(Reply { mut columns, text }: Reply, schema: &Schema, events: usize) -> Result<Self> {
        let ColumnData::U32(counts) = columns.remove(0) else { bail!("its rows are not counted") };
        ensure!(
            counts.len() == events,
            "it has given {} results for {events} events",
            counts.len()
        );
        let (mut offsets, mut rows) = (vec![0], 0);
        offsets.extend(counts.into_iter().map(|count| {
            rows += count as usize;
            rows
        }));
        ensure!(
            columns.iter().all(|it| it.as_column().len() == rows),
            "its columns differ in length"
        );
        let columns = Vec::from_iter(columns.into_iter().map(Arc::new));
        let table =
            SharedTable::new(schema, columns.iter().map(|it| (it.clone(), 0..rows)).collect())?;
        Ok(Self { table, columns, offsets, errors: serde_json::from_str(&text)? })
    }

    /// The error of the first of these `events` that has one. They rise.
    pub fn check(&self, events: &[usize]) -> Result {
        let mut errors = self.errors.range(events[0]..=events[events.len() - 1]);
        let own = errors.find(|(event, _)| events.binary_search(event).is_ok());
        own.map_or(Ok(()), |(_, message)| bail!("{message}"))
    }

    pub fn rows(&self, event: usize) -> Range<usize> {
        self.offsets[event]..self.offsets[event + 1]
    }

    /// A filter's, by event.
    pub fn decisions(&self) -> &[bool] {
        self.columns[0].as_column().values().expect("they match its schema")
    }
}

pub enum Caller {
    /// Events that run one at a time. They wait without a thread.
    Batch(Batch<Buffers, Answer>),
    /// A worker with events that run together.
    Worker(Buffers, mpsc::Sender<Result<Answer>>),
}

pub struct Call {
    pub function: Arc<Function>,
    caller: Caller,
    pub events: usize,
    stays_apart: bool,
}

impl Call {
    pub fn new(function: Arc<Function>, caller: Caller) -> Self {
        let call = Self { function, caller, events: 0, stays_apart: false };
        Self { events: call.inputs().iter().map(|inputs| inputs.events).sum(), ..call }
    }

    pub fn apart(self) -> Self {
        Self { stays_apart: true, ..self }
    }

    pub fn inputs(&self) -> &[Buffers] {
        match &self.caller {
            Caller::Batch(batch) => batch.requests(),
            Caller::Worker(inputs, _) => std::slice::from_ref(inputs),
        }
    }

    pub fn can_join(&self, others: &[Self]) -> bool {
        let events = self.events + others.iter().map(|call| call.events).sum::<usize>();
        let is_same = Arc::ptr_eq(&self.function, &others[0].function);
        is_same && !others[0].stays_apart && events <= self.function.most_joined
    }

    /// `calls` were made as one.
    pub fn answer_all(calls: Vec<Self>, reply: Result<Reply>) {
        let (schema, events) = (&calls[0].function.schema, calls.iter().map(|it| it.events).sum());
        let answers = reply.and_then(|reply| Answers::new(reply, schema, events)).map(Arc::new);
        let mut first = 0;
        for Self { caller, events, .. } in calls {
            let answer = |event| answers.clone().map(|all| Answer { all, event });
            match caller {
                Caller::Batch(batch) => batch.answer((first..first + events).map(answer).collect()),
                Caller::Worker(_, worker) => _ = worker.send(answer(first)),
            }
            first += events;
        }
    }
}
