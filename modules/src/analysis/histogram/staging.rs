//! The entries of all of an output's histograms for one call, kept aside until nothing can fail.

use std::iter::repeat_n;

use beamfence::bulk::{Events, Tables};
use beamfence::prelude::*;
use beamfence_expression::{Batch, Evaluator};

use super::definition::{Definitions, tables_of};
use super::entries::{Entries, Finder, Input, replace};
use super::filling::Filling;
use crate::analysis::weight;
use crate::selection::{Candidates, View};

#[derive(Default)]
pub(super) struct Staging {
    /// By histogram.
    entries: Vec<Entries>,
    /// By histogram, if it is the first with its `src`: the rows of that.
    all_rows: Vec<Candidates>,
    evaluator: Evaluator,
    finder: Finder,
    weights: EventWeights,
    /// By event, for the histogram at hand.
    takes: Vec<bool>,
}

/// The output's own weights.
#[derive(Default)]
struct EventWeights {
    /// By event: whether its weight is looked at, and then that.
    is_needed: Vec<bool>,
    by_event: Vec<f64>,
    needed: Candidates,
    values: Vec<f64>,
}

impl Staging {
    pub fn stage(&mut self, definitions: &Definitions, events: &Events) -> Result {
        let Self { entries, all_rows, evaluator, finder, weights, takes } = self;
        let Definitions { inputs, sources, first_with_src, paths, selects, .. } = definitions;
        let (histograms, view) = (definitions.histograms(), inputs.view_optional(events)?);
        let batch = &mut evaluator.begin(&view);
        let decisions: Vec<_> =
            paths.iter().map(|path| events.decisions(path)).collect::<Result<_>>()?;
        entries.resize_with(histograms.len(), Entries::default);
        all_rows.resize_with(histograms.len(), Candidates::default);
        replace(&mut weights.is_needed, repeat_n(false, events.len()));

        for (index, histogram) in histograms.iter().enumerate() {
            replace(takes, repeat_n(selects[index].is_none(), events.len()));
            selects[index].iter().flatten().for_each(|&path| include(takes, &decisions[path]));
            if definitions.table_weight.is_some() {
                include(&mut weights.is_needed, takes);
            }
            let src = sources[index].as_ref().map(|src| events.get_optional(src.required()));
            let (src, rows) = (src.transpose()?, &mut all_rows[first_with_src[index]]);
            if let Some(src) = src.as_ref().filter(|_| first_with_src[index] == index) {
                rows.set_to_rows(src.rows());
            }
            let named = histogram.tables.iter().filter_map(|&table| view.tables(table));
            named.chain(&src).for_each(|tables| exclude_lacking(takes, tables));

            let (input, found) = (
                Input { takes, src: src.as_ref().map(|src| (src.columns(), &*rows)) },
                &mut entries[index],
            );
            finder.find(histogram, input, batch, found).map_err(Error::bad_event)?;
            if definitions.has_weight() {
                found.events.clone_from(&finder.entries(histogram).events);
            }
            if definitions.weight().is_some() {
                found.events.iter().for_each(|&event| weights.is_needed[event as usize] = true);
            }
        }

        let of_events = weights.find(definitions, events, &view, batch)?;
        for (histogram, found) in histograms.iter().zip(entries) {
            of_events.iter().for_each(|of_events| found.weigh_by_event(of_events));
            if histogram.weight.is_some() {
                let checked =
                    found.weights.iter().try_for_each(|&it| weight::checked(it).map(drop));
                checked.context(|| format!("histogram `{}`", histogram.name))?;
            }
        }
        Ok(())
    }

    pub fn commit(&self, filling: &mut Filling) {
        for (index, Entries { bins, weights, .. }) in self.entries.iter().enumerate() {
            filling.fill_many(index, bins, Some(&weights[..]).filter(|it| !it.is_empty()));
        }
    }
}

impl EventWeights {
    /// By event. `None` if the output has no weight.
    fn find(
        &mut self,
        definitions: &Definitions,
        events: &Events,
        view: &View,
        batch: &mut Batch,
    ) -> Result<Option<&[f64]>> {
        let Self { is_needed, by_event, needed, values } = self;
        if !definitions.has_weight() {
            return Ok(None);
        }
        needed.set_to_events(events.len());
        needed.retain(is_needed);
        by_event.resize(events.len(), 0.0);
        if let Some(weight) = &definitions.table_weight {
            let tables = events.get_optional(&weight.src)?;
            for event in needed.events.iter().map(|&event| event as usize) {
                if tables.is_missing(event) {
                    events.get(&weight.src)?;
                }
                let rows = &tables.rows()[event];
                by_event[event] =
                    weight.in_rows(tables.columns(), rows.start as usize..rows.end as usize)?;
            }
        } else if let Some(formula) = definitions.weight() {
            let found =
                tables_of(formula).try_for_each(|table| view.require(table, &needed.events));
            found.context(|| "`weight`").map_err(Error::bad_event)?;
            needed
                .with_entries(|it| formula.numbers(batch, it, values))
                .map_err(Error::bad_event)?;
            for (&event, &value) in needed.events.iter().zip(&*values) {
                by_event[event as usize] = weight::checked(value)?;
            }
        }
        Ok(Some(by_event))
    }
}

/// Makes those of `flags` true that are in `more`.
fn include(flags: &mut [bool], more: &[bool]) {
    flags.iter_mut().zip(more).for_each(|(flag, more)| *flag |= more);
}

/// Makes the `flags` of the events that lack a table false.
fn exclude_lacking(flags: &mut [bool], tables: &Tables) {
    if !tables.is_complete() {
        flags.iter_mut().enumerate().for_each(|(event, flag)| *flag &= !tables.is_missing(event));
    }
}
