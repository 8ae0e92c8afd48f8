//! Failures, slow outputs and many jobs leave nothing behind.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use beamfence::ErrorKind;
use beamfence::prelude::*;

use crate::harness::{SUBMIT_MODES, all_modes, isolated};
use crate::heap;
use crate::kernels::{Kernels, mixed, series};
use crate::pipeline::{Log, Pipeline, assert_mentions, tag};

const LEN: usize = 40;

/// An upload, kernels, a fork, a download that is awaited, a tail that is not, and an output.
fn a_bit_of_everything(written: &Log<u64>) -> Pipeline {
    let (mut pipeline, written) = (Pipeline::new("sim"), written.clone());
    pipeline.producer("host", |setup| {
        let out = setup.produces();
        move |event| event.put(&out, series(LEN, event.id().event))
    });
    pipeline.mix("a", "host", 1).expect("check", "a", |id| mixed(&series(LEN, id.event), 1));
    pipeline.producer("tail", |setup| {
        let (kernels, src) = (Kernels::new(setup), setup.consumes(&tag("a")));
        move |event| {
            let x = event.get(&src)?;
            event.queue().fork(0..2, |queue, key| kernels.mix(queue, x, key).map(drop))
        }
    });
    pipeline.output("out", move |_| {
        let written = written.clone();
        move |event| written.note(event.id().event)
    });
    pipeline
}

#[test]
fn a_failure_at_each_point_in_turn_neither_hangs_nor_leaks() {
    isolated(&["allocation", "copy", "launch", "completion"], |operation| {
        let written = Log::new();
        let pipeline = a_bit_of_everything(&written).with("process.events=3 process.streams=2");
        let sweep = |mode: &String| {
            let failures = (1..).take_while(|at| {
                let on_error = ["stop", "skip"][at % 2];
                let settings = format!("device.sim.fail={operation} device.sim.fail_at={at} process.on_error={on_error}");
                let (summary, outcome) = pipeline.with(mode).with(&settings).execute();
                let (events, written) = (summary.events, written.take());
                assert_eq!(events.read, events.completed + events.failed);
                match &outcome {
                    // The output consumes nothing, so it writes the skipped events too.
                    Ok(()) => assert_eq!((events.read, written.len()), (3, 3)),
                    Err(error) => {
                        assert!(written.len() as u64 <= events.completed);
                        assert_mentions(error, &[&format!("injected failure of {operation}")]);
                        assert!(events.failed > 0 && (error.kind() == ErrorKind::Device || operation == "allocation"));
                    }
                }
                events.failed > 0
            });
            assert!(failures.count() >= 2, "{mode}");
        };
        let modes = all_modes();
        heap::assert_no_leak(|| sweep(&modes[0]), || modes.iter().for_each(sweep));
    });
}

#[test]
fn a_thousand_jobs_leak_no_thread_and_no_memory() {
    isolated(&["alone"], |_| {
        let (written, modes) = (Log::new(), all_modes());
        let pipeline =
            a_bit_of_everything(&written).with("process.events=4 source.events_per_lumi=2");
        let cycle = |index: usize| {
            let pipeline = pipeline.with(&modes[index % modes.len()]);
            let job = pipeline.job().unwrap();
            match index % 5 {
                0 => return drop(job),
                1 => job.control().stop(),
                _ => {}
            }
            let (summary, _) = pipeline.execute_job(job);
            assert_eq!(
                [summary.events.completed as usize, written.take().len()],
                [if index % 5 == 1 { 0 } else { 4 }; 2]
            );
        };
        heap::assert_no_leak(|| (0..80).for_each(cycle), || (0..1000).for_each(cycle));
    });
}

#[test]
fn a_slow_output_holds_the_source_back() {
    const STREAMS: u64 = 3;
    let (mut pipeline, newest) = (a_bit_of_everything(&Log::new()), Arc::new(AtomicU64::new(0)));
    let shared = newest.clone();
    pipeline.analyzer("newest", move |_| {
        let newest = shared.clone();
        move |event| {
            newest.fetch_max(event.id().event, SeqCst);
            Ok(())
        }
    });
    pipeline.output("slow", move |_| {
        let newest = newest.clone();
        move |event| {
            std::thread::sleep(Duration::from_millis(2));
            let ahead = newest.load(SeqCst) - event.id().event;
            ensure!(ahead < 4 * STREAMS, "the source is {ahead} events ahead");
            Ok(())
        }
    });
    pipeline.with(&format!("process.events=150 process.streams={STREAMS}")).run();
}

#[test]
fn memory_stays_flat_through_failed_events_forgotten_buffers_and_many_blocks() {
    isolated(&SUBMIT_MODES, |mode| {
        let mut pipeline = a_bit_of_everything(&Log::new());
        pipeline.producer("fragile", |setup| {
            let kernels = Kernels::new(setup);
            move |event| {
                let number = event.id().event;
                let scratch = kernels.series(event.queue(), 1000, number)?;
                event.queue().download(&scratch).map(drop)?;
                if number % 100 == 1 {
                    std::mem::forget(scratch);
                }
                if number % 2 == 0 { bail!("as planned") } else { Ok(()) }
            }
        });
        let held = heap::sample_at(&mut pipeline, [1000, 4000]);
        let settings =
            "process.events=4000 process.threads=1 process.on_error=skip source.events_per_lumi=3";
        let device = pipeline.with(settings).with(mode).run().device;
        assert!(
            device.peak_bytes < 128 << 10 && device.peak_pinned_bytes < 128 << 10,
            "{device:?}"
        );
        heap::assert_flat(&held);
    });
}
