//! Several events' requests in one call, as a user's own engine or service takes them.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use beamfence::prelude::*;
use beamfence::{Batch, BatchLimits, Batches};

use crate::pipeline::{Log, Pipeline, assert_mentions, given, then};

/// It says that it never waits, so that one thread can gather its events.
struct Empty;

impl Module for Empty {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        setup.reads_without_waiting();
        Ok(Self)
    }
}

impl Source for Empty {
    type Item = ();

    fn read(&mut self) -> Result<Option<Record<()>>> {
        Ok(Some(Record::new(())))
    }

    fn produce(&mut self, (): &(), _: &mut Event) -> Result {
        Ok(())
    }
}

type Call = dyn Fn(Batch<u64, u64>) + Send + Sync;

/// Each event that `asks` requests its number, and notes the answer, which must be twice that.
fn asking(
    settings: &str,
    limits: BatchLimits,
    asks: fn(u64) -> bool,
    call: Arc<Call>,
) -> (Pipeline, Log<u64>) {
    let (mut pipeline, answered) = (Pipeline::new("cpu").with(settings), Log::new());
    let log = answered.clone();
    pipeline.set("source.type=Empty").registry.source::<Empty>("Empty");
    pipeline.external("ask", move |setup| {
        let (call, log) = (call.clone(), log.clone());
        let batches = setup.batches(limits, move |batch| call(batch)).unwrap();
        move |event| {
            let (number, log) = (event.id().event, log.clone());
            let answer = asks(number).then(|| event.request(&batches, number));
            then(move |_, done| {
                let Some(answer) = answer else { return Ok(()) };
                assert_eq!(done.take(answer)?, 2 * number);
                log.note(number)
            })
        }
    });
    (pipeline, answered)
}

fn doubled(batch: &Batch<u64, u64>) -> Result<Vec<u64>> {
    Ok(batch.requests().iter().map(|number| 2 * number).collect())
}

fn double(batch: Batch<u64, u64>) {
    let answers = doubled(&batch);
    batch.answer(answers);
}

#[test]
fn a_batch_has_the_events_that_are_ready_and_waits_for_no_others() {
    for (threads, streams, most, usual) in
        [(1, 1, 64, Some(1)), (1, 8, 64, Some(8)), (1, 8, 4, Some(4)), (4, 32, 5, None)]
    {
        let sizes = Log::new();
        let log = sizes.clone();
        let call = move |batch: Batch<u64, u64>| {
            log.push(batch.requests().len());
            double(batch);
        };
        let settings =
            format!("process.events=403 process.threads={threads} process.streams={streams}");
        let (pipeline, answered) =
            asking(&settings, BatchLimits::default().events(most), |_| true, Arc::new(call));
        pipeline.run();
        assert_eq!(answered.sorted(), Vec::from_iter(1..=403), "{settings}");
        let sizes = sizes.sorted();
        assert_eq!(sizes.iter().sum::<usize>(), 403);
        assert!(sizes.iter().all(|&size| size <= most), "{sizes:?}");
        assert!(usual.is_none_or(|usual| sizes[sizes.len() / 2] == usual), "{settings}: {sizes:?}");
    }
}

#[test]
fn a_rare_request_is_not_kept_waiting_by_events_that_make_none() {
    let settings = "process.events=5000 process.threads=1 process.streams=4";
    let (mut pipeline, answered) =
        asking(settings, BatchLimits::default(), |number| number == 10, Arc::new(double));
    pipeline.producer("later", move |_| {
        let answered = answered.clone();
        move |event| {
            ensure!(event.id().event < 100 || answered.len() == 1, "it is still waiting");
            Ok(())
        }
    });
    assert_eq!(pipeline.run().events.completed, 5000);
}

#[test]
fn a_service_answers_from_its_own_thread_and_never_has_more_calls_than_it_allows() {
    let (send, receive) = mpsc::channel::<Batch<u64, u64>>();
    let open = Arc::new(AtomicUsize::new(0));
    let opened = open.clone();
    let service = std::thread::spawn(move || {
        let mut largest = 0;
        for batch in receive {
            std::thread::sleep(std::time::Duration::from_micros(300));
            largest = largest.max(batch.requests().len());
            open.fetch_sub(1, SeqCst);
            double(batch);
        }
        largest
    });
    let most_open = Arc::new(AtomicUsize::new(0));
    let seen = most_open.clone();
    let call = move |batch| {
        seen.fetch_max(opened.fetch_add(1, SeqCst) + 1, SeqCst);
        send.send(batch).unwrap();
    };
    let settings = "process.events=600 process.threads=4 process.streams=16";
    let (pipeline, answered) =
        asking(settings, BatchLimits::default().calls(2), |_| true, Arc::new(call));
    pipeline.run();
    drop(pipeline);
    assert_eq!(answered.sorted(), Vec::from_iter(1..=600));
    assert!(most_open.load(SeqCst) <= 2);
    assert!((2..=8).contains(&service.join().unwrap()));
}

#[test]
fn a_bad_request_fails_only_its_own_event() {
    type Fault = fn(Batch<u64, u64>);
    let faults: [(Fault, &str); 4] = [
        (|batch| batch.answer(Err(Error::new("unlucky"))), "unlucky"),
        (|_| panic!("very unlucky"), "very unlucky"),
        (drop, "dropped without an answer"),
        (|batch| batch.answer(Ok(Vec::new())), "a batch of 1 requests got 0 answers"),
    ];
    for (fault, message) in faults {
        let call = move |batch: Batch<u64, u64>| {
            if batch.requests().contains(&13) { fault(batch) } else { double(batch) }
        };
        let settings = "process.events=40 process.threads=1 process.streams=8";
        let (pipeline, answered) =
            asking(settings, BatchLimits::default(), |_| true, Arc::new(call));
        let summary = pipeline.with("process.on_error=skip").run();
        assert_eq!((summary.events.completed, summary.events.failed), (39, 1));
        assert_eq!(answered.sorted(), Vec::from_iter((1..=40).filter(|&it| it != 13)));
        assert_mentions(&pipeline.fail().1, &["`ask`", "event 13", message]);
    }
}

#[test]
fn a_batch_that_is_never_answered_ends_the_job_at_its_time_out() {
    let kept = Arc::new(Mutex::new(Vec::new()));
    let call = move |batch| kept.lock().unwrap().push(batch);
    let (pipeline, _) = asking(
        "process.events=4 process.timeout=200ms",
        BatchLimits::default(),
        |_| true,
        Arc::new(call),
    );
    assert_mentions(&pipeline.fail().1, &["`ask`", "timeout"]);
}

/// Gives an event only once the one before has been answered.
struct Dialogue(Log<u64>, usize);

impl Module for Dialogue {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        Ok(Self(Log::clone(&given(setup)), 0))
    }
}

impl Source for Dialogue {
    type Item = ();

    fn read(&mut self) -> Result<Option<Record<()>>> {
        ensure!(self.0.len() == self.1, "the only thread would wait here for ever");
        self.1 += 1;
        Ok(Some(Record::new(())))
    }

    fn produce(&mut self, (): &(), _: &mut Event) -> Result {
        Ok(())
    }
}

#[test]
fn the_only_thread_answers_before_it_waits_for_input() {
    let settings = "process.events=20 process.threads=1 process.streams=4";
    let (mut pipeline, answered) =
        asking(settings, BatchLimits::default(), |_| true, Arc::new(double));
    pipeline.registry.source::<Dialogue>("Dialogue");
    pipeline.add("source", "Dialogue", answered.clone()).run();
    assert_eq!(answered.len(), 20);
}

struct AskTwice(Batches<u64, u64>, Log<u64>);

impl Module for AskTwice {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.batches(BatchLimits::default(), double)?, Log::clone(&given(setup))))
    }
}

impl AsyncProducer for AskTwice {
    async fn produce(&mut self, event: &mut AsyncEvent<'_>) -> Result {
        let first = event.request(&self.0, event.id().event);
        let first = event.wait(first).await?;
        let second = event.request(&self.0, first + 1);
        self.1.note(event.wait(second).await?)
    }
}

#[test]
fn an_async_module_can_ask_again() {
    let (mut pipeline, log) = (
        Pipeline::new("cpu").with("process.events=200 process.threads=2 process.streams=8"),
        Log::<u64>::new(),
    );
    pipeline.registry.async_producer::<AskTwice>("AskTwice");
    pipeline.add("modules.twice", "AskTwice", log.clone());
    pipeline.run();
    assert_eq!(log.sorted(), Vec::from_iter((1..=200).map(|number| 4 * number + 2)));
}
