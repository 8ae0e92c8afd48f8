//! Promises, and the watchdog on the host.

use std::sync::Barrier;

use beamfence::prelude::*;
use beamfence::{ErrorKind, Promise};

use crate::harness::{COMPLETION_MODES, isolated};
use crate::kernels::{Kernels, same, series};
use crate::pipeline::{Log, Pipeline, assert_mentions, then};

/// Each event makes two promises and a download. The log gets the events that were resumed.
fn promising(settle: fn(u64, Promise<u64>), resumed: &Log<u64>) -> Pipeline {
    let (mut pipeline, resumed) = (Pipeline::new("sim"), resumed.clone());
    pipeline.set("process.events=60").external("remote", move |setup| {
        let (kernels, resumed) = (Kernels::new(setup), resumed.clone());
        move |event| {
            let (number, resumed) = (event.id().event, resumed.clone());
            let values = kernels.series(event.queue(), 4, number)?;
            let copy = (number % 2 == 0).then(|| event.download(&values)).transpose()?;
            let ((first, one), (second, other)) = (event.promise(), event.promise());
            first.fulfil(number);
            settle(number, second);
            then(move |_, done| {
                resumed.push(number);
                ensure!(
                    (done.take(one)?, done.take(other)?) == (number, number),
                    "another event's value"
                );
                copy.map_or(Ok(()), |copy| same(&done.take(copy)?, &series(4, number)))
            })
        }
    });
    pipeline
}

#[test]
fn a_completion_before_or_after_acquire_returns_resumes_once() {
    fn settle(event: u64, promise: Promise<u64>) {
        if event.is_multiple_of(3) {
            promise.fail(Error::new("refused"))
        } else {
            promise.fulfil(event)
        }
    }
    let (early, late): (fn(_, _), fn(_, _)) =
        (settle, |event, promise| drop(std::thread::spawn(move || settle(event, promise))));
    let resumed = Log::new();
    for completion in COMPLETION_MODES {
        for settle in [early, late] {
            let events = promising(settle, &resumed)
                .with(completion)
                .with("process.on_error=skip")
                .run()
                .events;
            assert_eq!((events.completed, events.failed), (40, 20));
            assert_eq!(resumed.sorted(), Vec::from_iter((1..=60).filter(|event| event % 3 != 0)));
        }
    }
}

#[test]
fn a_dropped_promise_is_an_error() {
    let settle = |event, promise: Promise<u64>| {
        if event != 5 {
            promise.fulfil(event)
        }
    };
    let (_, error) = promising(settle, &Log::new()).fail();
    assert_mentions(&error, &["`remote`", "event 5 ", "promise was dropped"]);
}

#[test]
fn a_promise_may_outlive_its_failed_module_and_its_job() {
    let (mut pipeline, kept) = (Pipeline::new("cpu"), Log::new());
    let log = kept.clone();
    pipeline.set("process.events=5 process.on_error=skip").external("hasty", move |_| {
        let log = log.clone();
        move |event| {
            log.push(event.promise().0);
            bail!("as planned")
        }
    });
    assert_eq!(pipeline.run().events.failed, 5);
    kept.take().into_iter().for_each(|promise| promise.fulfil(()));
}

#[test]
fn the_watchdog_names_what_never_ends() {
    isolated(&["promise", "module", "output"], |case| {
        let hang = |event: EventId| {
            if event.event == 5 {
                Barrier::new(2).wait();
            }
            Ok(())
        };
        let forget = |event, promise: Promise<u64>| {
            if event == 5 { std::mem::forget(promise) } else { promise.fulfil(event) }
        };
        let mut pipeline = Pipeline::new("cpu");
        let expected = match case {
            "promise" => {
                pipeline = promising(forget, &Log::new());
                "event 5 (run 1, lumi 1): waiting for a promise of module `remote`"
            }
            "module" => {
                pipeline.analyzer("stuck", move |_| move |event| hang(event.id()));
                "event 5 (run 1, lumi 1): running module `stuck`"
            }
            _ => {
                pipeline.output("stuck", move |_| move |event| hang(event.id()));
                "running module `outputs.stuck`"
            }
        };
        let (_, error) =
            pipeline.with("process.events=60 process.timeout=1s process.on_error=skip").fail();
        assert_eq!(error.kind(), ErrorKind::Timeout);
        assert_mentions(&error, &[expected]);
    });
}

#[test]
fn the_watchdog_times_one_module_and_not_the_queue_before_it() {
    let mut pipeline = Pipeline::new("cpu");
    pipeline.analyzer("slow", |_| {
        |_| {
            std::thread::sleep(std::time::Duration::from_millis(30));
            Ok(())
        }
    });
    pipeline
        .retype("slow", "SerialAnalyzer")
        .set("process.events=50 process.streams=50 process.timeout=1s")
        .run();
}
