//! configs/adl.toml beside the reference, in every bin.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::scratch::Scratch;
use crate::support;

fn shared() -> Option<PathBuf> {
    Some(support::shared()?.canonicalize().unwrap())
}

/// A job on `file`.
fn reading(file: &Path) -> Scratch {
    let job = Scratch::bundled("adl.toml");
    job.write("job.toml", job.text("job.toml").replace("data/toy-nanoaod.root", "in.root"));
    std::os::unix::fs::symlink(file, job.path("in.root")).unwrap();
    job
}

#[track_caller]
fn assert_counts(job: &Scratch, reference: &Value, what: &str) {
    let (found, expected) = (job.json("adl.json"), reference["histograms"].as_object().unwrap());
    assert_eq!(found.as_object().unwrap().len(), expected.len());
    for (name, expected) in expected {
        assert_eq!(found[name]["storage"]["values"], expected["counts"], "{name}, {what}");
    }
}

fn agrees_however_it_is_run(job: &Scratch, reference: &Value) {
    // With a limit on its concurrency, a module gets one event at a time.
    for options in ["-t 1 -s 1", "-t 3 -s 5", "-t 2 --set modules.trijet.concurrency=2"] {
        job.succeeds(&format!("run job.toml --force {options}"));
        assert_counts(job, reference, options);
    }
    (0..3).for_each(|shard| job.succeeds(&format!("run job.toml --force --shard {shard}/3")));
    job.succeeds("merge --force --out adl.json adl.0-of-3.json adl.1-of-3.json adl.2-of-3.json");
    assert_counts(job, reference, "in shards");
}

#[test]
fn the_real_events_give_the_references_counts() {
    let Some(data) = shared().map(|it| it.join("data/root")) else { return };
    let reference = std::fs::read(data.join("Run2012B_SingleMu_1000.adl.json")).unwrap();
    let reference: Value = serde_json::from_slice(&reference).unwrap();
    agrees_however_it_is_run(&reading(&data.join("Run2012B_SingleMu_1000.root")), &reference);
    for form in ["ttree_baskets_zstd", "rntuple_pages_zstd", "rntuple_pages_lz4"] {
        let job = reading(&data.join(format!("singlemu_{form}.root")));
        job.succeeds("run job.toml");
        assert_counts(&job, &reference, form);
    }
}

#[test]
fn a_nanoaod_with_many_jets_and_events_grown_from_it_do_too() {
    let Some(shared) = shared() else { return };
    let small = shared.join("data/root/NanoAODv5_sample.root");
    let (job, oracles) = (reading(&small), shared.join("oracles"));
    let script = format!(
        "import contextlib, sys
sys.dont_write_bytecode = True
sys.path.append({oracles:?})
import adl, grow
sys.argv[1:] = [{small:?}, 'grown.root', '0.004', '--cluster', '1500']
grow.main()
for name in ['in', 'grown']:
    with open(name + '.json', 'w') as out, contextlib.redirect_stdout(out):
        adl.main(name + '.root')"
    );
    if !job.python("awkward, uproot", &script) {
        return;
    }
    job.succeeds("run job.toml");
    assert_counts(&job, &job.json("in.json"), "NanoAOD");
    agrees_however_it_is_run(&reading(&job.path("grown.root")), &job.json("grown.json"));
}
