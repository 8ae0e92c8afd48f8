//! Each pipeline in limits/ is built for the diagnosis that it is named after, and the JSON file
//! beside it is a scan of it. `BEAMFENCE_RECORD=DIR` keeps the scans that these tests make.

use std::path::PathBuf;

use crate::{Folder, assert_has, exits, support};

fn file(limit: &str, extension: &str) -> PathBuf {
    support::root().join("tests/scan/limits").join(limit).with_extension(extension)
}

/// Scans a pipeline as its comment says, and returns the diagnosis of its best point.
fn diagnose(limit: &str, backend: &str) -> (serde_json::Value, Folder) {
    let pipeline = std::fs::read_to_string(file(limit, "toml")).unwrap();
    let options = pipeline.lines().find_map(|line| line.strip_prefix("# Scan with: ")).unwrap();
    let folder = Folder::with("");
    let mut scan = folder.command(&format!(
        "scan --backend {backend} --out out --repeat 1 --duration 400ms {options}"
    ));
    println!("{}", exits(0, scan.arg(file(limit, "toml"))).out);
    let record = folder.record();
    if let Some(keep) = std::env::var_os("BEAMFENCE_RECORD") {
        std::fs::write(PathBuf::from(keep).join(limit).with_extension("json"), record.to_string())
            .unwrap();
    }
    (record["best"]["diagnosis"].clone(), folder)
}

#[test]
fn recorded_scans_get_their_diagnoses() {
    let folder = Folder::with("");
    for (limit, verdicts) in [
        ("source", ["source", "source"]),
        ("serial_module", ["bookkeeping", "bookkeeping"]),
        ("critical_path", ["streams", "streams"]),
        ("cpu", ["CPU", "CPU"]),
        ("launches", ["launches", "launches"]),
        // One stream cannot copy both ways at once.
        ("copies", ["streams", "copies"]),
        ("gpu", ["GPU", "GPU"]),
    ] {
        // `compare` diagnoses afresh, from the measurements alone.
        let printed = exits(
            0,
            folder.command("compare --out out").args([file(limit, "json"), file(limit, "json")]),
        );
        let rows = printed.out.lines().skip(1).take_while(|line| !line.is_empty());
        assert_eq!(
            rows.filter_map(|row| row.rsplit(' ').next()).collect::<Vec<_>>(),
            verdicts,
            "{limit}"
        );
    }
}

/// Which diagnosis a live scan gets depends on what else the machine is doing.
#[test]
fn host_pipelines_are_diagnosed_in_words() {
    for limit in ["source", "serial_module", "critical_path", "cpu"] {
        let (diagnosis, folder) = diagnose(limit, "cpu");
        let advice = diagnosis["advice"].as_str().unwrap().replace('\'', "&#39;");
        assert_has(&folder.read("out/report.html"), advice.split('`').next().unwrap());
    }
}

#[test]
fn gpu_pipelines_get_their_diagnoses() {
    if !support::gpu() {
        return;
    }
    let limits = ["launches", "copies", "gpu"];
    let scans = limits.map(|limit| diagnose(limit, "cuda"));
    assert_eq!(scans.each_ref().map(|(diagnosis, _)| diagnosis["limit"].as_str().unwrap()), limits);
    let record = scans[2].1.record();
    assert!(record["machine"]["driver"].is_string());
    assert!(record["results"][0]["gpus"][0]["clock_mhz"].is_number());
}
