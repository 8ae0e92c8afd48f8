//! Pixel tracking: from the raw words of a simulated detector to tracks and vertices.
//!
//! The algorithms follow Bocci et al., Frontiers in Big Data 3:601728 (2020). Each stage is a folder
//! with its module, its kernels and their twins. Every back end gives the same bits in the same
//! order, because lists are built by counting, scanning and filling; atomics only add integers or
//! take minima; and `math` replaces the libraries' functions.
//!
//! Grids are fixed and kernels stride over the true counts, so that all events share one graph.

mod automaton;
mod clusters;
mod conditions;
mod detector;
mod doublets;
mod hits;
mod list;
mod math;
mod scan;
mod simulation;
mod tracks;
mod truth;
mod validation;
mod vertices;

use beamfence::Registry;

use crate::basic::{sized_by, within};

pub use tracks::{DeviceTracks, Tracks};
pub use vertices::{DeviceVertices, Vertices};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .source::<simulation::PixelGun>("PixelGun")
        .producer::<simulation::PixelSimulation>("PixelSimulation")
        .conditions::<conditions::PixelCalibration>("PixelCalibration")
        .conditions::<conditions::PixelGeometry>("PixelGeometry")
        .external_work::<clusters::RawToCluster>("RawToCluster")
        .producer::<hits::PixelHits>("PixelHits")
        .producer::<doublets::PixelDoublets>("PixelDoublets")
        .producer::<automaton::CellularAutomaton>("CellularAutomaton")
        .producer::<tracks::HelixFit>("HelixFit")
        .producer::<vertices::PixelVertices>("PixelVertices")
        .producer::<truth::TrackTruth>("TrackTruth")
        .analyzer::<validation::PixelValidation>("PixelValidation");
}
