//! Which tracks are those of simulated particles.

use std::collections::HashMap;
use std::sync::Arc;

use beamfence::prelude::*;

use super::Tracks;
use super::clusters::Digis;
use super::detector::LAYERS;
use super::simulation::{TrueParticle, Truth};

/// Each particle that crosses all layers, with the row of the track that has its four clusters.
pub fn matches<'t>(
    truth: &'t Truth,
    digis: &Digis,
    tracks: &Tracks,
) -> Result<Vec<(&'t TrueParticle, Option<usize>)>> {
    ensure!(truth.words == digis.len(), "`truth` and `digis` come from different simulations");
    let columns = [&tracks.cluster1, &tracks.cluster2, &tracks.cluster3, &tracks.cluster4];
    let rows: HashMap<_, _> =
        (0..tracks.len()).map(|row| (columns.map(|column| Some(column[row])), row)).collect();
    let cluster_of = |word: Option<u32>| u32::try_from(digis.cluster[word? as usize]).ok();
    let crossing = truth.particles.iter().filter(|particle| particle.layers == LAYERS);
    Ok(crossing
        .map(|particle| (particle, rows.get(&particle.words.map(cluster_of)).copied()))
        .collect())
}

/// For each of so many tracks, whether it is a particle's.
pub fn genuine(matches: &[(&TrueParticle, Option<usize>)], tracks: usize) -> Vec<bool> {
    let mut genuine = vec![false; tracks];
    matches.iter().flat_map(|it| it.1).for_each(|row| genuine[row] = true);
    genuine
}

beamfence::table! {
    /// What the simulation knows of each track.
    struct Labels / DeviceLabels {
        /// All four of its clusters are one particle's.
        genuine: bool,
    }
}

/// Says of each pixel track whether it is a simulated particle's, in the column `genuine`. That is the
/// label to train a network on.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Params {
    /// The `truth` of a PixelGun or a PixelSimulation.
    truth: Tag,
    /// The `digis` of a RawToCluster.
    digis: Tag,
    /// The tracks made from those digis.
    tracks: Tag,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            truth: "source:truth".into(),
            digis: "clusters:digis".into(),
            tracks: "tracks".into(),
        }
    }
}

pub struct TrackTruth {
    truth: Token<Arc<Truth>>,
    digis: Token<Digis>,
    tracks: Token<Tracks>,
    out: PutToken<Labels>,
}

impl Module for TrackTruth {
    type Params = Params;

    fn new(Params { truth, digis, tracks }: &Params, setup: &mut Setup) -> Result<Self> {
        Ok(Self {
            truth: setup.consumes(truth),
            digis: setup.consumes(digis),
            tracks: setup.consumes(tracks),
            out: setup.produces(),
        })
    }
}

impl Producer for TrackTruth {
    fn produce(&mut self, event: &mut Event) -> Result {
        let tracks = event.get(&self.tracks)?;
        let matches = matches(event.get(&self.truth)?, event.get(&self.digis)?, tracks)?;
        event.put(&self.out, Labels { genuine: genuine(&matches, tracks.len()) })
    }
}
