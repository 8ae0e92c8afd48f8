//! Jobs with chosen streams on a machine of 1 GiB. They must not run out of memory, nor give up
//! streams for memory that those do not take.

use std::time::Duration;

use beamfence::Summary;

use crate::capped::capped;
use crate::choice::{most_streams, reason, run_until, waiting};
use crate::pipeline::Pipeline;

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
