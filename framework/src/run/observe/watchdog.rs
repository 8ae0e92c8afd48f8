//! The time-out: noticing that something has stopped moving, and saying what.

use std::fmt::Write;
use std::time::Duration;

use super::activity::{Activity, Pulse, Waiting};
use crate::error::{Error, ErrorKind};
use crate::plan::Plan;

const MOST_LINES: usize = 64;

pub struct Watchdog<'a> {
    activity: &'a Activity,
    plan: &'a Plan,
    timeout: Duration,
    /// The time of the last check.
    now: Duration,
    /// Each worker's last pulse, and since when it has been that.
    workers: Vec<(Pulse, Duration)>,
    /// When there was last no task queued, or some worker moved.
    queues_moved: Duration,
    /// When some worker last moved.
    workers_moved: Duration,
}

impl<'a> Watchdog<'a> {
    pub fn new(activity: &'a Activity, plan: &'a Plan, timeout: Duration) -> Self {
        let workers = vec![Default::default(); activity.heartbeats.len()];
        let zero = Duration::ZERO;
        Self {
            activity,
            plan,
            timeout,
            now: zero,
            workers,
            queues_moved: zero,
            workers_moved: zero,
        }
    }

    /// The error for a job in which something has taken too long. `now` is the time for which the
    /// job has been awake, and `queued` tasks wait for a worker.
    ///
    /// The job has used so many `streams`. While it is `congested`, waits count only from the last time
    /// that a worker moved: they are in a queue that the framework has made too long.
    pub fn check(
        &mut self,
        now: Duration,
        queued: usize,
        (streams, congested): (usize, bool),
    ) -> Option<Error> {
        self.now = now;
        if queued == 0 {
            self.queues_moved = now;
        }
        let mut oldest = now;
        for (heartbeat, (seen, since)) in self.activity.heartbeats.iter().zip(&mut self.workers) {
            let pulse = heartbeat.pulse();
            if pulse != *seen {
                (*seen, *since) = (pulse, now);
                (self.queues_moved, self.workers_moved) = (now, now);
            }
            if pulse.module.is_some() {
                oldest = oldest.min(*since);
            }
        }
        for stream in &self.activity.streams {
            for wait in &mut stream.waits.lock().open {
                let since = *wait.first_seen.get_or_insert(now);
                let since = if congested { since.max(self.workers_moved) } else { since };
                oldest = oldest.min(*wait.first_seen.insert(since));
            }
        }
        (now - oldest.min(self.queues_moved) > self.timeout).then(|| self.report(queued, streams))
    }

    fn report(&self, queued: usize, streams: usize) -> Error {
        let mut mentioned = vec![false; self.activity.streams.len()];
        let mut lines = self.running(&mut mentioned);
        if queued > 0 && self.queues_moved < self.now {
            let cause = match lines.len() < self.workers.len() {
                true => "jobs that modules spawned on rayon may be holding the threads",
                false => "all threads are held as listed",
            };
            let line = format!("no worker takes the {queued} queued tasks ({cause})");
            lines.push((self.queues_moved, line));
        }
        lines.extend(self.waiting(&mut mentioned));
        lines.sort_by_key(|(since, _)| *since);

        let timeout = humantime::format_duration(self.timeout);
        let mut message = format!("timed out: no progress for `process.timeout` = {timeout}");
        for (since, line) in lines.iter().take(MOST_LINES) {
            let _ = write!(message, "\n  {line}, for {:.1} s", (self.now - *since).as_secs_f64());
        }
        let others = (0..streams).filter(|&stream| !mentioned[stream]).take(MOST_LINES);
        let others: Vec<String> = others.map(|stream| stream.to_string()).collect();
        if !others.is_empty() {
            let _ = write!(
                message,
                "\n  waiting for a thread, for their turn, or for nothing: streams {}",
                others.join(", ")
            );
        }
        Error::new(message).with_kind(ErrorKind::Timeout)
    }

    /// A line for each worker that is in a module, with the time since which it has been.
    fn running(&self, mentioned: &mut [bool]) -> Vec<(Duration, String)> {
        let mut lines = Vec::new();
        for &(pulse, since) in &self.workers {
            let Some(module) = pulse.module else { continue };
            let module = labels(self.plan, &[module]);
            let line = match pulse.stream {
                Some(stream) => {
                    mentioned[stream as usize] = true;
                    let event = self.activity.streams[stream as usize].event.get();
                    format!("stream {stream}, {event}: running module {module}")
                }
                None => format!(
                    "a worker: running module {module} outside an event's graph (reading, writing \
                     or a hook)"
                ),
            };
            lines.push((since, line));
        }
        lines
    }

    /// Likewise for each wait outside the workers.
    fn waiting(&self, mentioned: &mut [bool]) -> Vec<(Duration, String)> {
        let mut lines = Vec::new();
        for (index, stream) in self.activity.streams.iter().enumerate() {
            for wait in &stream.waits.lock().open {
                let what = match &wait.what {
                    Waiting::Promise(module) => {
                        format!("a promise of module {}", labels(self.plan, &[*module]))
                    }
                    Waiting::Device(modules) => {
                        format!("device work of {}", labels(self.plan, modules))
                    }
                    Waiting::AsyncCall(module) => {
                        format!("the end of async module {}", labels(self.plan, &[*module]))
                    }
                    Waiting::Turn(module) => format!(
                        "earlier users of a lasting buffer that module {} uses",
                        labels(self.plan, &[*module])
                    ),
                };
                mentioned[index] = true;
                let line = format!("stream {index}, {}: waiting for {what}", wait.event);
                lines.push((wait.first_seen.unwrap_or(self.now), line));
            }
        }
        lines
    }
}

fn labels(plan: &Plan, modules: &[u32]) -> String {
    let label = |&module: &u32| format!("`{}`", plan.modules[module as usize].full_label());
    modules.iter().map(label).collect::<Vec<_>>().join(", ")
}

/// A line for each submission that these streams have in flight, each after a line break.
pub fn work_in_flight(
    activity: &Activity,
    plan: &Plan,
    streams: impl Iterator<Item = usize>,
) -> String {
    let mut found = Vec::new();
    for stream in streams {
        for wait in &activity.streams[stream].waits.lock().open {
            if let Waiting::Device(modules) = &wait.what {
                found.push((wait.event, labels(plan, modules)));
            }
        }
    }
    found.sort();
    let mut text = String::new();
    for (event, modules) in found.iter().take(MOST_LINES) {
        let _ = write!(text, "\n  {event}: {modules}");
    }
    if found.len() > MOST_LINES {
        let _ = write!(text, "\n  and {} later submissions", found.len() - MOST_LINES);
    }
    text
}
