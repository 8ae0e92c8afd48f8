//! Work that is queued, and that no worker ever takes.

use std::time::Duration;

use beamfence::ErrorKind;

use crate::harness::isolated;
use crate::pipeline::{Pipeline, assert_mentions, then};

/// No module is running and no event waits for anything, so only the queues can tell.
#[test]
fn the_watchdog_notices_tasks_that_no_thread_is_left_for() {
    isolated(&["only"], |_| {
        let mut pipeline = Pipeline::new("cpu");
        pipeline.external("hog", |_| {
            |event| {
                let (promise, _) = event.promise();
                rayon::spawn(move || {
                    promise.fulfil(());
                    std::thread::sleep(Duration::MAX);
                });
                then(|_, _| Ok(()))
            }
        });
        let (_, error) =
            pipeline.with("process.threads=1 process.streams=1 process.timeout=500ms").fail();
        assert_eq!(error.kind(), ErrorKind::Timeout);
        assert_mentions(&error, &["no worker takes the 1 queued task", "spawned on rayon"]);
    });
}
