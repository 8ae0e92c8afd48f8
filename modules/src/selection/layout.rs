//! The columns of the table that a module puts.

use std::collections::BTreeMap;

use beamfence::Consumed;
use beamfence::bulk::Events;
use beamfence::prelude::*;
use beamfence::table::{ColumnData, ColumnType, DynTable, Schema};
use beamfence_expression::{Context, Length};

use super::params::{InOrder, Text};
use super::work::Work;
use super::{Candidates, Names, values};

/// All the columns that a module can put, each with an `S` that tells it where to get the values.
pub(super) struct Layout<S> {
    columns: Vec<(String, ColumnType, S)>,
    /// With the reason.
    left_out: BTreeMap<String, String>,
    length: Length,
}

/// Where the values are from, in a table whose rows are [`Candidates`].
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// A table and its column, at the current row.
    Column(usize, usize),
    /// The module gives them, and knows which by this number.
    Given(usize),
}

impl<S> Layout<S> {
    pub fn new(length: Length) -> Self {
        Self { columns: Vec::new(), left_out: BTreeMap::new(), length }
    }

    fn contains(&self, name: &str) -> bool {
        self.columns.iter().any(|(other, ..)| other == name)
    }

    /// Adds a column, or replaces the one of that name.
    pub fn add(&mut self, name: &str, kind: ColumnType, origin: S) {
        self.left_out.remove(name);
        let column = (name.to_owned(), kind, origin);
        match self.columns.iter_mut().find(|(other, ..)| other == name) {
            Some(earlier) => *earlier = column,
            None => self.columns.push(column),
        }
    }

    /// Adds a column whose name must be free. The parameter `key` can change that name.
    pub fn add_new(&mut self, key: &str, name: &str, kind: ColumnType, origin: S) -> Result {
        if self.contains(name) {
            let name = name.escape_debug();
            let problem = format_args!("must be set so that only one column is called `{name}`");
            return Err(Error::parameter(key, problem));
        }
        self.add(name, kind, origin);
        Ok(())
    }

    /// Whoever asks for this column is told the reason.
    pub fn leave_out(&mut self, name: &str, reason: String) {
        if !self.contains(name) {
            self.left_out.insert(name.to_owned(), reason);
        }
    }

    /// The names of an input's columns that can be passed on. The others are left out here too,
    /// under their names with `prefix`.
    pub fn passable<'i>(&mut self, input: &'i Schema, prefix: &str) -> Vec<&'i str> {
        for (name, reason) in input.left_out() {
            self.leave_out(&format!("{prefix}{name}"), reason.to_owned());
        }
        let (flat, lists): (Vec<_>, _) =
            input.iter().partition(|it| values::type_of(it.1).is_some());
        for (name, _) in lists {
            let reason = "it has a list in each row, and only single values are passed on";
            self.leave_out(&format!("{prefix}{name}"), reason.to_owned());
        }
        flat.into_iter().map(|(name, _)| name).collect()
    }
}

impl Layout<Origin> {
    /// Adds the columns of an input.
    pub fn pass_on(&mut self, names: &mut Names, table: usize) -> Result {
        let schema = names.schema(table);
        self.passable(&schema, "").into_iter().try_for_each(|it| self.add_from(names, table, it))
    }

    /// Defines the parameter `columns` on the first row of `context`, and adds them.
    pub fn define(
        &mut self,
        names: &mut Names,
        columns: &InOrder<Text>,
        context: Context,
    ) -> Result {
        let (_, table) = context.rows[0];
        for (name, text) in &columns.0 {
            if name.is_empty() {
                return Err(Error::parameter("columns", "has a column with no name"));
            }
            let formula = names.number(&format!("columns.{name}"), text, context)?;
            names.define(table, name, formula);
            self.add_from(names, table, name)?;
        }
        Ok(())
    }

    pub fn add_from(&mut self, names: &mut Names, table: usize, name: &str) -> Result {
        let (column, kind) = names.column(table, name)?;
        self.add(name, kind, Origin::Column(table, column));
        Ok(())
    }
}

/// One instance's product, with those columns of a [`Layout`] that are consumed.
pub(super) struct NewTable<S> {
    token: PutToken<DynTable>,
    schema: Schema,
    origins: Vec<S>,
    /// The rows of each event in the call.
    pub counts: Vec<u32>,
}

impl<S: Clone> NewTable<S> {
    pub fn new(layout: &Layout<S>, setup: &mut Setup) -> Self {
        let schema: Schema = layout.columns.iter().map(|(name, kind, _)| (name, *kind)).collect();
        let schema = schema.with_left_out(layout.left_out.clone());
        let token = setup.produces_table("", &schema);
        if layout.length != Length::Unknown {
            setup.declare_one_row(&token, layout.length == Length::One);
        }
        let origins = layout.columns.iter().map(|(.., origin)| origin.clone()).collect();
        Self { token, schema, origins, counts: Vec::new() }
    }

    pub fn narrow(&mut self, consumed: &mut Consumed) -> Result {
        let schema = consumed.narrow(&self.token)?.unwrap_or_else(values::no_columns);
        let origin = |(name, _)| Ok(self.origins[self.schema.find(name)?.0].clone());
        self.origins = schema.iter().map(origin).collect::<Result<_>>()?;
        self.schema = schema;
        Ok(())
    }

    pub fn columns(&self) -> impl Iterator<Item = (&S, ColumnType)> {
        self.origins.iter().zip(self.schema.iter().map(|(_, kind)| kind))
    }

    pub fn put(&self, events: &mut Events, columns: Vec<ColumnData>) -> Result {
        let table = match columns.is_empty() {
            true => DynTable::without_columns(self.counts.iter().map(|&it| it as usize).sum()),
            false => DynTable::new(&self.schema, columns)?,
        };
        events.put(&self.token, table, &self.counts)
    }
}

impl NewTable<Origin> {
    /// The tables and columns that its values are from.
    pub fn reads(&self) -> impl Iterator<Item = (usize, usize)> {
        self.origins.iter().filter_map(|origin| match *origin {
            Origin::Column(table, column) => Some((table, column)),
            Origin::Given(_) => None,
        })
    }

    /// The columns for a row of each candidate, in a call of so many `events`.
    pub fn fill(
        &mut self,
        work: &mut Work,
        (events, rows): (usize, &Candidates),
        mut given: impl FnMut(usize) -> ColumnData,
    ) -> Result<Vec<ColumnData>> {
        rows.count_by_event(events, &mut self.counts);
        let mut columns = Vec::with_capacity(self.origins.len());
        // Backwards, a column that a later one needs is there already, and is not evaluated twice.
        for origin in self.origins.iter().rev() {
            columns.push(match *origin {
                Origin::Column(table, column) => work.column(table, column, rows)?,
                Origin::Given(number) => given(number),
            });
        }
        columns.reverse();
        Ok(columns)
    }
}
