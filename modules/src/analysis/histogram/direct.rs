//! The short way for one event, if an output has no expression and no `select`.
//!
//! Such an event takes some tens of nanoseconds in all, so staging its entries would show in the rate.

use beamfence::prelude::*;
use beamfence::table::TableView;

use super::axis::{Axis, Source};
use super::definition::{Definitions, Histogram};
use super::filling::Filling;
use crate::analysis::axis::Variable;

#[inline]
pub(super) fn add(definitions: &Definitions, event: &Written, filling: &mut Filling) -> Result {
    // Only the weight can be bad, since every value has a bin. So a bad event fills nothing.
    let weight =
        definitions.table_weight.as_ref().map(|it| it.of(&event.get(&it.src)?)).transpose()?;
    for (index, (histogram, src)) in
        definitions.histograms().iter().zip(&definitions.sources).enumerate()
    {
        // By reference, which spares a copy of the view.
        match &event.get(src.as_ref().expect("only expressions need no table")) {
            Ok(Some(table)) => find_bins(histogram, table, |bin| filling.fill(index, bin, weight)),
            Ok(None) => {}
            Err(error) => return Err(error.clone()),
        }
    }
    Ok(())
}

/// Calls `fill` with the bin of each entry.
fn find_bins(histogram: &Histogram, table: &TableView, mut fill: impl FnMut(usize)) {
    let (Histogram { axes, bounds, first, is_by_row, .. }, columns) = (histogram, table.columns());
    let rows = bounds.rows(table).take(*first);
    let of_event = |axis: &Axis| match axis.source {
        Source::Table(Variable::Sum(quantity)) => axis.bin(quantity.sum(columns, rows.clone())),
        Source::Table(Variable::Count) => axis.bin(rows.clone().count() as f64),
        _ => 0,
    };
    let of_row = |axis: &Axis, row| match axis.source {
        Source::Table(Variable::Row(quantity)) => axis.bin(quantity.at(columns, row)),
        _ => 0,
    };
    // An index is linear in the axes' bins, so the event's share is found once.
    let base = match axes.iter().any(Axis::is_of_event) {
        true => axes.iter().fold(0, |index, axis| index * axis.extent() + of_event(axis)),
        false => 0,
    };
    if !is_by_row {
        return fill(base);
    }
    for row in rows {
        fill(base + axes.iter().fold(0, |index, axis| index * axis.extent() + of_row(axis, row)));
    }
}
