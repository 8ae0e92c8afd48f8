//! Jobs with chosen streams on a machine of 1 GiB. They must not run out of memory, nor give up
//! streams for memory that those do not take.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use beamfence::Summary;
use beamfence::prelude::*;

use crate::capped::capped;
use crate::choice::{most_streams, reason, run_until, waiting};
use crate::pipeline::{Pipeline, given};

/// Runs the `test` in a process of its own.
fn with_little_memory(test: impl FnOnce()) {
    const IS_CAPPED: &str = "BEAMFENCE_TEST_IS_CAPPED";
    if std::env::var_os(IS_CAPPED).is_some() {
        return test();
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--nocapture", "--exact", std::thread::current().name().unwrap()]);
    let output = capped(command.env(IS_CAPPED, "1"));
    assert!(output.status.success(), "{}\n{}", output.status, output.stderr.escape_ascii());
}

/// Each event holds so many bytes, by its number, while it waits.
fn holding(bytes: impl Fn(u64) -> usize + Copy + Send + Sync + 'static) -> Pipeline {
    let mut pipeline = waiting("cpu").with("modules.wait.inputs=['large']");
    pipeline.producer("large", move |setup| {
        let out = setup.produces::<Vec<u8>>();
        move |event| event.put(&out, vec![0; bytes(event.id().event)])
    });
    pipeline
}

#[test]
fn large_events_keep_the_streams_few() {
    // Two streams take a little, and 32 would take all.
    let large = holding(|_| 40 << 20);
    with_little_memory(|| drop(run_until(&large, |it| reason(it).contains("too much memory"))));
}

/// They queue for `wait` only just after streams have been added, until there are 80 of those.
#[test]
fn so_do_events_that_are_large_only_for_a_moment() {
    let mut brief = holding(|_| 12 << 20).with("modules.wait.micros=500");
    brief.set("modules.wait.concurrency=1 modules.first={type='Sleep',micros=40000}");
    brief.set("paths.a=['first','wait'] process.duration=8s");
    // On more than 80 streams, they would not all fit.
    with_little_memory(|| assert!((3..=80).contains(&most_streams(&brief.run()))));
}

#[test]
fn events_can_grow() {
    let growing = holding(|event| (event.saturating_sub(20_000) << 8) as usize);
    let growing = growing.with("process.events=40000");
    with_little_memory(|| assert_eq!(growing.run().events.completed, 40_000));
}

#[test]
fn events_can_grow_while_most_streams_are_idle_and_then_come_quickly() {
    let bytes = |event| {
        // Holding the threads keeps all but a few streams without an event.
        if (20_000..20_400).contains(&event) {
            std::thread::sleep(Duration::from_millis(3));
        }
        if event < 20_100 { 0 } else { 30 << 20 }
    };
    let sudden = holding(bytes).with("modules.wait.micros=5000 process.events=20700");
    with_little_memory(|| assert_eq!(sudden.run().events.completed, 20_700));
}

#[test]
fn added_streams_close_when_half_of_the_memory_has_gone() {
    let mut pipeline = waiting("cpu");
    pipeline.producer("hoard", |_| {
        let mut kept = Vec::<u8>::new();
        move |event| {
            kept.reserve(if event.stream() == 5 { 600 << 20 } else { 0 });
            Ok(())
        }
    });
    let is_short = |summary: &Summary| reason(summary) == "memory has become short";
    with_little_memory(|| assert_eq!(run_until(&pipeline, is_short).streams, 2));
}

#[test]
fn memory_that_a_few_events_take_for_a_moment_costs_no_streams() {
    let rare = holding(|event| match event {
        1 => 150 << 20,
        170 => 300 << 20,
        _ => 0,
    });
    let rare = rare.with("modules.wait.micros=5000 process.events=3000");
    with_little_memory(|| assert!(most_streams(&rare.run()) >= 8));
}

/// Takes 150 MB once for the whole job, in the way that it is given.
struct Table<const IS_SERIAL: bool> {
    is_in_hook: bool,
    shared: Arc<OnceLock<Vec<u8>>>,
    _own: Vec<u8>,
}

impl<const IS_SERIAL: bool> Module for Table<IS_SERIAL> {
    type Params = NoParams;
    const INSTANCES: Instances = if IS_SERIAL { Instances::Serial } else { Instances::PerStream };

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        let place = *given::<&str>(setup);
        let table_if = |here| vec![0; if place == here { 150 << 20 } else { 0 }];
        setup.shared(|| Ok(table_if("shared")))?;
        let shared = setup.shared(|| Ok(OnceLock::new()))?;
        Ok(Self { is_in_hook: place == "begin_job", shared, _own: table_if("own") })
    }

    fn begin_job(&mut self, _: &mut Hook<'_>) -> Result {
        self.shared.get_or_init(|| vec![0; if self.is_in_hook { 150 << 20 } else { 0 }]);
        Ok(())
    }
}

impl<const IS_SERIAL: bool> Analyzer for Table<IS_SERIAL> {
    fn analyze(&mut self, _: &Event<'_>) -> Result {
        Ok(())
    }
}

fn with_table(kind: &str, place: &'static str) -> Pipeline {
    let mut pipeline = waiting("cpu");
    pipeline.registry.analyzer::<Table<false>>("PerStream").analyzer::<Table<true>>("Serial");
    pipeline.add("modules.table", kind, place);
    pipeline
}

#[test]
fn memory_that_the_job_takes_once_costs_no_streams() {
    with_little_memory(|| {
        for (kind, place) in
            [("PerStream", "shared"), ("Serial", "own"), ("PerStream", "begin_job")]
        {
            run_until(&with_table(kind, place), |summary| most_streams(summary) >= 16);
        }
    });
}

#[test]
fn memory_that_each_instance_takes_does() {
    with_little_memory(|| {
        let summary = with_table("PerStream", "own").with("process.duration=300ms").run();
        assert!(most_streams(&summary) == 2 && reason(&summary).contains("the job's memory"));
    });
}
