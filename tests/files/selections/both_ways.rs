//! Jobs on real files give the same with many events at once as with one at a time.

use serde_json::{Value, json};

use crate::scratch::Scratch;
use crate::support;

/// Events with more than six jets are bad. The variation changes the skim.
const JOB: &str = "process.on_error = 'skip'
paths.dimuon = ['two']
variations.hard.modules.muons.where = 'pt > 35'
[modules]
muons = { type = 'Select', src = 'source:Muon', where = 'pt > 20 && tightId' }
z = { type = 'Combine', src = { a = 'muons', b = 'muons' }, best = 'abs(mass - 91.2)' }
two = { type = 'Cut', when = 'count(z) > 0' }
dijets = { type = 'Combine', src = { a = 'source:Jet', b = 'source:Jet' }, max_combinations = 15 }
[outputs]
skim = { type = 'Csv', file = 'skim.csv', select = ['dimuon'], products = ['z'] }
[outputs.plots]
type = 'Histogram'
file = 'plots.json'
weight = 'event % 1000'
histograms.m = { src = 'dijets', axes = [{ value = 'mass', bins = 20, range = [0, 400] }] }
";

/// All that a run leaves, but for times. `part` is what a shard adds to its files' names.
fn results(job: &Scratch, options: &str, part: &str) -> Value {
    job.succeeds(&format!("run job.toml --force --summary s.json {options}"));
    let summary = job.json(&format!("s{part}.json"));
    let modules = summary["modules"].as_object().unwrap();
    json!({
        "events": summary["events"],
        "cut_flows": summary["cut_flows"],
        "runs": Vec::from_iter(modules.iter().map(|(label, it)| (label, &it["runs"]))),
        "skims": [job.text(&format!("skim{part}.csv")), job.text(&format!("skim.hard{part}.csv"))],
        "bins": job.json(&format!("plots{part}.json"))["m"]["storage"],
    })
}

#[test]
fn with_a_mask_shards_bad_events_and_a_skim() {
    let Some(shared) = support::shared() else { return };
    let data = shared.canonicalize().unwrap().join("data/root");
    let files = ["ttree_baskets_zstd", "rntuple_pages_lz4"];
    let files = files.map(|form| data.join(format!("singlemu_{form}.root")));
    let root = format!("source = {{ type = 'Root', files = {files:?} }}");
    let job = Scratch::new(&format!(
        "{root}
        outputs.copy = {{ type = 'Parquet', file = 'in.parquet', products = ['source:Muon', 'source:Jet'] }}"
    ));
    job.succeeds("run job.toml");
    job.write("mask.json", r#"{"194711": [[299, 299]]}"#);

    for source in [&root, "source = { type = 'Parquet', files = ['in.parquet'] }"] {
        job.write("job.toml", format!("{source}\n{JOB}"));
        let check = job.command("check job.toml").output().unwrap();
        assert!(String::from_utf8_lossy(&check.stdout).contains("Events: many at once"));
        for (options, part, read) in [
            ("--set input.lumi_mask=mask.json", "", 1386),
            ("--set input.skip=333 -n 900", "", 900),
            ("--set input.split=ranges --shard 1/2", ".1-of-2", 1000),
            (
                "--set input.split=interleaved --set input.lumi_mask=mask.json --shard 1/3",
                ".1-of-3",
                462,
            ),
        ] {
            let many = results(&job, &format!("-t 2 {options}"), part);
            let single = results(&job, &format!("--set process.max_latency=1h {options}"), part);
            assert_eq!(many, single, "{source} {options}");
            assert_eq!(many["events"]["read"], read, "{source} {options}");
            assert!(many["events"]["failed"].as_u64() > Some(0), "{options}");
            assert!(many["skims"][0].as_str().unwrap().lines().count() > 8, "{options}");
        }
    }
}
