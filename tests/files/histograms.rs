//! Histograms at their edges: of bins, of weights, of memory, and of a job.

mod expressions;
mod page;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::scratch::{Scratch, failed};

#[test]
fn a_bin_holds_its_lower_edge() {
    let job = Scratch::case("histogram-integer-edges");
    job.succeeds("run job.toml");
    let expected: Vec<u8> = (-1..=100).map(|x| [29, 57, 58].contains(&x).into()).collect();
    assert_eq!(job.json("h.json")["a"]["storage"]["values"], json!(expected));
    let rows: String = (-350..=700).map(|x| format!("{x},0,1\n")).collect();
    job.write("a.csv", format!("x,y,weight\n{rows}"));
    for (bins, low, high) in [(49, 0, 49), (100, 0, 700), (1000, -300, 700), (55, -55, 110)] {
        let axes = format!("[{{column='x',bins={bins},range=[{low},{high}]}}]");
        job.succeeds(&format!("run job.toml --force --set outputs.h.histograms.a.axes={axes}"));
        let expected =
            [vec![low + 350], vec![(high - low) / bins; bins as usize], vec![701 - high]];
        assert_eq!(job.json("h.json")["a"]["storage"]["values"], json!(expected.concat()));
    }
}

#[test]
fn a_bad_weight_fails_its_event_alone_under_skip() {
    let job = Scratch::case("histogram-bad-weight-under-skip");
    job.fails("run job.toml --set process.on_error=stop", 1, &["the weight is"]);
    job.succeeds("run job.toml --summary s.json");
    assert_eq!(job.json("h.json")["a"]["storage"]["values"], json!([0.0, 2.0, 0.0]));
    assert_eq!(job.json("s.json")["events"]["failed"], 1);
}

#[test]
fn merge_warns_of_parts_from_different_versions() {
    let job = Scratch::case("histogram-integer-edges");
    job.succeeds("run job.toml --shard 0/2");
    job.succeeds("run job.toml --shard 1/2");
    let merge = || job.command("merge --force -o h.json h.0-of-2.json h.1-of-2.json").output();
    assert!(!String::from_utf8(merge().unwrap().stderr).unwrap().contains("warning"));
    let version = concat!(r#""version":""#, env!("CARGO_PKG_VERSION"));
    job.write("h.1-of-2.json", job.text("h.1-of-2.json").replace(version, r#""version":"0.0.1"#));
    failed(&merge().unwrap(), 0, &["different versions of beamfence (0.0.1, "]);
}

/// The most memory, in bytes, that a command which succeeds has had.
#[expect(clippy::zombie_processes, reason = "wait4 reaps it")]
fn peak_memory(job: &Scratch, line: &str) -> i64 {
    let child = job.command(line).stdout(Stdio::null()).spawn().unwrap();
    let mut status = -1;
    // SAFETY: zeros are a valid `rusage`. The process is our child, and has not been waited for.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{line}");
    usage.ru_maxrss << 10
}

#[test]
fn memory_is_of_the_order_of_the_bins() {
    let job = Scratch::case("big-histogram");
    job.write("small.toml", job.text("job.toml").replace("1000", "1"));
    let peaks = |config: &str| {
        let run = format!("run {config} -n 10 -t 1 --shard 0/1 --force");
        [&run, "merge --force --out merged.json h.0-of-1.json"].map(|line| peak_memory(&job, line))
    };
    for (small, big) in peaks("small.toml").into_iter().zip(peaks("job.toml")) {
        assert!(big - small < 48 * 1002 * 1002, "{small} bytes, then {big}");
    }
    job.succeeds("run job.toml -n 10");
    assert!(job.bytes("merged.json") == job.bytes("h.json"));
}

#[test]
fn the_file_says_that_its_job_was_interrupted() {
    let job = Scratch::case("big-histogram");
    job.write("job.toml", job.text("job.toml").replace("1000", "1"));
    job.succeeds("run job.toml -n 10");
    assert_eq!(job.json("h.json")["h"]["metadata"], json!({ "name": "h" }));
    for (options, file) in [("--force", "h.json"), ("--shard 0/1", "h.0-of-1.json")] {
        let mut command =
            job.command(&format!("run job.toml -n 1000000000000 --rendezvous {options}"));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        // The job says when it is set up, and so is listening for signals.
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        // SAFETY: the process is our child, and has not been waited for.
        unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
        failed(&child.wait_with_output().unwrap(), 130, &[]);
        assert_eq!(job.json(file)["h"]["metadata"]["interrupted"], true);
    }
    let plotted = job.command("plot h.json --out h.html").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&plotted.stderr).matches("was interrupted").count(), 1);
    let cause = "h.0-of-1.json is from a job that was interrupted";
    job.fails("merge --out merged.json h.0-of-1.json", 2, &[cause, "incomplete"]);
}
