//! The `Join` producer.

use std::sync::Arc;

use beamfence::Consumed;
use beamfence::bulk::{BulkProducer, Events};
use beamfence::prelude::*;
use beamfence_expression::{Input, Length, Scope};

use super::layout::{Layout, NewTable};
use super::{Candidates, Inputs, Names, bind, values};

/// Puts the columns of tables with equally many rows side by side.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The tables.
    src: Vec<Tag>,
    /// For each table, what goes before the names of its columns, as in `["", "fit_"]`.
    prefixes: Option<Vec<String>>,
}

struct Steps {
    tables: Vec<(Tag, usize)>,
    /// Each column by the position of its table in `tables`, and its number there.
    layout: Layout<(usize, usize)>,
}

impl Steps {
    fn new(Params { src, prefixes }: &Params, names: &mut Names) -> Result<Self> {
        if src.is_empty() {
            return Err(Error::parameter("src", "must name a table or more"));
        } else if prefixes.as_ref().is_some_and(|prefixes| prefixes.len() != src.len()) {
            return Err(Error::parameter("prefixes", "must have an entry for each of `src`"));
        }
        let tables = src.iter().map(|tag| Ok((tag.clone(), names.input(tag)?)));
        let tables: Vec<_> = tables.collect::<Result<_>>()?;
        let has = |length: &Length| tables.iter().any(|it| names.length(it.1) == *length);
        let length = [Length::One, Length::List].into_iter().find(has);
        let mut layout = Layout::new(length.unwrap_or(Length::Unknown));
        for (position, &(_, table)) in tables.iter().enumerate() {
            let prefix = prefixes.as_ref().map_or("", |prefixes| &prefixes[position]);
            for name in layout.passable(&names.schema(table), prefix) {
                let (column, kind) = names.column(table, name)?;
                layout.add_new("prefixes", &format!("{prefix}{name}"), kind, (position, column))?;
            }
        }
        Ok(Self { tables, layout })
    }
}

pub(super) struct Join {
    steps: Arc<Steps>,
    inputs: Inputs,
    product: NewTable<(usize, usize)>,
    /// Those of each table.
    rows: Vec<Candidates>,
}

impl Module for Join {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let (steps, inputs) = bind(setup, |names| Steps::new(params, names))?;
        let product = NewTable::new(&steps.layout, setup);
        let rows = params.src.iter().map(|_| Candidates::default()).collect();
        Ok(Self { steps, inputs, product, rows })
    }
}

impl BulkProducer for Join {
    fn narrow(&mut self, consumed: &mut Consumed) -> Result {
        self.product.narrow(consumed)?;
        let read =
            self.product.columns().map(|(&(at, column), _)| (self.steps.tables[at].1, column));
        self.inputs.narrow(consumed, [], read)
    }

    fn produce(&mut self, events: &mut Events) -> Result {
        let Self { steps, inputs, product, rows } = self;
        let view = inputs.view(events)?;
        let (first, table) = &steps.tables[0];
        product.counts.clear();
        product.counts.extend(view.rows(*table).iter().map(|rows| rows.len() as u32));
        for ((tag, table), rows) in steps.tables.iter().zip(&mut *rows) {
            for (ours, &count) in view.rows(*table).iter().zip(&product.counts) {
                let ours = ours.len() as u32;
                ensure!(ours == count, "`{first}` has {count} rows, but `{tag}` has {ours}");
            }
            rows.set_to_rows(view.rows(*table));
        }
        let column = |(&(position, column), _): (&(usize, usize), _)| {
            let values = view.values(steps.tables[position].1, column).expect("it is consumed");
            values::gather(values, &rows[position].rows[0])
        };
        let columns = product.columns().map(column).collect();
        drop(view);
        product.put(events, columns)
    }
}
