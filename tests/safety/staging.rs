//! Host memory around copies that have not run yet.

use crate::harness::SUBMIT_MODES;
use crate::kernels::{Kernels, same, series};
use crate::pipeline::{Pipeline, then};

on_sim_and_gpu!(
    host_buffers_may_be_changed_dropped_or_forgotten_during_their_upload,
    a_download_that_is_dropped_or_kept_harms_no_later_one,
);

const LEN: usize = 500;

fn host_buffers_may_be_changed_dropped_or_forgotten_during_their_upload(backend: &str) {
    let mut pipeline = Pipeline::new(backend);
    pipeline.set("process.events=40").producer("up", |setup| {
        let (kernels, out) = (Kernels::new(setup), setup.produces());
        move |event| {
            let values = series(4 * LEN, event.id().event);
            let queue = event.queue();
            kernels.delay(queue, 100)?;
            let mut all = queue.alloc(4 * LEN)?;
            for (index, (values, part)) in
                values.chunks(LEN).zip(all.view_mut().chunks(LEN)).enumerate()
            {
                let mut pinned = queue.host_alloc(LEN)?;
                pinned.copy_from_slice(values);
                let copy = if index == 0 {
                    queue.upload(&pinned)?
                } else {
                    queue.upload_pinned(&pinned)?
                };
                match index {
                    0 | 1 => {
                        pinned[1..].fill(0);
                        same(&pinned[..2], &[values[0], 0])?;
                    }
                    2 => drop(pinned),
                    _ => std::mem::forget(pinned),
                }
                // This would get the memory that was just given up, if that were free.
                queue.host_alloc::<u32>(LEN)?.fill(7);
                queue.copy(&copy, part)?;
                std::mem::forget(copy);
            }
            event.put(&out, all)
        }
    });
    pipeline.expect("check", "up", |id| series(4 * LEN, id.event));
    for mode in SUBMIT_MODES {
        assert_eq!(pipeline.with(mode).run().events.completed, 40);
    }
}

fn a_download_that_is_dropped_or_kept_harms_no_later_one(backend: &str) {
    let kept = crate::pipeline::Log::new();
    let log = kept.clone();
    let mut pipeline = Pipeline::new(backend);
    pipeline.set("process.events=40").external("down", move |setup| {
        let (kernels, log) = (Kernels::new(setup), log.clone());
        move |event| {
            let (number, log) = (event.id().event, log.clone());
            let values = kernels.series(event.queue(), LEN, number)?;
            let copy = event.download(&values)?;
            let kernels = kernels.clone();
            then(move |event, done| {
                log.push((number, done.take(copy)?));
                let other = kernels.series(event.queue(), LEN, 0)?;
                kernels.delay(event.queue(), 100)?;
                event.queue().download(&other).map(drop)
            })
        }
    });
    for mode in SUBMIT_MODES {
        pipeline.with(mode).run();
        let kept = kept.take();
        assert_eq!(kept.len(), 40);
        // The job has ended, and its memory is still good.
        kept.iter().for_each(|(number, values)| same(values, &series(LEN, *number)).unwrap());
    }
}
