//! Measures one repeat of one point, with as much warm-up as it turns out to need.

use std::ffi::OsString;
use std::path::Path;

use super::child::{Launcher, Outcome};
use super::grid::{BATCH, Setting};
use super::keys::Key;
use super::machine;
use super::record::{Details, Measurement, Method};
use super::search::Size;
use super::transient::slow_start;
use crate::error::Result;
use crate::run::{SteadyState, Summary};

/// Fewer events than this in a run say little about its rate, or about a slow start.
pub(super) const FEW_EVENTS: u64 = 50;
const MOST_RETRIES: usize = 3;
/// A job on a device takes up to a second to choose its streams and its batch.
const CHOOSING_SECONDS: f64 = 1.25;
/// The driver's averages of use and power are too low for a run that is shorter than this.
const AVERAGING_SECONDS: f64 = 2.0;
/// More events or seconds than any job gets through: it overrides a limit in the configuration.
const UNLIMITED: u64 = 1_000_000_000_000_000;
const UNLIMITED_SECONDS: f64 = 1e8;

pub(super) struct Bench<'a> {
    pub launcher: Launcher<'a>,
    pub config: &'a Path,
    pub method: &'a Method,
    /// The method as it was asked for, before the scan picked its times.
    pub asked: &'a Method,
    pub hostname: &'a str,
    /// Whether the jobs are told their threads, streams and batch.
    pub sets_size: bool,
}

impl Bench<'_> {
    /// A point that varies replay to off is measured as a whole scan without replay would be.
    fn method_at(&self, setting: &Setting) -> Method {
        let replay = Key::new("source.replay");
        let mut method = self.method.clone();
        if setting.vary.iter().any(|(key, value)| value == "false" && Key::new(key) == replay) {
            (method.preload, method.settle_seconds) = (None, self.asked.settle_seconds);
        }
        method
    }

    /// Starts with the warm-up that the point's last repeat in `done` needed. Its first repeat takes
    /// the longest that another point needed, of those so brief that trying costs next to nothing.
    pub fn measure(
        &self,
        setting: &Setting,
        repeat: usize,
        least_warmup: u64,
        done: &[Measurement],
    ) -> Result<Measurement> {
        let method = self.method_at(setting);
        let earlier = done.iter().rfind(|run| run.setting == *setting);
        let brief = done.iter().filter(|run| {
            let seconds = run.details.warmup as f64 / run.throughput;
            run.setting.same_variant(setting) && seconds < method.settle_seconds
        });
        let known = earlier.or_else(|| brief.max_by_key(|run| run.details.warmup));
        let warmup = known.map_or(self.method.warmup, |run| run.details.warmup);
        let warmup = warmup.max(least_warmup);
        let mut result = self.attempt(setting, repeat, warmup)?;
        if earlier.is_none() && self.may_be_all_slow_start(&result) {
            let warmup = warmup + 3 * result.details.summaries[0].events.read;
            let later = self.attempt(setting, repeat, warmup)?;
            if later.throughput > 1.25 * result.throughput {
                result = later;
            }
        }
        for retries_left in (0..=MOST_RETRIES).rev() {
            let Some(more) = self.warmup_missing(&result) else { break };
            // Warm-up would use up an input that is not replayed.
            if retries_left == 0 || method.preload.is_none() {
                result.details.rising = true;
                break;
            }
            result = self.attempt(setting, repeat, result.details.warmup + more)?;
        }
        Ok(without_timelines(result))
    }

    /// Measures the job as `run` would make it. Its rate rises while it chooses its streams, so it
    /// is given time for that, and the warm-up that the scan's first point needed.
    pub fn measure_no_flags(
        &self,
        cores: usize,
        repeat: usize,
        done: &[Measurement],
    ) -> Result<Measurement> {
        let mut method = self.method.clone();
        if done.iter().any(Measurement::uses_device) {
            method.settle_seconds = method.settle_seconds.max(CHOOSING_SECONDS);
        }
        let launcher = self.launcher.clone();
        let bench = Bench { launcher, method: &method, sets_size: false, ..*self };
        let warmup = done.first().map_or(method.warmup, |run| run.details.warmup);
        let mut result = bench.attempt(&Size::one_stream_each(cores).setting(), repeat, warmup)?;
        let Summary { threads, streams, .. } = result.details.summaries[0];
        let batch = if result.uses_device() { result.batch() } else { 1 };
        result.setting = Size { threads, streams, batch }.setting();
        Ok(without_timelines(result))
    }

    /// A slow start that outlasts the run leaves no bend in its timeline, only few events. Looking
    /// further costs four runs' time, unless single events are longer than a run: those are let be.
    fn may_be_all_slow_start(&self, result: &Measurement) -> bool {
        let Method { seconds: Some(seconds), preload: Some(_), events: None, .. } =
            self.method_at(&result.setting)
        else {
            return false;
        };
        let summary = &result.details.summaries[0];
        let on_time = summary.seconds < 1.5 * (seconds + self.method.settle_seconds);
        on_time && summary.events.read < FEW_EVENTS * result.setting.streams.min(4) as u64
    }

    fn warmup_missing(&self, result: &Measurement) -> Option<u64> {
        let streams = result.setting.streams;
        let settle = self.method_at(&result.setting).settle_seconds;
        let missing = |summary: &Summary| {
            let start = slow_start(&summary.timeline, streams)?;
            // Within the settling time it leaves the rate alone, and skews only the other figures.
            let tolerated = if start.seconds <= settle { 0.1 } else { 0.015 };
            (start.loss > tolerated).then_some(start.events + start.events / 2 + 2 * streams as u64)
        };
        result.details.summaries.iter().filter_map(missing).max()
    }

    fn attempt(&self, setting: &Setting, repeat: usize, warmup: u64) -> Result<Measurement> {
        let run = || self.run(setting, warmup, self.method.seconds, &[]);
        let mut outcome = run()?;
        for _ in 0..MOST_RETRIES {
            if outcome.was_suspended {
                tracing::info!("the scan was suspended during a run, so that run is made again");
                outcome = run()?;
            }
        }
        let Outcome { summaries, skew_seconds, cpu_wait, mut gpus, .. } = outcome;
        if self.method.search.is_some() && summaries[0].seconds < AVERAGING_SECONDS {
            gpus.iter_mut().for_each(|gpu| (gpu.use_percent, gpu.power_watts) = (None, None));
        }
        let spans: Vec<SteadyState> = summaries.iter().map(span).collect();
        let sum = |figure: fn(&SteadyState) -> f64| spans.iter().map(figure).sum::<f64>();
        crate::ensure!(
            spans.iter().all(|span| span.throughput > 0.0 && span.seconds > 0.0),
            "no event was completed; {} failed",
            summaries.iter().map(|summary| summary.events.failed).sum::<u64>()
        );
        let seconds = sum(|span| span.seconds) / spans.len() as f64;
        let threads = summaries.iter().map(|summary| summary.threads).sum::<usize>() as f64;
        let on_gpu = summaries[0].backend == "cuda";
        let details = Details {
            hostname: self.hostname.to_owned(),
            repeat,
            events: sum(|span| span.events).round() as u64,
            seconds,
            cpueff: 100.0 * sum(|span| span.cpu_seconds / span.seconds) / threads,
            cpu_wait,
            warmup,
            unsteady: summaries.iter().any(|summary| steady(summary).is_none()),
            rising: false,
            overlap: (setting.jobs > 1).then(|| (1.0 - skew_seconds / seconds).max(0.0)),
            gpus: if on_gpu { gpus } else { Vec::new() },
            summaries,
        };
        Ok(Measurement {
            setting: setting.clone(),
            throughput: sum(|span| span.throughput),
            details,
        })
    }

    /// Runs a point once, for `seconds` after settling, with the `extra` options of `run`.
    pub fn run(
        &self,
        setting: &Setting,
        warmup: u64,
        seconds: Option<f64>,
        extra: &[OsString],
    ) -> Result<Outcome> {
        let method = self.method_at(setting);
        let duration = seconds.map_or(UNLIMITED_SECONDS, |seconds| seconds + method.settle_seconds);
        let mut keys = vec![
            format!("process.events={}", method.events.unwrap_or(UNLIMITED)),
            format!("process.warmup={warmup}"),
            format!("process.duration={duration:?}"),
            format!("process.settle={:?}", method.settle_seconds),
            format!("source.replay={}", method.preload.is_some()),
        ];
        keys.extend(method.preload.map(|events| format!("source.replay_events={events}")));
        keys.extend(setting.assignments());
        if self.sets_size {
            keys.push(format!("process.threads={}", setting.threads));
            keys.push(format!("process.streams={}", setting.streams));
            keys.extend(method.is_unbatched(setting).then(|| format!("{BATCH}=1")));
        }
        // Last, so that nothing can undo it.
        keys.push("process.discard_outputs=true".to_owned());

        let options =
            method.options.iter().cloned().chain(keys.iter().map(|key| format!("--set={key}")));
        // No file name can be taken for an option after `./`.
        let mut arguments = vec![Path::new(".").join(self.config).into_os_string()];
        arguments.extend(options.map(OsString::from).chain(extra.iter().cloned()));
        let cpus_of = |job| {
            let cpus = method.cpus.as_ref()?;
            Some(if method.pin { machine::share(cpus, job, setting.threads) } else { cpus.clone() })
        };
        self.launcher.run(setting, &arguments, &(0..setting.jobs).map(cpus_of).collect::<Vec<_>>())
    }
}

fn without_timelines(mut run: Measurement) -> Measurement {
    run.details.summaries.iter_mut().for_each(|summary| summary.timeline.clear());
    run
}

fn steady(summary: &Summary) -> Option<SteadyState> {
    summary.steady.filter(|steady| steady.throughput > 0.0)
}

/// The part of a job that its rate is taken from.
fn span(summary: &Summary) -> SteadyState {
    steady(summary).unwrap_or(SteadyState {
        seconds: summary.seconds,
        events: summary.events.completed as f64,
        cpu_seconds: summary.cpu_seconds,
        throughput: summary.throughput,
    })
}
