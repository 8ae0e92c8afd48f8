//! Hits to test with.

use std::path::{Path, PathBuf};

use beamfence::Rng;
use beamfence_modules::calo::{ClusterLabels, Hits};

use crate::command::rows;
use crate::lanes::Lane;

pub const CUTS: [f64; 3] = [3.0, 4.0, 6.0];

pub fn hits(rows: impl IntoIterator<Item = (f64, f64, f64, i32)>) -> Hits {
    let (x, y, weight, layer) = rows.into_iter().collect();
    Hits { x, y, weight, layer }
}

/// Blobs of 20 hits in three layers, and as much noise. The density does not depend on `len`.
pub fn blobs(len: usize, seed: u64) -> Hits {
    let (mut rng, side) = (Rng::from_key(seed), 4.0 * (len as f64).sqrt());
    hits((0..len as u64).map(|i| {
        let mut place = rng.split(if i % 2 == 0 { i / 40 } else { len as u64 + i });
        let [x, y] = [0; 2].map(|_| (place.uniform() - 0.5) * side + 2.0 * rng.normal());
        (x, y, 2.0 * rng.uniform(), place.below(3) as i32 - 1)
    }))
}

fn changed(mut hits: Hits, change: impl Fn(usize, &mut Hits)) -> Hits {
    (0..hits.len()).for_each(|i| change(i, &mut hits));
    hits
}

/// Each hit follows the next one, or the one before, all the way to a single seed.
pub fn chain(len: usize, rising: bool) -> Hits {
    hits((0..len).map(|i| (i as f64, 0.0, 1.0 + if rising { i } else { len - i } as f64, 0)))
}

pub const CHAIN_CUTS: [f64; 3] = [1.25, 1.0, 1.25];

pub fn edge_cases() -> Vec<Lane> {
    let sample = || blobs(600, 1);
    let shifted = |by: f64| changed(sample(), |i, h| (h.x[i], h.y[i]) = (h.x[i] + by, h.y[i] - by));
    let weighted = |by: f64| changed(sample(), |i, h| h.weight[i] *= by);
    let scaled = |by: f64| changed(sample(), |i, h| (h.x[i], h.y[i]) = (h.x[i] * by, h.y[i] * by));
    let lattice = hits((0..400).map(|i| (f64::from(i % 20 - 10), f64::from(i / 20 - 10), 1.0, 0)));
    let seeds = (0..).zip([(5.0, 5.0), (6.0, 5.0), (5.0, 6.0)]);
    let midway =
        seeds.flat_map(|(l, (a, b))| [(-4.0, 0.0, a, l), (0.0, 0.0, 1.0, l), (4.0, 0.0, b, l)]);
    let mut outlier = sample();
    (outlier.x[0], outlier.weight[0]) = (1e6, 1e30);
    vec![
        Lane::new("no hits", Hits::default(), CUTS),
        Lane::new("one light hit", hits([(1.0, 2.0, 1.0, 0)]), CUTS),
        Lane::new("one hit at rhoc", hits([(1.0, 2.0, 4.0, 7)]), CUTS),
        Lane::new("several layers", sample(), CUTS),
        Lane::new(
            "stacked layers",
            hits((0..300).map(|i| (0.0, f64::from(i % 3), 2.0, i / 3))),
            CUTS,
        ),
        Lane::new("at 1e7", shifted(1e7), CUTS),
        Lane::new("at -1e13", shifted(-1e13), CUTS),
        Lane::new("at 2e16, where coordinates step by 4", shifted(2e16), [4.0, 4.0, 8.0]),
        Lane::new("tiny distances", scaled(1e-100), [3e-100, 4.0, 6e-100]),
        Lane::new("huge distances", scaled(1e100), [3e100, 4.0, 6e100]),
        Lane::new("huge weights", weighted(1e300), [3.0, 4e300, 6.0]),
        Lane::new("tiny weights", weighted(1e-300), [3.0, 4e-300, 6.0]),
        Lane::new("one huge weight", outlier, CUTS),
        Lane::new(
            "uneven weights",
            changed(sample(), |i, h| h.weight[i] *= 9f64.powi(i as i32 % 9 - 6)),
            CUTS,
        ),
        Lane::new(
            "negative weights",
            changed(sample(), |i, h| h.weight[i] -= 0.9),
            [3.0, 1.0, 6.0],
        ),
        Lane::new("zero weights", weighted(0.0), [3.0, 0.0, 6.0]),
        Lane::new("coincident hits", hits([(5.0, -5.0, 1.0, 0); 300]), CUTS),
        Lane::new("all in one tile", blobs(300, 2), [500.0, 4.0, 500.0]),
        Lane::new("ties at exactly dc", lattice.clone(), [5.0, 30.0, 5.0]),
        Lane::new("ties at exactly dm", lattice, [1.0, 3.0, 2.0]),
        Lane::new("midway between two seeds", hits(midway), CUTS),
        Lane::new("dm far above dc", sample(), [1.5, 3.0, 40.0]),
        Lane::new("dm below dc", sample(), [3.0, 4.0, 1.0]),
        Lane::new("dm of zero", sample(), [3.0, 4.0, 0.0]),
        Lane::new("a rising chain", chain(1000, true), CHAIN_CUTS),
        Lane::new("a falling chain", chain(1000, false), CHAIN_CUTS),
        Lane { padded: true, ..Lane::new("a length on the device", sample(), CUTS) },
        Lane { padded: true, ..Lane::new("no hits, by the device", Hits::default(), CUTS) },
    ]
}

/// Reads the last two columns of CSV text.
pub fn labels(text: &str) -> ClusterLabels {
    let label = |row: Vec<f64>| (row[row.len() - 2] as i32, row[row.len() - 1] == 1.0);
    let (cluster, is_seed) = rows(text).into_iter().map(label).collect();
    ClusterLabels { cluster, is_seed }
}

/// The reference cases, each with its file and its expected result.
pub fn cases(shared: &Path) -> Vec<(Lane, PathBuf, ClusterLabels)> {
    let folder = shared.join("data/clue");
    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    let case = |line: &str| {
        let fields: Vec<&str> = line.split(',').collect();
        let input = hits(rows(&read(fields[0])).iter().map(|row| (row[0], row[1], row[2], 0)));
        let lane = Lane::new(line, input, [1, 2, 3].map(|at| fields[at].parse().unwrap()));
        (lane, folder.join(fields[0]), labels(&read(fields[4])))
    };
    let cases: Vec<_> = read("cases.csv").lines().skip(1).map(case).collect();
    assert!(cases.len() >= 7);
    cases
}
