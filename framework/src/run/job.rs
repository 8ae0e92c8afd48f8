//! A job's life: made, run under supervision, and taken down.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::choice::{Tuner, begin_streams};
use super::engine::Engine;
use super::event::Services;
use super::observe::{AwakeClock, Summary, add_counters, summarize, write_trace};
use super::output::{Frame, JobFiles};
use super::setup;
use super::status::{End, Status};
use super::supervisor::supervise;
use crate::config::{Bookmark, Config, Description};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::module::{JobInfo, Registry};
use crate::plan::{Outline, Plan, StreamCount};

/// How long a job waits for a promise's thread or a callback to let go of it.
const TEARDOWN_PATIENCE: Duration = Duration::from_secs(5);

/// Stops a job or follows its progress, from any thread.
#[derive(Clone)]
pub struct Control {
    engine: Weak<Engine>,
    status: Arc<Status>,
    events_ended: Arc<AtomicU64>,
    expected: Option<u64>,
}

impl Control {
    /// Reads no more events. Those in flight are finished, outputs are closed and valid, and the
    /// job ends with [`ErrorKind::Interrupted`].
    pub fn stop(&self) {
        self.status.interrupt();
        self.wake();
    }

    /// Fails the job with this error, so that it writes no file.
    #[doc(hidden)]
    pub fn fail(&self, error: Error) {
        self.status.fail(error);
        self.wake();
    }

    /// Stops the clock of `process.timeout` while the program keeps an output waiting.
    #[doc(hidden)]
    pub fn hold(&self, is_held: bool) {
        self.status.is_held.store(is_held, Relaxed);
    }

    /// The events that have completed or failed since warm-up, updated every 20 ms.
    pub fn events_ended(&self) -> u64 {
        self.events_ended.load(Relaxed)
    }

    /// How many will have at the end, if `events` or the files' headers say so and the input lasts.
    pub fn expected_events(&self) -> Option<u64> {
        self.expected
    }

    /// Has the streams that wait for input look again.
    pub(crate) fn wake(&self) {
        if let Some(engine) = self.engine.upgrade() {
            let Services { pool, input, .. } = engine.services();
            pool.post_idle(input.take_stalled());
        }
    }
}

/// Where a job that has not failed has stopped.
pub(crate) struct Ending<'a> {
    pub plan: &'a Plan,
    pub bookmark: Bookmark,
    pub warmup_left: u64,
    /// The modules that have an `end_job`.
    pub with_end_job: Vec<u32>,
}

type MakeFrame<'a> = dyn FnMut(&Ending<'_>, &mut Summary) -> Result<Frame> + 'a;

/// A pipeline with its modules made and its kernels loaded, ready to run once.
///
/// Jobs share no state, so a process may run any number, one after another or side by side.
pub struct Job {
    /// `None` once it has been taken down, or left to whatever is stuck in it.
    engine: Option<Arc<Engine>>,
    events_ended: Arc<AtomicU64>,
    files: Arc<JobFiles>,
    has_told_streams: AtomicBool,
}

impl Job {
    /// Checks the configuration, makes the modules, and opens the devices.
    pub fn new(registry: &Registry, config: &Config) -> Result<Self> {
        Self::of(setup::blueprint(registry, config.describe()?)?)
    }

    pub(crate) fn of(blueprint: setup::Blueprint) -> Result<Self> {
        let engine = Engine::new(blueprint)?;
        let files = Arc::new(JobFiles::new(&engine.services().plan, &engine.process));
        Ok(Self {
            engine: Some(engine),
            events_ended: Arc::default(),
            files,
            has_told_streams: false.into(),
        })
    }

    /// Plans the job and runs nothing. With `arch`, such as 90, also compiles its kernels for that.
    /// `to_write` are the caller's own files, each with its option. None may be an input of the job.
    pub(crate) fn check(
        registry: &Registry,
        description: &Description,
        arch: Option<u32>,
        to_write: &[(&Path, &str)],
    ) -> Result<Outline> {
        setup::outline(registry, description, arch, to_write)
    }

    #[cfg(feature = "cli")]
    pub(crate) fn files(&self) -> Arc<JobFiles> {
        self.files.clone()
    }

    fn engine(&self) -> &Arc<Engine> {
        self.engine.as_ref().expect("it is taken only at the end")
    }

    /// Facts about the job. They include the number of streams, so after this call the framework
    /// adds none.
    pub fn info(&self) -> &JobInfo {
        self.has_told_streams.store(true, Relaxed);
        &self.engine().info
    }

    /// A handle for other threads.
    pub fn control(&self) -> Control {
        let (engine, process) = (self.engine(), &self.engine().process);
        Control {
            engine: Arc::downgrade(engine),
            status: engine.services().status.clone(),
            events_ended: self.events_ended.clone(),
            expected: (engine.services().plan.inputs.events)
                .map(|all| all.saturating_sub(process.own_warmup)),
        }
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
    pub fn execute(self) -> (Summary, Result) {
        self.execute_and_save(&mut |_, _| Ok(Frame::default()), &|_, _| Ok(()))
    }

    /// `frame` is called before the files of a job that has not failed get their names.
    /// `save` is given the summary and the outcome once the job's files have their names. If it
    /// fails, so does the job, and the files that they replaced are put back.
    pub(crate) fn execute_and_save(
        mut self,
        frame: &mut MakeFrame<'_>,
        save: &dyn Fn(&Summary, &Result) -> Result,
    ) -> (Summary, Result) {
        let engine = self.engine().clone();
        let Services { plan, status, .. } = engine.services();
        let begun = self.begin();
        let (mut summary, end) = self.run_events(&begun);
        if end == End::Drained {
            self.end(begun.streams);
            summary.skipped_files = engine.services().input.skipped_files();
        }
        add_counters(plan, &mut summary);
        summary.cut_short = status.was_cut_short();
        summary.interrupted = summary.cut_short && status.is_interrupted();
        self.write_trace(summary.interrupted);
        let outcome = self.conclude(&mut summary, frame, save);
        if end == End::Abandoned
            || outcome.as_ref().is_err_and(|it| it.kind() == ErrorKind::Timeout)
        {
            // Whatever is stuck may still be using it.
            std::mem::forget(self.engine.take());
        }
        (summary, outcome)
    }

    /// Tries the files, calls the first hooks, and loads the events to replay. Returns the streams
    /// whose hooks it has called.
    fn begin(&self) -> StreamCount {
        let Engine { schedule, process, .. } = &**self.engine();
        let Services { plan, status, .. } = &schedule.services;
        if let Err(error) = self.files.probe() {
            status.fail(error);
        }
        let is_told = self.has_told_streams.load(Relaxed);
        // SAFETY: `execute` consumes the job, and posts the streams only after this.
        let begun = schedule
            .call_job_hooks(true, || unsafe { begin_streams(schedule, process.streams, is_told) });
        if !status.has_failed()
            // SAFETY: no stream has been posted yet.
            && let Err(error) = unsafe { schedule.preload(process.streams) }
        {
            status.fail(plan.modules[0].blame("while loading events to replay", error));
        }
        begun
    }

    fn run_events(&self, begun: &StreamCount) -> (Summary, End) {
        let engine = self.engine();
        let Services { status, pool, observer, .. } = engine.services();
        let (builder, shared) =
            (std::thread::Builder::new().name("monitor".to_owned()), engine.clone());
        let monitor =
            match builder.spawn(move || shared.run_monitor()).context(|| "cannot start a thread") {
                Ok(monitor) => monitor,
                Err(error) => {
                    status.fail(error);
                    return (summarize(observer, &engine.info), End::Drained);
                }
            };
        pool.monitor.attach(monitor.thread());
        let (services, process) = (engine.services(), &engine.process);
        let mut tuner = Tuner::new(services, (process, &engine.settings), begun);
        pool.post_idle(0..process.streams as u32);
        let (end, timeline) = supervise(services, process, tuner.as_mut(), &self.events_ended);
        let mut summary = Summary { timeline, ..summarize(observer, &engine.info) };
        tuner.inspect(|tuner| tuner.report(&mut summary));
        process.max_latency.inspect(|&bound| warn_if_late(&summary, bound, observer.late_events()));
        self.events_ended.store(summary.events.read, Relaxed);
        pool.monitor.close();
        if end == End::Drained {
            let _ = monitor.join();
        }
        (summary, end)
    }

    /// Calls the last hooks, of so many streams.
    fn end(&self, streams: usize) {
        let schedule = &self.engine().schedule;
        let Services { status, hooks, .. } = &schedule.services;
        schedule.call_job_hooks(false, || {
            for stream in 0..streams as u32 {
                // SAFETY: the job has drained, so every stream has closed or was never posted.
                hooks.call_stream_for_job(
                    stream,
                    &mut unsafe { schedule.instances(stream) },
                    false,
                );
            }
        });
        if !status.has_failed()
            && let Err(error) = hooks.finish_job()
        {
            status.fail(error);
        }
    }

    /// A failed job has a trace too.
    fn write_trace(&self, interrupted: bool) {
        let engine = self.engine();
        let Services { observer, devices, status, .. } = engine.services();
        let Some(file) = self.files.trace() else { return };
        let device_of = |stream| devices.placement(stream).device;
        if let Err(error) = write_trace(file, observer, &engine.info, interrupted, device_of) {
            file.abandon();
            status.fail(error);
        }
    }

    /// Gives the files their names if all has gone well, and has the summary saved in any case.
    fn conclude(
        &self,
        summary: &mut Summary,
        frame: &mut MakeFrame<'_>,
        save: &dyn Fn(&Summary, &Result) -> Result,
    ) -> Result {
        let Services { plan, input, hooks, status, .. } = self.engine().services();
        let committed = match status.failure() {
            None => self.files.commit(|| {
                let (bookmark, warmup_left) = (input.bookmark(), input.warmup_left());
                let with_end_job = hooks.with_end_job().collect();
                frame(&Ending { plan, bookmark, warmup_left, with_end_job }, summary)
            }),
            Some(error) => {
                self.files.abandon();
                Err(error)
            }
        };
        let outcome = match &committed {
            Err(error) => Err(error.clone()),
            Ok(_) if summary.interrupted => {
                Err(Error::new("interrupted; the outputs hold the events so far")
                    .with_kind(ErrorKind::Interrupted))
            }
            Ok(_) => Ok(()),
        };
        summary.error = outcome.as_ref().err().map(Error::to_string);
        match (save(summary, &outcome), committed) {
            (Ok(()), Ok(commit)) => commit.keep(),
            (Err(error), Ok(_undone)) => return Err(error),
            (Err(also), Err(_)) if Some(also.to_string()) != summary.error => {
                tracing::warn!("{also}");
            }
            (_, Err(_)) => {}
        }
        outcome
    }
}

/// Trials count in a job's latency, and streams that are set cannot give way.
fn warn_if_late(summary: &Summary, bound: Duration, late_events: u64) {
    let p99 = Duration::from_secs_f64(summary.latency_us.p99 / 1e6);
    // The percentile is rounded up, and the count includes the warm-up.
    if p99 > bound && late_events > summary.events.read / 100 {
        tracing::warn!(
            "the 99th percentile of the latency is {p99:.1?}, above `process.max_latency`"
        );
    }
}

impl Drop for Job {
    /// Destructors call the driver, so they run here and not on whichever thread lets go last.
    fn drop(&mut self) {
        let Some(mut shared) = self.engine.take() else { return };
        shared.services().dispatcher.close();
        let mut waited = AwakeClock::for_limit(TEARDOWN_PATIENCE);
        let engine = loop {
            match Arc::try_unwrap(shared) {
                Ok(engine) => break engine,
                Err(held) if waited.now() > TEARDOWN_PATIENCE => return std::mem::forget(held),
                Err(held) => shared = held,
            }
            std::thread::sleep(Duration::from_micros(20));
        };
        let threads = engine.services().pool.threads.take_handles();
        drop(engine);
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}
