//! Nothing makes one stream wait for another.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use beamfence::prelude::*;

use crate::harness::all_modes;
use crate::kernels::{Kernels, mixed, series};
use crate::pipeline::{Pipeline, tag, then};

on_sim_and_gpu!(
    no_driver_call_synchronizes_after_warm_up,
    a_long_kernel_does_not_hold_up_the_other_streams,
);

fn no_driver_call_synchronizes_after_warm_up(backend: &str) {
    let len = |event: u64| event as usize * 37 % 2000;
    let mut pipeline = Pipeline::new(backend);
    pipeline.set("process.warmup=20 process.events=100").producer("host", move |setup| {
        let out = setup.produces();
        move |event| event.put(&out, series(len(event.id().event), event.id().event))
    });
    pipeline.mix("a", "host", 1).mix("b", "a", 2).mix("unread", "b", 3);
    pipeline.expect("check", "b", move |id| mixed(&mixed(&series(len(id.event), id.event), 1), 2));
    for mode in all_modes() {
        let summary = pipeline.with(&mode).run();
        assert_eq!(
            (summary.events.completed, summary.device.synchronizing_calls),
            (100, 0),
            "{mode}"
        );
    }
    // The count is not idle: the baseline waits once in each event.
    assert_eq!(pipeline.with("device.fence=blocking").run().device.synchronizing_calls, 100);
}

/// With one thread. Had the other streams waited, each could have finished one event at most.
fn a_long_kernel_does_not_hold_up_the_other_streams(backend: &str) {
    const LONG: u64 = 20;
    let modes = [
        "device.submit=eager",
        "device.submit=graph device.completion=callback",
        "device.completion=block",
        "device.completion=poll",
    ];
    for mode in modes {
        let (running, overtakers) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicU64::new(0)));
        let shared = (running.clone(), overtakers.clone());
        let mut pipeline = Pipeline::new(backend);
        pipeline.set("process.threads=1 process.events=150").series("input", 100);
        pipeline.external("wait", move |setup| {
            let (kernels, src) =
                (Kernels::new(setup), setup.consumes::<Buffer<u32>>(&tag("input")));
            let shared = shared.clone();
            move |event| {
                let ((running, overtakers), long) = (shared.clone(), event.id().event == LONG);
                let began_later = running.fetch_or(long, SeqCst);
                kernels.delay(event.queue(), if long { 500_000 } else { 0 })?;
                let copy = event.download(event.get(&src)?)?;
                then(move |_, done| {
                    let still_running = running.fetch_and(!long, SeqCst);
                    overtakers.fetch_add(u64::from(began_later && still_running), SeqCst);
                    done.take(copy).map(drop)
                })
            }
        });
        pipeline.with(mode).run();
        assert!(overtakers.load(SeqCst) > 8, "{overtakers:?} with {mode}");
    }
}
