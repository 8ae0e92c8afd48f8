//! A resume never mixes one job's work with another's.

use std::fs;

use super::{BRIEFLY, JOB, RESUME, RUN, job, results, snapshot, uninterrupted};
use crate::scratch::Scratch;

const GAINS: &str = "[conditions.gains]\ntype = 'GainTable'\nfile = 'gains.csv'";

/// Changes one byte in the middle, and not the size.
fn flip(job: &Scratch, name: &str) {
    let mut bytes = job.bytes(name);
    let at = bytes[..bytes.len() / 2].iter().rposition(|it| (b'1'..=b'8').contains(it)).unwrap();
    bytes[at] += 1;
    job.write(name, bytes);
}

#[test]
fn any_change_to_the_job_or_its_files_is_refused() {
    let config = format!("input.lumi_mask = 'mask.json'\n{JOB}{GAINS}");
    let gains = fs::read(crate::support::root().join("configs/data/trigger-gains.csv")).unwrap();
    type Change<'a> = &'a dyn Fn(&Scratch);
    let changes: [(Change, &str); 9] = [
        (&|job| job.write("job.toml", config.replace("0.3", "0.4")), "another configuration"),
        (&|job| job.write("job.toml", config.replace("rows = {", "# {")), "another configuration"),
        (&|job| job.write("in-4.csv", job.bytes("in-0.csv")), "other inputs"),
        (&|job| job.write("mask.json", r#"{"1": [[1, 50]]}"#), "other inputs"),
        (&|job| flip(job, "in-0.csv"), "\"in-0.csv\" has changed"),
        (&|job| job.write("gains.csv", [&gains[..], b"\n"].concat()), "\"gains.csv\" has changed"),
        (&|job| flip(job, "blocks.csv"), "blocks.csv has been changed"),
        (&|job| job.write("plots.json", "{}"), "plots.json has been changed"),
        (&|job| flip(job, "a.csv.resume"), "damaged"),
    ];
    for ending in [BRIEFLY, "-t 8"] {
        let first = job(&config);
        first.write("mask.json", r#"{"1": [[1, 99]]}"#);
        first.write("gains.csv", &gains);
        first.succeeds(&format!("{RESUME} {ending}"));
        for (index, (change, reason)) in changes.iter().enumerate() {
            let job = Scratch::new("");
            first.names().iter().for_each(|name| job.write(name, first.bytes(name)));
            change(&job);
            let before = snapshot(&job);
            // Without its first output, the job has its record under another name.
            let reason = if index == 1 && ending == BRIEFLY { "a.csv.resume" } else { reason };
            job.fails(&format!("{RESUME} --force"), 2, &["cannot resume", reason]);
            assert!(snapshot(&job) == before, "{reason}");
        }
    }
}

#[test]
fn a_file_that_is_gone_is_made_again() {
    let expected = uninterrupted(JOB);
    for name in ["plots.json", "a.csv.resume"] {
        let job = job(JOB);
        job.succeeds(&format!("{RUN} {BRIEFLY}"));
        fs::remove_file(job.path(name)).unwrap();
        job.fails(&format!("{RESUME} -t 8"), 0, &["starting again", "is gone"]);
        assert_eq!(results(&job), expected);
    }
}

#[test]
fn a_file_of_unknown_origin_is_not_replaced() {
    let job = job(JOB);
    job.write("a.csv", "mine");
    job.fails(RESUME, 2, &["nothing says which job wrote a.csv", "--force"]);
    assert!(job.text("a.csv") == "mine" && !job.path("a.csv.resume").exists());
}

#[test]
fn a_job_that_starts_afresh_removes_the_record() {
    let job = job(JOB);
    job.succeeds(&format!("{RUN} {BRIEFLY}"));
    job.fails(RUN, 2, &["exists"]);
    assert!(job.path("a.csv.resume").exists());
    job.succeeds(&format!("{RUN} -t 8 --force"));
    assert!(!job.path("a.csv.resume").exists());
}

#[test]
fn each_format_tells_that_a_finished_job_had_other_files() {
    for (output, name) in [
        ("type='Parquet',products='source'", "o.parquet"),
        ("type='Root',products='source'", "o.root"),
        (
            "type='Histogram',histograms.x={src='source',axes=[{column='x',bins=1,range=[0,9]}]}",
            "o.json",
        ),
    ] {
        let source = "source = { type = 'Csv', files = 'in-*.csv' }\ninput.split = 'ranges'";
        let job = job(&format!("{source}\noutputs.o = {{ {output}, file = '{name}' }}"));
        let [first, second] = [0, 1].map(|it| name.replace('.', &format!(".{it}-of-2.")));
        (0..2).for_each(|it| job.succeeds(&format!("run job.toml --shard {it}/2")));
        for line in ["run job.toml --force", &format!("merge --force -o {name} {first} {second}")] {
            job.succeeds(line);
            job.fails("run job.toml --resume", 0, &["finished already"]);
            job.write("in-4.csv", job.bytes("in-0.csv"));
            job.fails("run job.toml --resume", 2, &[name, "other inputs"]);
            fs::remove_file(job.path("in-4.csv")).unwrap();
        }
    }
}

#[test]
fn an_input_that_is_newer_than_a_job_without_a_record_gets_a_warning() {
    let job = job(JOB);
    job.succeeds(&format!("{RUN} -t 8"));
    let log = job.command(RESUME).output().unwrap().stderr;
    assert!(!String::from_utf8(log).unwrap().contains("newer"));
    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(60);
    fs::File::open(job.path("in-2.csv")).unwrap().set_modified(later).unwrap();
    job.fails(RESUME, 0, &["in-2.csv is newer", "finished already"]);
}

#[test]
fn a_trace_replaces_only_a_trace() {
    let job = job(JOB);
    job.write("mine.json", "{}");
    job.fails(&format!("{RESUME} --trace mine.json"), 2, &["`mine.json` exists"]);
    assert_eq!(job.text("mine.json"), "{}");
    job.succeeds(&format!("{RESUME} --trace trace.json {BRIEFLY}"));
    job.fails(&format!("{RESUME} --trace trace.json -t 8"), 0, &["resuming after"]);
}
