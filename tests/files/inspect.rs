//! `inspect` shows what a job sees, in every format.

use std::path::Path;

use serde_json::{Value, json};

use crate::scratch::{Scratch, failed};
use crate::support;

/// A folder with a file of the repository or of the reference data, by a name that tells nothing.
fn with(file: impl AsRef<Path>) -> Scratch {
    let job = Scratch::new("");
    job.write("in", std::fs::read(support::root().join(file)).unwrap());
    job
}

fn with_root(name: &str) -> Option<Scratch> {
    Some(with(support::shared()?.join("data/root").join(name)))
}

#[track_caller]
fn page(job: &Scratch, arguments: &str) -> String {
    let output = job.command(&format!("inspect {arguments}")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn report(job: &Scratch, arguments: &str) -> Value {
    let mut all: Value = serde_json::from_str(&page(job, &format!("--json {arguments}"))).unwrap();
    all["files"][0].take()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[track_caller]
fn assert_has(page: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(page.contains(part), "no {part:?} in:\n{page}"));
}

/// Pastes the `[source]` table into a job, which writes each table that the report has.
fn assert_a_job_agrees(job: &Scratch, table: &str) {
    let (page, report) = (page(job, "in"), report(job, &format!("in --table {table}")));
    let source = page.split("\n\n").find(|part| part.starts_with("[source]")).unwrap();
    let input = &report["inputs"][0];
    let mut config = source.to_owned();
    for (index, product) in items(&input["products"]).enumerate() {
        let tag = &product["tag"];
        config +=
            &format!("\n[outputs.o{index}]\ntype='Csv'\nfile='{index}.csv'\nproducts=[{tag}]");
    }
    job.write("job.toml", config);
    job.succeeds("run job.toml --force --summary summary.json");
    assert_eq!(job.json("summary.json")["events"]["completed"], input["events"]);
    for (index, product) in items(&input["products"]).enumerate() {
        let text = job.text(&format!("{index}.csv"));
        let header = text.lines().next().unwrap().split(',').skip(3);
        let names = items(&product["columns"]).map(|it| it["name"].as_str().unwrap());
        assert_eq!(header.collect::<Vec<_>>(), names.collect::<Vec<_>>());
        if product["rows"] == 1 {
            assert_eq!(input["events"], text.lines().count() - 1);
        }
    }
}

#[test]
fn a_job_sees_what_is_shown() {
    for file in [
        "compatibility/v0_1/hits.csv",
        "fuzz/seeds/genevent.hepmc",
        "compatibility/v0_1/stored/events.parquet",
    ] {
        assert_a_job_agrees(&with(format!("tests/{file}")), "source*");
    }
    for file in ["nano_dy.root", "nano_dy_rntuple.root"] {
        let Some(job) = with_root(file) else { return };
        assert_a_job_agrees(&job, "Jet --table source:M?T --table HLT*");
    }
}

#[test]
fn the_manual_s_example_is_what_is_printed() {
    let Some(job) = with_root("nano_dy.root") else { return };
    std::fs::rename(job.path("in"), job.path("nano.root")).unwrap();
    let manual = std::fs::read_to_string(support::root().join("docs/commands.md")).unwrap();
    let session = support::blocks(&manual, "console\n$ beamfence inspect ").next().unwrap();
    let (arguments, printed) = session.split_once('\n').unwrap();
    assert_eq!(page(&job, arguments), printed);
}

#[test]
fn trees_are_listed_and_chosen() {
    let job = with("modules/root/tests/data/ntuples.root");
    let all = report(&job, "in");
    let first = json!({ "name": "shapes", "kind": "RNTuple", "entries": 60, "default": false });
    assert_eq!((&all["trees"][0], items(&all["inputs"]).count()), (&first, 4));
    let shapes = page(&job, "in --tree shapes");
    let left_out = "  `std::string` is not supported\n    tracks.name\n";
    assert_has(&shapes, &["tree = \"shapes\"", "source:tracks  (many rows", "cov_2", left_out]);
    assert!(!shapes.contains("late_list"));
    job.fails("inspect in --tree shape", 1, &["in: it has no tree `shape`", "`shapes`"]);
    job.fails("inspect in --table track", 1, &["no table `source:track`", "`source:tracks`"]);
    with("tests/compatibility/v0_1/hits.csv").fails("inspect in --tree t", 1, &["has no trees"]);
}

#[test]
fn text_files_are_told_through_their_compression() {
    let job = with("tests/fuzz/seeds/asciiv3.hepmc");
    job.write("hits", "\u{feff}root;Event;X;Y;weight\r\n0;1;1;2;3\r\n0;2;1;2;3\r\n0;2;4;5;6\r\n");
    let weights = "source:named_weights  (one row, 2 columns)\n  f64   Default scale_up\n";
    let hepmc = ["type = \"HepMC\"", "Events: 2\n", "Nominal weight: Default\n", weights];
    let hits = ["type = \"Csv\"", "Events: 2\n", "Hits: 3\n", "not a column of hits\n    root\n"];
    for (file, expected) in [("in", hepmc), ("hits", hits)] {
        job.write("packed", zstd::encode_all(&job.bytes(file)[..], 1).unwrap());
        assert_has(&page(&job, file), &expected);
        assert_has(&page(&job, "packed"), &expected);
    }
}

#[test]
fn a_file_of_ours_says_which_job_wrote_it() {
    for output in ["Parquet", "Root"] {
        let job = Scratch::new(&format!(
            "process.events = 10\nsource.type = 'Empty'\nmodules.dice.type = 'Random'
            outputs.rolls = {{ type = '{output}', file = 'out.x', products = ['dice'] }}"
        ));
        job.succeeds("run job.toml --shard 1/2");
        let found = report(&job, "out.1-of-2.x");
        let by = &found["written_by"];
        assert_eq!((&found["type"], &by["interrupted"]), (&json!(output), &json!(false)));
        assert_eq!(by["configuration"]["modules"]["dice"]["type"], "Random");
        let version = format!("Written by beamfence {}\n", env!("CARGO_PKG_VERSION"));
        let part = "It is shard 1/2's part of the output `rolls`\n";
        assert_has(&page(&job, "out.1-of-2.x"), &[&version, part, "Events: 5\n"]);
    }
    let part = with("tests/compatibility/v0_1/stored/clusters.0-of-2.csv");
    part.fails("inspect in", 1, &["shard 0/2's part", "no source reads it"]);
}

#[test]
fn a_bad_file_is_an_error_and_the_others_are_still_shown() {
    for (file, cause) in [
        ("modules/root/tests/data/ntuples.root", "truncated"),
        ("tests/fuzz/seeds/pages-v2.parquet", "truncated"),
        ("tests/fuzz/seeds/asciiv3.hepmc", "truncated"),
    ] {
        let job = with(file);
        job.write("cut", &job.bytes("in")[..job.bytes("in").len() - 50]);
        let output = job.command("inspect cut in --json").output().unwrap();
        failed(&output, 1, &["error: cut:", cause]);
        let files = serde_json::from_slice::<Value>(&output.stdout).unwrap()["files"].take();
        assert!(files[0]["error"].is_string() && files[1]["inputs"][0]["events"].is_u64());
    }
    let job = Scratch::new("x,y,weight\n1,2,3\n1,two,3\n");
    job.write("other", "a,b\n1,2\n");
    job.write("empty", "");
    job.fails("inspect job.toml", 1, &["job.toml:3", "`two`"]);
    job.fails("inspect other", 1, &["other: no source reads it", "no column `x`", "Parquet: "]);
    job.fails("inspect empty . lost", 1, &["empty: it is empty", "is a folder", "lost: No such"]);
}

#[test]
fn a_file_s_control_characters_do_not_reach_the_terminal() {
    let job = with("tests/fuzz/seeds/asciiv3.hepmc");
    job.write("in", job.text("in").replace("scale_up", "a\x1b[2J\u{9b} b"));
    for arguments in ["in", "in --json"] {
        assert_has(&page(&job, arguments), &["\"a\\u001b[2J\\u009b b\""]);
    }
}
