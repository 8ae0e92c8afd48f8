//! How a table's columns become a model's inputs, and its outputs columns.
//!
//! The shapes in the file decide. Kernels and ONNX Runtime both follow what is worked out here.

use crate::error::{Culprit, Result, count};
use crate::model::Model;
use crate::proto::{Dimension, ValueInfo};
use crate::stored::{Element, volume};

/// More than any table has columns, or any event is padded to.
const MOST_INPUT_NUMBERS: usize = 1 << 24;
const FIXED_BATCH: &str =
    "; if its first axis counts events, export it with a batch of 1, or of any size";

/// How many columns go with a model's inputs, or with its outputs.
#[derive(Clone, Debug)]
pub enum Columns {
    /// So many in all, which its tensors take in their order.
    InOrder(usize),
    /// So many for each of these tensors. The columns are in the order of this list.
    ByName(Vec<(String, usize)>),
}

/// What a model is asked to do.
#[derive(Clone, Debug)]
pub struct Request {
    /// The columns that it gets.
    pub inputs: Columns,
    /// The columns that it is to give.
    pub outputs: Columns,
    /// For a model of an event with a fixed number of rows: the value in those that an event lacks.
    pub pad: Option<f32>,
}

/// Which rows make up the inputs of one run of the model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unit {
    /// Any number, along one axis.
    AnyRows,
    /// This many, along the first axis.
    FixedRows(usize),
    /// One, which is the whole tensor.
    OneRow,
    /// An event's first `rows`, which are the whole tensor.
    Padded { rows: usize, value: f32 },
}

/// One of the model's inputs.
#[derive(Clone, Debug)]
pub(crate) struct Feed {
    pub name: String,
    pub element: Element,
    /// The axis of the rows has size 1 here.
    pub sizes: Vec<usize>,
    pub rows_axis: Option<usize>,
    /// Its first axis has any size.
    pub has_free_batch: bool,
    pub columns: usize,
    /// The tensor is laid out as `[columns / run][rows][run]`.
    pub run: usize,
}

impl Feed {
    /// Whether it has an axis for the event before that of the rows, and so is meant to mix those.
    pub fn takes_one_event(&self) -> bool {
        self.rows_axis > Some(0) && self.sizes[0] == 1
    }

    /// The column and the row of each number in a tensor of `rows` rows.
    pub fn places(&self, rows: usize) -> impl Iterator<Item = (usize, usize)> {
        places(self.columns, self.run, rows)
    }
}

/// The column and the row of each number in a tensor that is laid out as `[columns / run][rows][run]`.
pub(crate) fn places(
    columns: usize,
    run: usize,
    rows: usize,
) -> impl Iterator<Item = (usize, usize)> {
    let of_row = move |first, row| (first..first + run).map(move |column| (column, row));
    (0..columns)
        .step_by(run.max(1))
        .flat_map(move |first| (0..rows).flat_map(move |row| of_row(first, row)))
}

/// A model's inputs and outputs, fitted to a [`Request`].
#[derive(Clone, Debug)]
pub struct Interface {
    pub(crate) feeds: Vec<Feed>,
    pub(crate) unit: Unit,
    pub(crate) outputs: Vec<String>,
    output_columns: Columns,
}

/// An input as the file declares it.
struct Declared<'a> {
    name: &'a str,
    element: Element,
    /// `None` for an axis of any size.
    sizes: Vec<Option<usize>>,
    /// How messages show it.
    title: String,
}

impl<'a> Declared<'a> {
    fn new(info: &'a ValueInfo) -> Result<Self> {
        let name = info.name.escape_debug();
        let tensor = info.kind.as_ref().and_then(|it| it.tensor.as_ref());
        let element = tensor.and_then(|it| Element::from_code(it.element.into()));
        let element = element.ok_or_else(|| {
            Culprit::Model.error(format_args!(
                "its input `{name}` is no tensor of float, double, int32, int64 or bool"
            ))
        })?;
        let unknown = [Dimension::default(), Dimension::default()];
        let dims = tensor.and_then(|it| it.shape.as_ref()).map_or(&unknown[..], |it| &it.dims);
        // Some exporters write 0 or -1 for any size.
        let fixed = |dim: &Dimension| dim.size.filter(|size| !(-1..=0).contains(size));
        let show = |dim: &Dimension| match fixed(dim) {
            Some(size) => size.to_string(),
            None if dim.name.is_empty() => "?".to_owned(),
            None => dim.name.escape_debug().to_string(),
        };
        let title =
            format!("input `{name}` [{}]", Vec::from_iter(dims.iter().map(show)).join(", "));
        if volume(dims.iter().filter_map(fixed)).is_none_or(|it| it > MOST_INPUT_NUMBERS) {
            return Err(Culprit::Model.error(format_args!("its {title} claims an absurd size")));
        }
        let sizes = dims.iter().map(|dim| fixed(dim).map(|size| size as usize)).collect();
        Ok(Self { name: &info.name, element, sizes, title })
    }

    /// The product of its fixed sizes.
    fn numbers(&self) -> usize {
        self.sizes.iter().flatten().product()
    }

    fn free_axes(&self) -> Vec<usize> {
        (0..self.sizes.len()).filter(|&axis| self.sizes[axis].is_none()).collect()
    }

    /// Whether its first axis counts events, and a later one an event's rows.
    fn has_event_axis(&self) -> bool {
        self.sizes.len() > 2 && matches!(self.free_axes()[..], [0, _])
    }

    fn may_have_fixed_batch(&self) -> bool {
        self.sizes.len() > 2 && self.sizes[0] > Some(1)
    }

    fn feed(&self, columns: usize, rows_axis: Option<usize>) -> Feed {
        let mut sizes = Vec::from_iter(self.sizes.iter().map(|size| size.unwrap_or(1)));
        let mut run = columns;
        if let Some(axis) = rows_axis {
            sizes[axis] = 1;
            run = sizes[axis..].iter().product();
        }
        let (name, has_free_batch) = (self.name.to_owned(), self.sizes.first() == Some(&None));
        Feed { name, element: self.element, sizes, rows_axis, has_free_batch, columns, run }
    }

    fn fit(&self, columns: usize, is_of_set: bool) -> Result<(Feed, Unit)> {
        let (title, numbers) = (&self.title, self.numbers());
        let fitted = |axis, unit| Ok((self.feed(columns, axis), unit));
        match self.free_axes()[..] {
            [0] if is_of_set => Err(Culprit::Model.error(format_args!(
                "its {title} has no axis for an event's rows, as its others have; make that a \
                 column of the rows"
            ))),
            [0, 1] if self.sizes.len() == 2 && !is_of_set => {
                let sizes = vec![1, columns];
                Ok((Feed { sizes, run: columns, ..self.feed(columns, Some(0)) }, Unit::AnyRows))
            }
            [axis] | [0, axis] if numbers == columns => fitted(Some(axis), Unit::AnyRows),
            [] if numbers == columns => fitted(None, Unit::OneRow),
            [] if self.sizes.first() == Some(&Some(numbers / columns)) && numbers.is_multiple_of(columns) => {
                fitted(Some(0), Unit::FixedRows(numbers / columns))
            }
            [] | [_] | [0, _] => {
                let hint = if self.may_have_fixed_batch() {
                    FIXED_BATCH.to_owned()
                } else if self.sizes.len() > 2 && self.fit_padded(columns, 0.0).is_ok() {
                    format!("; if it takes an event's first {} rows, set `pad`", numbers / columns)
                } else {
                    String::new()
                };
                let columns = count(columns, "column");
                Err(Culprit::Inputs.error(format_args!("has {columns} for the model's {title}, which takes {numbers}{hint}")))
            }
            _ => Err(Culprit::Model.error(format_args!(
                "its {title} has too many axes of any size: one can be the batch, and one an event's rows"
            ))),
        }
    }

    fn fit_padded(&self, columns: usize, value: f32) -> Result<(Feed, Unit)> {
        let (title, numbers) = (&self.title, self.numbers());
        if !matches!(self.free_axes()[..], [] | [0]) {
            return Err(Culprit::Pad.error(format_args!(
                "is for a fixed number of rows, but the model's {title} takes any"
            )));
        }
        if self.may_have_fixed_batch() {
            return Err(Culprit::Pad.error(format_args!("is for one event's rows, but the model's {title} seems to take several{FIXED_BATCH}")));
        }
        let mut feed = self.feed(columns, None);
        let sizes = Vec::from_iter(feed.sizes.iter().copied().filter(|&size| size > 1));
        let are_columns = |axes: &[usize]| axes.iter().product::<usize>() == columns;
        let is_flat = sizes.len() == 1 && numbers.is_multiple_of(columns);
        if !is_flat && !(0..=sizes.len()).any(|axis| are_columns(&sizes[axis..])) {
            if !(0..sizes.len()).any(|axis| are_columns(&sizes[..axis])) {
                return Err(Culprit::Inputs.error(format_args!(
                    "has {} for the model's {title}, which is not made of such rows",
                    count(columns, "column")
                )));
            }
            feed.run = 1;
        }
        Ok((feed, Unit::Padded { rows: numbers / columns, value }))
    }
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(names.map(|name| format!("`{}`", name.escape_debug()))).join(", ")
}

/// Each input with the number of its columns, in the order of the columns.
fn deal<'a>(
    inputs: &'a [Declared<'a>],
    request: &Request,
) -> Result<Vec<(&'a Declared<'a>, usize)>> {
    let names = || list(inputs.iter().map(|it| it.name));
    match &request.inputs {
        Columns::InOrder(columns) if inputs.len() == 1 => Ok(vec![(&inputs[0], *columns)]),
        Columns::InOrder(columns) => {
            let numbers: usize = inputs.iter().map(Declared::numbers).sum();
            // A fixed batch is the first axis of them all.
            let is_batch =
                |rows: &usize| inputs.iter().all(|it| it.sizes.first() == Some(&Some(*rows)));
            let rows = numbers.checked_div(*columns).filter(is_batch).unwrap_or(1);
            if numbers != rows * columns || request.pad.is_some() {
                let each = inputs.iter().map(|it| format!("{} for {}", it.numbers(), it.title));
                return Err(Culprit::Inputs.error(format_args!(
                    "has {}, but the model takes {}; a table such as `inputs.NAME = [...]` gives \
                     each input its own",
                    count(*columns, "column"),
                    Vec::from_iter(each).join(", and ")
                )));
            }
            Ok(inputs.iter().map(|it| (it, it.numbers() / rows)).collect())
        }
        Columns::ByName(given) => {
            let find = |(name, columns): &(String, usize)| {
                let input = inputs.iter().find(|it| it.name == name).ok_or_else(|| {
                    Culprit::Inputs.error(format_args!(
                        "names `{name}`, but the model's inputs are {}",
                        names()
                    ))
                })?;
                Ok((input, *columns))
            };
            let dealt: Vec<_> = given.iter().map(find).collect::<Result<_>>()?;
            match inputs.iter().find(|input| given.iter().all(|(name, _)| name != input.name)) {
                Some(input) => {
                    Err(Culprit::Inputs.error(format_args!("lacks the model's {}", input.title)))
                }
                None => Ok(dealt),
            }
        }
    }
}

fn choose_outputs(model: &Model, columns: &Columns) -> Result<Vec<String>> {
    let all = || model.graph.outputs.iter().map(|it| &*it.name);
    let Columns::ByName(chosen) = columns else { return Ok(all().map(str::to_owned).collect()) };
    match chosen.iter().find(|(name, _)| all().all(|it| it != name)) {
        Some((name, _)) => Err(Culprit::Outputs
            .error(format_args!("names `{name}`, but the model's outputs are {}", list(all())))),
        None if chosen.is_empty() => Err(Culprit::Outputs.error("is empty")),
        None => Ok(chosen.iter().map(|(name, _)| name.clone()).collect()),
    }
}

/// What one of a model's outputs turns out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Yield {
    pub columns: usize,
    pub is_per_row: bool,
}

impl Interface {
    /// Fails if the columns do not fit the model's inputs.
    pub fn new(model: &Model, request: &Request) -> Result<Self> {
        let inputs: Vec<_> =
            model.inputs().into_iter().map(Declared::new).collect::<Result<_>>()?;
        if inputs.is_empty() {
            return Err(Culprit::Model.error("it has no inputs"));
        }
        let is_of_set = inputs.iter().any(Declared::has_event_axis);
        let (mut feeds, mut units) = (Vec::new(), Vec::new());
        for (input, columns) in deal(&inputs, request)? {
            if columns == 0 {
                return Err(Culprit::Inputs
                    .error(format_args!("has no columns for the model's {}", input.title)));
            }
            let (feed, unit) = match request.pad {
                Some(value) => input.fit_padded(columns, value)?,
                None => input.fit(columns, is_of_set)?,
            };
            feeds.push(feed);
            units.push((unit, &input.title));
        }
        let rows = |unit| match unit {
            Unit::AnyRows => None,
            Unit::OneRow => Some(1),
            Unit::FixedRows(rows) | Unit::Padded { rows, .. } => Some(rows),
        };
        let (unit, first) = units[0];
        if let Some((_, other)) = units.iter().find(|it| rows(it.0) != rows(unit)) {
            return Err(Culprit::Inputs.error(format_args!(
                "gives the model's {first} and its {other} different numbers of rows"
            )));
        }
        let outputs = choose_outputs(model, &request.outputs)?;
        Ok(Self { feeds, unit, outputs, output_columns: request.outputs.clone() })
    }

    /// If events are padded, how: "an event's first 10 rows, row by row".
    pub fn padding(&self) -> Option<String> {
        let Unit::Padded { rows, .. } = self.unit else { return None };
        let order =
            |feed: &Feed| if feed.run == feed.columns { "row by row" } else { "column by column" };
        let mut orders = Vec::from_iter(self.feeds.iter().map(order));
        orders.dedup();
        Some(format!("an event's first {}, {}", count(rows, "row"), orders.join(" and ")))
    }

    pub(crate) fn input_columns(&self) -> usize {
        self.feeds.iter().map(|feed| feed.columns).sum()
    }

    /// Checks the outputs against their columns. Returns whether they have a row for each of the input.
    pub(crate) fn accept(&self, yields: &[Yield]) -> Result<bool> {
        let each = self.outputs.iter().zip(yields);
        let describe = |(name, it): (&String, &Yield)| {
            let unit = if it.is_per_row { "row" } else { "event" };
            format!("{} for each {unit} in `{}`", count(it.columns, "number"), name.escape_debug())
        };
        let gives = Vec::from_iter(each.map(describe)).join(", and ");
        let choose = "; a table such as `outputs.NAME = [...]` chooses among them";
        let is_per_row = yields[0].is_per_row;
        if yields.iter().any(|it| it.is_per_row != is_per_row) {
            return Err(Culprit::Outputs
                .error(format_args!("cannot be one table: the model gives {gives}{choose}")));
        }
        let (wanted, fits) = match &self.output_columns {
            Columns::InOrder(wanted) => {
                (vec![*wanted], *wanted == yields.iter().map(|it| it.columns).sum())
            }
            Columns::ByName(named) => {
                let wanted = Vec::from_iter(named.iter().map(|it| it.1));
                let fits = wanted.iter().eq(yields.iter().map(|it| &it.columns));
                (wanted, fits)
            }
        };
        if !fits || wanted.contains(&0) {
            let has = Vec::from_iter(wanted.iter().map(|&it| count(it, "column"))).join(" and ");
            let hint = if wanted.len() < yields.len() { choose } else { "" };
            return Err(Culprit::Outputs
                .error(format_args!("has {has}, but the model gives {gives}{hint}")));
        }
        Ok(is_per_row)
    }
}

/// What is wrong with a model of a fixed batch whose rows depend on each other.
pub(crate) fn mixed_fixed_rows(rows: usize) -> String {
    format!(
        "it takes exactly {rows} rows, and is not seen to treat each by itself; if those are an event's \
         first {rows}, set `pad`"
    )
}
