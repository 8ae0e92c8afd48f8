//! Sequential recombination on tiles of rapidity and azimuth.
//!
//! Each jet has a `factor` (1/pt², 1 or pt²), and a pair's distance is the smaller factor times
//! ΔR². A jet's key is its own factor times the ΔR² of its nearest neighbour, or times R² if it has
//! none. The invariant: **for every pair, one of the two keys is at most the pair's distance.** So
//! the smallest key, if its neighbour still exists, is the smallest distance of all.
//!
//! Removing a jet cannot break that, so jets that pointed at it are left alone until their key is
//! the smallest. In anti-kt most are swallowed before then, and a step costs one search.

use std::f64::consts::{PI, TAU};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::momentum::Momentum;

/// Which pairs are joined first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Algorithm {
    /// Anti-kt: hard particles first.
    #[default]
    AntiKt,
    /// kt: soft particles first.
    Kt,
    /// Cambridge/Aachen: near particles first.
    Ca,
}

/// Particles beyond this rapidity share the outermost tiles.
const TILED_RAPIDITY: f64 = 7.0;
/// Smaller tiles would mostly be empty.
const MIN_TILE: f64 = 0.2;
const NONE: u32 = u32::MAX;

/// A jet as a search sees it.
#[derive(Clone, Copy)]
struct Point {
    rapidity: f64,
    phi: f64,
    jet: u32,
}

impl Point {
    #[inline]
    fn distance2(&self, other: &Self) -> f64 {
        let (along, around) = (self.rapidity - other.rapidity, (self.phi - other.phi).abs());
        let around = if around > PI { TAU - around } else { around };
        along * along + around * around
    }
}

struct Jet {
    momentum: Momentum,
    point: Point,
    factor: f64,
    /// Stays a lower bound after `neighbour` has gone.
    neighbour_distance2: f64,
    neighbour: u32,
    /// `NONE` once the jet has been merged or finished.
    tile: u32,
    /// Its leaf in `Keys`. A merged jet inherits a parent's.
    leaf: u32,
}

/// Clusters events one after another, and keeps its memory between them.
pub(super) struct Clusterer {
    algorithm: Algorithm,
    r2: f64,
    tile_length: f64,
    rows: usize,
    columns: usize,
    /// Row by row in rapidity, with an empty row at each end. All are empty between events.
    tiles: Vec<Vec<Point>>,
    /// Each tile and the eight around it.
    around: Vec<[u32; 9]>,
    jets: Vec<Jet>,
    keys: Keys,
}

impl Clusterer {
    pub fn new(algorithm: Algorithm, r: f64) -> Self {
        let tile_length = r.max(MIN_TILE);
        let rows = (2.0 * TILED_RAPIDITY / tile_length).ceil() as usize;
        // Three columns are all neighbours of each other, so they serve any radius.
        let columns = ((TAU / tile_length) as usize).max(3);
        let count = (rows + 2) * columns;
        let around = (0..count).map(|tile| {
            std::array::from_fn(|n| {
                let row = (tile / columns + n / 3).saturating_sub(1);
                (row * columns + (tile + columns + n % 3 - 1) % columns) as u32
            })
        });
        let (tiles, around) = (vec![Vec::new(); count], around.collect());
        let (jets, keys) = Default::default();
        Self { algorithm, r2: r * r, tile_length, rows, columns, tiles, around, jets, keys }
    }

    /// Hands every inclusive jet to `found`. The particles' components must be below 1e100.
    pub fn cluster(&mut self, particles: &[Momentum], mut found: impl FnMut(Momentum)) {
        self.jets.clear();
        for (leaf, &particle) in particles.iter().enumerate() {
            // Each pair is met once here, so both of its jets learn of it.
            self.insert::<true>(particle, leaf as u32);
        }
        self.keys.reset(self.jets.iter().map(|jet| jet.factor * jet.neighbour_distance2));
        while let Some(first) = self.keys.smallest() {
            let Jet { momentum, neighbour, leaf, .. } = self.jets[first as usize];
            if neighbour == NONE {
                self.remove(first);
                self.keys.set(leaf, f64::INFINITY, NONE);
                found(momentum);
            } else if self.jets[neighbour as usize].tile == NONE {
                self.search_again(first);
                self.publish(first);
            } else {
                self.remove(first);
                self.remove(neighbour);
                let other = &self.jets[neighbour as usize];
                self.keys.set(other.leaf, f64::INFINITY, NONE);
                let merged = self.insert::<false>(momentum + other.momentum, leaf);
                self.publish(merged);
            }
        }
    }

    /// Adds a jet, finds its neighbour, and tells the jets that must know of it.
    fn insert<const INITIAL: bool>(&mut self, momentum: Momentum, leaf: u32) -> u32 {
        let jet = self.jets.len() as u32;
        let point = Point { rapidity: momentum.rapidity(), phi: momentum.phi(), jet };
        let factor = match self.algorithm {
            Algorithm::AntiKt => 1.0 / momentum.pt2().max(1e-300),
            Algorithm::Kt => momentum.pt2(),
            Algorithm::Ca => 1.0,
        };
        let row = ((point.rapidity + TILED_RAPIDITY) / self.tile_length) as usize;
        let column = ((point.phi + PI) / TAU * self.columns as f64) as usize;
        let tile = (row.min(self.rows - 1) + 1) * self.columns + column.min(self.columns - 1);
        let (mut neighbour, mut neighbour_distance2) = (NONE, self.r2);
        for near in self.around[tile] {
            for other in &self.tiles[near as usize] {
                let distance2 = point.distance2(other);
                if distance2 < neighbour_distance2 {
                    (neighbour, neighbour_distance2) = (other.jet, distance2);
                }
                let old = &mut self.jets[other.jet as usize];
                // If the new jet has the smaller factor, its own key covers the pair.
                if (INITIAL || old.factor < factor) & (distance2 < old.neighbour_distance2) {
                    (old.neighbour, old.neighbour_distance2) = (jet, distance2);
                    if !INITIAL {
                        self.keys.set(old.leaf, old.factor * distance2, other.jet);
                    }
                }
            }
        }
        self.tiles[tile].push(point);
        let tile = tile as u32;
        self.jets.push(Jet { momentum, point, factor, neighbour_distance2, neighbour, tile, leaf });
        jet
    }

    fn search_again(&mut self, index: u32) {
        let jet = &mut self.jets[index as usize];
        let (mut neighbour, mut nearest) = (NONE, self.r2);
        for near in self.around[jet.tile as usize] {
            for other in &self.tiles[near as usize] {
                let distance2 = jet.point.distance2(other);
                if (distance2 < nearest) & (other.jet != index) {
                    (neighbour, nearest) = (other.jet, distance2);
                }
            }
        }
        (jet.neighbour, jet.neighbour_distance2) = (neighbour, nearest);
    }

    fn remove(&mut self, jet: u32) {
        let tile = std::mem::replace(&mut self.jets[jet as usize].tile, NONE);
        let points = &mut self.tiles[tile as usize];
        let place = points.iter().position(|point| point.jet == jet);
        points.swap_remove(place.expect("a live jet is in its tile"));
    }

    fn publish(&mut self, index: u32) {
        let jet = &self.jets[index as usize];
        self.keys.set(jet.leaf, jet.factor * jet.neighbour_distance2, index);
    }
}

/// A tournament tree: node `n` holds the smaller of nodes `2n` and `2n + 1`, with its jet.
///
/// Keys are never negative, so their bits order as they do, and integers compare without a branch.
#[derive(Default)]
struct Keys(Vec<(u64, u32)>);

impl Keys {
    const ABSENT: (u64, u32) = (f64::INFINITY.to_bits(), NONE);

    fn reset(&mut self, keys: impl ExactSizeIterator<Item = f64>) {
        let leaves = keys.len().next_power_of_two();
        self.0.clear();
        self.0.resize(leaves, Self::ABSENT);
        self.0.extend(keys.map(f64::to_bits).zip(0..));
        self.0.resize(2 * leaves, Self::ABSENT);
        for node in (1..leaves).rev() {
            self.0[node] = self.0[2 * node].min(self.0[2 * node + 1]);
        }
    }

    fn smallest(&self) -> Option<u32> {
        Some(self.0[1].1).filter(|&jet| jet != NONE)
    }

    #[inline]
    fn set(&mut self, leaf: u32, key: f64, jet: u32) {
        let mut node = self.0.len() / 2 + leaf as usize;
        let mut best = (key.to_bits(), jet);
        while node > 1 {
            self.0[node] = best;
            let sibling = self.0[node ^ 1];
            best = std::hint::select_unpredictable(sibling.0 < best.0, sibling, best);
            node /= 2;
        }
        self.0[1] = best;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::io::seeded;

    /// The definition, in cubic time.
    fn by_definition(mut jets: Vec<Momentum>, power: i32, r: f64) -> Vec<Momentum> {
        let mut found = Vec::new();
        while !jets.is_empty() {
            let seen = jets.iter().map(|p| (p.rapidity(), p.phi(), p.pt2().powi(power)));
            let seen: Vec<_> = seen.collect();
            let distance = |(i, j): (usize, usize)| {
                let (a, b) = (seen[i], seen[j]);
                let around = PI - (PI - (a.1 - b.1).abs()).abs();
                let angle2 = (a.0 - b.0).powi(2) + around * around;
                if i == j { a.2 } else { a.2.min(b.2) * angle2 / (r * r) }
            };
            let pairs = (0..jets.len()).flat_map(|i| (0..=i).map(move |j| (i, j)));
            let (i, j) = pairs.min_by(|a, b| distance(*a).total_cmp(&distance(*b))).unwrap();
            let last = jets.remove(i);
            if i == j { found.push(last) } else { jets[j] = jets[j] + last }
        }
        found
    }

    fn clustered(clusterer: &mut Clusterer, particles: &[Momentum]) -> Vec<Momentum> {
        let mut jets = Vec::new();
        clusterer.cluster(particles, |jet| jets.push(jet));
        jets
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn tiles_and_lazy_keys_give_the_jets_of_the_definition(
            drawn in prop::collection::vec((-3.0..5.0f64, -1.0..1.0f64, -PI..PI), 0..60),
            spread in prop::sample::select(vec![0.3, 2.0, 10.0]),
            r in prop::sample::select(vec![0.05, 0.4, 1.0, 2.5, 4.0]),
        ) {
            let particle = |&(pt, eta, phi): &(f64, f64, f64)| {
                Momentum::from_polar(pt.exp(), eta * spread, phi, 0.14)
            };
            let particles: Vec<_> = drawn.iter().map(particle).collect();
            for (algorithm, power) in [(Algorithm::AntiKt, -1), (Algorithm::Ca, 0), (Algorithm::Kt, 1)] {
                let mut found = clustered(&mut Clusterer::new(algorithm, r), &particles);
                let mut expected = by_definition(particles.clone(), power, r);
                found.sort_by(|a, b| a.e.total_cmp(&b.e));
                expected.sort_by(|a, b| a.e.total_cmp(&b.e));
                prop_assert_eq!(found, expected);
            }
        }
    }

    #[test]
    fn degenerate_particles_keep_their_energy() {
        let beam = |pz: f64| Momentum { pz, e: pz.abs(), ..Default::default() };
        let mut particles = vec![Momentum::from_polar(1.0, 0.0, PI, 0.0); 50];
        particles.extend([beam(8.0), beam(8.0), beam(-4.0), beam(0.0), beam(0.0)]);
        particles.extend([Momentum { px: 1.0, ..Default::default() }; 2]);
        for algorithm in [Algorithm::AntiKt, Algorithm::Kt, Algorithm::Ca] {
            let jets = clustered(&mut Clusterer::new(algorithm, 0.4), &particles);
            assert_eq!(jets.iter().map(|jet| jet.e).sum::<f64>(), 70.0);
            assert!(jets.iter().any(|jet| jet.e == 50.0));
        }
    }
}
