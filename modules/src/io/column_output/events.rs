//! The columns of a file with a row for each event.

use std::collections::HashSet;

use beamfence::prelude::*;
use beamfence::table::{Column, ColumnData, ColumnType};
use beamfence::{InputNames, TableNames, TableToken};
use serde_json::{Map, Value};

use super::metadata::{Metadata, key};
use super::names::{Field, Fields, Naming, owner, prefixed};
use crate::io::parts::POSITION;
use crate::io::weights::nominal_of;

pub struct EventColumns {
    /// The position, in a part, comes first.
    pub fields: Vec<Field>,
    pub gatherer: Gatherer,
    pub metadata: Metadata,
}

/// Gets the values of all fields from an event.
#[derive(Clone)]
pub struct Gatherer {
    /// The first fields, each with room for its one value.
    numbers: Vec<(Number, ColumnData)>,
    tables: Vec<Table>,
}

/// A field that is no table's column.
#[derive(Clone, Copy)]
enum Number {
    Position,
    Run,
    Lumi,
    Event,
}

#[derive(Clone)]
struct Table {
    tag: Tag,
    /// For those of its columns that no earlier table has.
    token: Optional<TableToken>,
    is_one_row: bool,
}

impl EventColumns {
    /// Consumes the tables `tags`.
    pub fn new(tags: &[Tag], naming: Naming, setup: &mut Setup) -> Result<Self> {
        let input_names = if naming.keeps_input { setup.input_names()?.cloned() } else { None };
        let input_names = input_names.unwrap_or_default();
        let mut chosen = Chosen::default();
        for tag in in_order(tags, &input_names, setup) {
            chosen.add(&tag, input_names.tables.get(&tag), naming, setup)?;
        }
        for counter in tags.iter().filter_map(|tag| input_names.tables.get(tag)?.counter.as_ref()) {
            chosen.add_counter(counter, &input_names, naming, setup)?;
        }
        let (mut fields, mut numbers) = (Fields::default(), Vec::new());
        for (number, name, kind) in chosen.numbers(&input_names, naming, setup.part().is_some()) {
            let field = Field { name: naming.allowed(&name), kind, is_list: false };
            fields.add(field, number.describe())?;
            numbers.push((number, ColumnData::empty(kind).expect("it is an integer")));
        }
        for (field, owner) in chosen.fields {
            fields.add(field, owner)?;
        }
        let mut metadata = vec![(key::PRODUCTS, Value::Object(chosen.columns).to_string())];
        if naming.keeps_input {
            metadata.push((key::NAMES, Value::Object(chosen.names).to_string()));
        }
        let gatherer = Gatherer { numbers, tables: chosen.tables };
        Ok(Self { fields: fields.all, gatherer, metadata })
    }
}

fn in_order(tags: &[Tag], input_names: &InputNames, setup: &Setup) -> Vec<Tag> {
    // The rows of `source:weights` do not tell a later job which of them is the nominal one.
    let nominal = tags.iter().filter_map(|tag| nominal_of(tag, setup));
    let mut all: Vec<Tag> =
        tags.iter().cloned().chain(nominal.filter(|tag| !tags.contains(tag))).collect();
    // `source` can hold lists of different lengths, which are better taken from their own tables.
    all.sort_by_key(|tag| tag.instance().is_empty() && input_names.tables.contains_key(tag));
    all
}

/// The tables so far.
#[derive(Default)]
struct Chosen {
    tables: Vec<Table>,
    fields: Vec<(Field, String)>,
    /// The input's columns among the fields.
    kept: HashSet<String>,
    /// By tag: the product's names for its columns, and the file's.
    columns: Map<String, Value>,
    names: Map<String, Value>,
}

impl Chosen {
    fn add(
        &mut self,
        tag: &Tag,
        in_input: Option<&TableNames>,
        naming: Naming,
        setup: &mut Setup,
    ) -> Result {
        let mut picker = setup.pick_columns(tag)?;
        let (schema, mut names) = (picker.schema().clone(), Vec::new());
        let (is_one_row, before) = (in_input.is_some_and(|it| it.is_one_row), self.fields.len());
        for (index, (column, kind)) in schema.iter().enumerate() {
            let kept = in_input.and_then(|it| it.columns.get(index));
            let name = kept.cloned().unwrap_or_else(|| prefixed(tag.as_str(), column));
            let name = naming.allowed(&name);
            names.push(name.clone());
            if kept.is_none_or(|name| self.kept.insert(name.clone())) {
                let field = Field { name, kind, is_list: !is_one_row };
                self.fields.push((field, owner(tag.as_str(), column)));
                if in_input.is_some() {
                    picker.pick(column)?;
                }
            }
        }
        self.columns.insert(tag.to_string(), schema.iter().map(|(name, _)| name).collect());
        self.names.insert(tag.to_string(), names.into());
        let token = match in_input {
            None => setup.consumes_table(tag)?,
            Some(_) if self.fields.len() > before => setup.consumes_columns(picker),
            Some(_) => return Ok(()),
        };
        self.tables.push(Table { tag: tag.clone(), token: token.optional(), is_one_row });
        Ok(())
    }

    /// It is read and not counted here: `nJet` may say how much of a fixed array `Jet_pt` is filled.
    fn add_counter(
        &mut self,
        (tag, index): &(Tag, usize),
        input_names: &InputNames,
        naming: Naming,
        setup: &mut Setup,
    ) -> Result {
        let mut picker = setup.pick_columns(tag)?;
        let schema = picker.schema().clone();
        let name = input_names.tables.get(tag).and_then(|names| names.columns.get(*index));
        let Some((name, (column, kind))) = name.zip(schema.iter().nth(*index)) else {
            bail!("the source names column {index} of `{tag}` as a counter, and has no such column")
        };
        if self.kept.insert(name.clone()) {
            let field = Field { name: naming.allowed(name), kind, is_list: false };
            self.fields.push((field, owner(tag.as_str(), column)));
            picker.pick(column)?;
            let token = setup.consumes_columns(picker).optional();
            self.tables.push(Table { tag: tag.clone(), token, is_one_row: true });
        }
        Ok(())
    }

    /// With their names and types. One that a table has as a column is left to that table.
    fn numbers(
        &self,
        input_names: &InputNames,
        naming: Naming,
        is_part: bool,
    ) -> Vec<(Number, String, ColumnType)> {
        let position = (Number::Position, POSITION.to_owned(), ColumnType::U64);
        let mut numbers = Vec::from_iter(is_part.then_some(position));
        let ids = [
            (Number::Run, "run", ColumnType::U32),
            (Number::Lumi, naming.lumi(), ColumnType::U32),
            (Number::Event, "event", ColumnType::U64),
        ];
        let integer = |kind, instead| match kind {
            ColumnType::Bool | ColumnType::F32 | ColumnType::F64 | ColumnType::Jagged(_) => instead,
            _ => kind,
        };
        for ((number, name, usual), input) in ids.into_iter().zip(&input_names.ids) {
            let (name, kind) = input.clone().unwrap_or((name.to_owned(), usual));
            if !self.kept.contains(&name) {
                numbers.push((number, name, integer(kind, usual)));
            }
        }
        numbers
    }
}

impl Number {
    fn describe(self) -> &'static str {
        match self {
            Self::Position => "the event's position, which a shard's part needs",
            Self::Run => "the run",
            Self::Lumi => "the luminosity block",
            Self::Event => "the event's number",
        }
    }
}

impl Gatherer {
    /// Gives `make` the values of each field: one, unless it is a list. An empty list can be of any type.
    pub fn gather<R>(&mut self, event: &Written, make: impl FnOnce(&[Column]) -> R) -> Result<R> {
        let get = |table: &Table| event.get(&table.token).map_err(Error::bad_event);
        let views: Vec<_> = self.tables.iter().map(get).collect::<Result<_>>()?;
        let rows = |table: usize| views[table].as_ref().map_or(0, |view| view.len());
        let widths = self.tables.iter().map(|table| table.token.required().schema().len());
        let mut columns = Vec::with_capacity(self.numbers.len() + widths.sum::<usize>());
        for (number, room) in &mut self.numbers {
            let value = match *number {
                Number::Position => event.position(),
                Number::Run => event.id().run.into(),
                Number::Lumi => event.id().lumi.into(),
                Number::Event => event.id().event,
            };
            if set(room, value).is_none() {
                let (what, kind) = (number.describe(), room.as_column().kind());
                bail!("{what} is {value}, too large for {kind}, its type in the input");
            }
            columns.push(room.as_column());
        }
        for (index, (table, view)) in self.tables.iter().zip(&views).enumerate() {
            if table.is_one_row && rows(index) != 1 {
                let problem = format_args!("`{}` has {} rows, not one", table.tag, rows(index));
                return Err(Error::bad_event(Error::new(problem)));
            }
            match view {
                Some(view) => columns.extend_from_slice(view.columns()),
                None => {
                    columns.extend(table.token.required().schema().iter().map(|_| Column::U8(&[])));
                }
            }
        }
        Ok(make(&columns))
    }
}

/// Makes `value` the only one in a column of integers. `None` if it does not fit.
fn set(column: &mut ColumnData, value: u64) -> Option<()> {
    fn only<T: TryFrom<u64>>(values: &mut Vec<T>, value: u64) -> Option<()> {
        values.clear();
        values.push(value.try_into().ok()?);
        Some(())
    }
    match column {
        ColumnData::U8(values) => only(values, value),
        ColumnData::U16(values) => only(values, value),
        ColumnData::U32(values) => only(values, value),
        ColumnData::U64(values) => only(values, value),
        ColumnData::I8(values) => only(values, value),
        ColumnData::I16(values) => only(values, value),
        ColumnData::I32(values) => only(values, value),
        ColumnData::I64(values) => only(values, value),
        _ => None,
    }
}
