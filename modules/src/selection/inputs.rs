//! The tables that a module consumes, as the evaluator reads them.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use beamfence::bulk::{Events, Tables};
use beamfence::prelude::*;
use beamfence::table::{Column, ColumnData};
use beamfence::{ColumnPicker, Consumed, TableToken};
use beamfence_expression::{self as expression, Id, Input};

use super::formula::{Definition, Reads};
use super::{Candidates, Formula, values};

/// What all instances of a module consume and define.
pub(super) struct Needs {
    pub tables: Vec<TableNeeds>,
    pub definitions: Vec<Definition>,
}

pub(super) struct TableNeeds {
    /// `None` if it is not consumed.
    pub picker: Option<ColumnPicker>,
    /// By number.
    pub columns: Vec<(String, Home)>,
}

/// Where a column's values are.
#[derive(Clone, Copy)]
pub(super) enum Home {
    /// At this position among those of the table's token.
    Input(usize),
    /// In the result of this definition.
    Defined(usize),
}

/// One instance's tokens, from [`bind`](super::bind).
pub(crate) struct Inputs {
    needs: Arc<Needs>,
    /// By table: its token if it is consumed, and the home of each column.
    tables: Vec<(Option<TableToken>, Vec<Home>)>,
    /// The definitions that some expression reads in other rows than its own.
    pub(super) defined_for_all_rows: Vec<usize>,
}

impl Inputs {
    pub(super) fn new(needs: &Arc<Needs>, setup: &mut Setup) -> Self {
        let consume = |TableNeeds { picker, columns }: &TableNeeds| {
            let token = picker.clone().map(|picker| setup.consumes_columns(picker));
            (token, columns.iter().map(|(_, home)| *home).collect())
        };
        let tables = needs.tables.iter().map(consume).collect();
        Self { needs: needs.clone(), tables, defined_for_all_rows: Vec::new() }
    }

    /// The events' tables. It is an error if an event lacks one.
    pub fn view<'v, 'e>(&'v self, events: &'v Events<'e>) -> Result<View<'v, 'e>> {
        self.view_by(events, |token| events.get(token))
    }

    /// Like [`view`](Self::view), but an event has no rows of a table that it lacks: see
    /// [`View::require`].
    pub fn view_optional<'v, 'e>(&'v self, events: &'v Events<'e>) -> Result<View<'v, 'e>> {
        self.view_by(events, |token| events.get_optional(token))
    }

    fn view_by<'v, 'e>(
        &'v self,
        events: &'v Events<'e>,
        get: impl Fn(&TableToken) -> Result<Tables<'e>>,
    ) -> Result<View<'v, 'e>> {
        let mut tables = Vec::with_capacity(self.tables.len());
        for (token, _) in &self.tables {
            tables.push(token.as_ref().map(&get).transpose()?);
        }
        let defined = vec![OnceCell::new(); self.needs.definitions.len()];
        Ok(View { inputs: self, events, tables, own_rows: Vec::new(), defined })
    }

    pub(super) fn definition(&self, number: usize) -> &Definition {
        &self.needs.definitions[number]
    }

    pub(super) fn home(&self, table: usize, column: usize) -> Home {
        self.tables[table].1[column]
    }

    /// Gives up all columns but those that the module's own steps read, and those that it puts.
    pub(super) fn narrow<'r>(
        &mut self,
        consumed: &mut Consumed,
        steps: impl IntoIterator<Item = &'r Formula>,
        put: impl IntoIterator<Item = (usize, usize)>,
    ) -> Result {
        let definitions = &self.needs.definitions;
        let mut of_product = Reads { columns: put.into_iter().collect(), ..Reads::default() };
        for &(table, column) in &of_product.columns {
            if let Home::Defined(number) = self.home(table, column) {
                of_product.definitions.insert(number);
                of_product.definitions.extend(&definitions[number].formula.reads.definitions);
            }
        }
        let mut all = vec![&of_product];
        steps.into_iter().for_each(|step| all.push(&step.reads));
        let needed = HashSet::<&usize>::from_iter(all.iter().flat_map(|it| &it.definitions));
        all.extend(needed.into_iter().map(|&it| &definitions[it].formula.reads));

        let is_read_whole = |&number: &usize| {
            let table = &definitions[number].table;
            all.iter().any(|it| it.tables.contains(table) && it.definitions.contains(&number))
        };
        self.defined_for_all_rows = (0..definitions.len()).filter(is_read_whole).collect();

        for (table, (token, homes)) in self.tables.iter_mut().enumerate() {
            let Some(token) = token else { continue };
            let columns = &self.needs.tables[table].columns;
            let read = all.iter().flat_map(|it| &it.columns).filter(|it| it.0 == table);
            let read = read.map(|it| &columns[it.1]).filter(|it| matches!(it.1, Home::Input(_)));
            let names = HashSet::<&str>::from_iter(read.map(|(name, _)| name.as_str()));
            consumed.narrow_input(token, |name| names.contains(name))?;
            for (home, (name, _)) in homes.iter_mut().zip(columns) {
                if let Home::Input(position) = home {
                    let found = token.schema().iter().position(|(other, _)| other == name);
                    *position = found.unwrap_or(usize::MAX);
                }
            }
        }
        Ok(())
    }
}

/// The tables of the events of one call.
pub(crate) struct View<'v, 'e> {
    pub(super) inputs: &'v Inputs,
    events: &'v Events<'e>,
    tables: Vec<Option<Tables<'e>>>,
    /// Each event's rows in the module's own table.
    own_rows: Vec<Range<u32>>,
    /// By definition: a value at each row's position, though only for the rows that it was made for.
    pub(super) defined: Vec<OnceCell<ColumnData>>,
}

impl<'e> View<'_, 'e> {
    /// A column, with the rows of all events. `None` if no event has its table.
    pub fn values(&self, table: usize, column: usize) -> Option<Column<'_>> {
        match self.inputs.home(table, column) {
            Home::Input(position) => self.tables[table].as_ref()?.columns().get(position).copied(),
            Home::Defined(number) => self.defined[number].get().map(ColumnData::as_column),
        }
    }

    /// `None` for one that is not consumed.
    pub fn tables(&self, table: usize) -> Option<&Tables<'e>> {
        self.tables[table].as_ref()
    }

    /// Fails if one of `events` lacks the table.
    pub fn require(&self, table: usize, events: &[u32]) -> Result {
        let (Some(token), Some(tables)) = (&self.inputs.tables[table].0, &self.tables[table])
        else {
            return Ok(());
        };
        let is_lacking = events.iter().any(|&event| tables.is_missing(event as usize));
        if is_lacking { self.events.get(token).map(drop) } else { Ok(()) }
    }

    /// Makes `candidates` the rows of the module's own table, which has no values yet.
    pub(super) fn own(&mut self, candidates: &mut Candidates) {
        self.own_rows.clear();
        self.own_rows.resize(self.events.len(), 0..0);
        for rows in candidates.by_event() {
            let event = candidates.events[rows.start] as usize;
            self.own_rows[event] = rows.start as u32..rows.end as u32;
        }
        candidates.rows[0].clear();
        candidates.rows[0].extend(0..candidates.events.len() as u32);
        self.forget_defined();
    }

    fn forget_defined(&mut self) {
        self.defined.iter_mut().filter_map(OnceCell::take).for_each(ColumnData::recycle);
    }
}

impl Input for View<'_, '_> {
    fn rows(&self, table: usize) -> &[Range<u32>] {
        self.tables[table].as_ref().map_or(&self.own_rows, Tables::rows)
    }

    fn column(&self, table: usize, column: usize) -> expression::Column<'_> {
        self.values(table, column).map_or(expression::Column::F64(&[]), values::for_evaluator)
    }

    fn id(&self, event: usize, id: Id) -> u64 {
        let EventId { run, lumi, event } = self.events.id(event);
        match id {
            Id::Run => run.into(),
            Id::LuminosityBlock => lumi.into(),
            Id::Event => event,
        }
    }
}
