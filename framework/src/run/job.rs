//! A job's life: made, run under supervision, and taken down.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use super::claims::Claims;
use super::engine::Engine;
use super::setup;
use super::stats::Moment;
use super::summary::Summary;
use super::watchdog::Watchdog;
use crate::backend::{Backend, cuda};
use crate::config::{Config, share};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::module::{JobInfo, OutputFile, Registry};
use crate::plan::{Outline, Plan};

const TICK: Duration = Duration::from_millis(20);
const MOST_SAMPLES: usize = 128;
/// How long a job waits for a promise's thread or a callback to let go of it.
const TEARDOWN_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Signals {
    interrupted: AtomicBool,
    out_of_time: AtomicBool,
    ended: AtomicU64,
    engine: OnceLock<Weak<Engine>>,
}

impl Signals {
    pub fn is_stopping(&self) -> bool {
        self.interrupted.load(Relaxed) || self.out_of_time.load(Relaxed)
    }
}

/// Stops a job or follows its progress, from any thread.
#[derive(Clone)]
pub struct Control {
    signals: Arc<Signals>,
    expected: Option<u64>,
}

impl Control {
    /// Reads no more events. Those in flight are finished, outputs are closed and valid, and the
    /// job ends with [`ErrorKind::Interrupted`].
    pub fn stop(&self) {
        self.signals.interrupted.store(true, Relaxed);
        self.wake();
    }

    /// The events that have completed or failed since warm-up, updated every 20 ms.
    pub fn events_ended(&self) -> u64 {
        self.signals.ended.load(Relaxed)
    }

    /// How many will have at the end, if `events` says so and the input lasts.
    pub fn expected_events(&self) -> Option<u64> {
        self.expected
    }

    /// Has the streams that wait for input look again.
    pub(crate) fn wake(&self) {
        self.signals.engine.get().and_then(Weak::upgrade).inspect(|engine| engine.wake_stalled());
    }
}

/// A pipeline with its modules made and its kernels loaded, ready to run once.
///
/// Jobs share no state, so a process may run any number, one after another or side by side.
pub struct Job(Option<Arc<Engine>>);

impl Job {
    /// Checks the configuration, makes the modules, and opens the devices.
    pub fn new(registry: &Registry, config: &Config) -> Result<Self> {
        let signals = Arc::new(Signals::default());
        let engine = Engine::new(setup::blueprint(registry, config.describe()?)?, signals.clone())?;
        signals.engine.get_or_init(|| Arc::downgrade(&engine));
        Ok(Self(Some(engine)))
    }

    /// Makes one instance of each module and plans them. With `arch`, such as 90, also compiles
    /// every kernel for it and checks its signature, which needs NVRTC but no GPU.
    pub(crate) fn check(
        registry: &Registry,
        config: &Config,
        arch: Option<u32>,
    ) -> Result<Outline> {
        let description = config.describe()?;
        let (backend, reason) =
            setup::choose_backend(arch.map(|_| Backend::Cuda).or(description.device.backend));
        let plan = Plan::new(
            registry,
            &description,
            &JobInfo { streams: 1, ..setup::job_info(&description, backend) },
        )?;
        Claims::check(&plan, &description.process, true)?;
        let mut outline = plan.outline(backend, reason);
        if let Some(arch) = arch {
            let debug = description.device.debug;
            let sources = cuda::compile_moves(arch, debug)
                .and_then(|_| cuda::compile(&plan.kernels, arch, debug))
                .map_err(setup::as_config_error)?;
            outline.compiled =
                sources.iter().flat_map(|source| source.describe(&plan.kernels)).collect();
        }
        Ok(outline)
    }

    /// Refuses a file that `writer` is to write, if the job reads or writes it.
    #[cfg(feature = "cli")]
    pub(crate) fn check_unused(&self, file: &OutputFile, writer: &str) -> Result {
        let engine = self.engine();
        Claims::check(&engine.plan, &engine.process, true)?.write(file, writer)
    }

    fn engine(&self) -> &Arc<Engine> {
        self.0.as_ref().expect("it is taken only on drop")
    }

    /// Facts about the job.
    pub fn info(&self) -> &JobInfo {
        &self.engine().info
    }

    /// A handle for other threads.
    pub fn control(&self) -> Control {
        let process = &self.engine().process;
        let expected = (self.engine().last_position())
            .map(|last| share(last, process.shard) - process.own_warmup);
        Control { signals: self.engine().signals.clone(), expected }
    }

    /// Runs the job to its end.
    ///
    /// After [`ErrorKind::Timeout`] the stuck threads and their memory are left behind, and after
    /// [`ErrorKind::Device`] on a real GPU, CUDA is unusable: in both cases the process should exit.
    pub fn run(self) -> Result<Summary> {
        let (summary, outcome) = self.execute();
        outcome.map(|()| summary)
    }

    /// Like [`run`](Self::run), but gives the summary of a failed job too.
    pub fn execute(mut self) -> (Summary, Result) {
        let engine = self.engine().clone();
        let (mut summary, drained) = engine.run_events();
        if drained {
            engine.end_job();
        }
        if let Err(error) = engine.write_trace() {
            engine.fail(error);
        }
        engine.add_counters(&mut summary);
        let interrupted = summary.cut_short && engine.signals.interrupted.load(Relaxed);
        let outcome = match engine.failure() {
            Some(error) => Err(error),
            None if interrupted => {
                Err(Error::new("interrupted; the outputs hold the events so far")
                    .with_kind(ErrorKind::Interrupted))
            }
            None => Ok(()),
        };
        engine.files().for_each(OutputFile::abandon);
        summary.error = outcome.as_ref().err().map(Error::to_string);
        if *engine.ended.0.lock() == Some(false)
            || outcome.as_ref().is_err_and(|it| it.kind() == ErrorKind::Timeout)
        {
            // Whatever is stuck may still be using it.
            std::mem::forget(self.0.take());
        }
        (summary, outcome)
    }
}

impl Drop for Job {
    /// Destructors call the driver, so they run here and not on whichever thread lets go last.
    fn drop(&mut self) {
        let Some(mut shared) = self.0.take() else { return };
        shared.flights.join_blockers();
        let since = Instant::now();
        let engine = loop {
            match Arc::try_unwrap(shared) {
                Ok(engine) => break engine,
                Err(held) if since.elapsed() > TEARDOWN_PATIENCE => return std::mem::forget(held),
                Err(held) => shared = held,
            }
            std::thread::sleep(Duration::from_micros(20));
        };
        let threads = std::mem::take(&mut *engine.workers.handles.lock());
        drop(engine);
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

impl Engine {
    fn files(&self) -> impl Iterator<Item = &OutputFile> {
        self.plan.modules.iter().flat_map(|module| &module.common.files)
    }

    /// Returns the figures, and whether nothing is left in flight.
    fn run_events(self: &Arc<Self>) -> (Summary, bool) {
        // SAFETY: no task has been posted yet.
        unsafe {
            self.job_hooks(true);
            if !self.is_halted()
                && let Err(error) = self.preload()
            {
                self.fail(self.blame(0, "while loading events to replay", error));
            }
        }
        let engine = self.clone();
        let monitor =
            std::thread::Builder::new().name("monitor".to_owned()).spawn(move || engine.monitor());
        let monitor = match monitor.context(|| "cannot start a thread") {
            Ok(monitor) => monitor,
            Err(error) => {
                self.fail(error);
                return (self.summarize(Moment::now()), true);
            }
        };
        self.flights.monitor.get_or_init(|| monitor.thread().clone());
        self.post_idle(0..self.streams.len() as u32);
        let (drained, timeline) = self.supervise();
        let summary = Summary { timeline, ..self.summarize(Moment::now()) };
        self.signals.ended.store(summary.events.read, Relaxed);
        self.flights.closed.store(true, Relaxed);
        monitor.thread().unpark();
        if drained {
            let _ = monitor.join();
        }
        (summary, drained)
    }

    /// Waits for the end. Returns whether the job drained, and samples of its progress.
    fn supervise(&self) -> (bool, Vec<(f64, u64)>) {
        let mut watchdog = Watchdog::new(self.process.threads);
        let (mut samples, mut spacing) = (Vec::new(), TICK.as_secs_f64());
        loop {
            let elapsed = || self.clock.began.get().map(|began| began.wall.elapsed());
            let left = self
                .process
                .duration
                .map(|duration| duration.saturating_sub(elapsed().unwrap_or_default()));
            if left == Some(Duration::ZERO)
                && elapsed().is_some()
                && !self.signals.out_of_time.swap(true, Relaxed)
            {
                self.wake_stalled();
            }
            let mut ended = self.ended.0.lock();
            if ended.is_none() {
                self.ended.1.wait_for(
                    &mut ended,
                    left.filter(|left| !left.is_zero()).map_or(TICK, |left| left.min(TICK)),
                );
            }
            if let Some(drained) = *ended {
                return (drained, samples);
            }
            drop(ended);
            let count = self.events_ended();
            self.signals.ended.store(count, Relaxed);
            if let Some(seconds) = elapsed()
                .map(|it| it.as_secs_f64())
                .filter(|&it| it >= spacing * (samples.len() + 1) as f64)
            {
                samples.push((seconds, count));
            }
            if samples.len() == MOST_SAMPLES {
                (samples, spacing) =
                    (samples.into_iter().skip(1).step_by(2).collect(), 2.0 * spacing);
            }
            if let Some(error) = watchdog.check(self) {
                self.abandon(error);
            }
        }
    }

    /// Runs the last hooks, and gives the output files their names if all has gone well.
    fn end_job(&self) {
        // SAFETY: every stream and block has closed. A task that is left over finds nothing to do.
        unsafe { self.job_hooks(false) };
        if self.is_halted() {
            return;
        }
        let finished = (self.tallies.finish(Default::default()))
            .and_then(|()| self.files().try_for_each(OutputFile::sync))
            .and_then(|()| self.files().try_for_each(OutputFile::commit));
        if let Err(error) = finished {
            self.fail(error);
        }
    }

    /// Counters are read last, because the end hooks may add to them.
    fn add_counters(&self, summary: &mut Summary) {
        for module in self.plan.modules.iter().filter(|module| !module.common.counters.is_empty()) {
            let counters = module
                .common
                .counters
                .iter()
                .map(|(name, counter)| (name.clone(), counter.0.load(Relaxed)));
            summary.modules.entry(module.full_label()).or_default().counters = counters.collect();
        }
    }
}
