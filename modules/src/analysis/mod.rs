//! Cuts, histograms and tallies on the columns of any table.

mod axis;
mod cut;
mod histogram;
mod lagged;
mod selection;
mod tally;
mod weight;

use beamfence::Registry;

pub use self::histogram::KeptHistograms;

pub(crate) fn register(registry: &mut Registry) {
    registry.bulk_filter::<cut::Cut>("Cut").bulk_output::<histogram::Histograms>("Histogram");
    registry.producer::<tally::Tallier>("Tally").lagged::<lagged::Ratios>("Lagged");
    registry.part_format::<histogram::Histograms>("Histogram");
    registry.part_format::<histogram::JobPage>("page");
}
