//! Jobs whose streams and batch the framework chooses. What it chooses depends on the clock, so each
//! test runs until it has seen a change, and asserts only what must hold at any setting.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use beamfence::prelude::*;
use beamfence::{Config, Merged, Summary};

use crate::pipeline::{Log, Pipeline, given, then};
use crate::support;

/// Its events wait for a millisecond, so that more streams always pay.
pub fn waiting(backend: &str) -> Pipeline {
    let mut pipeline = Pipeline::new(backend);
    pipeline.config = Config::new();
    beamfence_modules::register(&mut pipeline.registry);
    pipeline.set(&format!("source.type=Empty process.threads=2 device.backend={backend}"));
    pipeline.set("modules.wait.type=Sleep modules.wait.micros=1000");
    pipeline
}

/// Runs ever longer jobs until one `has_changed`.
pub fn run_until(pipeline: &Pipeline, mut has_changed: impl FnMut(&Summary) -> bool) -> Summary {
    let job = |doublings| pipeline.with(&format!("process.duration={}ms", 300 << doublings)).run();
    (0..7).map(job).find(|summary| has_changed(summary)).expect("the setting never changed")
}

pub fn most_streams(summary: &Summary) -> usize {
    summary.choice.as_ref().map_or(summary.streams, |choice| choice.most_streams)
}

pub fn reason(summary: &Summary) -> &str {
    &summary.choice.as_ref().unwrap().reason
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Seen {
    Made,
    Began,
    FirstEvent,
    Ended,
    /// A block, and its events.
    Total(u32, u64),
}

#[derive(Clone, Copy, Default)]
struct Habits {
    asks_for_job: bool,
    /// `new` or `begin_job` fails from this instance on.
    most_made: Option<usize>,
    most_begun: Option<usize>,
    lasting_bytes: usize,
}

/// Notes its instances' lives, and counts each block's events.
struct Witness {
    log: Log<Seen>,
    habits: Habits,
    total: Merged<u64>,
    /// The last block that it has entered, and its events there unless it has left.
    block: (u32, Option<u64>),
    has_begun: bool,
    _kept: Option<Buffer<u8>>,
}

impl Module for Witness {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        let (log, habits) = (*given::<(Log<Seen>, Habits)>(setup)).clone();
        let made = setup.shared(|| Ok(AtomicUsize::new(0)))?.fetch_add(1, SeqCst);
        ensure!(habits.most_made.is_none_or(|most| made < most), "no licence is left");
        ensure!(setup.seed() == 1 && (!habits.asks_for_job || setup.job().streams == 2), "wrong");
        log.push(Seen::Made);
        let totals = log.clone();
        let total = setup.per_lumi(move |at, events| totals.note(Seen::Total(at.lumi, events)));
        Ok(Self { log, habits, total, block: (0, None), has_begun: false, _kept: None })
    }

    fn begin_job(&mut self, hook: &mut Hook<'_>) -> Result {
        ensure!(self.habits.most_begun.is_none_or(|most| hook.stream() < Some(most)), "too many");
        if self.habits.lasting_bytes > 0 {
            self._kept = Some(hook.queue().zeros(self.habits.lasting_bytes)?);
        }
        self.has_begun = true;
        self.log.note(Seen::Began)
    }

    fn begin_lumi(&mut self, at: LumiId, _: &mut Hook<'_>) -> Result {
        ensure!(self.has_begun && at.lumi > self.block.0, "it enters {at} out of turn");
        self.block = (at.lumi, Some(0));
        Ok(())
    }

    fn end_lumi(&mut self, _: LumiId, hook: &mut Hook<'_>) -> Result {
        let events = self.block.1.take().expect("it is in a block");
        hook.merge(&self.total, |total| *total += events)
    }

    fn end_job(&mut self, _: &mut Hook<'_>) -> Result {
        ensure!(self.has_begun && self.block.1.is_none(), "it ends out of turn");
        self.log.note(Seen::Ended)
    }
}

impl Analyzer for Witness {
    fn analyze(&mut self, event: &Event<'_>) -> Result {
        *self.block.1.as_mut().expect("it is in a block") += 1;
        if event.id().event == 1 {
            self.log.push(Seen::FirstEvent);
        }
        Ok(())
    }
}

fn witnessed(backend: &str, habits: Habits) -> (Pipeline, Log<Seen>) {
    let (mut pipeline, log) = (waiting(backend), Log::new());
    pipeline.registry.analyzer::<Witness>("Witness");
    pipeline.add("modules.witness", "Witness", (log.clone(), habits));
    pipeline.set("source.events_per_lumi=50");
    (pipeline, log)
}

/// Checks one job's log. Returns its blocks in the order in which they ended.
fn check_lives(seen: &[Seen], summary: &Summary) -> Vec<u32> {
    let count = |what| seen.iter().filter(|&&it| it == what).count();
    let place = |what| seen.iter().rposition(|&it| it == what);
    assert!(place(Seen::Made) < seen.iter().position(|&it| it == Seen::Began));
    assert!(place(Seen::Began) < place(Seen::FirstEvent));
    assert_eq!(count(Seen::Began), count(Seen::Ended));
    assert!(count(Seen::Began) >= most_streams(summary));
    let total =
        |seen: &Seen| if let Seen::Total(at, events) = *seen { Some((at, events)) } else { None };
    let (totals, events) = (seen.iter().filter_map(total), summary.events.completed);
    let expected = (0..events.div_ceil(50)).map(|it| (it as u32 + 1, 50.min(events - 50 * it)));
    assert_eq!(totals.clone().count(), expected.clone().count());
    assert_eq!(totals.clone().collect::<BTreeMap<_, _>>(), expected.collect());
    totals.map(|(block, _)| block).collect()
}

#[test]
fn streams_that_come_and_go_get_their_hooks_and_hold_no_block_open() {
    let (pipeline, log) = witnessed("cpu", Habits::default());
    // Beyond eight, more streams gain nothing, so the framework has to take some away again.
    let pipeline = pipeline.with("modules.wait.concurrency=8");
    run_until(&pipeline, |summary| {
        let blocks = check_lives(&log.take(), summary);
        // Were resting streams to stay in a block, it would end last.
        let last = blocks.len() as u32;
        assert!(blocks.iter().rev().take(3).all(|block| block + 30 > last), "{blocks:?}");
        let choice = summary.choice.as_ref().unwrap();
        assert!(choice.chose_streams && !choice.chose_batch);
        let has_rested = choice.settled_seconds.is_some_and(|at| at + 0.4 < summary.seconds);
        has_rested && summary.streams > 2 && choice.most_streams > summary.streams
    });
}

#[test]
fn a_module_that_cannot_have_more_instances_keeps_the_streams_few_and_the_job_whole() {
    let none = Habits::default();
    for (habits, limit, most, words) in [
        (Habits { asks_for_job: true, ..none }, "", 2, "`Setup::job`"),
        (Habits { most_made: Some(5), ..none }, "", 4, "no licence is left"),
        (Habits { most_begun: Some(5), ..none }, "", 5, "too many"),
        (Habits { lasting_bytes: 100, ..none }, "device.memory_limit=1MB", 2, "memory_limit"),
    ] {
        let (pipeline, log) = witnessed("sim", habits);
        run_until(&pipeline.with(limit), |summary| {
            check_lives(&log.take(), summary);
            assert!(most_streams(summary) <= most, "{words}");
            summary.streams == most && reason(summary).contains(words)
        });
    }
}

#[test]
fn a_short_job_or_one_that_never_waits_makes_no_spare_instances() {
    let (pipeline, log) = witnessed("sim", Habits::default());
    for settings in ["process.events=100", "process.duration=50ms modules.wait.type=Busy"] {
        let summary = pipeline.with(settings).run();
        assert_eq!(log.take().iter().filter(|&&it| it == Seen::Made).count(), 2);
        assert_eq!((summary.streams, summary.batch, summary.choice), (2, 1, None));
    }
}

#[test]
fn a_set_batch_leaves_the_streams_free_and_the_reason_names_their_bound() {
    for batch in [1, 8] {
        let settings = format!("device.batch={batch} modules.wait.micros=20000");
        let summary = run_until(&waiting("cpu").with(&settings), |summary| summary.streams == 256);
        assert!(reason(&summary).contains("`process.streams` can"), "{}", reason(&summary));
    }
}

#[test]
fn a_bound_on_latency_takes_streams_away() {
    let pipeline = waiting("cpu").with("process.threads=4 process.max_latency=500us");
    let summary =
        run_until(&pipeline, |summary| summary.streams == 1 && reason(summary).contains("even so"));
    assert_eq!(most_streams(&summary), 4);
}

#[test]
fn a_program_that_has_been_told_the_number_of_streams_gets_no_more() {
    let pipeline = waiting("cpu").with("process.duration=300ms");
    let job = pipeline.job().unwrap();
    assert_eq!(job.info().streams, 2);
    let (summary, _) = pipeline.execute_job(job);
    assert!(most_streams(&summary) == 2 && reason(&summary).contains("`Job::info`"));
}

#[test]
fn a_stuck_event_times_out_while_added_streams_go_on() {
    let mut pipeline = waiting("cpu").with("process.timeout=1s process.duration=100s");
    let promises = Log::new();
    pipeline.external("stuck", move |_| {
        let promises = promises.clone();
        move |event| {
            if event.id().event == 3000 {
                promises.push(event.promise::<()>().0);
            }
            then(|_, _| Ok(()))
        }
    });
    let (summary, error) = pipeline.fail();
    assert!(
        error.to_string().contains("a promise of module `stuck`") && !summary.cut_short,
        "{error}"
    );
}

/// Two checked branches share their first kernels, and one of them is submitted much later.
fn two_branches(backend: &str) -> Pipeline {
    let mut pipeline = waiting(backend);
    for (label, keys) in [
        ("words", "type='ChainInput'"),
        ("shared", "type='ChainSteps',src='words',kernels=2"),
        ("left", "type='ChainSteps',src='shared',kernels=2"),
        ("right", "type='ChainSteps',src='shared',kernels=3"),
        ("early", "type='ChainCheck',src='left',kernels=4"),
        ("late", "type='ChainCheck',src='right',kernels=5"),
    ] {
        pipeline.set(&format!("modules.{label}={{{keys}}}"));
    }
    pipeline.with("paths.a=['early'] paths.b=['wait','late'] modules.wait.micros=20000")
}

fn batches_come_and_go(backend: &str) {
    let is_batched = |it: &Summary| it.device.event_submissions > it.device.submissions;
    let summary = run_until(&two_branches(backend), is_batched);
    assert!(summary.choice.is_some_and(|it| it.chose_streams && it.chose_batch));

    // With fewer threads, a slow machine would be bound by its CPU, and rightly try no batch.
    let fixed = two_branches(backend).with("process.streams=8 process.threads=8");
    let summary = run_until(&fixed, is_batched);
    assert_eq!((summary.streams, most_streams(&summary)), (8, 8));

    let unbatched = two_branches(backend).with("device.batch=1");
    let summary = run_until(&unbatched, |summary| most_streams(summary) > 2);
    assert!(summary.batch == 1 && !is_batched(&summary));
}

#[test]
fn batches_come_and_go_unless_a_number_is_set() {
    batches_come_and_go("sim");
}

#[test]
fn batches_come_and_go_on_a_gpu() {
    if support::gpu() {
        batches_come_and_go("cuda");
    }
}

/// A stream's first event is always timed, but does not stand for others as a drawn one does.
#[test]
fn a_cold_first_event_counts_once_in_a_modules_time() {
    let cold = "modules.wait={type='Busy',micros=0,slow_events=1,slow_micros=500000}";
    let summary = waiting("cpu").with(cold).with("process.threads=1 process.events=50000").run();
    let seconds = summary.modules["wait"].cpu_seconds;
    assert!(seconds > 0.25 && seconds < 6.0, "{seconds}");
}
