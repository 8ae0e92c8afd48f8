//! Warm-up, replay, shards, and the ways in which a job's input ends.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use beamfence::{Control, ErrorKind};

use crate::pipeline::{Log, Pipeline, tag, then};

/// Position, event number and the source's product, in the order written.
type Rows = Log<(u64, u64, u64)>;

fn writing() -> (Pipeline, Rows) {
    let (mut pipeline, rows) = (Pipeline::new("cpu"), Log::new());
    let log = rows.clone();
    pipeline.output("out", move |setup| {
        let (src, log) = (setup.consumes::<u64>(&tag("source")), log.clone());
        move |event| log.note((event.position(), event.id().event, *event.get(&src)?))
    });
    (pipeline, rows)
}

#[test]
fn warm_up_comes_on_top_and_is_in_no_figure() {
    let (mut pipeline, seen) = (Pipeline::new("cpu"), Log::new());
    let log = seen.clone();
    pipeline.filter("early", move |setup| {
        let (log, calls) = (log.clone(), setup.counter("calls"));
        move |event| {
            calls.add(1);
            log.push(event.id().event);
            Ok(event.id().event <= 40)
        }
    });
    for streams in [1, 16] {
        let settings = format!(
            "paths.early=['early'] process.warmup=30 process.events=500 process.streams={streams}"
        );
        let summary = pipeline.with(&settings).run();
        let (module, path) = (&summary.modules["early"], summary.paths["early"]);
        assert_eq!(
            [summary.events.read, summary.events.completed, module.runs, module.counters["calls"]],
            [500; 4]
        );
        assert_eq!((path.passed, path.failed), (10, 490));
        assert_eq!(seen.sorted(), Vec::from_iter(1..=530));
    }
}

#[test]
fn every_stream_goes_on_after_warm_up() {
    let (mut pipeline, held, met) =
        (Pipeline::new("cpu"), Log::new(), Arc::new(AtomicBool::new(false)));
    pipeline.set("process.threads=1 process.streams=8 process.warmup=7 process.events=1000 process.timeout=10s");
    pipeline.external("meet", move |_| {
        let (held, met) = (held.clone(), met.clone());
        move |event| {
            // The first event keeps warm-up from ending before all streams have asked for more.
            if event.id().event == 1 {
                let (promise, _) = event.promise();
                std::thread::spawn(|| {
                    std::thread::sleep(std::time::Duration::from_millis(50));
                    promise.fulfil(());
                });
            } else if event.id().event > 7 && !met.load(SeqCst) {
                held.push(event.promise().0);
                if held.len() == 8 {
                    met.store(true, SeqCst);
                    held.take().into_iter().for_each(|promise| promise.fulfil(()));
                }
            }
            then(|_, _| Ok(()))
        }
    });
    assert_eq!(pipeline.run().peak_events_in_flight, 8);
}

#[test]
fn replay_cycles_with_fresh_numbers() {
    let (pipeline, rows) = writing();
    pipeline.with("source.replay=true source.replay_events=7 process.events=50").run();
    assert_eq!(rows.take(), Vec::from_iter((0..50).map(|at| (at, at + 1, at % 7 + 1))));
}

#[test]
fn shards_split_events_that_were_numbered_before() {
    let (pipeline, rows) = writing();
    for more in ["", "source.replay=true source.replay_events=7", "process.warmup=5"] {
        let pipeline = pipeline.with("process.events=50").with(more);
        pipeline.run();
        let whole = rows.take();
        for count in [1, 3, 60] {
            let mut all = Vec::new();
            for index in 0..count {
                let shard = pipeline.with(&format!("process.shard={index}/{count}"));
                let job = shard.job().unwrap();
                let expected = job.control().expected_events();
                assert_eq!(Some(shard.execute_job(job).0.events.completed), expected);
                let part = rows.take();
                assert!(part.is_sorted());
                all.extend(part);
            }
            all.sort_unstable();
            assert_eq!(all, whole);
        }
    }
}

#[test]
fn duration_ends_an_endless_input_with_nothing_lost() {
    let (pipeline, rows) = writing();
    let summary = pipeline.with("process.duration=50ms").run();
    assert!(summary.cut_short && summary.events.failed == 0);
    assert!(rows.take().into_iter().map(|(_, event, _)| event).eq(1..=summary.events.read));
}

#[test]
fn stopping_finishes_and_writes_the_events_in_flight() {
    let ((mut pipeline, rows), control) = (writing(), Arc::new(OnceLock::<Control>::new()));
    let shared = control.clone();
    pipeline.analyzer("stop", move |_| {
        let control = shared.clone();
        move |event| {
            control.get().filter(|_| event.id().event == 100).inspect(|control| control.stop());
            Ok(())
        }
    });
    let job = pipeline.job().unwrap();
    control.get_or_init(|| job.control());
    let (summary, outcome) = pipeline.execute_job(job);
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Interrupted);
    assert!(summary.events.read >= 100 && summary.events.failed == 0);
    assert!(rows.take().into_iter().map(|(_, event, _)| event).eq(1..=summary.events.read));
}
