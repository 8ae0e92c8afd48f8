//! Every function that the framework calls, and what an exception from it does.

use beamfence::{Config, ErrorKind};

use crate::{assert_fails, config, folder_with, library, run};

const HOOKS: [&str; 6] = ["begin_job", "begin_run", "begin_lumi", "end_lumi", "end_run", "end_job"];

/// Five events, each in a block of its own, and the type as `it`.
fn job(kind: &str, place: &str, what: &str) -> Option<Config> {
    let table = format!("type = '{kind}'\nwhere = '{place}'\nwhat = '{what}'");
    let empty = "[source]\ntype = 'Empty'\nevents_per_lumi = 1";
    let rest = match kind {
        "Source" => format!("[source]\n{table}"),
        "Maker" => format!(
            "paths.p = ['user']\nmodules.user.type = 'User'\n{empty}\n[conditions.it]\n{table}"
        ),
        _ => format!("paths.p = ['it']\n{empty}\n[modules.it]\n{table}"),
    };
    let settings =
        "process = { events = 5, threads = 2, on_error = 'skip' }\ndevice.backend = 'sim'";
    Some(config(library("exceptions")?, &format!("{settings}\n{rest}")))
}

#[track_caller]
fn fails_the_third_event(kind: &str, place: &str, what: &str, message: &str) {
    let Some(mut job) = job(kind, place, what) else { return };
    let events = run(&job).unwrap().events;
    assert_eq!((events.completed, events.failed), (4, 1), "{kind} {place}");
    job.set("process.on_error", "stop").unwrap();
    assert_fails(run(&job), &["event 3 ", message]);
}

#[test]
fn an_exception_in_an_event_fails_that_event() {
    for (kind, place) in [
        ("Source", "produce"),
        ("Producer", "produce"),
        ("Filter", "filter"),
        ("Analyzer", "analyze"),
        ("Waiter", "acquire"),
        ("Waiter", "promise"),
        ("Waiter", "filter"),
        ("Maker", "interval"),
        ("Maker", "produce"),
    ] {
        fails_the_third_event(kind, place, "standard", "out of luck");
        fails_the_third_event(kind, place, "other", "it threw a `Odd`");
    }
}

#[test]
fn any_type_can_be_thrown() {
    for (what, message) in [
        ("text", "plain text"),
        ("string", "bad \u{fffd} byte"),
        ("number", "`int`"),
        ("silent", "`Silent`"),
    ] {
        fails_the_third_event("Producer", "produce", what, message);
    }
}

#[test]
fn a_mistake_with_the_interface_fails_its_event() {
    for (kind, place, message) in [
        ("Producer", "twice", "a product was put twice"),
        ("Producer", "negative", "a table cannot have -2 rows"),
        ("Producer", "unset", "a token that its constructor has not set"),
        ("Producer", "null", "it put a null pointer"),
        ("Waiter", "dropped", "its promise was dropped without being fulfilled"),
        ("Maker", "nothing", "it put 0 values for run 1, lumi 3"),
        ("Maker", "elsewhere", "does not hold that block"),
    ] {
        fails_the_third_event(kind, place, "standard", message);
    }
}

#[test]
fn an_exception_outside_events_ends_the_job() {
    let hooks = HOOKS.iter().flat_map(|hook| [("Filter", *hook), ("Source", *hook)]);
    for (kind, place) in hooks.chain([("Source", "read")]) {
        let Some(job) = job(kind, place, "number") else { return };
        assert_fails(run(&job), &["it threw a `int`"]);
    }
    for kind in ["Source", "Producer", "Maker"] {
        let outcome = run(&job(kind, "constructor", "standard").unwrap());
        assert_eq!(outcome.as_ref().unwrap_err().kind(), ErrorKind::Config);
        assert_fails(outcome, &[&format!("({kind}): out of luck"), "--> <configuration>"]);
    }
}

#[test]
fn what_a_failed_module_has_put_is_not_written_and_a_destructors_exception_is_logged() {
    let job = "process.events = 4\nprocess.on_error = 'skip'\nsource.type = 'Empty'\n\
        modules.it = { type = 'Producer', where = 'produce' }\n\
        outputs.out = { type = 'Csv', file = 'out.csv', products = ['it'] }";
    let Some(folder) = folder_with("exceptions", job) else { return };
    folder.run("job.toml");
    assert_eq!(folder.read("out.csv"), "run,lumi,event,n\n1,1,1,1\n1,1,2,2\n1,1,4,4\n");
    folder.fails(
        0,
        "job.toml --force --set modules.it.where=destructor",
        "error: a destructor in a plug-in failed: out of luck",
    );
    assert_eq!(folder.read("out.csv").lines().count(), 5);
}

#[test]
fn a_promise_brings_its_own_events_value() {
    for kind in ["Waiter", "SerialWaiter"] {
        let Some(mut job) = job(kind, "nowhere", "standard") else { return };
        job.set("process.events", 301).unwrap().set("process.streams", 8).unwrap();
        let summary = run(&job).unwrap();
        assert_eq!((summary.events.completed, summary.paths["p"].passed), (301, 150));
    }
}

#[test]
fn hooks_come_in_order_and_log_under_their_module() {
    let job = "process.events = 2\nmodules.it.type = 'Hooks'\n\
        source = { type = 'Empty', first_run = 7, events_per_lumi = 1 }";
    let Some(folder) = folder_with("exceptions", job) else { return };
    let log = folder.run("job.toml -t 1 -s 1").log;
    let lines: Vec<_> =
        log.lines().filter(|line| line.contains("`it`") || line.contains("the job:")).collect();
    let expected = [
        "the job: on stream 0",
        "module `it`: run 7",
        "module `it`: lumi 7:1",
        "warning: module `it` in event 1 (run 7, lumi 1): on stream 0",
        "module `it`: end of lumi 1",
        "module `it`: lumi 7:2",
        "warning: module `it` in event 2 (run 7, lumi 2): on stream 0",
        "module `it`: end of lumi 2",
        "module `it`: end of run 7",
        "error: the job: ended",
    ];
    assert_eq!(lines, expected);
}
