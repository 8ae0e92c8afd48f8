//! What is reconstructed is what was simulated.

use std::collections::HashMap;

use serde_json::Value;

use crate::job::{DEVICE, Job, Row};
use crate::support::shared;

/// The groups of pixels that touch, each in the order of the rows, by their first rows.
fn flood_fill(digis: &[Row]) -> Vec<Vec<usize>> {
    let place = |digi: &Row| ["module", "column", "row"].map(|name| digi.get::<i32>(name));
    let mut unvisited: HashMap<_, _> = digis.iter().map(place).zip(0..).collect();
    let mut groups = Vec::new();
    for start in digis {
        let (mut group, mut frontier) = (Vec::new(), vec![place(start)]);
        while let Some([module, column, row]) = frontier.pop() {
            let Some(index) = unvisited.remove(&[module, column, row]) else { continue };
            group.push(index);
            frontier.extend((0..9).map(|step| [module, column + step / 3 - 1, row + step % 3 - 1]));
        }
        group.sort_unstable();
        groups.extend((!group.is_empty()).then_some(group));
    }
    groups
}

#[test]
fn clusters_equal_those_of_a_flood_fill() {
    let outcome = Job::new(DEVICE, "cpu", 1)
        .set(["source.pileup=110"])
        .write(&["clusters:digis", "clusters"])
        .run();
    let (digis, clusters) = (outcome.rows("clusters:digis", 1), outcome.rows("clusters", 1));
    let mut found = 0;
    for group in flood_fill(&digis) {
        let charges = || group.iter().map(|&i| (&digis[i], digis[i].get::<f64>("charge")));
        let charge: f64 = charges().map(|(_, charge)| charge).sum();
        let expected = if charge >= 4000.0 { found } else { -1 };
        assert!(
            group.iter().all(|&i| digis[i].get::<i32>("cluster") == expected),
            "pixels {group:?}"
        );
        let Ok(row) = usize::try_from(expected) else { continue };
        let cluster = &clusters[row];
        assert_eq!(cluster.get::<u32>("module"), digis[group[0]].get::<u32>("module"));
        assert_eq!((cluster.get("size"), cluster.get("charge")), (group.len(), charge));
        for axis in ["column", "row"] {
            let moment: f64 = charges().map(|(digi, charge)| charge * digi.get::<f64>(axis)).sum();
            assert!(
                (cluster.get::<f64>(axis) - moment / charge).abs() < 1e-4,
                "{axis} of cluster {row}"
            );
        }
        found += 1;
    }
    assert!(found > 5000 && found as usize == clusters.len(), "{found} of {}", clusters.len());
}

fn figures(job: Job) -> Value {
    serde_json::from_str(
        &job.set(["modules.validation.file='figures.json'"]).run().file("figures.json"),
    )
    .unwrap()
}

fn assert_targets(figures: &Value) {
    let number = |name: &str| figures.pointer(name).and_then(Value::as_f64).unwrap();
    assert!(number("/particles") > 100.0 * number("/events"), "{figures}");
    assert!(number("/efficiency") > 0.97 && number("/fake_rate") < 0.02, "{figures}");
    assert!(number("/vertex_efficiency") >= 0.95, "{figures}");
    assert!(number("/wrong_charges") < 0.001 * number("/found"), "{figures}");
    for (name, limit) in [("pt", 0.07), ("eta", 0.002), ("phi", 0.003), ("d0", 0.008), ("z0", 0.01)]
    {
        assert!(
            (0.3 * limit..limit).contains(&number(&format!("/resolution/{name}"))),
            "{name}: {figures}"
        );
    }
}

#[test]
fn tracks_and_the_hard_vertex_are_found_among_50_collisions() {
    assert_targets(&figures(Job::new("pixeltrack-validation.toml", "cpu", 100)));
}

#[test]
fn so_are_those_of_generated_top_pairs() {
    let Some(shared) = shared() else { return };
    let file = format!("source.files=['{}']", shared.join("data/hepmc/ttbar.hepmc3.zst").display());
    assert_targets(&figures(Job::new("pixeltrack-hepmc.toml", "cpu", 100).set([file])));
}

#[test]
fn validation_notices_bad_reconstruction() {
    let job =
        |settings: &[&str]| figures(Job::new("pixeltrack-validation.toml", "cpu", 4).set(settings));
    let strict = job(&["modules.doublets.min_pt=3.0", "modules.vertices.min_tracks=1000"]);
    assert!(
        strict["efficiency"].as_f64().unwrap() < 0.3 && strict["vertex_efficiency"] == 0.0,
        "{strict}"
    );
    let loose = job(&["modules.quadruplets.max_kink=0.05", "modules.tracks.max_chi2=1e5"]);
    assert!(loose["fake_rate"].as_f64().unwrap() > 0.05, "{loose}");
}

#[test]
fn tracks_are_no_duplicates_and_vertices_are_sums_over_them() {
    let job = Job::new("pixeltrack.toml", "cpu", 1).set(["outputs.tracks.file='tracks.csv'"]);
    let outcome = job.write(&["quadruplets", "vertices", "vertices:assignment"]).run();
    let [candidates, tracks, vertices, assignment] =
        ["quadruplets", "tracks", "vertices", "vertices:assignment"]
            .map(|tag| outcome.rows(tag, 1));
    assert!(
        100 < tracks.len() && tracks.len() < candidates.len() && assignment.len() == tracks.len()
    );
    let clusters: Vec<_> = tracks
        .iter()
        .map(|t| [1, 2, 3, 4].map(|layer| t.get::<u32>(&format!("cluster{layer}"))))
        .collect();
    for (i, a) in clusters.iter().enumerate() {
        assert!(
            clusters[..i].iter().all(|b| a.iter().zip(b).filter(|(a, b)| a == b).count() <= 2),
            "track {i}"
        );
    }

    assert!(
        vertices.len() > 10 && vertices.is_sorted_by_key(|vertex| -vertex.get::<f64>("sum_pt2"))
    );
    for (row, vertex) in vertices.iter().enumerate() {
        let own =
            tracks.iter().zip(&assignment).filter(|(_, to)| to.get::<i32>("vertex") == row as i32);
        let own: Vec<_> = own
            .map(|(track, _)| (track.get::<f64>("z0"), track.get::<f64>("z0_error").powi(-2)))
            .collect();
        let mean =
            own.iter().map(|(z, w)| z * w).sum::<f64>() / own.iter().map(|(_, w)| w).sum::<f64>();
        assert_eq!(own.len(), vertex.get::<usize>("tracks"));
        assert!((vertex.get::<f64>("z") - mean).abs() < 1e-4, "vertex {row}");
    }
}
