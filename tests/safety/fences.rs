//! Memory is recycled only behind its fence, and `sim` sees it when that is taken out.

use beamfence::ErrorKind;
use beamfence::prelude::*;

use crate::harness::all_modes;
use crate::kernels::{Kernels, mixed, series};
use crate::pipeline::{Log, Pipeline, assert_mentions, tag};

const LEN: usize = 64;
const EVENTS: u64 = 12;

/// Nothing waits for `last`, which is slow. A raw command logs what it then reads of `first`.
fn with_last_producer(seen: &Log<(u64, Vec<u32>)>) -> Pipeline {
    let (mut pipeline, seen) = (Pipeline::new("sim"), seen.clone());
    pipeline.series("first", LEN).producer("last", move |setup| {
        let (kernels, src) = (Kernels::new(setup), setup.consumes(&tag("first")));
        let (out, seen) = (setup.produces(), seen.clone());
        move |event| {
            let (x, number, seen) = (event.get(&src)?, event.id().event, seen.clone());
            let queue = event.queue();
            kernels.delay(queue, 100)?;
            let y = kernels.mix(queue, x, 1)?;
            let address = queue.address(&y)?;
            // SAFETY: on `sim` the closure is the work, and it reads only what was just declared.
            unsafe { queue.raw(move |_| seen.note((number, address.as_slice(LEN).to_vec()))) };
            event.put(&out, y)
        }
    });
    pipeline.with(&format!("process.events={EVENTS} process.threads=1"))
}

fn with_unread_product(seen: &Log<(u64, Vec<u32>)>) -> Pipeline {
    let mut pipeline = with_last_producer(seen);
    pipeline.analyzer("idle", |setup| {
        let src = setup.consumes::<Buffer<u32>>(&tag("last"));
        move |event| event.get(&src).map(drop)
    });
    pipeline
}

#[test]
fn a_last_producer_and_an_unread_product_are_safe_for_hundreds_of_seeds() {
    let (seen, modes) = (Log::new(), all_modes());
    let expected = Vec::from_iter((1..=EVENTS).map(|event| (event, mixed(&series(LEN, event), 1))));
    for pipeline in [with_last_producer(&seen), with_unread_product(&seen)] {
        for seed in 0..256 {
            let (mode, threads) = (&modes[seed % modes.len()], 1 + seed / 128);
            pipeline
                .with(&format!("device.sim.seed={seed} process.threads={threads} {mode}"))
                .run();
            assert!(seen.sorted() == expected, "seed {seed}");
        }
    }
}

#[test]
fn without_the_fence_the_same_pipelines_race() {
    let seen = Log::new();
    for pipeline in [with_last_producer(&seen), with_unread_product(&seen)] {
        for seed in 0..50 {
            let submit = ["eager", "graph"][seed % 2];
            let settings = format!(
                "device.sim.seed={seed} device.submit={submit} device.sim.ignore_fences=true"
            );
            let (_, error) = pipeline.with(&settings).fail();
            assert_eq!(error.kind(), ErrorKind::Device);
            assert_mentions(
                &error,
                &["data race: module `first` writes memory that module `last` "],
            );
        }
    }
}

#[test]
fn memory_that_was_never_written_is_poisoned() {
    let mut pipeline = Pipeline::new("sim");
    pipeline.set("process.events=20").producer("careless", |setup| {
        let out = setup.produces();
        move |event| {
            event.queue().zeros::<u32>(LEN)?;
            let reused = event.queue().alloc::<u32>(LEN)?;
            event.put(&out, reused)
        }
    });
    pipeline.expect("check", "careless", |_| vec![u32::MAX; LEN]).run();
}
