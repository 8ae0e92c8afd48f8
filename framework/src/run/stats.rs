//! Counting and timing events, and putting the figures together as a [`Summary`].

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use hdrhistogram::Histogram;

use super::engine::Engine;
use super::finish::Ended;
use super::summary::*;
use crate::module::Role;
use crate::plan::{Action, PlannedModule};

const FORMAT: u32 = 1;
const LATENCY_UNIT_NANOS: u64 = 100;

/// One node's sampled times on one stream, in nanoseconds.
#[derive(Default)]
pub(super) struct NodeTimes {
    pub samples: AtomicU64,
    pub busy: AtomicU64,
    pub waited: AtomicU64,
    pub queued: AtomicU64,
    pub ready_at: AtomicU64,
}

pub(super) struct StreamStats {
    pub completed: u64,
    pub failed: u64,
    steady_events: f64,
    latency: Histogram<u64>,
    /// By path, then by its state.
    paths: Vec<[u64; 3]>,
}

impl Default for StreamStats {
    fn default() -> Self {
        let latency = Histogram::new(2).expect("two significant figures are allowed");
        Self { completed: 0, failed: 0, steady_events: 0.0, latency, paths: Vec::new() }
    }
}

impl StreamStats {
    pub fn count(&mut self, ended: &Ended, now: Instant, clock: &Clock) {
        self.paths.resize(ended.paths.len(), [0; 3]);
        self.paths
            .iter_mut()
            .zip(&ended.paths)
            .for_each(|(counts, &state)| counts[usize::from(state)] += 1);
        if ended.failed {
            self.failed += 1;
            return;
        }
        self.completed += 1;
        let life = (now - ended.began).as_nanos() as u64;
        let _ = self.latency.record(life.div_ceil(LATENCY_UNIT_NANOS));
        if let Some(from) = clock.steady_from.get() {
            let until = clock.steady_until.get().map_or(now, |until| until.wall.min(now));
            let inside = until.saturating_duration_since(ended.began.max(from.wall));
            self.steady_events += inside.as_nanos() as f64 / life.max(1) as f64;
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub wall: Instant,
    cpu: Duration,
}

fn usage() -> libc::rusage {
    // SAFETY: the struct is plain integers, and the call only fills it.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    }
}

/// `ru_maxrss` is only the fallback, since it starts from the size of the process that ran this one.
fn peak_resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    1024 * peak.and_then(|text| text.trim().parse().ok()).unwrap_or(usage().ru_maxrss as u64)
}

impl Moment {
    pub fn now() -> Self {
        let time =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        let usage = usage();
        Self { wall: Instant::now(), cpu: time(usage.ru_utime) + time(usage.ru_stime) }
    }

    /// Wall and CPU seconds.
    fn since(self, earlier: Self) -> (f64, f64) {
        (
            (self.wall - earlier.wall).as_secs_f64(),
            self.cpu.saturating_sub(earlier.cpu).as_secs_f64(),
        )
    }
}

pub(super) struct Clock {
    made: Instant,
    /// When the first event after warm-up was read.
    pub began: OnceLock<Moment>,
    steady_from: OnceLock<Moment>,
    steady_until: OnceLock<Moment>,
    busy_streams: CachePadded<AtomicUsize>,
    most_busy: AtomicUsize,
}

impl Clock {
    pub fn new() -> Self {
        Self {
            made: Instant::now(),
            began: OnceLock::new(),
            steady_from: OnceLock::new(),
            steady_until: OnceLock::new(),
            busy_streams: CachePadded::default(),
            most_busy: 0.into(),
        }
    }

    pub fn nanos(&self, time: Instant) -> u64 {
        (time - self.made).as_nanos() as u64
    }

    pub fn consider_steady(&self, now: Instant, settle: Duration) {
        if self.began.get().is_some_and(|began| now - began.wall >= settle) {
            self.steady_from.get_or_init(Moment::now);
        }
    }

    pub fn end_steady(&self) {
        self.steady_until.get_or_init(Moment::now);
    }

    pub fn count_busy(&self, busy: bool) {
        if !busy {
            self.busy_streams.fetch_sub(1, Relaxed);
            return;
        }
        let count = self.busy_streams.fetch_add(1, Relaxed) + 1;
        if count > self.most_busy.load(Relaxed) {
            self.most_busy.fetch_max(count, Relaxed);
        }
    }
}

impl Engine {
    /// Forgets the warm-up. No event may be in flight.
    pub fn begin_measuring(&self) {
        let zero = |counter: &AtomicU64| counter.store(0, Relaxed);
        for stream in self.streams.iter().filter(|_| self.process.warmup > 0) {
            *stream.stats.lock() = StreamStats::default();
            stream.nodes.iter().for_each(|node| zero(&node.runs));
            let times = stream.extras.iter().map(|extras| &extras.times);
            times.flat_map(|it| [&it.samples, &it.busy, &it.waited, &it.queued]).for_each(zero);
        }
        let counters = self.plan.modules.iter().flat_map(|module| &module.common.counters);
        counters.filter(|_| self.process.warmup > 0).for_each(|(_, counter)| zero(&counter.0));
        self.writer.written.iter().flatten().chain([&self.feed.read_nanos]).for_each(zero);
        for device in &self.devices {
            device.take_figures().for_each(drop);
            [&device.device.memory.synchronizing_calls, &device.device.memory.spilled]
                .into_iter()
                .for_each(zero);
        }
        self.timeline.iter().for_each(|timeline| timeline.reset());
        self.clock.most_busy.store(0, Relaxed);
        self.clock.began.get_or_init(Moment::now);
    }

    /// The events that have ended since warm-up.
    pub fn events_ended(&self) -> u64 {
        let of_stream = |stats: &StreamStats| stats.completed + stats.failed;
        let all = self.streams.iter().map(|stream| of_stream(&stream.stats.lock()));
        if self.clock.began.get().is_some() { all.sum() } else { 0 }
    }

    /// The figures at `end`. Events that are still in flight then count as failed.
    pub fn summarize(&self, end: Moment) -> Summary {
        if self.clock.began.get().is_none() {
            self.begin_measuring();
        }
        let mut total = StreamStats {
            paths: vec![[0; 3]; self.plan.path_names.len()],
            ..StreamStats::default()
        };
        let mut read = 0;
        for stream in &self.streams {
            let stats = stream.stats.lock();
            read += stream.nodes[0].runs.load(Relaxed);
            total.completed += stats.completed;
            total.steady_events += stats.steady_events;
            let _ = total.latency.add(&stats.latency);
            total
                .paths
                .iter_mut()
                .flatten()
                .zip(stats.paths.iter().flatten())
                .for_each(|(sum, count)| *sum += count);
        }
        let (seconds, cpu_seconds) =
            self.clock.began.get().map_or((0.0, 0.0), |began| end.since(*began));
        let steady = self
            .clock
            .steady_until
            .get()
            .zip(self.clock.steady_from.get())
            .map(|(until, from)| until.since(*from));
        let micros = |units: u64| (units * LATENCY_UNIT_NANOS) as f64 / 1e3;
        let figures: Vec<ModuleFigures> =
            self.plan.modules.iter().map(|module| self.module_figures(module)).collect();
        let mean_time = |module: u32| {
            let ModuleFigures { cpu_seconds, serial_seconds, wait_seconds, .. } =
                figures[module as usize];
            (cpu_seconds - serial_seconds + wait_seconds) / read.max(1) as f64
        };
        let listed =
            |(module, _): &(&PlannedModule, _)| module.role.is_some() || module.node.is_some();
        let path_counts =
            |&[passed, failed, errors]: &[u64; 3]| PathCounts { passed, failed, errors };
        Summary {
            format: FORMAT,
            version: self.info.version.to_owned(),
            backend: self.info.backend.to_string(),
            threads: self.process.threads,
            streams: self.process.streams,
            shard: self.process.shard,
            fingerprint: self.info.fingerprint.clone(),
            cut_short: self.feed.was_cut_short(),
            events: EventCounts {
                read,
                completed: total.completed,
                failed: read.saturating_sub(total.completed),
            },
            seconds,
            cpu_seconds,
            throughput: if seconds > 0.0 { total.completed as f64 / seconds } else { 0.0 },
            steady: steady.filter(|(seconds, _)| *seconds > 0.0).map(|(seconds, cpu_seconds)| {
                SteadyState {
                    seconds,
                    events: total.steady_events,
                    cpu_seconds,
                    throughput: total.steady_events / seconds,
                }
            }),
            latency_us: Latency {
                p50: micros(total.latency.value_at_quantile(0.5)),
                p99: micros(total.latency.value_at_quantile(0.99)),
                max: micros(total.latency.max()),
            },
            peak_events_in_flight: self.clock.most_busy.load(Relaxed),
            peak_host_bytes: peak_resident_bytes(),
            paths: self
                .plan
                .path_names
                .iter()
                .cloned()
                .zip(total.paths.iter().map(path_counts))
                .collect(),
            critical_path_seconds: self.plan.critical_path(mean_time),
            modules: self
                .plan
                .modules
                .iter()
                .zip(figures.iter().cloned())
                .filter(listed)
                .map(|(module, it)| (module.full_label(), it))
                .collect(),
            device: self.device_figures(),
            ..Summary::default()
        }
    }

    fn module_figures(&self, module: &PlannedModule) -> ModuleFigures {
        let seconds = |nanos: &AtomicU64| nanos.load(Relaxed) as f64 / 1e9;
        let on_device = |kind: usize| {
            self.timeline
                .as_ref()
                .map(|it| seconds(&it.device_nanos[module.who.module as usize][kind]))
        };
        let mut figures = ModuleFigures {
            concurrency: module.concurrency.filter(|_| module.role != Some(Role::Conditions)),
            kernel_seconds: on_device(0),
            copy_seconds: on_device(1),
            ..ModuleFigures::default()
        };
        let Some(node) = module.node.map(|node| node as usize) else { return figures };
        let sum = |field: fn(&NodeTimes) -> &AtomicU64| {
            self.streams.iter().map(|it| seconds(field(&it.extras[node].times))).sum::<f64>()
        };
        figures.runs =
            self.streams.iter().map(|stream| stream.nodes[node].runs.load(Relaxed)).sum();
        let scale = figures.runs as f64 / (sum(|times| &times.samples) * 1e9).round().max(1.0);
        match module.action {
            Action::Unpack => figures.serial_seconds = seconds(&self.feed.read_nanos),
            Action::Select(output) => {
                let [events, nanos] = &self.writer.written[output as usize];
                (figures.runs, figures.serial_seconds) = (events.load(Relaxed), seconds(nanos));
            }
            _ => {}
        }
        figures.cpu_seconds = scale * sum(|times| &times.busy) + figures.serial_seconds;
        figures.wait_seconds = scale * sum(|times| &times.waited);
        figures.queued_seconds = self.timeline.as_ref().map(|_| sum(|times| &times.queued));
        figures
    }

    fn device_figures(&self) -> DeviceFigures {
        let mut total = DeviceFigures::default();
        for submitter in &self.devices {
            let memory = &submitter.device.memory;
            total.names.push(submitter.device.driver.name());
            total.synchronizing_calls += memory.synchronizing_calls.load(Relaxed);
            total.spilled_allocations += memory.spilled.load(Relaxed);
            total.peak_bytes = total.peak_bytes.max(memory.device.peak.load(Relaxed));
            total.peak_pinned_bytes = total.peak_pinned_bytes.max(memory.pinned.peak.load(Relaxed));
            for (lane, reasons) in submitter.take_figures() {
                total.submissions += lane.submissions;
                total.event_submissions += lane.event_submissions;
                total.kernels += lane.kernels;
                total.replayed_commands += lane.replayed;
                total.graph_launches += lane.graph_launches;
                total.graphs_built += lane.graphs_built;
                total.uploaded_bytes += lane.uploaded;
                total.downloaded_bytes += lane.downloaded;
                total.submit_seconds += lane.time.as_secs_f64();
                for (reason, count) in reasons {
                    total.eager_commands += count;
                    *total.eager_reasons.entry(reason).or_default() += count;
                }
            }
        }
        total
    }
}
