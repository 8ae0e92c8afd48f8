//! The `Concat` producer.

use beamfence::Consumed;
use beamfence::bulk::{BulkProducer, Events};
use beamfence::prelude::*;
use beamfence::table::{ColumnData, ColumnType};
use beamfence_expression::{Input, Length};

use super::layout::{Layout, NewTable};
use super::{Candidates, Inputs, Names, View, bind, values};
use crate::numbers::{common_type, converted};

/// Puts the rows of several tables one after another, with the columns that all of them have.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The tables.
    src: Vec<Tag>,
    /// The new column `NAME` has the position in `src` of a row's table, and `NAME_index` its row there.
    #[serde(default = "default_name")]
    name: String,
}

fn default_name() -> String {
    "origin".into()
}

#[derive(Clone)]
enum Origin {
    /// A name, with its column's number in each table.
    Common(String, Vec<usize>),
    Table,
    Index,
}

struct Steps {
    tables: Vec<usize>,
    layout: Layout<Origin>,
}

impl Steps {
    fn new(Params { src, name }: &Params, names: &mut Names) -> Result<Self> {
        if src.is_empty() {
            return Err(Error::parameter("src", "must name a table or more"));
        }
        let tables: Vec<usize> = src.iter().map(|tag| names.input(tag)).collect::<Result<_>>()?;
        let schemas = Vec::from_iter(tables.iter().map(|&table| names.schema(table)));
        let mut layout = Layout::new(Length::List);
        let offered = Vec::from_iter(schemas.iter().map(|schema| layout.passable(schema, "")));
        for &name in offered.iter().flatten() {
            if let Some(lacking) = offered.iter().position(|names| !names.contains(&name)) {
                layout.leave_out(name, format!("`{}` has no such column of numbers", src[lacking]));
                continue;
            }
            let columns = tables.iter().map(|&table| names.column(table, name));
            let (columns, kinds): (_, Vec<_>) = columns.collect::<Result<_>>()?;
            let kind = kinds.into_iter().reduce(common_type).expect("there is a table");
            layout.add(name, kind, Origin::Common(name.to_owned(), columns));
        }
        layout.add_new("name", name, ColumnType::I32, Origin::Table)?;
        layout.add_new("name", &format!("{name}_index"), ColumnType::I32, Origin::Index)?;
        Ok(Self { tables, layout })
    }
}

/// One table's share of a call.
#[derive(Default)]
struct Share {
    table: usize,
    rows: Candidates,
    /// Where each of them goes in the product.
    places: Vec<u32>,
}

impl Share {
    /// Its values in a column of the product. `position` is that of its table in `src`.
    fn values(
        &self,
        view: &View,
        position: usize,
        column: (&Origin, ColumnType),
    ) -> Result<ColumnData> {
        Ok(match column {
            (Origin::Common(name, columns), kind) => {
                let all = view.values(self.table, columns[position]).expect("it is consumed");
                let own = values::gather(all, &self.rows.rows[0]);
                if all.kind() == kind {
                    return Ok(own);
                }
                converted(own.as_column(), kind).context(|| format!("column `{name}`"))?
            }
            (Origin::Table, _) => vec![position as i32; self.rows.len()].into(),
            (Origin::Index, _) => {
                Vec::from_iter(self.rows.indices(0, view.rows(self.table))).into()
            }
        })
    }
}

pub(super) struct Concat {
    inputs: Inputs,
    product: NewTable<Origin>,
    shares: Vec<Share>,
}

impl Module for Concat {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let (steps, inputs) = bind(setup, |names| Steps::new(params, names))?;
        let shares =
            steps.tables.iter().map(|&table| Share { table, ..Share::default() }).collect();
        Ok(Self { inputs, product: NewTable::new(&steps.layout, setup), shares })
    }
}

/// Gives every row its place, given how many each event has in all.
fn place_rows(shares: &mut [Share], view: &View, counts: &[u32]) {
    let mut end = 0;
    let mut free = Vec::from_iter(counts.iter().map(|count| {
        end += count;
        end - count
    }));
    for Share { table, rows, places } in shares {
        let ranges = view.rows(*table);
        rows.set_to_rows(ranges);
        let indices = rows.events.iter().zip(rows.indices(0, ranges));
        places.clear();
        places.extend(indices.map(|(&event, index)| free[event as usize] + index as u32));
        free.iter_mut().zip(ranges).for_each(|(free, rows)| *free += rows.len() as u32);
    }
}

impl BulkProducer for Concat {
    fn narrow(&mut self, consumed: &mut Consumed) -> Result {
        self.product.narrow(consumed)?;
        let mut read = Vec::new();
        for (origin, _) in self.product.columns() {
            if let Origin::Common(_, columns) = origin {
                read.extend(self.shares.iter().map(|it| it.table).zip(columns.iter().copied()));
            }
        }
        self.inputs.narrow(consumed, [], read)
    }

    fn produce(&mut self, events: &mut Events) -> Result {
        let Self { inputs, product, shares } = self;
        let view = inputs.view(events)?;
        let all = shares.iter().flat_map(|share| view.rows(share.table));
        let total: usize = all.map(|rows| rows.len()).sum();
        ensure!(i32::try_from(total).is_ok(), "{total} rows are too many for one table");
        product.counts.clear();
        product.counts.resize(events.len(), 0);
        for share in &*shares {
            let counts = product.counts.iter_mut().zip(view.rows(share.table));
            counts.for_each(|(count, rows)| *count += rows.len() as u32);
        }
        place_rows(shares, &view, &product.counts);

        let mut columns = Vec::new();
        for (origin, kind) in product.columns() {
            let mut column = values::empty(kind);
            for (position, share) in shares.iter().enumerate() {
                let own = share.values(&view, position, (origin, kind))?;
                values::scatter(own.as_column(), &share.places, &mut column, total);
                own.recycle();
            }
            columns.push(column);
        }
        drop(view);
        product.put(events, columns)
    }
}
