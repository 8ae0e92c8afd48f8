//! ZeroSuppress and ClusterSums against plain loops.

use beamfence_modules::calo::Clusters;

use crate::command::{Folder, bundled};
use crate::lanes::{Lane, Mode, run};
use crate::samples::{CUTS, blobs, hits};

#[test]
fn suppression_keeps_the_hits_above_the_threshold_in_order() {
    let all = blobs(70_000, 3);
    let thresholds = [-1.0, all.weight[0], 1.99, 2.0];
    let lane = |threshold| Lane {
        threshold: Some(threshold),
        padded: true,
        ..Lane::new("", all.clone(), CUTS)
    };
    for (found, threshold) in run(&thresholds.map(lane), 1, Mode::PLAIN)[0].iter().zip(thresholds) {
        let rows = (0..all.len()).map(|i| (all.x[i], all.y[i], all.weight[i], all.layer[i]));
        assert!(found.hits == hits(rows.filter(|row| row.2 > threshold)), "{threshold}");
    }
}

#[test]
fn sums_are_those_of_a_plain_loop() {
    let all = blobs(5000, 4);
    let lane = Lane { padded: true, ..Lane::new("", all.clone(), CUTS) };
    let found = &run(&[lane], 1, Mode::PLAIN)[0][0];
    let (labels, Clusters { hits, energy, x, y, layer }) = (&found.labels, &found.clusters);
    assert_eq!(hits.len(), labels.is_seed.iter().filter(|&&seed| seed).count());
    assert!(hits.len() > 50);
    for c in 0..hits.len() {
        let members: Vec<_> = (0..all.len()).filter(|&i| labels.cluster[i] == c as i32).collect();
        let total: f64 = members.iter().map(|&i| all.weight[i]).sum();
        let mean = |of: &[f64]| members.iter().map(|&i| all.weight[i] * of[i]).sum::<f64>() / total;
        assert_eq!((hits[c] as usize, layer[c]), (members.len(), all.layer[members[0]]));
        for (found, expected) in [(energy[c], total), (x[c], mean(&all.x)), (y[c], mean(&all.y))] {
            assert!((found - expected).abs() < 1e-11, "cluster {c}: {found} is not {expected}");
        }
    }
}

#[test]
fn sums_keep_their_precision_at_any_magnitude() {
    let (huge, tiny, far) = (2f64.powi(1000), 2f64.powi(-900), 2f64.powi(50));
    let input = hits([
        (far, 1.0, huge, 0),
        (far + 2.0, 1.0, 3.0 * huge, 0),
        (0.0, -1.0, tiny, 5),
        (2.0, -1.0, 3.0 * tiny, 5),
        (7.0, 8.0, 0.0, 9),
    ]);
    let expected = Clusters {
        hits: vec![2, 2, 1],
        energy: vec![4.0 * huge, 4.0 * tiny, 0.0],
        x: vec![far + 1.5, 1.5, 7.0],
        y: vec![1.0, -1.0, 8.0],
        layer: vec![0, 5, 9],
    };
    assert_eq!(
        run(&[Lane::new("", input, [3.0, 0.0, 3.0])], 1, Mode::PLAIN)[0][0].clusters,
        expected
    );
}

#[test]
fn sums_over_other_hits_than_the_clustered_ones_are_refused() {
    let config = bundled("configs/profiling.toml");
    let args = ["run", &config, "--backend", "cpu", "--set", "modules.clusters.hits=source"];
    Folder::new().logs(1, &args, &["`hits` must be the input of `src`"]);
}
