//! The graphs that a job builds do not depend on which of an event's branches is ahead.

use std::sync::{Arc, Condvar, Mutex};

use beamfence::Summary;
use beamfence::prelude::*;

use crate::kernels::{Kernels, mixed, same, series};
use crate::pipeline::{Pipeline, tag, then};

on_sim_and_gpu!(
    siblings_get_the_same_graphs_whichever_comes_first,
    the_input_of_a_skipped_module_is_submitted_alike_whenever_it_ends,
    a_pipeline_without_siblings_is_one_graph,
);

/// Holds one branch of each event back until another has got to a point.
#[derive(Clone, Default)]
struct Baton(Arc<(Mutex<u64>, Condvar)>);

impl Baton {
    fn pass(&self, event: EventId) {
        *self.0.0.lock().unwrap() = event.event;
        self.0.1.notify_all();
    }

    /// Adds a module whose product comes only after `pass`, in the events that are `late`.
    fn add_to(
        &self,
        pipeline: &mut Pipeline,
        label: &str,
        late: impl Fn(u64) -> bool + Copy + Send + Sync + 'static,
    ) {
        let baton = self.clone();
        pipeline.producer(label, move |setup| {
            let (baton, out) = (baton.clone(), setup.produces());
            move |event| {
                let number = event.id().event;
                let behind = |passed: &mut u64| late(number) && *passed != number;
                drop(baton.0.1.wait_while(baton.0.0.lock().unwrap(), behind));
                // Or it would count as trivial, and keep the other branch from getting a thread.
                std::thread::sleep(std::time::Duration::from_micros(100));
                event.put(&out, ())
            }
        });
    }
}

fn graphs(pipeline: &Pipeline) -> [u64; 3] {
    // Waiting at each event's end means that no shape is ever in flight twice.
    let settings = "process.events=10 process.threads=4 process.streams=1 device.submit=graph device.fence=blocking";
    let Summary { device, .. } = pipeline.with(settings).run();
    [device.graphs_built, device.graph_launches, device.replayed_commands]
}

fn siblings_get_the_same_graphs_whichever_comes_first(backend: &str) {
    let with_first = |first: fn(u64) -> u64| {
        let (mut pipeline, baton) = (Pipeline::new(backend), Baton::default());
        pipeline.series("made", 100).mix("common", "made", 1).mix("own", "common", 2);
        for (sibling, src) in [(0, "common"), (1, "own")] {
            baton.add_to(&mut pipeline, &format!("gate{sibling}"), move |event| {
                first(event) != sibling
            });
            let baton = baton.clone();
            pipeline.external(&format!("fetch{sibling}"), move |setup| {
                setup.depends_on(&tag(&format!("gate{sibling}")));
                let (src, baton) = (setup.consumes::<Buffer<u32>>(&tag(src)), baton.clone());
                move |event| {
                    let (copy, baton) = (event.download(event.get(&src)?)?, baton.clone());
                    then(move |event, done| {
                        baton.pass(event.id());
                        let common = mixed(&series(100, event.id().event), 1);
                        same(
                            &done.take(copy)?,
                            &if sibling == 0 { common } else { mixed(&common, 2) },
                        )
                    })
                }
            });
        }
        graphs(&pipeline)
    };
    let orders = [with_first(|_| 0), with_first(|_| 1), with_first(|event| event % 2)];
    assert_eq!(orders, [orders[0]; 3]);
    assert_eq!(orders[0][..2], [3, 30], "the common ancestors, and each sibling with its own");
}

fn the_input_of_a_skipped_module_is_submitted_alike_whenever_it_ends(backend: &str) {
    let with_late = |input_is_late: fn(u64) -> bool| {
        let (mut pipeline, to_input, to_fetch) =
            (Pipeline::new(backend), Baton::default(), Baton::default());
        to_input.add_to(&mut pipeline, "before_input", input_is_late);
        to_fetch.add_to(&mut pipeline, "before_fetch", move |event| !input_is_late(event));
        pipeline.producer("input", |setup| {
            setup.depends_on(&tag("before_input"));
            let (kernels, out) = (Kernels::new(setup), setup.produces());
            move |event| {
                let values = kernels.series(event.queue(), 100, 1)?;
                event.put(&out, values)
            }
        });
        pipeline.analyzer("after_input", move |setup| {
            let (_, baton) = (setup.depends_on(&tag("input")), to_fetch.clone());
            move |event| {
                baton.pass(event.id());
                Ok(())
            }
        });
        pipeline.filter("never", |_| |_| Ok(false)).mix("skipped", "input", 1);
        pipeline.external("fetch", move |setup| {
            setup.depends_on(&tag("before_fetch"));
            setup.depends_on(&tag("skipped"));
            let baton = to_input.clone();
            move |event| {
                let (zeros, baton) = (event.queue().zeros::<u32>(4)?, baton.clone());
                let copy = event.download(&zeros)?;
                then(move |event, done| {
                    baton.pass(event.id());
                    same(&done.take(copy)?, &[0; 4])
                })
            }
        });
        graphs(pipeline.set("paths.stopped=['never','skipped']"))
    };
    let orders = [with_late(|_| true), with_late(|_| false), with_late(|event| event % 2 == 0)];
    assert_eq!(orders, [orders[0]; 3]);
}

fn a_pipeline_without_siblings_is_one_graph(backend: &str) {
    let mut pipeline = Pipeline::new(backend);
    pipeline.series("made", 100).mix("first", "made", 1).mix("second", "first", 2);
    pipeline.retype("first", "SerialProducer");
    pipeline.expect("check", "second", |id| mixed(&mixed(&series(100, id.event), 1), 2));
    assert_eq!(graphs(&pipeline)[..2], [1, 10]);
}
