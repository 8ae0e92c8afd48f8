//! Whether the job is running, stopping, failed or over. Every part may ask, and any may fail it.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    /// Nothing is in flight any more.
    Drained,
    /// Something is stuck, and may still use the job's memory.
    Abandoned,
}

/// What ends the supervisor's wait.
#[derive(Default)]
struct News {
    end: Option<End>,
    has_unseen_failure: bool,
}

#[derive(Default)]
pub(super) struct Status {
    has_failed: AtomicBool,
    failure: Mutex<Option<Error>>,
    interrupted: AtomicBool,
    out_of_time: AtomicBool,
    /// The program is keeping the job waiting, so this time does not count towards the time-out.
    pub is_held: AtomicBool,
    input_ended: AtomicBool,
    cut_short: AtomicBool,
    /// The streams, runs and luminosity blocks that are open. The job has drained when none is.
    open: AtomicUsize,
    news: Mutex<News>,
    changed: Condvar,
}

impl Status {
    /// Each stream counts as open until it has seen the end of the input.
    pub fn new(streams: usize) -> Self {
        Self { open: streams.into(), ..Self::default() }
    }

    /// Ends the job with this error, unless it has one. Events in flight are drained, and nothing
    /// else is begun.
    pub fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(error);
        self.has_failed.store(true, Relaxed);
        self.news.lock().has_unseen_failure = true;
        self.changed.notify_all();
    }

    /// Ends the job without waiting for what is in flight.
    pub fn abandon(&self, error: Error) {
        self.fail(error);
        self.finish(End::Abandoned);
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    pub fn failure(&self) -> Option<Error> {
        self.failure.lock().clone()
    }

    pub fn interrupt(&self) {
        self.interrupted.store(true, Relaxed);
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Relaxed)
    }

    /// `process.duration` has passed.
    pub fn run_out_of_time(&self) {
        self.out_of_time.store(true, Relaxed);
    }

    /// Whether the job has been told to stop. The events that are read are still finished.
    pub fn is_stopping(&self) -> bool {
        self.is_interrupted() || self.out_of_time.load(Relaxed)
    }

    /// Whether no more events are to be read, for whichever reason.
    pub fn refuses_input(&self) -> bool {
        self.has_failed() || self.is_stopping()
    }

    /// `cut_short`: there was more input, but the job was told to stop.
    pub fn end_input(&self, cut_short: bool) {
        self.cut_short.store(cut_short, Relaxed);
        self.input_ended.store(true, Relaxed);
    }

    pub fn has_input_ended(&self) -> bool {
        self.input_ended.load(Relaxed)
    }

    pub fn was_cut_short(&self) -> bool {
        self.cut_short.load(Relaxed)
    }

    /// Only something that is open may open another, so the count never rises from zero.
    pub fn open_one(&self) {
        self.open.fetch_add(1, Release);
    }

    pub fn close_one(&self) {
        if self.open.fetch_sub(1, AcqRel) == 1 {
            self.finish(End::Drained);
        }
    }

    fn finish(&self, end: End) {
        self.news.lock().end.get_or_insert(end);
        self.changed.notify_all();
    }

    /// Waits until the job fails or ends, but no longer than `patience`. A failure since the last
    /// call counts too.
    pub fn wait(&self, patience: Duration) -> Option<End> {
        let mut news = self.news.lock();
        if news.end.is_none() && !news.has_unseen_failure {
            self.changed.wait_for(&mut news, patience);
        }
        news.has_unseen_failure = false;
        news.end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_between_two_waits_ends_the_second() {
        let status = Status::new(1);
        status.fail(Error::new("broken"));
        let (sender, ended) = std::sync::mpsc::channel();
        std::thread::spawn(move || sender.send(status.wait(Duration::from_secs(3600))));
        assert_eq!(ended.recv_timeout(Duration::from_secs(60)), Ok(None));
    }
}
