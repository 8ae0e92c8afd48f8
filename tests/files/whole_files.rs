//! An output has its final name only when it is whole.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::scratch::{COPY_HITS, Scratch, failed};

/// Each kind of output, for a job that has no end.
fn jobs() -> impl Iterator<Item = Scratch> {
    let histogram = "type = 'Histogram'
        histograms.v = { src = 'v', axes = [{ column = 'value', bins = 9000, range = [0, 1] }] }";
    let tables =
        ["Csv", "Parquet", "Root"].map(|name| format!("type = '{name}'\nproducts = ['v']"));
    tables.into_iter().chain([histogram.into()]).map(|output| {
        let start = "source.type = 'Empty'\nmodules.v.type = 'Random'\n[outputs.out]\nfile = 'out'";
        let job = Scratch::new(&format!("{start}\n{output}"));
        job.write("out", "earlier");
        job
    })
}

/// Starts the job, and waits until it has a file open.
fn started(job: &Scratch, options: &str) -> Child {
    let mut command = job.command(&format!("run job.toml -t 1 --force{options}"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while !job.names().iter().any(|name| name.ends_with(".partial")) {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(5));
    }
    child
}

#[test]
fn a_kill_leaves_the_earlier_file_and_nothing_that_looks_whole() {
    for job in jobs() {
        let mut child = started(&job, "");
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(job.text("out"), "earlier");
        let visible: Vec<_> =
            job.names().into_iter().filter(|name| !name.starts_with('.')).collect();
        assert_eq!(visible, ["job.toml", "out"]);
    }
}

#[test]
fn an_interrupted_shard_does_not_pass_for_a_whole_one() {
    for job in jobs() {
        let child = started(&job, " --shard 0/1");
        // SAFETY: the process is our child, and has not been waited for.
        unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
        failed(&child.wait_with_output().unwrap(), 130, &[]);
        job.fails("merge --out merged out.0-of-1", 2, &["incomplete"]);
    }
}

#[test]
fn a_failed_job_leaves_the_earlier_file() {
    for job in jobs() {
        job.fails("run job.toml -n 1", 2, &["--force"]);
        let fail = "--set modules.f.type=Fail --set modules.f.event=3000 --set modules.f.how=error";
        job.fails(&format!("run job.toml --force {fail}"), 1, &["event 3000"]);
        assert_eq!(job.text("out"), "earlier");
        assert_eq!(job.names(), ["job.toml", "out"]);
    }
}

/// A limit on the size of the child's files fails its writes as a full disk does.
#[test]
fn a_full_disk_is_an_error_and_leaves_the_earlier_file() {
    for job in jobs() {
        job.succeeds("run job.toml -n 3000 --shard 0/1");
        for line in ["run job.toml -n 3000 --force", "merge --force --out out out.0-of-1"] {
            let mut command = job.command(line);
            // SAFETY: this call may be made between fork and exec.
            unsafe {
                command.pre_exec(|| {
                    libc::setrlimit(
                        libc::RLIMIT_FSIZE,
                        &libc::rlimit { rlim_cur: 4096, rlim_max: 4096 },
                    );
                    Ok(())
                })
            };
            failed(&command.output().unwrap(), 1, &["cannot", "out: ", "File too large"]);
            assert_eq!(job.text("out"), "earlier");
            assert_eq!(job.names(), ["job.toml", "out", "out.0-of-1"]);
        }
    }
}

const HITS: &str = "event,x,y,weight\n1,0,0,1\n2,0,0,1\n";

#[test]
fn no_file_of_a_job_replaces_another() {
    let job = Scratch::new("include = ['base.toml']");
    job.write("base.toml", COPY_HITS);
    job.write("in.csv", HITS);
    std::os::unix::fs::symlink("in.csv", job.path("link.csv")).unwrap();
    let refused = |options: &str, words: &[&str]| {
        job.fails(&format!("run job.toml --force {options}"), 2, words);
        assert_eq!(job.names(), ["base.toml", "in.csv", "job.toml", "link.csv"]);
        assert_eq!([job.text("in.csv"), job.text("base.toml")], [HITS, COPY_HITS]);
    };
    for option in ["--summary ", "--trace ", "--set outputs.out.file="] {
        for input in ["./in.csv", "link.csv"] {
            refused(&format!("{option}{input}"), &["is an input of `source`"]);
        }
        for file in ["job.toml", "base.toml"] {
            refused(&format!("{option}{file}"), &["is part of the configuration"]);
        }
    }
    refused("--summary out.csv", &["written by `outputs.out` too"]);
    refused("--trace ./out.csv", &["written by `outputs.out` too"]);
    refused("--summary both.json --trace both.json", &["written by the trace too"]);
    refused("--summary in.csv --set source.type=Cvs", &["`Cvs`"]);
    refused("--set outputs.out.file=no/out.csv", &["--> --set outputs.out.file=no/out.csv"]);
}

#[test]
fn warm_up_is_written_and_an_input_that_ends_within_it_gets_a_warning() {
    let job = Scratch::new(COPY_HITS);
    job.write("in.csv", HITS);
    for (warmup, warns) in [(1, false), (2, true), (3, true)] {
        let output =
            job.command(&format!("run job.toml --force --warmup {warmup}")).output().unwrap();
        failed(&output, 0, &[]);
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains("nothing was measured"), warns);
        assert_eq!(job.numbers("out.csv").len(), 2);
    }
}
