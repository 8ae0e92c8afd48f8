//! The downloads that the plan inserts share a submission wherever that changes nothing else.

use beamfence::prelude::*;
use beamfence::{Download, Forms, Summary};

use crate::harness::SUBMIT_MODES;
use crate::kernels::{Kernels, mixed, same, series};
use crate::pipeline::{Log, Pipeline, assert_mentions, tag};

on_sim_and_gpu!(
    downloads_for_different_consumers_are_one_launch,
    a_download_that_is_not_wanted_does_not_run,
    a_download_does_not_wait_for_what_depends_on_it,
    a_failure_stops_only_its_own_download,
    a_tables_columns_stay_apart_while_it_grows_and_shrinks,
);

const EVENTS: u64 = 12;

fn fetch(pipeline: &mut Pipeline, src: &'static str, expected: fn(u64) -> Vec<u32>) -> Log<u64> {
    let seen = Log::new();
    let log = seen.clone();
    pipeline.producer(&format!("{src}_reader"), move |setup| {
        let (src, log) = (setup.consumes::<Vec<u32>>(&tag(src)), log.clone());
        move |event| {
            same(event.get(&src)?, &expected(event.id().event))?;
            log.note(event.id().event)
        }
    });
    seen
}

/// `a` feeds `b`, which feeds `c`, and each is read on the host by a module of its own.
fn three(backend: &str) -> (Pipeline, [Log<u64>; 3]) {
    let mut pipeline = Pipeline::new(backend);
    pipeline.set(&format!("process.events={EVENTS}"));
    pipeline.series("a", 100).mix("b", "a", 1).mix("c", "b", 2);
    let seen = [
        fetch(&mut pipeline, "a", |event| series(100, event)),
        fetch(&mut pipeline, "b", |event| mixed(&series(100, event), 1)),
        fetch(&mut pipeline, "c", |event| mixed(&mixed(&series(100, event), 1), 2)),
    ];
    (pipeline, seen)
}

fn downloads(summary: &Summary) -> [u64; 3] {
    ["a@host", "b@host", "c@host"].map(|label| summary.modules[label].runs)
}

fn downloads_for_different_consumers_are_one_launch(backend: &str) {
    let (pipeline, seen) = three(backend);
    for paths in ["", "paths.a=['a_reader'] paths.b=['b_reader'] paths.c=['c_reader']"] {
        for mode in SUBMIT_MODES {
            let summary = pipeline.with(paths).with(mode).run();
            assert_eq!(summary.device.event_submissions, EVENTS, "{paths} {mode}");
            assert!(summary.device.graph_launches <= EVENTS, "{paths} {mode}");
            assert_eq!(downloads(&summary), [EVENTS; 3]);
            assert!(seen.iter().all(|log| log.take().len() == EVENTS as usize));
        }
    }
}

fn a_download_that_is_not_wanted_does_not_run(backend: &str) {
    let (mut pipeline, _) = three(backend);
    pipeline.filter("even", |_| |event| Ok(event.id().event % 2 == 0));
    pipeline.set("paths.a=['a_reader'] paths.b=['even','b_reader'] paths.c=['even','c_reader']");
    let summary = pipeline.run();
    assert_eq!(downloads(&summary), [EVENTS, EVENTS / 2, EVENTS / 2]);
    assert_eq!(summary.device.event_submissions, EVENTS + EVENTS / 2);
}

fn a_download_does_not_wait_for_what_depends_on_it(backend: &str) {
    let mut pipeline = Pipeline::new(backend);
    pipeline.set(&format!("process.events={EVENTS}")).series("a", 100);
    pipeline.producer("through_host", |setup| {
        let (src, out) = (setup.consumes::<Vec<u32>>(&tag("a")), setup.produces());
        move |event| {
            let values = mixed(event.get(&src)?, 1);
            event.put(&out, values)
        }
    });
    pipeline.mix("b", "through_host", 2).series("c", 50);
    fetch(&mut pipeline, "b", |event| mixed(&mixed(&series(100, event), 1), 2));
    fetch(&mut pipeline, "c", |event| series(50, event));
    assert_eq!(pipeline.run().device.event_submissions, 2 * EVENTS);
    // Now `c` comes after the download of `a` too, but only on a path.
    pipeline.set("paths.first=['through_host','c'] paths.b=['b_reader'] paths.c=['c_reader']");
    let summary = pipeline.run();
    assert_eq!(summary.device.event_submissions, 2 * EVENTS);
    assert_eq!(downloads(&summary), [EVENTS; 3]);
}

/// Its download fails if it has no values.
struct Brittle(Buffer<u32>);

impl Product for Brittle {
    fn forms(forms: &mut Forms<Self>) {
        forms.download();
    }
}

impl Download for Brittle {
    type Host = Vec<u32>;

    fn download(&self, queue: &mut Queue<'_>) -> Result<Pending<Vec<u32>>> {
        ensure!(!self.0.is_empty(), "nothing to bring");
        let values = queue.download(&self.0)?;
        Ok(queue.later(|done| Ok(done.take(values)?.to_vec())))
    }
}

/// The low three bits of `failing(event)` say which downloads fail, and the next which producers.
fn brittle(backend: &str, failing: fn(u64) -> u64) -> (Pipeline, [Log<u64>; 3]) {
    let mut pipeline = Pipeline::new(backend);
    let seen = [(0, "a"), (1, "b"), (2, "c")].map(|(bit, label)| {
        pipeline.producer(label, move |setup| {
            let (kernels, out) = (Kernels::new(setup), setup.produces());
            move |event| {
                let number = event.id().event;
                ensure!(failing(number) >> (bit + 3) & 1 == 0, "as planned");
                let len = if failing(number) >> bit & 1 == 0 { 10 } else { 0 };
                let values = kernels.series(event.queue(), len, number)?;
                event.put(&out, Brittle(values))
            }
        });
        fetch(&mut pipeline, label, |event| series(10, event))
    });
    (pipeline, seen)
}

fn a_failure_stops_only_its_own_download(backend: &str) {
    let (pipeline, seen) = brittle(backend, |event| event);
    for mode in SUBMIT_MODES {
        let summary = pipeline.with("process.events=64 process.on_error=skip").with(mode).run();
        assert_eq!(summary.events.completed, 1);
        for (bit, log) in seen.iter().enumerate() {
            let spared: Vec<u64> = (1..=64).filter(|event| event >> bit & 0b1001 == 0).collect();
            assert_eq!(log.sorted(), spared, "{mode}");
        }
    }
    let cases: [(_, fn(_) -> _); 3] =
        [("`a@host`", |_| 1), ("`b@host`", |_| 2), ("`c@host`", |_| 4)];
    for (label, failing) in cases {
        let (_, error) = brittle(backend, failing).0.with("process.events=1").fail();
        assert_mentions(&error, &[label, "nothing to bring"]);
    }
}

#[test]
fn a_fault_in_the_shared_submission_opens_no_copy() {
    let (pipeline, seen) = three("sim");
    pipeline.with("process.streams=1 device.sim.fail=completion").fail();
    assert!(seen.iter().all(|log| log.len() == 0));
}

beamfence::table! {
    struct Triple / DeviceTriple { a: u32, b: u32, c: u32 }
}

/// The columns share pinned memory that was sized for the event before.
fn a_tables_columns_stay_apart_while_it_grows_and_shrinks(backend: &str) {
    let len = |event: u64| [100, 100, 101, 170, 0, 64, 9000, 20_000, 3][event as usize % 9];
    let mut pipeline = Pipeline::new(backend);
    pipeline.set("process.events=27 process.streams=1").producer("table", move |setup| {
        let (kernels, out) = (Kernels::new(setup), setup.produces());
        move |event| {
            let len = len(event.id().event);
            let mut table = DeviceTriple::alloc(event.queue(), Rows::exactly(len))?;
            for (seed, column) in (0..).zip([&mut table.a, &mut table.b, &mut table.c]) {
                *column = kernels.series(event.queue(), len, seed)?;
            }
            event.put(&out, table)
        }
    });
    pipeline.analyzer("check", move |setup| {
        let table = setup.consumes::<Triple>(&tag("table"));
        move |event| {
            let (Triple { a, b, c }, len) = (event.get(&table)?, len(event.id().event));
            (0..).zip([a, b, c]).try_for_each(|(seed, column)| same(column, &series(len, seed)))
        }
    });
    for mode in SUBMIT_MODES {
        pipeline.with(mode).run();
    }
}
