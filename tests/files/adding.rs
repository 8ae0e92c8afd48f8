//! `merge --add` joins the files of unrelated jobs.

use crate::resume::job;
use crate::scratch::Scratch;
use crate::support;

/// Its sums are of small integers, so they do not depend on where they are rounded.
const JOB: &str = "source = { type = 'Csv', files = ['in-0.csv', 'in-1.csv', 'in-2.csv'] }
modules.runs = { type = 'Tally', per = 'run', src = 'source', sum = ['x'], min = ['x'], max = ['x'] }
modules.cut = { type = 'Cut', src = 'source', where = [{ column = 'x', min = 3 }] }
paths.some = ['cut']
[outputs]
rows = { type = 'Csv', file = 'rows.csv', products = 'source' }
runs = { type = 'Csv', file = 'runs.csv', products = 'runs' }
[outputs.plots]
type = 'Histogram'
file = 'plots.json'
weight = { src = 'source', column = 'x' }
histograms.x = { src = 'source', axes = [{ column = 'x', bins = 3, range = [0, 9] }] }";

const FILES: [&str; 4] = ["rows.csv", "runs.csv", "plots.json", "s.json"];

/// Runs a job whose files then start with `prefix`.
fn run_as(job: &Scratch, prefix: &str, options: &str) {
    job.succeeds(format!("run job.toml --summary s.json {options}").trim_end());
    for name in FILES {
        std::fs::rename(job.path(name), job.path(&format!("{prefix}{name}"))).unwrap();
    }
}

#[test]
fn jobs_over_some_files_each_add_up_to_the_job_over_all() {
    let job = job(JOB);
    (0..3).for_each(|at| run_as(&job, &at.to_string(), &format!("--set source.files=in-{at}.csv")));
    run_as(&job, "all-", "");
    job.write("1rows.csv", format!("\u{feff}{}", job.text("1rows.csv").replace('\n', "\r\n")));
    for name in FILES {
        job.succeeds(&format!("merge --add --out 01{name} 0{name} 1{name}"));
        job.succeeds(&format!("merge --add --out {name} 01{name} 2{name}"));
        job.fails(&format!("merge --out x 0{name} 1{name}"), 2, &["--add"]);
    }
    for name in ["rows.csv", "runs.csv"] {
        assert_eq!(job.text(name), job.text(&format!("all-{name}")));
    }
    let same = |name: &str, pointer: &str| {
        let [added, all] = [name, &format!("all-{name}")].map(|name| job.json(name));
        assert_eq!(added.pointer(pointer).unwrap(), all.pointer(pointer).unwrap());
    };
    ["/x/axes", "/x/storage"].iter().for_each(|pointer| same("plots.json", pointer));
    ["/events", "/paths", "/cut_flows"].iter().for_each(|pointer| same("s.json", pointer));
}

#[test]
fn counts_add_to_weights_as_weights_of_one() {
    let job = job(JOB);
    run_as(&job, "a", "");
    job.write("job.toml", JOB.replace("weight = {", "# {"));
    run_as(&job, "b", "");
    job.succeeds("merge --add --out plots.json bplots.json aplots.json");
    let bin = |name: &str, key: &str| job.json(name)["x"]["storage"][key][2].as_f64().unwrap();
    for key in ["values", "variances"] {
        assert_eq!(bin("plots.json", key), bin("aplots.json", key) + bin("bplots.json", "values"));
    }
}

#[test]
fn files_of_the_first_release_add() {
    let (job, stored) = (Scratch::new(""), support::root().join("tests/compatibility/v0_1/stored"));
    for name in ["clusters.csv", "histograms.json", "summary.json"] {
        job.write(&format!("a{name}"), std::fs::read(stored.join(name)).unwrap());
        job.write(&format!("b{name}"), job.bytes(&format!("a{name}")));
        job.succeeds(&format!("merge --add --out {name} a{name} b{name}"));
    }
    assert_eq!(job.numbers("clusters.csv"), [0, 1].map(|_| job.numbers("aclusters.csv")).concat());
    let values = &job.json("histograms.json")["energy"]["storage"]["values"];
    assert_eq!(values.to_string(), "[0,0,4,2,2,0]");
    let read = |name| job.json(name)["events"]["read"].as_u64().unwrap();
    assert_eq!(read("summary.json"), 2 * read("asummary.json"));
}

#[test]
fn what_cannot_be_added_rightly_is_refused() {
    let job = job(JOB);
    run_as(&job, "a", "");
    job.write("job.toml", JOB.replace("[0, 9]", "[0, 8]"));
    run_as(&job, "b", "");
    job.succeeds("run job.toml --shard 0/2");
    job.write("cut.csv", job.text("arows.csv").trim_end());
    job.write("own.csv", "run,n,chi2\n1,2,0.5\n");
    job.write("same.csv", "run,n,chi2\n1,3,0.25\n");
    job.write("other.csv", "run,n,chi2\n0,3,0.25\n");
    for (files, status, problem) in [
        ("aplots.json bplots.json", 1, "other axes"),
        ("arows.csv aruns.csv", 1, "different columns"),
        ("arows.csv cut.csv", 1, "truncated"),
        ("own.csv same.csv", 1, "\"chi2\" may be a sum, a minimum or a maximum"),
        ("arows.csv aplots.json", 2, "one kind at a time"),
        ("arows.csv brows.csv ./arows.csv", 2, "the same file"),
        ("arows.csv rows.0-of-2.csv", 2, "shard 0/2"),
        ("arows.csv job.toml", 2, "not a file that an output"),
    ] {
        job.fails(&format!("merge --add --out out {files}"), status, &[problem]);
        assert!(!job.path("out").exists());
    }
    job.write("mc.csv", "run,genEventCount,genEventSumw\n1,2,0.5\n");
    job.write("more.csv", job.text("mc.csv"));
    job.succeeds("merge --add --out sums.csv mc.csv more.csv");
    assert_eq!(job.numbers("sums.csv"), [[1.0, 4.0, 1.0]]);
    job.succeeds("merge --add --out out own.csv other.csv");
    assert_eq!(job.text("out"), "run,n,chi2\n0,3,0.25\n1,2,0.5\n");
}

#[test]
fn the_files_of_an_interrupted_job_are_refused() {
    let job = job(JOB);
    let endless = "source={type='Empty'} --set modules={r={type='Random'}} --set paths={}";
    let rows = "outputs={a={type='Csv',file='rows.csv',products='r'}}";
    let line = format!("run job.toml --summary s.json --set {endless} --set {rows}");
    let mut child = crate::resume::set_up(&job, &line);
    support::send(&child, libc::SIGTERM);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    for name in ["rows.csv", "s.json"] {
        job.fails(&format!("merge --add --out out {name}"), 2, &["interrupted", "--resume"]);
    }
}
