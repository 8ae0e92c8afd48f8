//! The tables that the calorimeter modules exchange.

use beamfence::prelude::*;
use beamfence::spare::take;

use super::fixed::MAX_TERMS;

beamfence::table! {
    /// Energy deposits. Double precision keeps neighbours apart far from the origin.
    pub struct Hits / DeviceHits {
        /// The first coordinate within the layer.
        x: f64,
        /// The second coordinate, in the same unit.
        y: f64,
        /// The energy.
        weight: f64,
        /// Hits of different layers are never neighbours.
        layer: i32 = 0,
    }
}

beamfence::table! {
    /// What `Clue` puts: a row for each hit.
    pub struct ClusterLabels / DeviceClusterLabels {
        /// The hit's cluster, or -1 for noise. Clusters count from 0, in the order of their seeds.
        cluster: i32,
        /// Whether the hit is its cluster's densest.
        is_seed: bool,
    }
}

beamfence::table! {
    /// What `ClusterSums` puts: a row for each cluster.
    pub struct Clusters / DeviceClusters {
        /// How many hits it has.
        hits: u32,
        /// The sum of their weights.
        energy: f64,
        /// Their weighted mean `x`, or the seed's if the energy is 0.
        x: f64,
        /// Their weighted mean `y`, likewise.
        y: f64,
        /// Their layer.
        layer: i32,
    }
}

/// The capacity to give a kernel. Any module can put a table, so the kernels' safety must not rest
/// on its columns, of these lengths, being long enough.
pub(super) fn checked_capacity(rows: &Rows, columns: &[usize]) -> Result<u32> {
    let capacity = rows.capacity();
    ensure!(capacity < MAX_TERMS, "{capacity} rows are too many; the limit is {}", MAX_TERMS - 1);
    ensure!(
        columns.iter().all(|&len| len >= capacity),
        "an input's column is shorter than its table"
    );
    Ok(capacity as u32)
}

impl Hits {
    /// No hits, in memory that an earlier event may have used.
    pub(crate) fn with_room(rows: usize) -> Self {
        Self { x: take(rows), y: take(rows), weight: take(rows), layer: take(rows) }
    }
}

impl DeviceHits {
    pub(super) fn capacity(&self) -> Result<u32> {
        let columns = [self.x.len(), self.y.len(), self.weight.len(), self.layer.len()];
        checked_capacity(&self.rows, &columns)
    }
}
