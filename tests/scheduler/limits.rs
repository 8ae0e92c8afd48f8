//! What may run at once: modules of one event, events in one module, and none of it on a blocked thread.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};

use rayon::prelude::*;

use crate::pipeline::{Log, Pipeline, then};

/// The events inside `limited` stay there until all 12 streams have an event, on one thread.
fn most_inside(change: impl FnOnce(&mut Pipeline), declared: Option<usize>) -> usize {
    let (held, counts) = (Log::new(), Log::new());
    let (arrived, inside) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let mut pipeline = Pipeline::new("cpu");
    pipeline.set("process.threads=1 process.streams=12 process.events=100");
    let shared = (held.clone(), arrived.clone(), counts.clone());
    pipeline.external("limited", move |setup| {
        declared.inspect(|&limit| setup.limit_concurrency(limit));
        let ((held, arrived, counts), inside) = (shared.clone(), inside.clone());
        move |event| {
            counts.push(inside.fetch_add(1, SeqCst) + 1);
            if arrived.load(SeqCst) < 12 {
                held.push(event.promise().0);
            }
            let inside = inside.clone();
            then(move |_, _| {
                inside.fetch_sub(1, SeqCst);
                Ok(())
            })
        }
    });
    pipeline.analyzer("free", move |_| {
        let (held, arrived) = (held.clone(), arrived.clone());
        move |_| {
            if arrived.fetch_add(1, SeqCst) + 1 == 12 {
                held.take().into_iter().for_each(|promise| promise.fulfil(()));
            }
            Ok(())
        }
    });
    change(&mut pipeline);
    assert_eq!(pipeline.run().events.completed, 100);
    counts.take().into_iter().max().unwrap()
}

#[test]
fn events_wait_for_a_place_in_a_module_without_holding_a_thread() {
    assert!(most_inside(|_| {}, None) >= 11);
    assert_eq!(most_inside(|it| _ = it.retype("limited", "SerialWork"), None), 1);
    assert_eq!(most_inside(|_| {}, Some(5)), 5);
    assert_eq!(most_inside(|it| _ = it.set("modules.limited.concurrency=3"), Some(5)), 3);
    assert_eq!(most_inside(|it| _ = it.set("modules.limited.concurrency=8"), Some(5)), 5);
}

#[test]
fn independent_modules_of_one_event_run_side_by_side() {
    let (mut pipeline, barrier) = (Pipeline::new("cpu"), Arc::new(Barrier::new(4)));
    for label in ["a", "b", "c", "d"] {
        let barrier = barrier.clone();
        pipeline.analyzer(label, move |_| {
            let barrier = barrier.clone();
            move |_| {
                barrier.wait();
                // A module that is over in microseconds is not worth another thread.
                std::thread::sleep(std::time::Duration::from_micros(100));
                Ok(())
            }
        });
    }
    pipeline.with("process.threads=4 process.streams=1 process.events=50").run();
}

#[test]
fn a_module_may_hold_a_lock_across_par_iter() {
    for kind in ["Analyzer", "SerialAnalyzer"] {
        let (mut pipeline, total) = (Pipeline::new("cpu"), Arc::new(Mutex::new(0)));
        for label in ["a", "b"] {
            let total = total.clone();
            pipeline.analyzer(label, move |_| {
                let total = total.clone();
                move |_| {
                    let mut total = total.lock().unwrap();
                    let nap = |_: &u64| std::thread::sleep(std::time::Duration::from_micros(20));
                    *total += (1..9).into_par_iter().inspect(nap).sum::<u64>();
                    Ok(())
                }
            });
            pipeline.retype(label, kind);
        }
        for (threads, streams) in [(1, 4), (2, 8), (6, 1), (6, 3)] {
            pipeline
                .with(&format!(
                    "process.events=50 process.threads={threads} process.streams={streams}"
                ))
                .run();
        }
        assert_eq!(*total.lock().unwrap(), 4 * 50 * 2 * 36);
    }
}
