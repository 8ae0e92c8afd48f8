//! A scan that is given no grid. How far a search gets depends on the machine, so these tests ask
//! only what holds for any; the search itself is tested on made-up landscapes, beside its code.

use serde_json::{Value, json};

use crate::{DEVICE_WORK, Folder, WORK, assert_has, exits, list};

fn search(folder: &Folder, options: &str) -> crate::Printed {
    exits(0, folder.command(&format!("scan job.toml --out out {options}")))
}

fn batch(result: &Value) -> u64 {
    result["vary"]["device.batch"].as_str().map_or(1, |batch| batch.parse().unwrap())
}

#[test]
fn a_search_runs_what_each_point_says_and_the_job_with_no_flags() {
    let folder = Folder::with(&format!("process = {{ threads = 1, streams = 3 }}\n{DEVICE_WORK}"));
    let printed = search(&folder, "--backend sim --budget 10s");
    let record = folder.record();
    for result in list(&record["results"]) {
        let job = &result["summaries"][0];
        assert_eq!([&job["threads"], &job["streams"]], [&result["threads"], &result["streams"]]);
        assert!(job["batch"] == batch(result) && job["choice"].is_null(), "{result:#}");
    }
    let no_flags = &record["no_flags"][0]["summaries"][0];
    assert_eq!([&no_flags["threads"], &no_flags["streams"]], [1, 3]);
    assert_eq!(no_flags["batch"], batch(&record["no_flags"][0]));
    assert!(record["needs_no_flags"].is_boolean());
    assert_has(&printed.out, "With no flags the job does");
    assert_has(&printed.out, " --set device.batch=");
    assert_has(&folder.read("out/report.html"), "With no flags the job does");
}

#[test]
fn a_search_resumes_and_is_compared_with_grids_and_searches() {
    let folder = Folder::with(WORK);
    search(&folder, "--backend cpu --budget 3s");
    assert_has(&search(&folder, "--backend cpu --budget 3s").err, "complete already");
    assert_has(&exits(2, folder.scan("")).err, "with other options");

    // What an interruption after the first run leaves.
    let mut record = folder.record();
    let (first_run, first_trial) = (record["results"][0].clone(), record["trials"][0].clone());
    (record["results"], record["trials"]) = (json!([first_run]), json!([first_trial]));
    (record["no_flags"], record["trials"][0]["seconds"]) = (json!([]), json!(0.1));
    folder.write("out/scan.json", &record.to_string());
    assert_has(&search(&folder, "--backend cpu --budget 3s").err, "resuming after 1 run");
    let record = folder.record();
    assert_eq!(record["results"][0]["events"], first_run["events"]);
    assert_eq!(record["trials"][1]["step"], "no_flags");

    exits(0, folder.scan(&format!("--out grid --repeat 2 -t {}", first_run["threads"])));
    for line in ["compare grid out", "compare out out"] {
        let printed = exits(0, folder.command(line));
        assert_has(&printed.out, "out recommends");
        assert!(!printed.err.contains("lacks"), "{}", printed.err);
    }
}

#[test]
fn points_that_a_search_passed_through_do_not_keep_a_gate_from_closing() {
    let folder = Folder::with("");
    for (name, scale) in [("a", 1.0), ("b", 0.8)] {
        let runs = [(1, 99.9), (1, 100.0), (1, 100.1), (8, 300.0)];
        let results = runs.map(
            |(streams, rate)| json!({"threads": 1, "streams": streams, "throughput": rate * scale}),
        );
        let method = json!({"search": {"budget_seconds": 90.0, "cores": 1, "batches": true}});
        folder.write(name, &json!({"method": method, "results": results}).to_string());
    }
    exits(0, folder.command("compare a a --fail-if-slower"));
    exits(1, folder.command("compare a b --fail-if-slower"));
}

#[test]
fn an_option_about_points_or_their_runs_asks_for_a_grid() {
    let folder = Folder::with(WORK);
    for option in [
        "--threads 1",
        "--streams 2x",
        "--vary process.seed=1",
        "--jobs 1",
        "--repeat 3",
        "--duration 1s",
        "--maxEvents 5",
        "--set process.streams=2",
    ] {
        let refused = exits(2, folder.command(&format!("scan job.toml --budget 1s {option}")));
        assert_has(&refused.err, "asks for a grid");
    }
    assert_has(&exits(2, folder.command("scan job.toml --budget 0")).err, "--budget");
}

#[test]
fn a_point_has_no_batches_unless_the_user_asks_for_them() {
    for (file, options, is_left) in [
        ("", "", false),
        ("device.batch = 4", "", true),
        ("", "--set device.batch=4", true),
        ("", "--vary device.batch=4", true),
        ("device.batch = 4", "--vary device={backend='sim'}", false),
    ] {
        let folder = Folder::with(&format!("device.backend = 'sim'\n{file}\n{DEVICE_WORK}"));
        let line = format!("scan job.toml --out out -t 1 -s 16 --repeat 1 -n 64 {options}");
        let printed = exits(0, folder.command(&line));
        let job = &folder.record()["results"][0]["summaries"][0];
        assert_eq!(job["batch"], if is_left { 4 } else { 1 }, "{line}");
        assert!(job["choice"].is_null(), "{line}");
        assert_eq!(printed.out.contains("--set device.batch=1"), !is_left, "{line}");
    }
}

#[test]
fn a_search_obeys_the_users_batch() {
    let folder = Folder::with(&format!("device.batch = 2\n{DEVICE_WORK}"));
    let printed = search(&folder, "--backend sim --budget 1s");
    assert!(list(&folder.record()["results"]).iter().all(|result| result["vary"] == json!({})));
    assert!(!printed.out.contains("--set device.batch"));
    assert_has(&folder.read("out/report.html"), "The batch was not searched");
}

#[test]
fn the_job_with_no_flags_chooses_for_itself() {
    let folder = Folder::with(&format!("device.batch = 'auto'\n{DEVICE_WORK}"));
    search(&folder, "--backend sim --budget 5s");
    let record = folder.record();
    assert_eq!(record["method"]["search"]["batches"], true);
    assert_eq!(record["no_flags"][0]["summaries"][0]["choice"]["chose_streams"], true);
}

#[test]
fn a_search_of_a_job_that_always_fails_ends() {
    let folder = Folder::with("source.type = 'Empty'\nmodules.trap = { type = 'Fail', event = 1 }");
    let printed = exits(1, folder.command("scan job.toml --backend cpu --out out"));
    assert_has(&printed.err, "no point could be measured");
}
