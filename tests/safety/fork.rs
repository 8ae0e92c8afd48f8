//! Fork and join, and memory that is used again within its event.

use beamfence::prelude::*;

use crate::harness::SUBMIT_MODES;
use crate::kernels::{Kernels, mixed, series};
use crate::pipeline::{Log, Pipeline, assert_mentions, tag};

on_sim_and_gpu!(
    a_join_waits_for_every_branch_before_released_memory_is_reused,
    two_products_of_one_module_are_released_at_different_times,
);

const PART: usize = 256;
/// More than there are side streams.
const BRANCHES: usize = 6;
const LEN: usize = PART * BRANCHES;

fn a_join_waits_for_every_branch_before_released_memory_is_reused(backend: &str) {
    let addresses = Log::new();
    let (first, second) = (addresses.clone(), addresses.clone());
    let mut pipeline = Pipeline::new(backend);
    pipeline.set("process.events=60").series("input", LEN);
    pipeline.producer("forked", move |setup| {
        let (kernels, log) = (Kernels::new(setup), first.clone());
        let (src, out) = (setup.consumes::<Buffer<u32>>(&tag("input")), setup.produces());
        move |event| {
            let (x, number) = (event.get(&src)?, event.id().event);
            log.push((number, x.device_ptr().as_ptr().addr()));
            let mut y = event.queue().alloc(LEN)?;
            event.queue().fork(y.view_mut().chunks(PART).enumerate(), |queue, (index, part)| {
                // Each branch is the slowest in some event.
                kernels.delay(queue, if number as usize % BRANCHES == index { 300 } else { 0 })?;
                let mut scratch = queue.alloc(PART)?;
                let from = x.slice(index * PART..(index + 1) * PART);
                kernels.mix_into(queue, from, scratch.view_mut(), 1)?;
                kernels.mix_into(queue, scratch.view(), part, 2)
            })?;
            event.put(&out, y)
        }
    });
    pipeline.producer("after", move |setup| {
        let (kernels, log) = (Kernels::new(setup), second.clone());
        let (src, out) = (setup.consumes(&tag("forked")), setup.produces());
        move |event| {
            let y = event.get(&src)?;
            let z = kernels.mix(event.queue(), y, 3)?;
            log.push((event.id().event, z.device_ptr().as_ptr().addr()));
            event.put(&out, z)
        }
    });
    pipeline.expect("check", "after", |id| mixed(&mixed(&mixed(&series(LEN, id.event), 1), 2), 3));

    for mode in SUBMIT_MODES {
        let summary = pipeline.with(mode).run();
        assert_eq!(summary.events.completed, 60);
        if mode.ends_with("graph") {
            assert_eq!((summary.device.eager_commands, summary.device.graph_launches), (0, 60));
        }
        let addresses = addresses.sorted();
        assert!(
            addresses.chunks(2).all(|pair| pair[0] == pair[1]),
            "`after` reuses `input`'s memory"
        );
    }
}

fn two_products_of_one_module_are_released_at_different_times(backend: &str) {
    let mut pipeline = Pipeline::new(backend);
    pipeline.set("process.events=60").producer("pair", |setup| {
        let kernels = Kernels::new(setup);
        let (early, late) = (setup.produces_as("early"), setup.produces_as("late"));
        move |event| {
            let number = event.id().event;
            let first = kernels.series(event.queue(), LEN, number)?;
            let second = kernels.mix(event.queue(), &first, 9)?;
            event.put(&early, first)?;
            event.put(&late, second)
        }
    });
    pipeline.mix("a", "pair:early", 1).mix("b", "a", 2).mix("c", "b", 3);
    pipeline.producer("last", |setup| {
        let (kernels, src) = (Kernels::new(setup), setup.consumes(&tag("pair:late")));
        let out = setup.produces();
        setup.depends_on(&tag("c"));
        move |event| {
            let late = event.get(&src)?;
            let values = kernels.mix(event.queue(), late, 4)?;
            event.put(&out, values)
        }
    });
    pipeline.expect("check_c", "c", |id| mixed(&mixed(&mixed(&series(LEN, id.event), 1), 2), 3));
    pipeline.expect("check_last", "last", |id| mixed(&mixed(&series(LEN, id.event), 9), 4));
    for mode in SUBMIT_MODES {
        assert_eq!(pipeline.with(mode).run().events.completed, 60);
    }
}

#[test]
fn branches_that_race_are_refused() {
    for backend in crate::support::backends() {
        let mut pipeline = Pipeline::new(backend);
        pipeline.set("process.events=1").producer("racy", |_| {
            |event| {
                let mut y = event.queue().alloc::<u32>(8)?;
                let ranges = [0..3, 3..6, 5..8];
                event.queue().fork(ranges, |queue, range| queue.fill(y.slice_mut(range), 1))
            }
        });
        assert_mentions(&pipeline.fail().1, &["`racy`", "branches 1 and 2"]);
    }
}
