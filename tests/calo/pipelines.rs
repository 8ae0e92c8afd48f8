//! The pipelines of configs/ and benches/, whose modules check their own results.

use crate::command::{Folder, bundled, rows};
use crate::support;

const SMALL: &str = "--set modules.light.elements=300 --set modules.heavy.elements=300";

fn completes(backend: &str, config: &str, events: u64, options: &str) {
    let options = format!("--backend {backend} -t 2 -s 4 -n {events} {options}");
    let summary = Folder::new().run(&bundled(config), &options);
    assert_eq!(summary["events"]["completed"], events, "{config} {options}");
}

fn benchmarks(backend: &str) {
    completes(backend, "configs/chain.toml", 40, "--set device.batch=4");
    completes(backend, "benches/idle.toml", 2, "");
    completes(backend, "benches/long-kernels.toml", 2, SMALL);
    completes(backend, "benches/copies.toml", 3, "");
    let args =
        ["run", &bundled("benches/latency.toml"), "-s", "1", "-n", "300", "--backend", backend];
    Folder::new().logs(0, &args, &["launch to produce: p50 "]);
}

#[test]
fn the_benchmark_pipelines_run() {
    for backend in support::backends() {
        benchmarks(backend);
        completes(backend, "configs/chain.toml", 40, "--set device.submit=eager");
        completes(backend, "configs/grid100.toml", 100, "");
        if let Some(shared) = support::shared() {
            let folder = Folder::new();
            folder.write(
                "in.csv",
                std::fs::read(shared.join("data/clue/toyDetector_10000.csv")).unwrap(),
            );
            let options = format!("--backend {backend} -n 3 --set source.files=['in.csv']");
            assert_eq!(
                folder.run(&bundled("benches/clue.toml"), &options)["modules"]["check"]["runs"],
                3
            );
        }
    }
}

#[test]
fn the_benchmark_pipelines_run_on_a_gpu() {
    if support::gpu() {
        benchmarks("cuda");
    }
}

#[test]
fn the_benchmarks_notice_wrong_results() {
    for (config, setting, part) in [
        ("configs/chain.toml", "modules.third.kernels=7", "the first word is"),
        ("configs/grid100.toml", "modules.l5_5.inputs=['l3_0', 'l4_0']", "not 512 times"),
    ] {
        Folder::new().logs(
            1,
            &["run", &bundled(config), "--backend", "cpu", "--set", setting],
            &[part],
        );
    }
}

#[test]
fn only_one_profiling_pipeline_copies_its_results_back() {
    let downloaded = |name: &str| {
        let summary =
            Folder::new().run(&bundled(name), "--backend sim -n 4 --set source.replay_events=2");
        assert_eq!(summary["modules"]["clusters"]["runs"], 4);
        summary["device"]["downloaded_bytes"].as_u64().unwrap()
    };
    assert!(downloaded("configs/profiling.toml") < 1000);
    assert!(downloaded("configs/profiling-transfers.toml") > 4 * 5 * 3000);
}

fn toy_clusters(options: &str) -> String {
    let folder = Folder::new();
    let output =
        "--set outputs.o.type=Csv --set outputs.o.file=o.csv --set outputs.o.products=['clusters']";
    let options = format!("-n 8 --set source.replay_events=8 {output} {options}");
    folder.run(&bundled("configs/profiling.toml"), &options);
    folder.read("o.csv")
}

#[test]
fn toy_events_are_seeded_and_vary_in_size() {
    let text = toy_clusters("--backend cpu -t 1");
    let rows = rows(&text);
    let sizes: Vec<_> = rows.chunk_by(|a, b| a[2] == b[2]).map(<[_]>::len).collect();
    assert_eq!(sizes.len(), 8);
    assert!(sizes.iter().all(|size| (100..600).contains(size)), "{sizes:?}");
    assert!(sizes.iter().max().unwrap() - sizes.iter().min().unwrap() > 50, "{sizes:?}");
    assert!(text == toy_clusters("--backend sim -t 2 -s 8"));
    assert!(text != toy_clusters("--backend cpu --set process.seed=2"));
}

#[test]
fn toy_events_give_the_same_clusters_on_a_gpu() {
    if support::gpu() {
        assert!(toy_clusters("--backend cpu") == toy_clusters("--backend cuda -t 2 -s 8"));
    }
}

#[test]
fn the_bundled_sample_has_as_many_clusters_as_the_oracle_finds() {
    let folder = Folder::new();
    folder.run(&bundled("configs/clue.toml"), "--backend cpu --set outputs.hits.file=out.csv");
    let rows = rows(&folder.read("out.csv"));
    let seeds = |hits: &[Vec<f64>]| hits.iter().map(|hit| hit[4]).sum::<f64>();
    assert_eq!(rows.chunk_by(|a, b| a[2] == b[2]).map(seeds).collect::<Vec<_>>(), [6.0, 8.0, 9.0]);
}
