//! Outputs that work on all threads get what a serial one gets.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};

use beamfence::prelude::*;
use beamfence::{Chunks, ParallelOutput, UnorderedOutput};

use crate::pipeline::{Log, Pipeline, assert_mentions, given, tag};

/// What an output does with an event's number before it keeps it, and where it keeps it.
type Given = (Box<dyn Fn(u64) -> Result + Send + Sync>, Log<u64>);

/// It is a parallel output and an unordered one.
#[derive(Clone)]
struct Keep(Token<u64>, Arc<Given>);

impl Module for Keep {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        Ok(Self(setup.consumes(&tag("copy")), given(setup)))
    }
}

impl ParallelOutput for Keep {
    type Preparer = Self;
    type Prepared = u64;

    fn preparer(&self) -> Self {
        self.clone()
    }

    fn prepare(Self(token, given): &mut Self, event: &Written<'_>) -> Result<u64> {
        let number = *event.get(token)?;
        given.0(number).map(|()| number)
    }

    fn write(&mut self, number: u64) -> Result {
        self.1.1.note(number)
    }
}

impl UnorderedOutput for Keep {
    type Partial = (Self, Vec<u64>);

    fn partial(&self) -> Self::Partial {
        (self.clone(), Vec::new())
    }

    fn add((keep, numbers): &mut Self::Partial, event: &Written<'_>) -> Result {
        Self::prepare(keep, event).map(|number| numbers.push(number))
    }

    fn merge(&mut self, (_, numbers): Self::Partial) -> Result {
        numbers.into_iter().try_for_each(|number| self.write(number))
    }
}

/// Its module `copy` fails in every seventh event if it `fails`. On `sim`, every other event is parked.
fn pipeline(backend: &str, fails: bool) -> Pipeline {
    let mut pipeline = Pipeline::new(backend);
    pipeline.registry.parallel_output::<Keep>("Parallel").unordered_output::<Keep>("Unordered");
    pipeline.set("process.events=300").producer("copy", move |setup| {
        let out = setup.produces();
        move |event| {
            let number = event.id().event;
            ensure!(!fails || number % 7 != 0, "broken");
            if number % 2 == 0 {
                event.queue().zeros::<u32>(4)?;
            }
            event.put(&out, number)
        }
    });
    pipeline
}

fn keep(
    pipeline: &mut Pipeline,
    kind: &str,
    check: impl Fn(u64) -> Result + Send + Sync + 'static,
) -> Log<u64> {
    let log = Log::new();
    let given: Given = (Box::new(check), log.clone());
    pipeline.add(&format!("outputs.{}", kind.to_lowercase()), kind, given);
    log
}

fn refuses_multiples_of(divisor: u64) -> impl Fn(u64) -> Result {
    move |number| if number % divisor == 0 { Err(Error::bad_event("odd one")) } else { Ok(()) }
}

#[test]
fn failed_and_unselected_events_are_left_out_and_counted_once() {
    let mixes = [&["Parallel"][..], &["Unordered"], &["Parallel", "Unordered"]];
    for (backend, kinds) in ["cpu", "sim"].into_iter().flat_map(|it| mixes.map(|mix| (it, mix))) {
        let mut pipeline = pipeline(backend, true);
        pipeline.set("process.on_error=skip paths.most=['most']");
        pipeline.filter("most", |_| |event| Ok(event.id().event % 3 != 0));
        // A failure that the outputs do not depend on.
        pipeline.analyzer("aside", |_| |event| refuses_multiples_of(11)(event.id().event));
        let logs = Vec::from_iter(kinds.iter().map(|kind| {
            let log = keep(&mut pipeline, kind, refuses_multiples_of(5));
            pipeline.set(&format!("outputs.{}.select=['most']", kind.to_lowercase()));
            log
        }));
        let given = (1..=300u64).filter(|it| it % 3 != 0 && it % 7 != 0);
        let expected = Vec::from_iter(given.clone().filter(|it| it % 5 != 0));
        let fails = |it: &i32| it % 7 == 0 || it % 11 == 0 || it % 5 == 0 && it % 3 != 0;
        // `copy` runs on demand, so this has it run where no output wants it.
        pipeline.analyzer("user", |setup| {
            let copy = setup.consumes::<u64>(&tag("copy"));
            move |event| event.get(&copy).map(drop)
        });
        for (threads, streams) in [(1, 1), (4, 7)] {
            let settings = format!("process.threads={threads} process.streams={streams}");
            let summary = pipeline.with(&settings).run();
            assert_eq!(summary.events.failed as usize, (1..=300).filter(fails).count());
            for (&kind, log) in kinds.iter().zip(&logs) {
                let kept = if kind == "Parallel" { log.take() } else { log.sorted() };
                assert_eq!(kept, expected, "{backend}, {kind} of {kinds:?}, {settings}");
                let figures = &summary.modules[&format!("outputs.{}", kind.to_lowercase())];
                assert_eq!(figures.runs as usize, given.clone().count());
                assert_eq!(figures.serial_seconds > 0.0, kind == "Parallel");
            }
        }
    }
}

#[test]
fn events_are_prepared_side_by_side_and_an_error_waits_for_its_turn() {
    let (mut pipeline, meeting) = (pipeline("cpu", false), Barrier::new(2));
    // Event 4 has failed on the other thread before event 3 does.
    let log = keep(&mut pipeline, "Parallel", move |number| {
        if number == 3 || number == 5 {
            meeting.wait();
        }
        ensure!(number != 3 && number != 4, "cannot format");
        Ok(())
    });
    let (_, error) = pipeline.fail();
    assert_mentions(&error, &["output `parallel`", "event 3", "cannot format"]);
    assert_eq!(log.take(), [1, 2]);
}

#[test]
fn an_unordered_output_has_no_event_wait_for_an_earlier_one() {
    let (mut pipeline, meeting) = (pipeline("cpu", false), Barrier::new(2));
    let log = keep(&mut pipeline, "Unordered", move |number| {
        if number == 1 || number == 300 {
            meeting.wait();
        }
        Ok(())
    });
    pipeline.run();
    assert_eq!(log.sorted(), Vec::from_iter(1..=300));
}

#[test]
fn an_error_or_a_panic_on_any_thread_ends_the_job_even_under_skip() {
    for (kind, panics) in
        [("Parallel", false), ("Parallel", true), ("Unordered", false), ("Unordered", true)]
    {
        let mut pipeline = pipeline("sim", false);
        keep(&mut pipeline, kind, move |number| {
            assert!(number != 20 || !panics, "no room");
            ensure!(number != 20, "no room");
            Ok(())
        });
        let (_, error) = pipeline.set("process.on_error=skip").fail();
        assert_mentions(&error, &[&kind.to_lowercase(), "event 20", "no room"]);
    }
}

/// Pushes a chunk for each event.
struct Chunked {
    given: Arc<Given>,
    chunks: Option<Chunks<Vec<u64>>>,
    appended: Arc<AtomicU64>,
}

impl Module for Chunked {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        Ok(Self { given: given(setup), chunks: None, appended: Arc::default() })
    }

    fn begin_job(&mut self, hook: &mut Hook<'_>) -> Result {
        self.chunks = Some(hook.chunks(Vec::new()));
        Ok(())
    }

    fn end_job(&mut self, _: &mut Hook<'_>) -> Result {
        let numbers = self.chunks.take().unwrap().finish()?;
        numbers.into_iter().try_for_each(|number| self.given.1.note(number))
    }
}

impl Output for Chunked {
    fn write(&mut self, event: &Written<'_>) -> Result {
        let (number, given, appended) =
            (event.id().event, self.given.clone(), self.appended.clone());
        let append = move |numbers: &mut Vec<u64>, ()| {
            numbers.push(number);
            appended.fetch_add(1, SeqCst);
            Ok(())
        };
        self.chunks.as_mut().unwrap().push(move || given.0(number), append)?;
        let under_way = number - self.appended.load(SeqCst);
        ensure!(under_way <= 8, "{under_way} chunks are under way on at most four threads");
        Ok(())
    }
}

fn chunked(make: impl Fn(u64) -> Result + Send + Sync + 'static) -> (Pipeline, Log<u64>) {
    let mut pipeline = pipeline("cpu", false);
    pipeline.registry.output::<Chunked>("Chunked");
    let log = keep(&mut pipeline, "Chunked", make);
    (pipeline, log)
}

#[test]
fn chunks_are_appended_in_order_and_few_are_under_way() {
    let (pipeline, log) = chunked(|number| {
        if number % 50 == 0 {
            std::thread::sleep(std::time::Duration::from_millis(3));
        }
        Ok(())
    });
    for threads in [1, 2, 4] {
        pipeline.with(&format!("process.threads={threads} process.streams=16")).run();
        assert_eq!(log.take(), Vec::from_iter(1..=300));
    }
}

#[test]
fn chunks_are_made_side_by_side() {
    let (sender, receiver) = mpsc::channel();
    let receiver = Mutex::new(receiver);
    let (mut pipeline, log) = chunked(move |number| match number {
        1 => Ok(receiver.lock().unwrap().recv()?),
        2 => Ok(sender.send(())?),
        _ => Ok(()),
    });
    pipeline.set("process.threads=3").run();
    assert_eq!(log.take(), Vec::from_iter(1..=300));
}

#[test]
fn a_chunk_that_fails_ends_the_job_even_as_a_bad_event_under_skip() {
    for (failing, threads) in [(100, 1), (100, 4), (300, 1), (300, 4)] {
        let (mut pipeline, log) = chunked(refuses_multiples_of(failing));
        let (_, error) =
            pipeline.set(&format!("process.on_error=skip process.threads={threads}")).fail();
        assert_mentions(&error, &["output `chunked`", "odd one"]);
        assert_eq!(log.len(), 0);
    }
}
