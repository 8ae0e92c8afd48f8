//! The `Cut` filter.

use std::ops::RangeInclusive;
use std::sync::Arc;

use beamfence::TableToken;
use beamfence::bulk::{BulkFilter, Events};
use beamfence::prelude::*;
use beamfence::table::Column;
use beamfence_expression::{Bare, Context, Evaluator, Input};

use super::selection::{Bounds, Condition, Selection};
use crate::selection::{Candidates, Corrections, Formula, Inputs, Names, Text, TextOr, bind};

/// Passes events that meet a condition, or in which enough rows of a table do.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// What the event must meet, as in `"HLT.IsoMu24 && count(muons) >= 2"`.
    when: Option<Text>,
    /// The table whose rows are counted.
    src: Option<Tag>,
    /// What a row must meet: an expression, or ranges as in `[{ column = "pt", min = 30 }]`. The
    /// default takes every row.
    #[serde(rename = "where")]
    condition: Option<TextOr<Vec<Bounds>>>,
    /// The fewest such rows that pass. The default is 1, or 0 if `max_rows` or `sum` is given, or
    /// `when` without `where`.
    min_rows: Option<usize>,
    /// The most such rows that pass.
    max_rows: Option<usize>,
    /// A range for the sum of a column over those rows, as in `{ column = "pt", min = 300 }`.
    sum: Option<Bounds>,
    /// Corrections that the expressions can call, as in `{ sf = { file = "sf.json.gz", name = "..." } }`.
    #[serde(default)]
    corrections: Corrections,
}

pub(super) struct Cut {
    rows: Option<RowTest>,
    /// `None` if there are none. A menu has thousands of such cuts for each stream.
    expressions: Option<Box<Expressions>>,
}

/// What the rows of `src` must meet, but for an expression.
struct RowTest {
    src: TableToken,
    selection: Selection,
    count: RangeInclusive<usize>,
    sum: Option<Condition>,
}

struct Formulas {
    /// With the number of its table.
    of_row: Option<(Formula, usize)>,
    of_event: Option<Formula>,
}

struct Expressions {
    formulas: Arc<Formulas>,
    inputs: Inputs,
    evaluator: Evaluator,
    candidates: Candidates,
    decisions: Vec<bool>,
}

impl Module for Cut {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let rows = match &params.src {
            Some(src) => Some(RowTest::new(src, params, setup)?),
            None => params.check_without_src().map(|()| None)?,
        };
        if params.when.is_none() && params.row_text().is_none() {
            return Ok(Self { rows, expressions: None });
        }
        let (formulas, inputs) =
            bind(setup, |names| Formulas::new(params, names.with(&params.corrections)?))?;
        let (evaluator, candidates, decisions) = Default::default();
        let expressions = Expressions { formulas, inputs, evaluator, candidates, decisions };
        Ok(Self { rows, expressions: Some(expressions.into()) })
    }
}

impl Params {
    fn row_text(&self) -> Option<&str> {
        self.condition.as_ref()?.text()
    }

    fn check_without_src(&self) -> Result {
        let of_rows = [
            ("where", self.condition.is_some()),
            ("min_rows", self.min_rows.is_some()),
            ("max_rows", self.max_rows.is_some()),
            ("sum", self.sum.is_some()),
        ];
        if let Some((key, _)) = of_rows.iter().find(|(_, is_given)| *is_given) {
            let problem =
                "is about the rows of a table; give `src` too, or for the event use `when`";
            return Err(Error::parameter(key, problem));
        }
        ensure!(self.when.is_some(), "missing parameter `src` or `when`");
        Ok(())
    }
}

impl RowTest {
    fn new(src: &Tag, params: &Params, setup: &mut Setup) -> Result<Self> {
        let only_names_src = params.when.is_some() && params.condition.is_none();
        let needs_a_row = params.max_rows.is_none() && params.sum.is_none() && !only_names_src;
        let fewest = params.min_rows.unwrap_or(needs_a_row.into());
        let count = fewest..=params.max_rows.unwrap_or(usize::MAX);
        if count.is_empty() {
            return Err(Error::parameter("max_rows", "is below `min_rows`, so nothing can pass"));
        }
        let mut columns = setup.pick_columns(src)?;
        let bounds = params.condition.as_ref().and_then(TextOr::other);
        let selection = Selection::new("where", bounds.map_or(&[], Vec::as_slice), &mut columns)?;
        let sum = params.sum.as_ref().map(|sum| sum.resolve("sum", &mut columns)).transpose()?;
        Ok(Self { src: setup.consumes_columns(columns), selection, count, sum })
    }

    /// `rows` are those of an event that meet `where`.
    #[inline]
    fn passes(&self, columns: &[Column], rows: impl Iterator<Item = usize> + Clone) -> bool {
        self.count.contains(&rows.clone().count())
            && self.sum.as_ref().is_none_or(|it| it.range.contains(&it.quantity.sum(columns, rows)))
    }

    fn decide(&self, events: &Events, passed: &mut [bool]) -> Result {
        let tables = events.get(&self.src)?;
        let columns = tables.columns();
        for (passed, rows) in passed.iter_mut().zip(tables.rows()) {
            let rows = rows.start as usize..rows.end as usize;
            *passed = self.passes(columns, rows.filter(|&row| self.selection.takes(columns, row)));
        }
        Ok(())
    }

    /// Like [`decide`](Self::decide), with the rows that an expression has `chosen`.
    fn decide_on(&self, chosen: &Candidates, events: &Events, passed: &mut [bool]) -> Result {
        let tables = events.get(&self.src)?;
        passed.fill(self.passes(tables.columns(), std::iter::empty()));
        for entries in chosen.by_event() {
            let event = chosen.events[entries.start] as usize;
            let rows = chosen.rows[0][entries].iter().map(|&row| row as usize);
            passed[event] = self.passes(tables.columns(), rows);
        }
        Ok(())
    }
}

impl Formulas {
    fn new(params: &Params, names: &mut Names) -> Result<Self> {
        let src = params.src.as_ref().map(|src| names.input(src)).transpose()?;
        let of_row = params.row_text().zip(src).map(|(text, src)| {
            let context = Context { rows: &[("", src)], bare: Bare::Row(0) };
            names.condition("where", text, context).map(|formula| (formula, src))
        });
        let of_row = of_row.transpose()?;
        let context = Context { rows: &[], bare: src.map_or(Bare::None, Bare::Table) };
        let of_event = params.when.as_ref().map(|text| names.condition("when", text, context));
        Ok(Self { of_row, of_event: of_event.transpose()? })
    }
}

impl Expressions {
    fn decide(&mut self, rows: Option<&RowTest>, events: &Events, passed: &mut [bool]) -> Result {
        let Self { formulas, inputs, evaluator, candidates, decisions } = self;
        let view = inputs.view(events)?;
        let batch = &mut evaluator.begin(&view);
        match (rows, &formulas.of_row) {
            (Some(rows), Some((condition, src))) => {
                candidates.set_to_rows(view.rows(*src));
                candidates.with_entries(|it| condition.conditions(batch, it, decisions))?;
                candidates.retain(decisions);
                rows.decide_on(candidates, events, passed)?;
            }
            (Some(rows), None) => rows.decide(events, passed)?,
            (None, _) => passed.fill(true),
        }
        let Some(condition) = &formulas.of_event else { return Ok(()) };
        candidates.set_to_events(events.len());
        candidates.retain(passed);
        candidates.with_entries(|it| condition.conditions(batch, it, decisions))?;
        for (&event, &decision) in candidates.events.iter().zip(&*decisions) {
            passed[event as usize] = decision;
        }
        Ok(())
    }
}

impl BulkFilter for Cut {
    fn filter(&mut self, events: &Events, passed: &mut [bool]) -> Result {
        match (&mut self.expressions, &self.rows) {
            (Some(expressions), rows) => expressions.decide(rows.as_ref(), events, passed),
            (None, Some(rows)) => rows.decide(events, passed),
            (None, None) => unreachable!("it has `src` or `when`"),
        }
    }
}
