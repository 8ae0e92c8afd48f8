//! Device faults and kernels that do not end.

use beamfence::ErrorKind;
use beamfence::prelude::*;

use crate::harness::{all_modes, each_fault, isolated};
use crate::kernels::Kernels;
use crate::pipeline::{Log, Pipeline, assert_mentions, tag, then};

on_sim_and_gpu!(
    a_fault_between_acquire_and_produce_ends_the_job,
    a_fault_in_a_last_module_ends_the_job,
    debug_mode_names_the_kernel,
    the_watchdog_names_a_kernel_that_hangs,
);

const FAULTY: u64 = 30;

/// A GPU needs a process for each, so it leaves out `submit = "auto"`, which is a mix of the others.
fn modes(backend: &str) -> Vec<String> {
    let mut modes = all_modes();
    modes.retain(|mode| backend != "cuda" || !mode.contains("submit=auto"));
    modes.push("device.fence=blocking".to_owned());
    modes
}

fn with_fault(backend: &str, awaited: bool) -> Pipeline {
    let mut pipeline = Pipeline::new(backend);
    // The input has no end, and skipping must not apply.
    pipeline.set("process.on_error=skip").series("input", 100);
    if awaited {
        pipeline.external("culprit", |setup| {
            let (kernels, src) =
                (Kernels::new(setup), setup.consumes::<Buffer<u32>>(&tag("input")));
            move |event| {
                let faulty = event.id().event == FAULTY;
                kernels.trap_if(event.queue(), faulty)?;
                let copy = event.download(event.get(&src)?)?;
                then(move |_, done| {
                    if faulty {
                        std::process::abort();
                    }
                    done.take(copy).map(drop)
                })
            }
        });
    } else {
        pipeline.producer("culprit", |setup| {
            let kernels = Kernels::new(setup);
            setup.depends_on(&tag("input"));
            move |event| {
                let faulty = event.id().event == FAULTY;
                kernels.trap_if(event.queue(), faulty)
            }
        });
    }
    pipeline
}

fn ends_the_job(mut pipeline: Pipeline) {
    let written = Log::new();
    let log = written.clone();
    pipeline.output("out", move |_| {
        let log = log.clone();
        move |event| log.note(event.id().event)
    });
    let (summary, error) = pipeline.fail();
    assert_eq!(error.kind(), ErrorKind::Device, "{error}");
    assert_mentions(&error, &["device fault", &format!("event {FAULTY} "), "`culprit`"]);
    assert_eq!(summary.error, Some(error.to_string()));
    let (events, written) = (summary.events, written.take());
    assert!(events.failed > 0 && events.read == events.completed + events.failed, "{events:?}");
    assert!(
        written.len() < FAULTY as usize && written.iter().copied().eq(1..=written.len() as u64)
    );
}

fn a_fault_between_acquire_and_produce_ends_the_job(backend: &str) {
    each_fault(backend, &modes(backend), |mode| ends_the_job(with_fault(backend, true).with(mode)));
}

fn a_fault_in_a_last_module_ends_the_job(backend: &str) {
    each_fault(backend, &modes(backend), |mode| {
        ends_the_job(with_fault(backend, false).with(mode))
    });
}

fn debug_mode_names_the_kernel(backend: &str) {
    each_fault(backend, &["device.debug=true"], |mode| {
        let (_, error) = with_fault(backend, false).with(mode).fail();
        assert_eq!(error.kind(), ErrorKind::Device);
        assert_mentions(&error, &["in kernel `trap_if` of module `culprit`"]);
    });
}

/// A job that times out leaves its threads behind, so even on `sim` this needs its own process.
fn the_watchdog_names_a_kernel_that_hangs(backend: &str) {
    let modes = ["device.completion=auto", "device.completion=callback", "device.fence=blocking"];
    isolated(&modes, |mode| {
        let mut pipeline = Pipeline::new(backend);
        pipeline.set("process.events=8 process.timeout=1s").producer("stuck", |setup| {
            let kernels = Kernels::new(setup);
            move |event| {
                let micros = if event.id().event == 3 { 3_000_000 } else { 0 };
                kernels.delay(event.queue(), micros)
            }
        });
        let (summary, error) = pipeline.with(mode).fail();
        assert_eq!(error.kind(), ErrorKind::Timeout);
        assert_mentions(&error, &["event 3 (run 1, lumi 1): waiting for device work of `stuck`"]);
        assert!(summary.events.completed < 8);
    });
}
