//! Finds one histogram's entries in many events, an axis at a time.

use beamfence::prelude::*;
use beamfence::table::Column;
use beamfence_expression::Batch;

use super::axis::{Axis, Source};
use super::definition::Histogram;
use crate::analysis::axis::Variable;
use crate::selection::Candidates;

/// One histogram's, in the order of their events.
#[derive(Default)]
pub(super) struct Entries {
    /// Only if the output has a weight.
    pub events: Vec<u32>,
    pub bins: Vec<u32>,
    /// Empty if they have none.
    pub weights: Vec<f64>,
}

impl Entries {
    /// Multiplies each one's weight, or 1, by that of its event.
    pub fn weigh_by_event(&mut self, weights: &[f64]) {
        self.weights.resize(self.bins.len(), 1.0);
        let pairs = self.weights.iter_mut().zip(&self.events);
        pairs.for_each(|(weight, &event)| *weight *= weights[event as usize]);
    }
}

/// What a histogram looks at in one call.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    /// By event.
    pub takes: &'a [bool],
    /// The columns of its `src`, and the rows of all events.
    pub src: Option<(&'a [Column<'a>], &'a Candidates)>,
}

/// Space to work in.
#[derive(Default)]
pub(super) struct Finder {
    events: Candidates,
    rows: Candidates,
    /// The entries that no category has taken yet, and their positions among all.
    untaken: (Candidates, Vec<usize>),
    keeps: Vec<bool>,
    values: Vec<f64>,
}

impl Finder {
    /// Gives `found` its bins, and the histogram's own weights.
    pub fn find(
        &mut self,
        histogram: &Histogram,
        input: Input,
        batch: &mut Batch,
        found: &mut Entries,
    ) -> Result {
        let columns = input.src.map_or(&[][..], |(columns, _)| columns);
        self.choose(histogram, input, batch)?;
        found.bins.clear();
        found.bins.resize(self.entries(histogram).len(), 0);
        for axis in &histogram.axes {
            self.evaluate(histogram, axis, columns, batch)?;
            axis.extend_indices(&mut found.bins, &self.values);
        }
        let entries = self.entries(histogram);
        found.weights.clear();
        let Some(weight) = &histogram.weight else { return Ok(()) };
        entries.with_entries(|entries| weight.numbers(batch, entries, &mut found.weights))
    }

    /// Those of the last [`find`](Self::find).
    pub fn entries(&self, histogram: &Histogram) -> &Candidates {
        if histogram.is_by_row { &self.rows } else { &self.events }
    }

    /// Lists the events, and the rows of `src`, that meet the histogram's `where` and `first`.
    fn choose(
        &mut self,
        histogram: &Histogram,
        Input { takes, src }: Input,
        batch: &mut Batch,
    ) -> Result {
        let Self { events, rows, keeps, .. } = self;
        events.set_to_events(takes.len());
        let takes_all = !takes.contains(&false);
        if !takes_all {
            events.retain(takes);
        }
        if let Some((columns, all)) = src {
            rows.events.clone_from(&all.events);
            rows.rows[0].clone_from(&all.rows[0]);
            if !takes_all {
                replace(keeps, rows.events.iter().map(|&event| takes[event as usize]));
                rows.retain(keeps);
            }
            if !histogram.bounds.takes_all() {
                let meets = |&row: &u32| histogram.bounds.takes(columns, row as usize);
                replace(keeps, rows.rows[0].iter().map(meets));
                rows.retain(keeps);
            }
        }
        if let Some(condition) = &histogram.condition {
            let candidates = if src.is_some() { &mut *rows } else { events };
            candidates.with_entries(|entries| condition.conditions(batch, entries, keeps))?;
            candidates.retain(keeps);
        }
        if histogram.first < usize::MAX {
            let earlier = |at: usize| Some(rows.events[at.checked_sub(histogram.first)?]);
            replace(keeps, (0..rows.len()).map(|at| earlier(at) != Some(rows.events[at])));
            rows.retain(keeps);
        }
        Ok(())
    }

    /// Gives `values` the axis's value for each entry.
    fn evaluate(
        &mut self,
        histogram: &Histogram,
        axis: &Axis,
        columns: &[Column],
        batch: &mut Batch,
    ) -> Result {
        let Self { events, rows, untaken: (untaken, positions), keeps, values } = self;
        let entries = if histogram.is_by_row { &*rows } else { &*events };
        match &axis.source {
            Source::Value { formula, abs } => {
                entries.with_entries(|entries| formula.numbers(batch, entries, values))?;
                if *abs {
                    values.iter_mut().for_each(|value| *value = value.abs());
                }
            }
            Source::Conditions(conditions) => {
                replace(values, std::iter::repeat_n(0.0, entries.len()));
                untaken.clear();
                untaken.extend_from(entries, 0..entries.len());
                replace(positions, 0..entries.len());
                // An entry moves on by a bin for each condition that it does not meet. Later ones
                // never see it, since they could fail for it.
                for condition in conditions {
                    untaken.with_entries(|entries| condition.conditions(batch, entries, keeps))?;
                    keeps.iter_mut().for_each(|holds| *holds = !*holds);
                    untaken.retain(keeps);
                    let mut keeps = keeps.iter();
                    positions.retain(|_| keeps.next() == Some(&true));
                    positions.iter().for_each(|&position| values[position] += 1.0);
                }
            }
            Source::Table(Variable::Row(quantity)) => {
                replace(values, rows.rows[0].iter().map(|&row| quantity.at(columns, row as usize)));
            }
            Source::Table(variable) => {
                values.clear();
                let mut end = 0;
                for event in &events.events {
                    let count = rows.events[end..].iter().take_while(|it| *it == event).count();
                    let own = rows.rows[0][end..end + count].iter().map(|&row| row as usize);
                    let value = match variable {
                        Variable::Sum(quantity) => quantity.sum(columns, own),
                        _ => count as f64,
                    };
                    values.extend(std::iter::repeat_n(
                        value,
                        if histogram.is_by_row { count } else { 1 },
                    ));
                    end += count;
                }
            }
        }
        Ok(())
    }
}

/// Keeps the list's memory.
pub(super) fn replace<T>(list: &mut Vec<T>, items: impl Iterator<Item = T>) {
    list.clear();
    list.extend(items);
}
