//! Kernels and copies of every kind give the same results one by one, in a graph and in a batch.
//!
//! The reference is `cpu`, whose twins are written from what each kernel is meant to compute.

mod arguments;
mod grids;
mod views;

use beamfence::Summary;
use beamfence::prelude::*;

use crate::kernels::{Kernels, same, series};
use crate::pipeline::{Log, Pipeline, tag, then};

on_sim_and_gpu!(
    grids_and_blocks,
    kernel_arguments,
    views_and_lengths,
    branching_and_filtered_modules
);

const USUAL: usize = 300;
const EVENTS: u64 = 48;

/// From none to a thousand times the usual, which is above 1 MiB.
fn len(event: u64) -> usize {
    match event {
        3 | 20 | 21 => 0,
        9 => 1,
        14 => 40 * USUAL,
        30 => 1000 * USUAL,
        _ => USUAL / 2 + (event as usize * 97) % USUAL,
    }
}

/// Takes the module's kernels, the input and the event's number.
type Make<K> = fn(&K, &mut Queue<'_>, &Buffer<u32>, u64) -> Result<Buffer<u32>>;

/// Modules that each make a buffer of the event's input.
struct Cases {
    pipeline: Pipeline,
    labels: Vec<&'static str>,
    /// Label, event and values.
    results: Log<(&'static str, u64, Option<Vec<u32>>)>,
}

impl Cases {
    fn new() -> Self {
        let mut pipeline = Pipeline::new("cpu");
        pipeline.set(&format!("process.events={EVENTS} process.streams=8")).producer(
            "input",
            |setup| {
                let out = setup.produces();
                move |event| event.put(&out, series(len(event.id().event), event.id().event))
            },
        );
        Self { pipeline, labels: Vec::new(), results: Log::new() }
    }

    fn add<K: Send + 'static>(
        &mut self,
        label: &'static str,
        declare: fn(&mut Setup<'_>) -> K,
        record: Make<K>,
    ) {
        self.labels.push(label);
        self.pipeline.producer(label, move |setup| {
            let (kernels, src, out) =
                (declare(setup), setup.consumes(&tag("input")), setup.produces());
            move |event| {
                let (input, number) = (event.get(&src)?, event.id().event);
                let values = record(&kernels, event.queue(), input, number)?;
                event.put(&out, values)
            }
        });
    }

    /// Returns the summary of `submit = "graph"`. One module fetches all results, so that a graph
    /// spans the others.
    fn compare(mut self, backend: &str) -> Summary {
        let (labels, results) = (self.labels.clone(), self.results.clone());
        self.pipeline.external("collect", move |setup| {
            let optional = |label| (label, setup.consumes::<Buffer<u32>>(&tag(label)).optional());
            let (tokens, results) =
                (Vec::from_iter(labels.iter().copied().map(optional)), results.clone());
            move |event| {
                let (mut copies, results) = (Vec::new(), results.clone());
                for (label, token) in &tokens {
                    copies.push((
                        *label,
                        event.get(token)?.map(|it| event.download(it)).transpose()?,
                    ));
                }
                then(move |event, done| {
                    for (label, copy) in copies {
                        let values = copy.map(|copy| done.take(copy)).transpose()?;
                        results.push((label, event.id().event, values.map(|it| it.to_vec())));
                    }
                    Ok(())
                })
            }
        });
        self.pipeline.run();
        let expected = self.results.sorted();
        assert!(expected.len() >= self.labels.len() * EVENTS as usize);
        let run = |mode: &str| {
            let summary = self.pipeline.with(&format!("device.backend={backend} {mode}")).run();
            let found = self.results.sorted();
            assert_eq!(found.len(), expected.len());
            for ((label, event, found), (_, _, expected)) in found.iter().zip(&expected) {
                assert_eq!(found.is_some(), expected.is_some());
                if let Some(Err(error)) =
                    found.as_ref().zip(expected.as_ref()).map(|(a, b)| same(a, b))
                {
                    panic!("`{label}` in event {event} with {mode}: {error}");
                }
            }
            summary
        };
        assert_eq!(run("device.submit=eager").device.replayed_commands, 0);
        run("device.submit=auto");
        let batched = run("device.batch=4 device.batch_wait=50ms").device;
        assert!(
            batched.submissions < batched.event_submissions && batched.replayed_commands > 0,
            "{batched:?}"
        );
        run("device.submit=graph")
    }
}

const LARGE_COPIES: &str = "copies above 1 MiB go to a copy engine";

fn eager_reasons(summary: &Summary) -> Vec<&str> {
    summary.device.eager_reasons.keys().map(String::as_str).collect()
}

fn grids_and_blocks(backend: &str) {
    let mut cases = Cases::new();
    grids::add(&mut cases);
    let summary = cases.compare(backend);
    let mut reasons = eager_reasons(&summary);
    assert!(reasons.contains(&LARGE_COPIES));
    // A grid group may take either route.
    reasons.retain(|reason| *reason != LARGE_COPIES && !reason.contains("`group`"));
    if backend == "cuda" {
        assert!(
            matches!(reasons[..], [why] if why.contains("`raw_block` cannot be wrapped") && why.contains("%ctaid")),
            "{reasons:?}"
        );
    } else {
        assert!(reasons.is_empty(), "{reasons:?}");
    }
}

fn kernel_arguments(backend: &str) {
    let mut cases = Cases::new();
    arguments::add(&mut cases);
    assert_eq!(eager_reasons(&cases.compare(backend)), [LARGE_COPIES]);
}

fn views_and_lengths(backend: &str) {
    let mut cases = Cases::new();
    views::add(&mut cases);
    assert_eq!(eager_reasons(&cases.compare(backend)), [LARGE_COPIES]);
}

fn branching_and_filtered_modules(backend: &str) {
    let mut cases = Cases::new();
    cases.add("repeats", Kernels::new, |kernels, queue, x, event| {
        let first = kernels.mix(queue, x, 0)?;
        (0..event % 3).try_fold(first, |y, round| kernels.mix(queue, &y, round as u32))
    });
    cases.add("either", Kernels::new, |kernels, queue, x, event| match event % 2 {
        0 => kernels.mix(queue, x, 1),
        _ => queue.zeros(x.len()),
    });
    cases.add("filtered", Kernels::new, |kernels, queue, x, _| kernels.mix(queue, x, 2));
    cases.pipeline.external("decide", |setup| {
        let src = setup.consumes::<Buffer<u32>>(&tag("repeats"));
        move |event| {
            let copy = event.download(event.get(&src)?)?;
            crate::pipeline::then_decide(|_, done| {
                Ok(done.take(copy)?.first().is_some_and(|it| it % 5 < 3))
            })
        }
    });
    cases.pipeline.retype("decide", "WorkFilter").set("paths.some=['decide','filtered']");
    let summary = cases.compare(backend);
    assert!((10..EVENTS - 10).contains(&summary.modules["filtered"].runs));
}
