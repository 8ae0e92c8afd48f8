use std::process::Command;

use crate::support;
use crate::support::folder::Folder;

/// A copy of this release's files, with stored/ beside the others.
fn copy() -> Folder {
    let folder = Folder::new();
    let own = support::root().join("tests/compatibility/v0_2/.");
    assert!(Command::new("cp").arg("-r").arg(own).arg(folder.0.path()).status().unwrap().success());
    folder
}

/// One product of a ROOT or Parquet file, as CSV.
fn product(folder: &Folder, file: &str, tag: &str) -> String {
    let kind = if file.ends_with(".root") { "Root" } else { "Parquet" };
    folder.write("read.toml", &format!("source = {{ type = '{kind}', files = ['{file}'] }}\noutputs.out = {{ type = 'Csv', file = 'out.csv', products = ['source:{tag}'] }}"));
    folder.run("read.toml --backend cpu --force");
    let rows = folder.read("out.csv");
    assert!(rows.lines().count() > 1, "{file} has no rows of {tag}");
    rows
}

fn assert_as_stored(folder: &Folder) {
    let products = [("skim.root", "Muon"), ("skim.root", "z"), ("skim.root", "Runs"), ("named.parquet", "MET"), ("named.parquet", "scored"), ("named.parquet", "matched"), ("named.parquet", "objects"), ("blocks.parquet", "blocks")];
    for (file, tag) in products {
        assert_eq!(product(folder, file, tag), product(folder, &format!("stored/{file}"), tag));
    }
    assert_eq!(folder.read("blocks.csv"), folder.read("stored/blocks.csv"));
    let [ours, stored] = ["plots.json", "stored/plots.json"].map(|name| folder.json(name));
    for name in ["mass", "kinds", "ht"] {
        assert!(stored[name]["storage"].is_object());
        assert_eq!((&ours[name]["axes"], &ours[name]["storage"]), (&stored[name]["axes"], &stored[name]["storage"]));
    }
    let [ours, stored] = ["summary.json", "stored/summary.json"].map(|name| folder.json(name));
    assert_eq!((&ours["events"], &ours["cut_flows"]), (&stored["events"], &stored["cut_flows"]));
}

#[test]
fn the_stored_job_gives_its_results_again() {
    let folder = copy();
    folder.run("job.toml --backend cpu --summary summary.json --cut-flow=di* --unset input.split --set outputs.plots.page=plots.html");
    assert_as_stored(&folder);
    assert_eq!(folder.json("plots.hard.json")["ht"]["storage"], folder.json("stored/plots.hard.json")["ht"]["storage"]);
}

#[test]
fn stored_parts_merge() {
    let folder = copy();
    for name in ["skim.root", "named.parquet", "blocks.csv", "blocks.parquet", "plots.json", "summary.json"] {
        let part = |index| format!("stored/{}", name.replace('.', &format!(".{index}-of-2.")));
        folder.run(&format!("merge --out {name} {} {}", part(1), part(0)));
    }
    assert_as_stored(&folder);
}

#[test]
fn a_stored_interrupted_job_resumes() {
    let folder = copy();
    for entry in folder.path("stored/interrupted").read_dir().unwrap().map(Result::unwrap) {
        std::fs::rename(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
    }
    assert_eq!(folder.json("summary.json")["cut_short"], true);
    let log = folder.run("job.toml --backend cpu --resume --summary summary.json").log;
    assert!(log.contains("resuming"), "{log}");
    assert_as_stored(&folder);
}

#[test]
fn stored_files_are_added_drawn_inspected_and_compared() {
    let folder = copy();
    folder.run("merge --add --out sum.json stored/plots.json stored/plots.hard.json");
    folder.run("plot sum.json stored/plots.json --histogram k* --out plots.html");
    assert!(folder.read("plots.html").contains("barrel"));
    let found: serde_json::Value = serde_json::from_str(&folder.run("inspect stored/skim.root --json --table z").out).unwrap();
    assert_eq!((&found["format"], &found["files"][0]["written_by"]["version"]), (&1.into(), &"0.2.0".into()));
    assert_eq!(found["files"][0]["inputs"][0]["products"][0]["tag"], "source:z");
    assert!(folder.run("compare stored/scan stored/scan").out.contains('%'));
}
