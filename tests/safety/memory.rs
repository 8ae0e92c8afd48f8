//! `memory_limit`: fewer events at once, and no failure unless one cannot fit alone.

use crate::harness::SUBMIT_MODES;
use crate::kernels::{Kernels, mixed, series};
use crate::pipeline::{Pipeline, assert_mentions};

on_sim_and_gpu!(
    a_limit_lets_fewer_events_run_at_once,
    events_that_outgrow_the_forecast_spill,
    an_event_that_cannot_fit_alone_is_told_so,
);

const LIMIT: u64 = 64 << 10;
/// Two buffers of this many take 3/8 of the limit, so two events fit at once.
const LEN: usize = 3 << 10;

fn limited(backend: &str, len: impl Fn(u64) -> usize + Copy + Send + Sync + 'static) -> Pipeline {
    let mut pipeline = Pipeline::new(backend);
    pipeline.set(&format!("process.events=60 process.streams=8 device.memory_limit={LIMIT}"));
    pipeline.producer("hungry", move |setup| {
        let (kernels, out) = (Kernels::new(setup), setup.produces());
        move |event| {
            let number = event.id().event;
            let values = kernels.series(event.queue(), len(number), number)?;
            kernels.delay(event.queue(), 2000)?;
            event.put(&out, values)
        }
    });
    pipeline.mix("more", "hungry", 5);
    pipeline.expect("check", "more", move |id| mixed(&series(len(id.event), id.event), 5));
    pipeline
}

fn a_limit_lets_fewer_events_run_at_once(backend: &str) {
    for mode in SUBMIT_MODES {
        let summary = limited(backend, |_| LEN).with("process.threads=1").with(mode).run();
        assert_eq!((summary.events.completed, summary.peak_events_in_flight), (60, 2), "{mode}");
        let device = summary.device;
        assert!((LIMIT * 3 / 8..=LIMIT).contains(&device.peak_bytes), "{device:?}");
        assert!(device.peak_pinned_bytes >= 4 * LEN as u64, "{device:?}");
        assert!(device.spilled_allocations == 0 || !mode.ends_with("eager"), "{device:?}");
    }
}

fn events_that_outgrow_the_forecast_spill(backend: &str) {
    let mut spilled = 0;
    for mode in SUBMIT_MODES {
        let summary =
            limited(backend, |event| if event < 20 { 8 } else { 2 * LEN }).with(mode).run();
        assert_eq!(summary.events.completed, 60);
        assert!(summary.device.peak_bytes <= LIMIT);
        spilled += summary.device.spilled_allocations;
    }
    assert!(spilled > 0);
}

fn an_event_that_cannot_fit_alone_is_told_so(backend: &str) {
    let pipeline = limited(backend, |event| if event == 7 { 10 << 10 } else { LEN });
    let (_, error) = pipeline.fail();
    assert_mentions(
        &error,
        &["module `more`", "event 7 ", "allocate 40.0 KiB", "64.0 KiB", "holds 40.0 KiB"],
    );
    let events = pipeline.with("process.on_error=skip").run().events;
    assert_eq!((events.completed, events.failed), (59, 1));
}
