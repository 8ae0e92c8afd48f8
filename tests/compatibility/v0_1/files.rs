use std::fs;

use super::folder;
use crate::support;

/// A copy of this release's files, with stored/ beside the others.
struct Copy(tempfile::TempDir);

impl Copy {
    fn new() -> Self {
        let copy = tempfile::tempdir().unwrap();
        assert!(std::process::Command::new("cp").arg("-r").arg(folder().join(".")).arg(copy.path()).status().unwrap().success());
        Self(copy)
    }

    fn run(&self, line: &str) -> String {
        let output = support::beamfence().args(line.split(' ')).current_dir(self.0.path()).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// One product of a Parquet file, as CSV.
    fn product(&self, file: &str, tag: &str) -> String {
        let job = format!("source = {{ type = 'Parquet', files = ['{file}'] }}\noutputs.out = {{ type = 'Csv', file = 'out.csv', products = ['source:{tag}'] }}");
        fs::write(self.0.path().join("read.toml"), job).unwrap();
        self.run("read.toml --backend cpu --force");
        self.read("out.csv")
    }
}

#[test]
fn the_stored_job_gives_its_results_again() {
    let copy = Copy::new();
    let printed = copy.run("run bundled.toml --backend cpu -t 2 -s 3 -n 4 --warmup 0 --duration 60s --set process.seed=7 --summary s.json --timing --trace t.json");
    assert!(printed.lines().last().unwrap().starts_with("Processed 4 events in "));
    assert_eq!(copy.read("clusters.csv"), copy.read("stored/clusters.csv"));
    for tag in ["clusters", "random", "paths"] {
        assert_eq!(copy.product("events.parquet", tag), copy.product("stored/events.parquet", tag));
    }
    assert_eq!(copy.json("histograms.json")["energy"]["storage"], copy.json("stored/histograms.json")["energy"]["storage"]);
    copy.run("--numberOfThreads 1 --numberOfStreams 2 --maxEvents 2 --warmupEvents 1 bundled.toml --force --backend sim");
    copy.run("check bundled.toml --set process.threads=1");
}

#[test]
fn stored_outputs_and_parts_open() {
    let copy = Copy::new();
    assert_eq!(copy.product("stored/events.parquet", "clusters"), copy.read("stored/clusters.csv"));
    for (name, kind) in [("clusters", "csv"), ("events", "parquet"), ("histograms", "json"), ("summary", "json")] {
        copy.run(&format!("merge --out {name}.{kind} stored/{name}.1-of-2.{kind} stored/{name}.0-of-2.{kind}"));
    }
    assert_eq!(copy.read("clusters.csv"), copy.read("stored/clusters.csv"));
    assert_eq!(copy.product("events.parquet", "clusters"), copy.read("stored/clusters.csv"));
    let storage = &copy.json("histograms.json")["energy"]["storage"];
    assert!(storage.is_object() && *storage == copy.json("stored/histograms.json")["energy"]["storage"]);
    assert_eq!(copy.json("summary.json")["paths"], copy.json("stored/summary.json")["paths"]);
}

#[test]
fn a_stored_summary_and_scan_open() {
    let copy = Copy::new();
    let summary: beamfence::Summary = serde_json::from_str(&copy.read("stored/summary.json")).unwrap();
    assert_eq!((summary.format, summary.events.completed, summary.paths["hard"].passed), (1, 4, 2));
    assert_eq!(summary.modules["clue"].runs, 4);
    assert!(copy.run("compare stored/scan stored/scan").contains('%'));
}
