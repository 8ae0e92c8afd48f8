//! Evaluating a module's expressions, with the columns that it defines made when they are needed.

use beamfence::prelude::*;
use beamfence::spare;
use beamfence::table::{ColumnData, ColumnType};
use beamfence_expression::{Batch, Evaluator, Id, Input, Plain};

use super::formula::Definition;
use super::inputs::Home;
use super::{Candidates, Formula, View, values};
use crate::numbers::converted;

/// What one instance keeps from call to call, so that it need not allocate.
#[derive(Default)]
pub(super) struct Workspace {
    evaluator: Evaluator,
    decisions: Vec<bool>,
}

/// A defined column is made once, for the candidates that are left when it is first needed. So each
/// step must be given the candidates of the last, or fewer. Their first row is the current one.
pub(super) struct Work<'w, 'e> {
    view: &'w View<'w, 'e>,
    batch: Batch<'w>,
    decisions: &'w mut Vec<bool>,
}

impl<'w, 'e> Work<'w, 'e> {
    pub fn begin(
        space: &'w mut Workspace,
        view: &'w View<'w, 'e>,
        all: &Candidates,
    ) -> Result<Self> {
        let Workspace { evaluator, decisions } = space;
        let mut work = Self { view, batch: evaluator.begin(view), decisions };
        work.define(&view.inputs.defined_for_all_rows, all)?;
        Ok(work)
    }

    /// Keeps the candidates that meet a condition.
    pub fn retain(&mut self, condition: &Formula, candidates: &mut Candidates) -> Result {
        self.define(&condition.reads.definitions, candidates)?;
        candidates.with_entries(|it| condition.conditions(&mut self.batch, it, self.decisions))?;
        candidates.retain(self.decisions);
        Ok(())
    }

    pub fn numbers(&mut self, formula: &Formula, of: &Candidates, out: &mut Vec<f64>) -> Result {
        self.define(&formula.reads.definitions, of)?;
        of.with_entries(|entries| formula.numbers(&mut self.batch, entries, out))
    }

    /// The candidates' values in a column of the current row's table.
    pub fn column(&mut self, table: usize, column: usize, of: &Candidates) -> Result<ColumnData> {
        let view = self.view;
        match (view.values(table, column), view.inputs.home(table, column)) {
            (Some(values), _) => Ok(values::gather(values, &of.rows[0])),
            (None, Home::Defined(number)) => {
                let definition = view.inputs.definition(number);
                self.define(&definition.formula.reads.definitions, of)?;
                self.evaluate(definition, of)
            }
            (None, Home::Input(_)) => unreachable!("every event has the module's inputs"),
        }
    }

    /// `numbers` rise, and have all that each of them needs.
    fn define<'n>(
        &mut self,
        numbers: impl IntoIterator<Item = &'n usize>,
        of: &Candidates,
    ) -> Result {
        let view = self.view;
        for &number in numbers.into_iter().filter(|&&it| view.defined[it].get().is_none()) {
            let definition = view.inputs.definition(number);
            let made = self.evaluate(definition, of)?;
            let is_in_place =
                of.rows[0].iter().zip(0..).fold(true, |all, (&row, at)| all & (row == at));
            if is_in_place {
                view.defined[number].get_or_init(|| made);
                continue;
            }
            let length = view.rows(definition.table).iter().map(|rows| rows.end as usize).max();
            let mut placed = values::empty(definition.kind);
            values::scatter(made.as_column(), &of.rows[0], &mut placed, length.unwrap_or(0));
            made.recycle();
            view.defined[number].get_or_init(|| placed);
        }
        Ok(())
    }

    fn evaluate(&mut self, definition: &Definition, of: &Candidates) -> Result<ColumnData> {
        let Definition { formula, kind, .. } = definition;
        let (view, batch) = (self.view, &mut self.batch);
        let ids = |id| of.events.iter().map(move |&event| view.id(event as usize, id));
        Ok(match formula.expression.plain() {
            Some(Plain::Column { row, column, .. }) => {
                let &(table, _) = formula.reads.columns.first().expect("it reads that column");
                let values = view.values(table, column).expect("it is consumed or defined");
                values::gather(values, &of.rows[row])
            }
            Some(Plain::Id(Id::Event)) => Vec::from_iter(ids(Id::Event)).into(),
            Some(Plain::Id(id)) => Vec::from_iter(ids(id).map(|it| it as u32)).into(),
            None if *kind == ColumnType::Bool => {
                let mut made = spare::take(of.len());
                of.with_entries(|entries| formula.conditions(batch, entries, &mut made))?;
                made.into()
            }
            None => {
                let mut made = spare::take(of.len());
                of.with_entries(|entries| formula.numbers(batch, entries, &mut made))?;
                let made = ColumnData::from(made);
                if *kind == ColumnType::F64 {
                    return Ok(made);
                }
                let whole = converted(made.as_column(), *kind);
                made.recycle();
                whole.context(|| format!("`{}`", formula.key))?
            }
        })
    }
}
