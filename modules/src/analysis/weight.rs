//! Finds the weight with which an event goes into histograms and tallies.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use beamfence::TableToken;
use beamfence::prelude::*;
use beamfence::table::{Column, TableView};

use super::selection::Quantity;
use crate::io::weights::{instance, nominal_of};

/// Below this, no sum of squared weights overflows.
const MAX_WEIGHT: f64 = 1e100;

#[derive(Deserialize, JsonSchema)]
pub(super) struct WeightParams {
    /// The table with the weight.
    src: Tag,
    /// Its column. The default is `weight`.
    column: Option<String>,
    /// Its row, from 0. The default is the nominal weight of `source:weights`, and otherwise 0.
    row: Option<usize>,
    /// Or the name that a HepMC file gives the weight.
    name: Option<String>,
}

pub(super) struct Weight {
    pub src: TableToken,
    quantity: Quantity,
    row: usize,
    /// Whether row 0 stands in for a nominal weight that is not known, and the log has not said so.
    is_guess: Arc<AtomicBool>,
}

impl Weight {
    pub fn new(params: &WeightParams, setup: &mut Setup) -> Result<Self> {
        let WeightParams { src, column, row, name } = params;
        let column = column.as_deref().unwrap_or("weight");
        let leaves_choice = src.instance() == instance::ALL && column == "weight" && row.is_none();
        let nominal = nominal_of(src, setup).filter(|_| leaves_choice);
        let is_guess = leaves_choice && name.is_none() && nominal.is_none();
        let (mut columns, key, column) = match name {
            Some(name) if leaves_choice => {
                let Ok(named) = setup.pick_columns(&src.with_instance(instance::NAMED)) else {
                    let problem = "needs input that names its weights: for a pipe, list the name \
                                   in `source.weight_names`; a Parquet file must have been \
                                   written with `source:named_weights`";
                    return Err(Error::parameter("weight.name", problem));
                };
                (named, "weight.name", name.as_str())
            }
            Some(_) => {
                let problem = "goes with `src = \"source:weights\"`, and with no `row` or `column`";
                return Err(Error::parameter("weight.name", problem));
            }
            None => (setup.pick_columns(nominal.as_ref().unwrap_or(src))?, "weight", column),
        };
        let quantity = Quantity::new(key, column, false, &mut columns)?;
        let is_guess = setup.shared(|| Ok(AtomicBool::new(is_guess)))?;
        Ok(Self { src: setup.consumes_columns(columns), quantity, row: row.unwrap_or(0), is_guess })
    }

    /// `weights` is the event's `src`.
    pub fn of(&self, weights: &TableView) -> Result<f64> {
        self.in_rows(weights.columns(), 0..weights.len())
    }

    /// The event has these rows, `weights`, of the `columns` of `src`.
    pub fn in_rows(&self, columns: &[Column], weights: Range<usize>) -> Result<f64> {
        let row = self.row;
        if row >= weights.len() {
            return Err(Error::bad_event(format_args!("the table of weights has no row {row}")));
        }
        if weights.len() > 1 && self.is_guess.load(Relaxed) && self.is_guess.swap(false, Relaxed) {
            tracing::warn!(
                "the input does not say which of its {} weights is the nominal one, so the first \
                 is taken; choose one with `weight.row`",
                weights.len()
            );
        }
        checked(self.quantity.at(columns, weights.start + row))
    }
}

/// A weight that no sum can take fails its event.
#[inline]
pub(super) fn checked(weight: f64) -> Result<f64> {
    if weight.abs() < MAX_WEIGHT {
        return Ok(weight);
    }
    Err(Error::bad_event(format_args!(
        "the weight is {weight:?}, not a number within ±{MAX_WEIGHT:e}"
    )))
}
