//! A job that is interrupted and resumed writes what the uninterrupted job does.

mod kills;
mod refusals;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::time::Duration;

use beamfence::Rng;
use serde_json::Value;

use crate::scratch::{Scratch, failed};
use crate::support;

/// It takes 0.2 s on one stream, so that there is something to interrupt.
pub const JOB: &str = "source = { type = 'Csv', files = ['in-*.csv'], events_per_lumi = 7 }
input.skip = 3
process.warmup = 40
[modules]
nap = { type = 'Sleep', micros = 500 }
dice.type = 'Random'
odd = { type = 'Cut', src = 'dice', where = [{ column = 'value', min = 0.3 }] }
blocks = { type = 'Tally', per = 'lumi', src = 'dice', sum = ['value'], max = ['value'] }
[paths]
most = ['nap', 'odd']
[outputs]
rows = { type = 'Csv', file = 'a.csv', products = 'source', select = ['most'] }
blocks = { type = 'Csv', file = 'blocks.csv', products = 'blocks' }
table = { type = 'Parquet', file = 'c.parquet', products = 'dice' }
[outputs.plots]
type = 'Histogram'
file = 'plots.json'
weight = { src = 'dice', column = 'value' }
histograms.x = { src = 'source', axes = [{ column = 'x', bins = 3, range = [0, 9] }] }
";

const LAGGED: &str = "[conditions.mean]
type = 'Lagged'
src = 'blocks'
lag = 2
columns.value = { of = 'sum_value', over = 'rows', initial = 0.5 }
[outputs.means]
type = 'Csv'
file = 'means.csv'
products = 'mean'";

const RUN: &str = "run job.toml --summary s.json";
const RESUME: &str = "run job.toml --summary s.json --resume";
/// Stops a job after some events.
const BRIEFLY: &str = "--duration 2ms -t 1 -s 1";
const FILES: [&str; 5] = ["a.csv", "blocks.csv", "c.parquet", "plots.json", "s.json"];

/// With 400 events in four files.
pub fn job(config: &str) -> Scratch {
    let job = Scratch::new(config);
    for file in 0..4 {
        let rows = (100 * file + 1..=100 * file + 100).map(|it| format!("{it},{},0,1\n", it % 9));
        job.write(
            &format!("in-{file}.csv"),
            format!("event,x,y,weight\n{}", String::from_iter(rows)),
        );
    }
    job
}

/// All that a whole job has written, but for times.
fn results(job: &Scratch) -> Vec<String> {
    let summary = job.json("s.json");
    let counts = ["events", "paths", "cut_flows", "cut_short", "error"].map(|key| &summary[key]);
    let counts = format!("{counts:?} {}", summary["modules"]["dice"]["runs"]);
    let texts = ["a.csv", "blocks.csv", "plots.json", "means.csv"].into_iter();
    let texts = texts.filter(|name| job.path(name).exists()).map(|name| job.text(name));
    texts.chain([counts, job.dump("c.parquet", "source:dice")]).collect()
}

fn uninterrupted(config: &str) -> Vec<String> {
    let job = job(config);
    job.succeeds(&format!("{RUN} -t 8"));
    assert!(job.names().iter().all(|name| !name.ends_with(".resume")));
    results(&job)
}

fn hidden(job: &Scratch) -> Vec<String> {
    job.names().into_iter().filter(|name| name.starts_with('.')).collect()
}

/// Returns once the job listens for signals, or has ended. It begins when its input is closed.
pub fn set_up(job: &Scratch, line: &str) -> Child {
    let mut command = job.command(&format!("{line} --rendezvous"));
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    child
}

/// Stops attempts in random ways until one finishes. The first has no `--resume`.
fn interrupt_until_finished(job: &Scratch, shard: &str, summary: &str, rng: &mut Rng) {
    job.succeeds(&format!("{RUN}{shard} {BRIEFLY}"));
    let mut read = 0;
    for attempt in 0.. {
        let found = job.json(summary);
        if found["cut_short"] == false {
            break;
        }
        let before = std::mem::replace(&mut read, found["events"]["read"].as_u64().unwrap());
        assert!(before <= read, "{before} events have become {read}");
        let backend = support::backends()[rng.below(2) as usize];
        let (threads, streams) = (1 + rng.below(2), 1 + rng.below(3));
        let line = format!("{RESUME}{shard} -t {threads} -s {streams} --backend {backend}");
        let mut child = set_up(job, &line);
        child.stdin.take();
        // The pauses grow, so that the job ends on any machine.
        std::thread::sleep(Duration::from_millis(rng.below(20 + 5 * attempt)));
        let signal = [libc::SIGTERM, libc::SIGUSR1, libc::SIGINT, libc::SIGKILL];
        support::send(&child, signal[rng.below(4) as usize]);
        let output = child.wait_with_output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), None | Some(0 | 130)), "{log}");
        assert!(log.contains("resuming after") || log.contains("finished already"), "{log}");
    }
    job.succeeds(&format!("{RESUME}{shard}"));
    assert_eq!(hidden(job), [""; 0]);
}

#[test]
fn a_job_that_is_interrupted_at_random_writes_the_same() {
    let config = format!("{JOB}{LAGGED}");
    let expected = uninterrupted(&config);
    for seed in 0..3 {
        let job = job(&config);
        interrupt_until_finished(&job, "", "s.json", &mut Rng::from_key(seed));
        assert_eq!(results(&job), expected, "seed {seed}");
    }
}

#[test]
fn shards_that_are_interrupted_at_random_merge_to_the_single_job() {
    // A range warms up on other events than the single job, so the summaries would differ.
    let config = JOB.replace("process.warmup = 40", "");
    let (expected, mut rng) = (uninterrupted(&config), Rng::from_key(1));
    for split in ["interleaved", "ranges"] {
        let job = job(&config);
        for index in 0..2 {
            let shard = format!(" --shard {index}/2 --set input.split={split}");
            interrupt_until_finished(&job, &shard, &format!("s.{index}-of-2.json"), &mut rng);
        }
        for name in FILES {
            let part = |index| name.replace('.', &format!(".{index}-of-2."));
            job.succeeds(&format!("merge --out {name} {} {}", part(0), part(1)));
        }
        assert_eq!(results(&job), expected, "{split}");
    }
}

/// Every file's name, inode and bytes.
fn snapshot(job: &Scratch) -> Vec<(String, u64, Vec<u8>)> {
    use std::os::unix::fs::MetadataExt;
    let file = |name: String| (job.path(&name).metadata().unwrap().ino(), job.bytes(&name), name);
    job.names().into_iter().map(file).map(|(inode, bytes, name)| (name, inode, bytes)).collect()
}

#[test]
fn a_finished_job_is_left_as_it_is() {
    for first in [RUN, RESUME] {
        for shard in ["", " --shard 1/8"] {
            let job = job(JOB);
            job.succeeds(&format!("{first}{shard} -t 8"));
            let before = snapshot(&job);
            job.fails(&format!("{RESUME}{shard}"), 0, &["finished already"]);
            job.fails(&format!("{RESUME}{shard} --set process.seed=9"), 2, &["another config"]);
            assert!(snapshot(&job) == before);
        }
    }
}

#[test]
fn a_job_goes_on_in_a_copy_of_its_folder_and_after_a_failure() {
    let (first, second) = (job(JOB), Scratch::new(""));
    first.succeeds(&format!("{RESUME} {BRIEFLY}"));
    first.names().iter().for_each(|name| second.write(name, first.bytes(name)));
    second.fails(&format!("{RESUME} --trace /dev/full"), 1, &["No space"]);
    second.fails(&format!("{RESUME} -t 8"), 0, &["resuming after"]);
    assert_eq!(results(&second), uninterrupted(JOB));
}

#[test]
fn a_job_that_cannot_be_carried_on_starts_again() {
    let replay = JOB.replace("events_per_lumi = 7 }", "replay = true }\nprocess.events = 400");
    let pipe =
        format!("{JOB}[outputs.pipe]\ntype = 'Csv'\nfile = '/dev/stdout'\nproducts = 'dice'");
    for (config, why) in [(replay, "replays"), (pipe, "no ordinary file")] {
        let job = job(&config);
        job.succeeds(&format!("{RUN} {BRIEFLY}"));
        job.fails(&format!("{RESUME} -t 8"), 0, &["starting again from the first event", why]);
        assert_eq!(results(&job), uninterrupted(&config));
    }
}

#[test]
fn a_total_of_the_job_makes_it_start_again() {
    let job =
        Scratch::new("source.type = 'Empty'\nprocess.events = 9\nmodules.trip.type = 'RoundTrip'");
    job.fails(RESUME, 0, &["it will start again", "`per_job` total"]);
}

#[test]
fn a_job_with_only_a_summary_is_resumed_too() {
    let job = job(&JOB[..JOB.find("[outputs]").unwrap()]);
    job.succeeds(&format!("{RESUME} {BRIEFLY}"));
    job.fails(&format!("{RESUME} -t 8"), 0, &["resuming after"]);
    let summary: Value = job.json("s.json");
    assert_eq!(summary["events"]["completed"], 400 - 3 - 40);
}

#[test]
fn the_last_summary_has_the_bad_files_of_all_attempts() {
    let config =
        format!("input.bad_files = 'skip'\n{}", JOB.replace("'in-*.csv'", "'gone', 'in-*'"));
    let job = job(&config);
    let rows = String::from_iter((1001..1005).map(|event| format!("{event},0,0,1\n")));
    let packed = zstd::encode_all(format!("event,x,y,weight\n{rows}").as_bytes(), 1).unwrap();
    job.write("in-0.csv", [&packed[..], &packed[..9]].concat());
    job.succeeds(&format!("{RUN} -t 8"));
    let expected = (results(&job), job.json("s.json")["skipped_files"].take());
    assert_eq!(expected.1.as_array().unwrap().len(), 2);
    job.succeeds(&format!("{RUN} --force {BRIEFLY}"));
    job.fails(&format!("{RESUME} -t 8"), 0, &["resuming after"]);
    assert_eq!((results(&job), job.json("s.json")["skipped_files"].take()), expected);
}

#[test]
fn an_endless_source_ends_with_the_last_of_only_whichever_attempts_had_the_others() {
    let job = Scratch::new(
        "source.type = 'Empty'
        input.only = ['1:1:1', '1:1:2', '1:1:3', '1:1:9']
        modules.nap = { type = 'Sleep', micros = 100000 }
        paths.p = ['nap']",
    );
    job.succeeds(&format!("{RESUME} {BRIEFLY}"));
    job.succeeds(&format!("{RESUME} --duration 60s"));
    let summary = job.json("s.json");
    assert!(summary["cut_short"] == false && summary["events"]["read"] == 4, "{summary}");
}

#[test]
fn passing_over_earlier_events_does_not_use_up_the_duration() {
    let job = Scratch::new("source.type = 'Empty'");
    let read = || job.json("s.json")["events"]["read"].as_u64().unwrap();
    job.succeeds(&format!("{RESUME} --duration 200ms"));
    let before = read();
    job.succeeds(&format!("{RESUME} --duration 1us"));
    assert!(read() > before);
}

#[test]
fn of_two_attempts_at_once_the_second_is_refused() {
    let expected = uninterrupted(JOB);
    for has_begun in [false, true] {
        let job = job(JOB);
        if has_begun {
            job.succeeds(&format!("{RUN} {BRIEFLY}"));
        }
        let mut first = set_up(&job, &format!("{RESUME} -t 8"));
        job.fails(RESUME, 2, &["another process is writing"]);
        first.stdin.take();
        failed(&first.wait_with_output().unwrap(), 0, &[]);
        assert_eq!(results(&job), expected);
    }
}

#[test]
fn a_signal_is_answered_with_how_to_go_on() {
    let job = job(JOB);
    let child = set_up(&job, &format!("{RUN} --set modules.nap.micros=100000"));
    support::send(&child, libc::SIGTERM);
    failed(&child.wait_with_output().unwrap(), 130, &["run it again with --resume"]);
}

#[test]
fn a_finished_job_puts_its_summary_in_the_place_of_another_job_s() {
    let job = job(JOB);
    job.succeeds(&format!("{RESUME} -t 8"));
    let own = job.json("s.json")["events"].take();
    job.succeeds(&format!("{RUN} --set outputs={{}} --events 1"));
    job.succeeds(RESUME);
    assert_eq!(job.json("s.json")["events"], own);
}
