//! Applying the search's settings to a running job.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::meter::{Counts, Meter};
use super::room::Room;
use super::search::{NEARLY_BOUND_BY_CPU, Reading, Search, Setting, Space, Step};
use crate::backend::{DeviceSettings, LARGEST_CHOSEN_BATCH};
use crate::config::{Process, batches_in_flight};
use crate::plan::StreamCount;
use crate::run::event::Services;
use crate::run::observe::{Choice, Summary};

/// A device can be filled in a few times this, so its memory is looked at so often.
const MEMORY_INTERVAL: Duration = Duration::from_millis(2);
/// The events in flight may take one part in so many of `process.timeout` to drain.
const TIMEOUT_PARTS: u32 = 16;

const TOO_SLOW: &str = "more events in flight would come near `process.timeout`";
const SHORT_OF_MEMORY: &str = "memory has become short";

pub struct Tuner<'a> {
    services: &'a Services,
    process: &'a Process,
    begun: &'a StreamCount,
    space: Space,
    search: Search,
    meter: Meter,
    room: Room<'a>,
    started: Instant,
    current: Setting,
    /// The most streams that have worked at once.
    most_used: usize,
    /// Events have become so slow that streams were taken away, and those are still at work.
    is_congested: bool,
    /// The added streams have been closed for want of memory.
    has_shed: bool,
    /// When the search first came to rest.
    settled: Option<Duration>,
    /// What has last allowed fewer streams than the search might have tried.
    limit: Option<&'static str>,
}

impl<'a> Tuner<'a> {
    /// `None` if there is nothing to choose. It comes before the first event.
    pub fn new(
        services: &'a Services,
        (process, settings): (&'a Process, &DeviceSettings),
        begun: &'a StreamCount,
    ) -> Option<Self> {
        let Services { devices, dispatcher, plan, .. } = services;
        let has_device_work = plan.modules.iter().any(|module| module.has_device_work());
        let chooses_batch = settings.batch.is_none() && has_device_work && dispatcher.can_batch();
        let can_change = begun.streams > process.streams || begun.shortage.is_some();
        let chooses_streams =
            process.chooses_streams && (can_change || process.max_latency.is_some());
        if !chooses_batch && !chooses_streams {
            return None;
        }
        let space = Space {
            first: Setting { streams: process.streams, batch: settings.batch.unwrap_or(1) },
            chooses_streams,
            largest_batch: chooses_batch.then_some(LARGEST_CHOSEN_BATCH),
            batches: batches_in_flight(process.threads) * devices.count(),
            devices: devices.count(),
        };
        let (search, first) = Search::new(space);
        // A stream has one event and two parked. With outputs, four may be waiting to be written.
        let depth = if plan.outputs.is_empty() { 3 } else { 5 };
        Some(Self {
            services,
            process,
            begun,
            space,
            search,
            meter: Meter::new(process.threads, depth, process.timeout / TIMEOUT_PARTS, first),
            room: Room::new(services),
            started: Instant::now(),
            current: first.setting,
            most_used: process.streams,
            is_congested: false,
            has_shed: false,
            settled: None,
            limit: None,
        })
    }

    pub fn most_used(&self) -> usize {
        self.most_used
    }

    pub fn is_congested(&self) -> bool {
        self.is_congested
    }

    /// Looks at the job, and may change its setting. Returns how soon it wants to look again.
    pub fn look(&mut self) -> Duration {
        let Services { status, roster, crowding, pool, .. } = self.services;
        if status.has_input_ended() {
            // Events in flight can be slower than any so far, and there is no later one to show it.
            self.is_congested |= self.has_added_streams();
            return Duration::MAX;
        }
        self.is_congested &= roster.has_surplus();
        let counts = self.counts();
        if self.can_shed() && self.room.is_short(counts.time) {
            self.has_shed = true;
            self.fall_back(SHORT_OF_MEMORY, counts);
            pool.post_idle(roster.shed());
            crowding.stop_watching();
        } else if let Some(reading) = self.meter.add(counts) {
            self.take(reading, counts);
        }
        let interval = self.meter.interval(counts.time);
        if self.can_shed() { interval.min(MEMORY_INTERVAL) } else { interval }
    }

    /// Resting streams count too, since they take their turns at events.
    fn can_shed(&self) -> bool {
        self.most_used > self.space.first.streams && !self.has_shed
    }

    fn has_added_streams(&self) -> bool {
        self.current.streams > self.space.first.streams
    }

    fn counts(&self) -> Counts {
        let Services { observer, dispatcher, devices, pool, .. } = self.services;
        Counts {
            time: self.started.elapsed(),
            events: observer.events_begun(),
            late_events: observer.late_events(),
            launches: dispatcher.sharable_launches(),
            allocations: devices.memories().map(|it| it.synchronizing_calls.load(Relaxed)).sum(),
            busy: pool.busy_share(),
        }
    }

    fn take(&mut self, mut reading: Reading, counts: Counts) {
        // More streams make a module's batches larger, which can save work even when all threads are busy.
        let mut running = self.services.plan.modules.iter().filter(|it| it.node.is_some());
        if running.any(|module| module.common.batch_helpers.is_some()) {
            reading.cpu_work = reading.cpu_work.min(NEARLY_BOUND_BY_CPU);
        }
        // By Little's law, so many events in flight each take this long.
        let streams_for = |time: Duration| (reading.rate * time.as_secs_f64()) as usize;
        let drainable = streams_for(self.process.timeout / TIMEOUT_PARTS);
        if self.has_added_streams() && self.current.streams > 2 * drainable {
            self.is_congested = true;
            return self.fall_back(TOO_SLOW, counts);
        }
        // The rate may well double with the streams.
        let timely = self.process.max_latency.map_or(usize::MAX, |bound| streams_for(2 * bound));
        let limits = [
            (
                self.room.most_streams(self.current.streams),
                "more streams would take too much memory",
            ),
            (if self.has_shed { self.space.first.streams } else { usize::MAX }, SHORT_OF_MEMORY),
            (drainable, TOO_SLOW),
            (timely, "more streams would exceed `process.max_latency`"),
        ];
        let (most, why) = limits.into_iter().min().expect("there are some");
        let step = self.search.next(reading, most.min(self.begun.streams));
        self.limit = (most < 2 * self.search.best().streams).then_some(why);
        if self.search.is_resting() {
            self.settled.get_or_insert(counts.time);
        }
        self.apply(step, counts);
    }

    fn fall_back(&mut self, why: &'static str, counts: Counts) {
        self.limit = Some(why);
        let step = self.search.fall_back();
        self.apply(step, counts);
    }

    fn apply(&mut self, step: Step, counts: Counts) {
        self.meter.restart(step, counts);
        if step.setting == self.current {
            return;
        }
        let Services { roster, input, dispatcher, pool, .. } = self.services;
        let Setting { streams, batch } = step.setting;
        tracing::debug!("running with {streams} streams and batch {batch}");
        (self.current, self.most_used) = (step.setting, self.most_used.max(streams));
        dispatcher.set_batch(batch, streams);
        input.set_streams(streams);
        pool.post_idle(roster.resize(streams));
    }

    /// Puts what it has chosen in the summary.
    pub fn report(&self, summary: &mut Summary) {
        let Setting { streams, batch } = self.search.best();
        (summary.streams, summary.batch) = (streams, batch);
        summary.choice = Some(Choice {
            chose_streams: self.space.chooses_streams,
            chose_batch: self.space.largest_batch.is_some(),
            most_streams: self.most_used,
            settled_seconds: self.settled.map(|time| time.as_secs_f64()),
            reason: self.reason(),
        });
    }

    fn is_at_most_streams(&self) -> bool {
        let streams = self.search.best().streams;
        streams > self.space.first.streams && streams == self.begun.streams
    }

    fn reason(&self) -> String {
        let is_cramped = self.begun.streams < 2 * self.search.best().streams;
        let shortage = self.begun.shortage.as_deref().filter(|_| is_cramped);
        let reason = if self.search.is_late() {
            "events take longer than `process.max_latency` even so"
        } else if self.search.is_bound_by_cpu() && self.search.best() == self.space.first {
            "the threads are busy with the modules' own work"
        } else if let Some(limit) = shortage.or(self.limit).filter(|_| self.space.chooses_streams) {
            limit
        } else if self.search.is_held_by_latency() {
            "a quicker setting exceeded `process.max_latency`"
        } else if self.is_at_most_streams() {
            "it chooses no more streams than these, but `process.streams` can"
        } else if self.settled.is_none() {
            "the job ended before the search did"
        } else {
            "no setting nearby was quicker"
        };
        reason.to_owned()
    }
}
