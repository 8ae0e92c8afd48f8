//! A module's view of the events of one call.

use std::borrow::Cow;
use std::ops::Range;

use super::store::{BulkStore, MISSING, row_number};
use crate::error::Result;
use crate::id::EventId;
use crate::module::{Event, Rng, RunKey, Written};
use crate::product::table::{Column, DynTable, SharedTable, Table, TableView};
use crate::product::{Binding, IfThere, Input, Key, PutToken, TableToken, Token};

/// One or more events of one luminosity block, numbered from 0.
pub struct Events<'e>(Form<'e>);

enum Form<'e> {
    Running(Event<'e>),
    Written(&'e Written<'e>),
    Many(Many<'e>),
}

struct Many<'e> {
    store: &'e BulkStore<'e>,
    binding: &'e Binding,
    /// Their numbers in the store, rising.
    events: &'e [u32],
    /// `None` for an output.
    rng_of_run: Option<RunKey>,
    /// It joins the store after the call, until when the module can have views of that.
    made: Vec<Made>,
}

/// A product's slot, its table, and each event's rows.
type Made = (u32, DynTable, Vec<Range<u32>>);

/// One table of each of the events, as stretches of the same columns.
#[derive(Clone, Debug)]
pub struct Tables<'e> {
    /// `None` if no event has the table.
    view: Option<TableView<'e>>,
    rows: Rows<'e>,
}

/// It is small, since moving `Tables` about is much of what a cut costs for one event.
#[derive(Clone, Debug)]
enum Rows<'e> {
    OfOne(Range<u32>),
    OfMany(Box<ManyRows<'e>>),
}

#[derive(Clone, Debug)]
struct ManyRows<'e> {
    ranges: Cow<'e, [Range<u32>]>,
    /// By event. Empty if all have the table, or none.
    missing: Vec<bool>,
}

impl<'e> Tables<'e> {
    /// The columns, in the order of the token's schema. They may hold other events' rows too. If no
    /// event has the table, there may be none.
    #[inline]
    pub fn columns(&self) -> &[Column<'e>] {
        self.view.as_ref().map_or(&[], TableView::columns)
    }

    /// For each event, its rows in the columns. There can be gaps between them.
    #[inline]
    pub fn rows(&self) -> &[Range<u32>] {
        match &self.rows {
            Rows::OfOne(rows) => std::slice::from_ref(rows),
            Rows::OfMany(many) => &many.ranges,
        }
    }

    /// Whether this event lacks the table, and for that reason has no rows.
    #[inline]
    pub fn is_missing(&self, event: usize) -> bool {
        self.view.is_none() || self.missing().get(event) == Some(&true)
    }

    /// Whether no event [lacks](Self::is_missing) the table.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.view.is_some() && self.missing().is_empty()
    }

    #[inline]
    fn missing(&self) -> &[bool] {
        if let Rows::OfMany(many) = &self.rows { &many.missing } else { &[] }
    }

    #[inline(always)]
    fn of_one(view: Option<TableView<'e>>) -> Result<Self> {
        let rows = row_number(view.as_ref().map_or(0, TableView::len))?;
        Ok(Self { view, rows: Rows::OfOne(0..rows) })
    }

    fn of_many(
        view: Option<TableView<'e>>,
        ranges: Cow<'e, [Range<u32>]>,
        missing: Vec<bool>,
    ) -> Self {
        Self { view, rows: Rows::OfMany(ManyRows { ranges, missing }.into()) }
    }
}

impl<'e> From<&'e Written<'e>> for Events<'e> {
    #[inline]
    fn from(event: &'e Written<'e>) -> Self {
        Self(Form::Written(event))
    }
}

impl<'e> Events<'e> {
    #[inline]
    pub(super) fn one(event: &'e mut Event<'_>) -> Self {
        Self(Form::Running(event.reborrow()))
    }

    /// Gives `call` these events of the store, and then adds to that what it has put.
    pub(crate) fn with_many(
        store: &mut BulkStore<'_>,
        (binding, events, rng_of_run): (&Binding, &[u32], Option<RunKey>),
        call: impl FnOnce(&mut Events<'_>) -> Result,
    ) -> Result {
        let mut this =
            Events(Form::Many(Many { store, binding, events, rng_of_run, made: Vec::new() }));
        call(&mut this)?;
        let Form::Many(Many { made, .. }) = this.0 else { unreachable!("it keeps its form") };
        made.into_iter().try_for_each(|(slot, table, rows)| store.put(slot, table, (events, rows)))
    }

    /// How many there are.
    #[inline]
    #[allow(clippy::len_without_is_empty, reason = "there is always one")]
    pub fn len(&self) -> usize {
        if let Form::Many(many) = &self.0 { many.events.len() } else { 1 }
    }

    /// An event's run, luminosity block and number.
    #[inline]
    pub fn id(&self, event: usize) -> EventId {
        assert!(event < self.len(), "there is no such event");
        match &self.0 {
            Form::Running(only) => only.id(),
            Form::Written(only) => only.id(),
            Form::Many(many) => many.store.headers[many.events[event] as usize].id,
        }
    }

    /// For a module that [gathers](super::Gathering): the position in the input before which the stream
    /// will ask for no more events, and the position of each of this call's.
    #[doc(hidden)]
    pub fn positions(&self) -> (u64, Vec<u64>) {
        let Form::Many(Many { store: BulkStore { headers, .. }, events, .. }) = &self.0 else {
            panic!("such a module gets single events in `acquire`")
        };
        let position = |event: &u32| headers[*event as usize].position;
        let span = position(&events[0])..position(&events[events.len() - 1]) + 1;
        let has_no_gaps = span.end - span.start == events.len() as u64;
        (
            headers[0].position,
            if has_no_gaps { span.collect() } else { events.iter().map(position).collect() },
        )
    }

    /// This module's random numbers for an event: see [`Event::rng`]. An output has none.
    #[inline]
    pub fn rng(&self, event: usize) -> Result<Rng> {
        let number = self.id(event).event;
        match &self.0 {
            Form::Running(only) => Ok(only.rng()),
            Form::Many(Many { rng_of_run: Some(key), binding, .. }) => {
                Ok(key.for_event(number, binding.label()))
            }
            _ => crate::bail!("an output has no random numbers"),
        }
    }

    /// An input. It is an error if one of the events lacks it.
    #[inline(always)]
    pub fn get(&self, token: &TableToken) -> Result<Tables<'e>> {
        if let Form::Running(only) = &self.0 {
            return Tables::of_one(Some(only.get(token)?));
        }
        let tables = self.get_optional(token)?;
        if tables.is_complete() { Ok(tables) } else { Err(self.binding().missing(&token.0)) }
    }

    /// An input that events [may lack](Tables::is_missing).
    #[inline]
    pub fn get_optional(&self, token: &TableToken) -> Result<Tables<'e>> {
        let view = match &self.0 {
            Form::Running(only) => only.get(&IfThere(token))?,
            Form::Written(only) => only.get(&IfThere(token))?,
            Form::Many(many) => return many.get(token),
        };
        Tables::of_one(view)
    }

    /// For each event, whether a path has passed. The token is that of `paths:NAME`.
    pub fn decisions(&self, token: &Token<bool>) -> Result<Cow<'e, [bool]>> {
        match &self.0 {
            Form::Running(only) => Ok(std::slice::from_ref(only.get(token)?).into()),
            Form::Written(only) => Ok(std::slice::from_ref(only.get(token)?).into()),
            Form::Many(many) => many.decisions(token.key()).map(Cow::Owned),
        }
    }

    /// Hands over a product of all the events. `table` has their rows end to end, and `counts` says
    /// how many are each one's.
    pub fn put(&mut self, token: &PutToken<DynTable>, table: DynTable, counts: &[u32]) -> Result {
        let (events, rows) = (self.len(), row_number(table.row_count())?);
        let counted: u64 = counts.iter().copied().map(u64::from).sum();
        crate::ensure!(
            (counts.len(), counted) == (events, rows.into()),
            "it has put {rows} rows for {events} events, with {} counts that add up to {counted}",
            counts.len()
        );
        match &mut self.0 {
            Form::Running(only) => only.put(token, table),
            Form::Written(_) => crate::bail!("an output cannot put products"),
            Form::Many(many) => {
                let mut end = 0;
                let rows = counts.iter().map(move |count| {
                    end += count;
                    end - count..end
                });
                many.put(token, table, rows.collect())
            }
        }
    }

    /// Puts for each event a view of some rows of `table`, without a copy. Panics unless there is one
    /// range for each, and the table has those rows.
    pub fn put_rows(
        &mut self,
        token: &PutToken<DynTable>,
        table: &SharedTable,
        mut rows: impl ExactSizeIterator<Item = Range<usize>>,
    ) -> Result {
        assert_eq!(rows.len(), self.len(), "each event needs a range of rows");
        match &mut self.0 {
            Form::Running(only) => only.put_rows(token, table, rows.next().expect("there is one")),
            Form::Written(_) => crate::bail!("an output cannot put products"),
            Form::Many(many) => {
                let whole = table.whole();
                row_number(whole.len())?;
                let count = whole.len();
                let narrow = move |rows: Range<usize>| {
                    assert!(rows.start <= rows.end && rows.end <= count, "it lacks these rows");
                    rows.start as u32..rows.end as u32
                };
                many.put(token, whole, rows.map(narrow).collect())
            }
        }
    }

    fn binding(&self) -> &Binding {
        match &self.0 {
            Form::Running(only) => only.binding(),
            Form::Written(only) => only.binding(),
            Form::Many(many) => many.binding,
        }
    }
}

impl<'e> Many<'e> {
    fn get(&self, token: &TableToken) -> Result<Tables<'e>> {
        let Some(stored) = self.store.get(self.binding.input_slot(&token.0)?) else {
            return Ok(Tables::of_many(None, vec![0..0; self.events.len()].into(), Vec::new()));
        };
        let view = Some(self.binding.view_of(token, &stored.table)?);
        let all = stored.rows.len();
        let mut rows = match self.events.len() == all {
            true => Cow::Borrowed(&stored.rows[..]),
            false => self.events.iter().map(|&event| stored.rows[event as usize].clone()).collect(),
        };
        let mut missing = Vec::new();
        if stored.events < all && rows.contains(&MISSING) {
            missing = rows.iter().map(|rows| *rows == MISSING).collect();
            let lacking = rows.to_mut().iter_mut().filter(|rows| **rows == MISSING);
            lacking.for_each(|rows| *rows = 0..0);
        }
        Ok(Tables::of_many(view, rows, missing))
    }

    fn decisions(&self, key: &Key) -> Result<Vec<bool>> {
        let stored = self.store.get(self.binding.input_slot(key)?);
        let decision = |&event: &u32| {
            let passed = stored?.table.column(0)?.values::<bool>()?;
            passed.get(stored?.rows[event as usize].start as usize).copied()
        };
        let decisions: Option<_> = self.events.iter().map(decision).collect();
        decisions.ok_or_else(|| self.binding.missing(key))
    }

    fn put(
        &mut self,
        token: &PutToken<DynTable>,
        table: DynTable,
        rows: Vec<Range<u32>>,
    ) -> Result {
        let slot = self.binding.first_product + self.binding.check(&token.0)? as u32;
        self.made.push((slot, table, rows));
        Ok(())
    }
}
