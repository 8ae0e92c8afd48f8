//! Makes the runs that a scan still lacks, and saves each as it ends.

use std::time::Instant;

use super::analysis::Analysis;
use super::diagnosis::Limit;
use super::folder::Folder;
use super::grid::{Setting, distinct};
use super::machine::Machine;
use super::measure::Bench;
use super::record::{DeviceTiming, Failure, Measurement, Record};
use super::search::{Found, Search, Size, Step, Trial};
use super::units;
use crate::error::{Error, ErrorKind, Result};

/// A run that has just ended.
pub(crate) struct Ended<'a> {
    /// Counted from 1.
    pub number: usize,
    /// `None` for the job with no flags.
    pub setting: Option<&'a Setting>,
    pub outcome: Result<&'a Measurement, &'a Error>,
    /// How much of its budget a search has spent.
    pub seconds: Option<f64>,
}

pub(super) struct Runs<'a> {
    pub bench: &'a Bench<'a>,
    pub record: &'a mut Record,
    pub folder: &'a Folder,
    pub progress: &'a dyn Fn(Ended),
    /// The configuration file as it was when the scan began.
    pub pipeline: Option<Vec<u8>>,
}

impl Runs<'_> {
    pub fn make_all(&mut self) -> Result {
        let done = self.record.runs();
        match self.record.header.planned_runs() {
            _ if done == 0 => {}
            _ if self.record.is_complete() => {
                tracing::warn!("this scan is complete already; --force measures it again")
            }
            Some(total) => tracing::info!("resuming after {done} of {total} runs"),
            None => tracing::info!("resuming after {}", units::count(done, "run")),
        }
        match self.bench.method.search {
            Some(search) => self.search(search)?,
            None => self.grid()?,
        }
        self.time_devices()
    }

    /// Goes through the grid once for each repeat, in alternate directions, so that a drift of the
    /// machine widens every interval instead of favouring some points.
    fn grid(&mut self) -> Result {
        for repeat in 1..=self.record.header.repeats {
            let mut round = self.record.header.grid.clone();
            round.retain(|setting| !self.record.has(setting, repeat));
            if repeat % 2 == 0 {
                round.reverse();
            }
            for setting in round {
                let outcome = self.bench.measure(&setting, repeat, 0, &self.record.results);
                let outcome = self.unless_stopped(outcome)?;
                let (number, seconds) = (self.record.runs() + 1, None);
                let ended =
                    Ended { number, setting: Some(&setting), outcome: outcome.as_ref(), seconds };
                (self.progress)(ended);
                self.keep(setting, repeat, outcome);
                self.save()?;
            }
        }
        Ok(())
    }

    fn search(&mut self, search: Search) -> Result {
        while let Some(step) = search.next(&self.record.trials) {
            let started = Instant::now();
            let trials = &self.record.trials;
            let repeat = 1 + trials.iter().filter(|trial| trial.step == step).count();
            let spent: f64 = trials.iter().map(|trial| trial.seconds).sum();
            let done = &self.record.results;
            let (setting, outcome) = match step {
                Step::At(size) => {
                    let (setting, warmup) = (size.setting(), self.warmup_for(size));
                    let outcome = self.bench.measure(&setting, repeat, warmup, done);
                    (Some(setting), outcome)
                }
                Step::NoFlags => (None, self.bench.measure_no_flags(search.cores, repeat, done)),
            };
            let outcome = self.unless_stopped(outcome)?;
            (self.progress)(Ended {
                number: self.record.runs() + 1,
                setting: setting.as_ref(),
                outcome: outcome.as_ref(),
                seconds: Some(spent + started.elapsed().as_secs_f64()),
            });
            // The diagnosis that steers the search needs these times from the start.
            if let (Ok(first), true) = (&outcome, self.record.results.is_empty()) {
                self.time_device(first.on_gpu().then(|| first.setting.alone()))?;
            }
            let run = outcome.as_ref().ok().cloned();
            match (setting, outcome) {
                (Some(setting), outcome) => self.keep(setting, repeat, outcome),
                (None, Ok(run)) => self.record.no_flags.push(run),
                (None, Err(error)) => self.record.no_flags_error = Some(error.to_string()),
            }
            let found = run.map(|run| self.found(step, &run));
            self.record.trials.push(Trial {
                step,
                seconds: started.elapsed().as_secs_f64(),
                found,
            });
            self.save()?;
        }
        Ok(())
    }

    /// On a device, each stream allocates and each shape builds its graph in the first events. A
    /// few events for each stream see to that, as far as they are quick.
    fn warmup_for(&self, size: Size) -> u64 {
        let on_device = self.record.results.iter().filter(|run| run.uses_device());
        let rate = on_device.map(|run| run.throughput).fold(0.0, f64::max);
        (4 * size.streams as u64).min((rate * self.bench.method.settle_seconds) as u64)
    }

    fn found(&self, step: Step, run: &Measurement) -> Found {
        let analysis = Analysis::of(self.record);
        let point = analysis.points.iter().find(|point| *point.setting == run.setting);
        let limit = point.and_then(|point| Some(point.diagnosis.as_ref()?.limit));
        let Setting { threads, streams, .. } = run.setting;
        Found {
            size: match step {
                Step::At(size) => size,
                Step::NoFlags => Size { threads, streams, batch: run.batch() },
            },
            rate: run.throughput,
            limit: limit.unwrap_or(Limit::Unknown),
            memory: memory_share(run, &self.record.header.machine),
            uses_device: run.uses_device(),
            is_late: run.is_late(self.bench.method),
        }
    }

    /// A run's outcome, unless the whole scan must stop.
    fn unless_stopped(&self, outcome: Result<Measurement>) -> Result<Result<Measurement>> {
        let outcome = match outcome {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
            outcome => outcome,
        };
        crate::ensure!(
            std::fs::read(self.bench.config).ok() == self.pipeline,
            "{} was changed during the scan, and each run reads it; change it back to resume",
            self.bench.config.display()
        );
        Ok(outcome)
    }

    fn keep(&mut self, setting: Setting, repeat: usize, outcome: Result<Measurement>) {
        match outcome {
            Ok(result) => self.record.results.push(result),
            Err(error) => {
                self.record.failures.push(Failure { setting, repeat, error: error.to_string() })
            }
        }
    }

    fn save(&self) -> Result {
        self.folder.save(self.record)?;
        self.folder.remove_reports();
        Ok(())
    }

    fn time_devices(&mut self) -> Result {
        let on_gpu = self.record.results.iter().filter(|result| result.on_gpu());
        self.time_device(distinct(on_gpu.map(|result| result.setting.alone())))
    }

    /// Times kernels and copies. One event at a time, they do not wait for each other, so their
    /// times say what an event asks of the device.
    fn time_device(&mut self, settings: impl IntoIterator<Item = Setting>) -> Result {
        let method = self.bench.method;
        for setting in settings {
            if self.record.device_timing(&setting).is_some() {
                continue;
            }
            let seconds = method.seconds.map(|seconds| (seconds / 4.0).max(seconds.min(0.25)));
            match self.bench.run(&setting, method.warmup.max(2), seconds, &["--timing".into()]) {
                Ok(mut outcome) => {
                    let mut summary = outcome.summaries.swap_remove(0);
                    summary.timeline.clear();
                    self.record.device_timings.push(DeviceTiming { setting, summary });
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                Err(error) => {
                    tracing::warn!("no times of kernels and copies, as their run failed: {error}")
                }
            }
        }
        Ok(())
    }
}

fn memory_share(run: &Measurement, machine: &Machine) -> f64 {
    let share = |used: u64, all: Option<u64>| {
        all.filter(|all| *all > 0).map_or(0.0, |all| used as f64 / all as f64)
    };
    let smallest_gpu = machine.gpus.iter().filter_map(|gpu| gpu.memory_bytes).min();
    let device = share(run.sum(|job| job.device.peak_bytes), smallest_gpu.filter(|_| run.on_gpu()));
    device.max(share(run.sum(|job| job.peak_host_bytes), Some(machine.memory_bytes)))
}
