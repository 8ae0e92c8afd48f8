//! Every back end and way of submitting gives the bits that `cpu` gives, in the same order.

use crate::job::{DEVICE, Job, Outcome, SMALL_LISTS};
use crate::support::{PIXEL_STAGES, gpu};

const SUBMISSIONS: [[&str; 3]; 3] = [
    ["device.submit=eager", "device.batch=1", "process.streams=3"],
    ["device.submit=graph", "device.batch=1", "process.streams=3"],
    ["device.submit=graph", "device.batch=4", "process.streams=8"],
];

fn agrees_with_cpu(backend: &str, tags: &[&str], job: impl Fn(&str) -> Job) -> Outcome {
    let reference = job("cpu").set(["process.streams=1"]).write(tags).run();
    for submission in SUBMISSIONS {
        let outcome = job(backend).set(submission).write(tags).run();
        outcome.assert_same(&reference, tags, &format!("{backend} with {submission:?}"));
        if backend == "cuda" && submission[0].ends_with("graph") {
            let device = &outcome.summary["device"];
            assert!(device["graph_launches"].as_u64() > Some(0), "nothing was replayed: {device}");
        }
    }
    reference
}

fn every_stage(backend: &str, events: u32) {
    let dead = ["conditions.calibration.dead_modules=[3, 4, 100, 1183]"];
    agrees_with_cpu(backend, &PIXEL_STAGES, |backend| Job::new(DEVICE, backend, events).set(dead));
}

fn full_buffers(backend: &str) {
    let small = SMALL_LISTS
        .map(|(list, module, capacity)| format!("modules.{module}.max_{list}={capacity}"));
    let outcome = agrees_with_cpu(backend, &PIXEL_STAGES[3..], |backend| {
        Job::new(DEVICE, backend, 4).set(&small)
    });
    for (list, module, _) in SMALL_LISTS {
        assert!(outcome.counter(module, &format!("dropped_{list}")) > 0, "{list} had room");
    }
}

fn empty_events(backend: &str) {
    let nothing = ["source.pileup=0", "source.noise=0", "source.hard=false"];
    agrees_with_cpu(backend, &PIXEL_STAGES, |backend| Job::new(DEVICE, backend, 4).set(nothing));
}

#[test]
fn sim_agrees_at_every_stage() {
    every_stage("sim", 3);
}

#[test]
fn sim_agrees_when_buffers_are_full() {
    full_buffers("sim");
}

#[test]
fn sim_agrees_on_empty_events() {
    empty_events("sim");
}

#[test]
fn gpu_agrees_at_every_stage() {
    if gpu() {
        every_stage("cuda", 8);
    }
}

#[test]
fn gpu_agrees_when_buffers_are_full_or_empty() {
    if gpu() {
        full_buffers("cuda");
        empty_events("cuda");
    }
}

/// Long enough for memory and graphs to be reused, with events of different sizes in flight together.
#[test]
fn gpu_agrees_over_many_events() {
    if gpu() {
        agrees_with_cpu("cuda", &PIXEL_STAGES[5..], |backend| Job::new(DEVICE, backend, 200));
    }
}

/// More words and doublets than the fixed grids have threads, and more tracks than they have warps.
#[test]
fn gpu_agrees_at_200_collisions() {
    if gpu() {
        let crowded = [
            "source.pileup=200",
            "modules.doublets.max_doublets=600000",
            "modules.quadruplets.max_links=90000",
        ];
        let tags = ["clusters", "hits", "quadruplets", "tracks", "vertices", "vertices:assignment"];
        agrees_with_cpu("cuda", &tags, |backend| Job::new(DEVICE, backend, 2).set(crowded));
    }
}

#[test]
fn gpu_counts_overflows_when_nothing_is_copied_back() {
    if gpu() {
        agrees_with_cpu("cuda", &[], |backend| {
            Job::new(DEVICE, backend, 40).set(["modules.tracks.max_tracks=30"])
        });
    }
}

/// Memory that events had to take turns at would keep one of the two submissions out of batches.
#[test]
fn both_submissions_of_an_event_are_batched() {
    let batched =
        ["device.batch=4", "device.batch_wait=1s", "process.streams=8", "source.pileup=5"];
    let outcome = Job::new(DEVICE, "sim", 64).set(batched).run();
    let count = |name: &str| outcome.summary["device"][name].as_f64().unwrap();
    assert!(
        count("event_submissions") > 2.0 * count("submissions"),
        "{}",
        outcome.summary["device"]
    );
}
