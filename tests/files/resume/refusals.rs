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
