//! Tiny events are read several at a time, and none of them is ever stranded for it.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Condvar, Mutex};
use std::time::Duration;

use beamfence::prelude::*;

use crate::pipeline::{Log, Pipeline, given, tag, then};

const EVENTS: u64 = 600;

/// How many events have been answered.
#[derive(Default)]
struct Answers(Mutex<u64>, Condvar);

impl Answers {
    fn give(&self) -> Result {
        *self.0.lock().unwrap() += 1;
        self.1.notify_all();
        Ok(())
    }
}

/// Sends bursts of requests, and each only once all earlier ones have been answered.
struct Live {
    given: Arc<(Arc<Answers>, u64)>,
    sent: u64,
}

impl Module for Live {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        Ok(Self { given: given(setup), sent: 0 })
    }
}

impl Source for Live {
    type Item = ();

    fn read(&mut self) -> Result<Option<Record<()>>> {
        let (answers, burst) = &*self.given;
        let is_owed =
            |answered: &mut u64| self.sent.is_multiple_of(*burst) && *answered < self.sent;
        drop(answers.1.wait_while(answers.0.lock().unwrap(), is_owed));
        self.sent += 1;
        Ok((self.sent <= EVENTS).then(|| Record::new(())))
    }

    fn produce(&mut self, (): &(), _: &mut Event<'_>) -> Result {
        Ok(())
    }
}

fn live(backend: &str, answerer: &str, burst: u64) -> Pipeline {
    let (mut pipeline, answers) = (Pipeline::new(backend), Arc::new(Answers::default()));
    pipeline.registry.source::<Live>("Live");
    pipeline.add("source", "Live", (answers.clone(), burst)).set("process.timeout=2s");
    match answerer {
        "analyzer" => pipeline.analyzer("answer", move |_| {
            let answers = answers.clone();
            move |_| answers.give()
        }),
        "output" => pipeline.output("answer", move |_| {
            let answers = answers.clone();
            move |_| answers.give()
        }),
        _ => pipeline.external("answer", move |_| {
            let answers = answers.clone();
            move |event| {
                let (_, answers) = (event.queue().zeros::<u32>(1)?, answers.clone());
                then(move |_, _| answers.give())
            }
        }),
    };
    pipeline
}

#[test]
fn a_source_may_wait_for_the_answers_to_its_events() {
    for (backend, answerer) in [("cpu", "analyzer"), ("cpu", "output"), ("sim", "device")] {
        for (threads, streams) in [(1, 1), (1, 4), (2, 2), (4, 1), (4, 4)] {
            // The only thread would be in `read` when the device has finished.
            if (backend, threads, streams) == ("sim", 1, 4) {
                continue;
            }
            for (burst, more) in [(1, ""), (5, "source.events_per_lumi=7"), (1, "process.warmup=3")]
            {
                let mut pipeline = live(backend, answerer, burst);
                pipeline
                    .set(&format!("process.threads={threads} process.streams={streams} {more}"));
                let warmup = if more.contains("warmup") { 3 } else { 0 };
                assert_eq!(pipeline.run().events.completed, EVENTS - warmup);
            }
        }
    }
}

/// Four events in a row can end only together, so each needs a stream of its own.
#[test]
fn slow_events_after_quick_ones_are_spread_over_the_streams() {
    for more in [
        "process.events=2004",
        "process.events=9000",
        "process.events=9000 source.events_per_lumi=2004",
    ] {
        let (mut pipeline, together) = (Pipeline::new("cpu"), Arc::new(Barrier::new(4)));
        pipeline.analyzer("meet", move |_| {
            let together = together.clone();
            move |event| {
                if (2001..=2004).contains(&event.id().event) {
                    together.wait();
                }
                Ok(())
            }
        });
        let summary = pipeline.set("process.threads=4 process.timeout=10s").with(more).run();
        assert_eq!(summary.events.failed, 0);
    }
}

/// Checks that its events are in the block that it was last told of, and that blocks only go up.
struct Tracker(u32, Arc<AtomicU64>);

impl Module for Tracker {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        Ok(Self(0, (*given::<Arc<AtomicU64>>(setup)).clone()))
    }

    fn begin_lumi(&mut self, at: LumiId, _: &mut Hook<'_>) -> Result {
        ensure!(std::mem::replace(&mut self.0, at.lumi) < at.lumi, "back to {at}");
        Ok(())
    }
}

impl Analyzer for Tracker {
    fn analyze(&mut self, event: &Event<'_>) -> Result {
        ensure!(event.id().lumi == self.0, "its instance is in block {}", self.0);
        // Long enough for the rest of a backlog to be reclaimed.
        if event.id().event.is_multiple_of(7001) {
            std::thread::sleep(Duration::from_millis(50));
        }
        self.1.fetch_add(event.id().event, SeqCst);
        Ok(())
    }
}

#[test]
fn reclaimed_events_run_once_and_take_no_stream_back_to_an_earlier_block() {
    for per_lumi in [3, 100, 5000] {
        let (mut pipeline, sum) = (Pipeline::new("cpu"), Arc::new(AtomicU64::new(0)));
        pipeline.registry.analyzer::<Tracker>("Tracker");
        pipeline.add("modules.tracker", "Tracker", sum.clone());
        pipeline
            .set(&format!(
                "process.events=30000 process.threads=4 source.events_per_lumi={per_lumi}"
            ))
            .run();
        assert_eq!(sum.load(SeqCst), 30_000 * 30_001 / 2);
    }
}

#[test]
fn after_a_failure_every_event_that_began_is_accounted_for() {
    let (mut pipeline, seen) = (Pipeline::new("cpu"), Log::new());
    let log = seen.clone();
    pipeline.analyzer("fragile", move |setup| {
        let (src, log) = (setup.consumes::<u64>(&tag("source")), log.clone());
        move |event| {
            log.push(*event.get(&src)?);
            ensure!(event.id().event != 5000, "bad luck");
            Ok(())
        }
    });
    let (summary, _) = pipeline.set("process.threads=4").fail();
    assert_eq!((summary.events.read, summary.events.failed), (seen.len() as u64, 1));
}
