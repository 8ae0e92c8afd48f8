//! The cache of graphs, and batches.

use beamfence::prelude::*;

use crate::harness::{COMPLETION_MODES, isolated};
use crate::heap;
use crate::kernels::{Kernels, mixed, series};
use crate::pipeline::{Log, Pipeline, tag};

/// A series of `len(event)` values, mixed `rounds(event)` times and checked.
fn mixing(len: fn(u64) -> usize, rounds: fn(u64) -> u32) -> Pipeline {
    let mut pipeline = Pipeline::new("sim");
    pipeline.producer("work", move |setup| {
        let (kernels, out) = (Kernels::new(setup), setup.produces());
        move |event| {
            let number = event.id().event;
            let first = kernels.series(event.queue(), len(number), number)?;
            let last = (0..rounds(number))
                .try_fold(first, |x, key| kernels.mix(event.queue(), &x, key))?;
            event.put(&out, last)
        }
    });
    pipeline.expect("check", "work", move |id| {
        (0..rounds(id.event)).fold(series(len(id.event), id.event), |x, key| mixed(&x, key))
    });
    pipeline
}

#[test]
fn ordinary_changes_of_size_do_not_rebuild_a_graph() {
    let pipeline =
        mixing(|event| if event % 9 == 0 { 0 } else { event as usize * 379 % 4000 }, |_| 2);
    for submit in ["graph", "auto"] {
        let settings = format!(
            "process.streams=1 process.warmup=20 process.events=200 device.submit={submit}"
        );
        let device = pipeline.with(&settings).run().device;
        assert_eq!(device.graphs_built, 0);
        // `auto` may find that the twins are too slow for a graph to pay.
        assert!(device.graph_launches == 200 || submit == "auto", "{device:?}");
    }
}

#[test]
fn ever_new_shapes_leave_memory_flat() {
    isolated(&["alone"], |_| {
        let mut pipeline = Pipeline::new("sim");
        pipeline.producer("shifty", |setup| {
            let kernels = Kernels::new(setup);
            move |event| {
                // The bits of the event's number choose between two kernels.
                let number = event.id().event;
                (0..11).try_for_each(|bit| match number >> bit & 1 {
                    0 => kernels.delay(event.queue(), 0),
                    _ => kernels.trap_if(event.queue(), false),
                })
            }
        });
        let held = heap::sample_at(&mut pipeline, [500, 2000]);
        let device =
            pipeline.with("process.streams=1 process.events=2000 device.submit=graph").run().device;
        assert_eq!(device.graphs_built, 2000);
        assert!(device.peak_bytes < 64 << 10 && device.peak_pinned_bytes < 64 << 10, "{device:?}");
        heap::assert_flat(&held);
    });
}

#[test]
fn full_batches_share_one_submission() {
    let settings =
        "process.threads=1 process.streams=8 process.events=8 device.batch=8 device.batch_wait=20s";
    let device = mixing(|event| 100 * event as usize, |_| 2).with(settings).run().device;
    assert_eq!((device.submissions, device.event_submissions, device.graph_launches), (1, 8, 1));
}

/// The wait is beyond the watchdog's, so a batch that sat it out would fail the job.
#[test]
fn a_part_filled_batch_holds_up_neither_a_run_nor_the_job() {
    let pipeline = mixing(|_| 10, |event| event as u32 % 3)
        .with("device.batch=8 device.batch_wait=60s process.streams=8");
    for completion in COMPLETION_MODES {
        for input in [
            "process.events=3",
            "process.events=50 process.warmup=5 source.events_per_lumi=7 source.lumis_per_run=1",
        ] {
            pipeline.with(completion).with(input).with("process.timeout=10s").run();
        }
    }
}

/// Another event keeps the device busy for longer than the job may take to send the batch off.
#[test]
fn a_part_filled_batch_goes_out_while_the_device_is_busy() {
    let (mut pipeline, order) = (Pipeline::new("sim"), Log::new());
    let log = order.clone();
    pipeline.external("wait", move |setup| {
        let (kernels, log) = (Kernels::new(setup), log.clone());
        move |event| {
            let (number, log) = (event.id().event, log.clone());
            match number {
                1 => kernels.delay(event.queue(), 500_000)?,
                _ => kernels.trap_if(event.queue(), false)?,
            }
            crate::pipeline::then(move |_, _| log.note(number))
        }
    });
    pipeline.with("process.threads=1 process.streams=2 process.events=6 device.batch=2").run();
    assert_ne!(order.take()[1], 1);
}

#[test]
fn one_members_error_does_not_fail_its_neighbours() {
    let mut pipeline = mixing(|_| 10, |_| 2);
    pipeline.producer("fragile", |setup| {
        let (kernels, src) = (Kernels::new(setup), setup.consumes(&tag("work")));
        let out = setup.produces();
        move |event| {
            let (x, fails) = (event.get(&src)?, event.id().event % 5 == 0);
            // It would fault, were a failed module's commands not dropped.
            kernels.trap_if(event.queue(), fails)?;
            let y = kernels.mix(event.queue(), x, 7)?;
            event.put(&out, y)?;
            if fails { bail!("as planned") } else { Ok(()) }
        }
    });
    pipeline.expect("check_more", "fragile", |id| {
        mixed(&mixed(&mixed(&series(10, id.event), 0), 1), 7)
    });
    let summary = pipeline
        .with("process.on_error=skip process.events=100 process.streams=8 device.batch=4")
        .run();
    assert_eq!((summary.events.completed, summary.events.failed), (80, 20));
    assert!(summary.device.submissions < summary.device.event_submissions);
}
