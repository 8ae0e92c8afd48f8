//! What each worker and stream is waiting for, and the time-out that reports it.

use std::fmt::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::engine::Engine;
use crate::error::{Error, ErrorKind};
use crate::id::EventId;

const MOST_LINES: usize = 64;
const NO_STREAM: u32 = u32::MAX;

/// What a worker is doing. Only that worker writes it, with plain stores and no clock reading: the
/// watchdog measures for how long it stays the same.
#[derive(Default)]
pub(super) struct Beat {
    ticks: AtomicU64,
    /// A stream above a module, plus one. Zero between tasks.
    inside: AtomicU64,
}

impl Beat {
    /// Tells this task apart from the last, which may have been in the same module.
    #[inline]
    pub fn tick(&self) {
        self.ticks.store(self.ticks.load(Relaxed) + 1, Relaxed);
    }

    #[inline]
    pub fn enter(&self, stream: Option<u32>, module: u32) {
        self.inside
            .store(u64::from(stream.unwrap_or(NO_STREAM)) << 32 | u64::from(module + 1), Relaxed);
    }

    pub fn rest(&self) {
        self.inside.store(0, Relaxed);
    }
}

pub(super) enum Waiting {
    Promise(u32),
    /// For the commands of these modules.
    Device(smallvec::SmallVec<[u32; 8]>),
}

/// What one stream's events are waiting for outside the workers.
#[derive(Default)]
pub(super) struct Waits {
    added: u64,
    /// The watchdog notes when it first saw each.
    open: Vec<(u64, EventId, Waiting, Option<Instant>)>,
}

impl Waits {
    pub fn add(&mut self, event: EventId, what: Waiting) -> u64 {
        self.added += 1;
        self.open.push((self.added, event, what, None));
        self.added
    }

    pub fn remove(&mut self, id: u64) {
        self.open.retain(|(other, ..)| *other != id);
    }
}

/// Each worker's last beat, and since when it has been that.
pub(super) struct Watchdog(Vec<((u64, u64), Instant)>);

impl Watchdog {
    pub fn new(threads: usize) -> Self {
        Self(vec![((0, 0), Instant::now()); threads])
    }

    /// The error for a job in which something has taken too long.
    pub fn check(&mut self, engine: &Engine) -> Option<Error> {
        let now = Instant::now();
        let mut longest = Duration::ZERO;
        for (beat, (seen, since)) in engine.workers.beats.iter().zip(&mut self.0) {
            let current = (beat.ticks.load(Relaxed), beat.inside.load(Relaxed));
            if current.1 == 0 || std::mem::replace(seen, current) != current {
                (*seen, *since) = (current, now);
            }
            longest = longest.max(now - *since);
        }
        for stream in &engine.streams {
            let mut waits = stream.waits.lock();
            longest = waits
                .open
                .iter_mut()
                .map(|(.., since)| now - *since.get_or_insert(now))
                .fold(longest, Duration::max);
        }
        (longest > engine.process.timeout).then(|| self.report(engine, now))
    }

    fn report(&self, engine: &Engine, now: Instant) -> Error {
        let mut lines: Vec<(Duration, String)> = Vec::new();
        let mut mentioned = vec![false; engine.streams.len()];
        for &((_, inside), since) in self.0.iter().filter(|((_, inside), _)| *inside != 0) {
            let (stream, module) =
                ((inside >> 32) as u32, engine.labels([inside as u32 - 1].into_iter()));
            let line = match engine.streams.get(stream as usize) {
                Some(found) => {
                    mentioned[stream as usize] = true;
                    format!("stream {stream}, {}: running module {module}", found.shown())
                }
                None => format!(
                    "a worker: running module {module} outside an event's graph (reading, writing or a hook)"
                ),
            };
            lines.push((now - since, line));
        }
        for stream in &engine.streams {
            for (_, event, what, since) in &stream.waits.lock().open {
                let what = match what {
                    Waiting::Promise(module) => {
                        format!("a promise of module {}", engine.labels([*module].into_iter()))
                    }
                    Waiting::Device(modules) => {
                        format!("device work of {}", engine.labels(modules.iter().copied()))
                    }
                };
                mentioned[stream.index as usize] = true;
                lines.push((
                    since.map_or(Duration::ZERO, |since| now - since),
                    format!("stream {}, {event}: waiting for {what}", stream.index),
                ));
            }
        }
        lines.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
        let mut message = format!(
            "timed out: no progress for `process.timeout` = {}",
            humantime::format_duration(engine.process.timeout)
        );
        for (time, line) in lines.iter().take(MOST_LINES) {
            let _ = write!(message, "\n  {line}, for {:.1} s", time.as_secs_f64());
        }
        let others: Vec<String> = (0..mentioned.len())
            .filter(|&it| !mentioned[it])
            .take(MOST_LINES)
            .map(|it| it.to_string())
            .collect();
        if !others.is_empty() {
            let _ = write!(
                message,
                "\n  waiting for a thread, for their turn, or for nothing: streams {}",
                others.join(", ")
            );
        }
        Error::new(message).with_kind(ErrorKind::Timeout)
    }
}

impl Engine {
    fn labels(&self, modules: impl Iterator<Item = u32>) -> String {
        modules
            .map(|module| format!("`{}`", self.plan.modules[module as usize].full_label()))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// The lines that list a device's work in flight.
    pub fn suspects(&self, device: usize) -> String {
        let mut found = Vec::new();
        for stream in self.streams.iter().filter(|stream| stream.device == device) {
            for (_, event, what, _) in &stream.waits.lock().open {
                if let Waiting::Device(modules) = what {
                    found.push((*event, self.labels(modules.iter().copied())));
                }
            }
        }
        if found.is_empty() {
            return String::new();
        }
        found.sort();
        let mut text = "\nThe cause is among this work in flight:".to_owned();
        for (event, modules) in found.iter().take(MOST_LINES) {
            let _ = write!(text, "\n  {event}: {modules}");
        }
        if found.len() > MOST_LINES {
            let _ = write!(text, "\n  and {} later submissions", found.len() - MOST_LINES);
        }
        if !self.settings.debug {
            text += "\nWith `device.debug = true` the failing kernel is named.";
        }
        text
    }
}
