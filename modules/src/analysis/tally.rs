//! The `Tally` producer.

use beamfence::prelude::*;
use beamfence::table::TableView;
use beamfence::tally::{Per, PutTally, Share, Tally};
use beamfence::{ColumnPicker, TableToken};

use super::axis::{Axis, AxisParams, Variable};
use super::selection::{Bounds, Quantity, Selection};
use super::weight::{Weight, WeightParams};

/// Counts the events of each luminosity block or run, and sums their weights and the columns of a
/// table. Sums are exact, so they do not depend on threads, streams or shards. A `Csv` or `Parquet`
/// output writes the result, and a `Lagged` condition hands it to later events.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// `"lumi"` for each luminosity block, or `"run"`.
    per: Per,
    /// The event's weight, such as `{ src = "source:weights" }`. The default is 1.
    weight: Option<WeightParams>,
    /// A table, whose rows are counted. The keys below need it.
    src: Option<Tag>,
    /// What a row must meet, as for `Cut`.
    #[serde(default, rename = "where")]
    conditions: Vec<Bounds>,
    /// The columns to sum, times the weight: `x` gives `sum_x`.
    #[serde(default)]
    sum: Vec<String>,
    /// The columns whose squares to sum, times the weight: `x` gives `squares_x`.
    #[serde(default)]
    squares: Vec<String>,
    /// The columns whose least value to keep: `x` gives `min_x`.
    #[serde(default)]
    min: Vec<String>,
    /// The columns whose greatest value to keep: `x` gives `max_x`.
    #[serde(default)]
    max: Vec<String>,
    /// An axis as for `Histogram`. The tally then has a row for each bin, from underflow to overflow.
    axis: Option<AxisParams>,
}

/// What one column of the tally is made of.
#[derive(Clone, Copy)]
enum Entry {
    Events,
    Weights,
    SquaredWeights,
    Rows,
    RowWeights,
    Sum(Quantity),
    Squares(Quantity),
    Min(Quantity),
    Max(Quantity),
}

impl Entry {
    fn declare(self, tally: Tally, name: &str) -> Tally {
        match self {
            Self::Events | Self::Rows => tally.count(name),
            Self::Min(_) => tally.min(name),
            Self::Max(_) => tally.max(name),
            _ => tally.sum(name),
        }
    }

    fn of_event(self, weight: f64) -> f64 {
        match self {
            Self::Events => 1.0,
            Self::Weights => weight,
            Self::SquaredWeights => weight * weight,
            Self::Min(_) => f64::INFINITY,
            Self::Max(_) => f64::NEG_INFINITY,
            Self::Rows | Self::RowWeights | Self::Sum(_) | Self::Squares(_) => 0.0,
        }
    }

    fn of_row(self, weight: f64, table: &TableView, row: usize) -> f64 {
        match self {
            Self::Events | Self::Weights | Self::SquaredWeights => 0.0,
            Self::Rows => 1.0,
            Self::RowWeights => weight,
            Self::Sum(quantity) => weight * quantity.at(table.columns(), row),
            Self::Squares(quantity) => {
                let value = quantity.at(table.columns(), row);
                weight * (value * value)
            }
            Self::Min(quantity) | Self::Max(quantity) => quantity.at(table.columns(), row),
        }
    }
}

pub(super) struct Tallier {
    weight: Option<Weight>,
    rows: Option<TableRows>,
    entries: Entries,
    out: PutTally,
}

struct TableRows {
    src: Optional<TableToken>,
    selection: Selection,
    axis: Option<Axis>,
}

struct Entries {
    columns: Vec<Entry>,
    /// Kept from event to event for their memory.
    values: Vec<f64>,
    bins: Vec<usize>,
}

impl Module for Tallier {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let weight = params.weight.as_ref().map(|weight| Weight::new(weight, setup)).transpose()?;
        let mut columns = vec![("events".to_owned(), Entry::Events)];
        if weight.is_some() {
            columns.push(("weights".to_owned(), Entry::Weights));
            columns.push(("squared_weights".to_owned(), Entry::SquaredWeights));
        }
        let rows = match &params.src {
            Some(src) => {
                let mut picker = setup.pick_columns(src)?;
                columns.extend(params.columns_of_rows(&mut picker)?);
                let selection = Selection::new("where", &params.conditions, &mut picker)?;
                let axis = params.axis.as_ref().map(|axis| Axis::new("axis", axis, &mut picker));
                let (axis, src) = (axis.transpose()?, setup.consumes_columns(picker).optional());
                Some(TableRows { src, selection, axis })
            }
            None => params.refuse_keys_of_rows().map(|()| None)?,
        };
        let bins = rows.as_ref().and_then(|rows| rows.axis.as_ref()).map(|axis| axis.bins.extent());
        let mut tally = Tally::new(params.per).with_rows(bins.unwrap_or(1));
        for (name, entry) in &columns {
            tally = entry.declare(tally, name);
        }
        let out = setup.produces_tally("", tally).map_err(|error| match bins {
            Some(_) => Error::parameter("axis", format_args!("has too many bins: {error}")),
            None => error,
        })?;
        let columns = columns.into_iter().map(|(_, entry)| entry).collect();
        let entries = Entries { columns, values: Vec::new(), bins: Vec::new() };
        Ok(Self { weight, rows, entries, out })
    }
}

impl Params {
    fn columns_of_rows(&self, picker: &mut ColumnPicker) -> Result<Vec<(String, Entry)>> {
        let mut columns = vec![("rows".to_owned(), Entry::Rows)];
        if self.weight.is_some() {
            columns.push(("row_weights".to_owned(), Entry::RowWeights));
        }
        let mut add = |key: &str, names: &[String], entry: fn(Quantity) -> Entry| {
            for (at, name) in names.iter().enumerate() {
                let quantity = Quantity::new(key, name, false, picker)?;
                if names[..at].contains(name) {
                    return Err(Error::parameter(key, format_args!("has `{name}` twice")));
                }
                columns.push((format!("{key}_{name}"), entry(quantity)));
            }
            Ok(())
        };
        add("sum", &self.sum, Entry::Sum)?;
        add("squares", &self.squares, Entry::Squares)?;
        add("min", &self.min, Entry::Min)?;
        add("max", &self.max, Entry::Max)?;
        Ok(columns)
    }

    fn refuse_keys_of_rows(&self) -> Result {
        let keys = [
            ("where", !self.conditions.is_empty()),
            ("sum", !self.sum.is_empty()),
            ("squares", !self.squares.is_empty()),
            ("min", !self.min.is_empty()),
            ("max", !self.max.is_empty()),
            ("axis", self.axis.is_some()),
        ];
        match keys.into_iter().find(|(_, is_given)| *is_given) {
            Some((key, _)) => Err(Error::parameter(key, "needs a table: name it with `src`")),
            None => Ok(()),
        }
    }
}

impl Producer for Tallier {
    fn produce(&mut self, event: &mut Event) -> Result {
        let Self { weight, rows, entries, out } = self;
        let weight = weight.as_ref().map_or(Ok(1.0), |it| it.of(&event.get(&it.src)?))?;
        let mut share = out.share();
        entries.bins.clear();
        if rows.as_ref().is_none_or(|rows| rows.axis.is_none()) {
            entries.bins.push(0);
        }
        if let Some(rows) = rows
            && let Some(table) = event.get(&rows.src)?
        {
            entries.add_rows(&mut share, rows, &table, weight)?;
        }
        // An event counts once in each bin that it has an entry in.
        entries.bins.sort_unstable();
        entries.bins.dedup();
        entries.values.clear();
        entries.values.extend(entries.columns.iter().map(|entry| entry.of_event(weight)));
        entries.bins.iter().try_for_each(|&bin| share.add(bin, &entries.values))?;
        share.put(event)
    }
}

impl Entries {
    /// Notes the event's bins too, if there is an axis.
    fn add_rows(
        &mut self,
        share: &mut Share,
        TableRows { selection, axis, .. }: &TableRows,
        table: &TableView,
        weight: f64,
    ) -> Result {
        let rows = selection.rows(table);
        let bin_of_event = axis.as_ref().and_then(|axis| match axis.variable {
            Variable::Row(_) => None,
            Variable::Sum(quantity) => {
                Some(axis.bins.bin(quantity.sum(table.columns(), rows.clone())))
            }
            Variable::Count => Some(axis.bins.bin(rows.clone().count() as f64)),
        });
        self.bins.extend(bin_of_event);
        for row in rows {
            let mut bin = bin_of_event.unwrap_or(0);
            if let Some(axis @ Axis { variable: Variable::Row(quantity), .. }) = axis {
                bin = axis.bins.bin(quantity.at(table.columns(), row));
                self.bins.push(bin);
            }
            self.values.clear();
            self.values.extend(self.columns.iter().map(|it| it.of_row(weight, table, row)));
            share.add(bin, &self.values).context(|| format!("row {row}"))?;
        }
        Ok(())
    }
}
