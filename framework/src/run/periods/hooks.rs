//! Calling the begin and end hooks of the job, of runs and of luminosity blocks.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::period::{DueHook, Period, PeriodState, Periods};
use crate::device::{Lifetime, Queue, Scope};
use crate::error::{Error, ErrorKind, Result};
use crate::id::{EventId, LumiId, fresh_stamps};
use crate::module::{Helpers, Hook, Instance, Level, Totals, Transition};
use crate::plan::Plan;
use crate::run::device::Devices;
use crate::run::observe::{Heartbeat, module_span};
use crate::run::status::Status;

/// One stream's own instances.
pub trait StreamInstances {
    /// `None` if the node's instance is shared by all streams.
    fn at(&mut self, node: u32) -> Option<&mut dyn Instance>;
}

fn bit_of(level: Level, begins: bool) -> u8 {
    1 << (2 * level as u8 + u8::from(begins))
}

/// An error in a hook ends the job, and no hook is called after that.
pub struct Hooks {
    job_totals: Totals,
    /// For each module, a bit for each hook that its type has turned out not to define.
    undefined: Box<[AtomicU8]>,
    timeout: Duration,
    chunk_helpers: Helpers,
    periods: Arc<Periods>,
    plan: Arc<Plan>,
    devices: Arc<Devices>,
    status: Arc<Status>,
}

impl Hooks {
    pub fn new(
        timeout: Duration,
        chunk_helpers: Helpers,
        periods: Arc<Periods>,
        plan: Arc<Plan>,
        devices: Arc<Devices>,
        status: Arc<Status>,
    ) -> Self {
        let undefined = plan.modules.iter().map(|_| 0.into()).collect();
        let job_totals = Totals::default();
        Self { job_totals, undefined, timeout, chunk_helpers, periods, plan, devices, status }
    }

    /// Calls `begin_job` or `end_job` of an instance that has no stream.
    pub fn call_for_job(&self, module: u32, instance: &mut dyn Instance, begins: bool) {
        self.call(module, instance, None, begins, None);
    }

    /// Hands the job's totals to their modules, after every `end_job`.
    pub fn finish_job(&self) -> Result {
        let span = |module: u32| module_span(&self.plan.modules[module as usize]).entered();
        self.job_totals.finish(LumiId::default(), span)
    }

    /// The job's first `events` have ended, and every output has had them.
    #[inline]
    pub fn note_written(&self, events: u64) {
        self.periods.lagged_books.iter().for_each(|book| book.note_ended(events));
    }

    /// Calls the run and block hooks that a serial instance has due.
    pub fn call_due(&self, module: u32, instance: &mut dyn Instance, heartbeat: &Heartbeat) {
        while let Some(DueHook { begins, period }) = self.periods.next_due(module) {
            heartbeat.begin(None);
            heartbeat.enter(module);
            self.call(module, instance, None, begins, Some(&period));
        }
    }

    /// Takes one stream's instances from one luminosity block into another.
    pub fn change_lumi(
        &self,
        stream: u32,
        instances: &mut impl StreamInstances,
        (last, next): (Option<&Period>, Option<&Period>),
        heartbeat: &Heartbeat,
    ) {
        let (mut last_run, mut next_run) = (last.and_then(Period::run), next.and_then(Period::run));
        if last_run.map(Arc::as_ptr) == next_run.map(Arc::as_ptr) {
            (last_run, next_run) = (None, None);
        }
        let (last_run, next_run) = (last_run.map(Arc::as_ref), next_run.map(Arc::as_ref));
        for (begins, period) in [(false, last), (false, last_run), (true, next_run), (true, next)] {
            let Some(period) = period else { continue };
            heartbeat.begin(None);
            for (module, node) in self.defining(period.state.level, begins) {
                let Some(instance) = instances.at(node) else { continue };
                heartbeat.enter(module);
                self.call(module, instance, Some(stream), begins, Some(&period.state));
            }
        }
    }

    /// Calls `begin_job` or `end_job` of one stream's instances.
    pub fn call_stream_for_job(
        &self,
        stream: u32,
        instances: &mut impl StreamInstances,
        begins: bool,
    ) {
        for (module, node) in self.defining(Level::Job, begins) {
            let Some(instance) = instances.at(node) else { continue };
            self.call(module, instance, Some(stream), begins, None);
        }
    }

    /// Calls `begin_job` on a stream that the job can do without. So a module's error does not end it.
    pub fn begin_spare_stream(&self, stream: u32, instances: &mut impl StreamInstances) -> Result {
        for (module, node) in self.defining(Level::Job, true) {
            let Some(instance) = instances.at(node) else { continue };
            self.attempt(module, instance, Some(stream), true, None)?;
        }
        Ok(())
    }

    /// After the job's last hooks: the modules whose types have an `end_job`.
    pub fn with_end_job(&self) -> impl Iterator<Item = u32> {
        self.defining(Level::Job, false).map(|(module, _)| module)
    }

    /// Whether some stream's instance may define a hook for luminosity blocks.
    pub fn streams_mind_blocks(&self) -> bool {
        let mut defining =
            self.defining(Level::Lumi, true).chain(self.defining(Level::Lumi, false));
        defining.any(|(module, _)| !self.plan.modules[module as usize].serial)
    }

    /// The modules that may define a hook, each with its node. In a large menu hardly any do.
    fn defining(&self, level: Level, begins: bool) -> impl Iterator<Item = (u32, u32)> {
        let bit = bit_of(level, begins);
        let modules = self.plan.configured.iter().copied();
        modules.filter(move |&(module, _)| self.undefined[module as usize].load(Relaxed) & bit == 0)
    }

    /// A hook of `period`, or of the job.
    fn call(
        &self,
        module: u32,
        instance: &mut dyn Instance,
        stream: Option<u32>,
        begins: bool,
        period: Option<&PeriodState>,
    ) {
        if !self.status.has_failed()
            && let Err(error) = self.attempt(module, instance, stream, begins, period)
        {
            self.status.fail(error);
        }
    }

    /// Like `call`, but only a fault of the device or a time-out ends the job.
    fn attempt(
        &self,
        module: u32,
        instance: &mut dyn Instance,
        stream: Option<u32>,
        begins: bool,
        period: Option<&PeriodState>,
    ) -> Result {
        let (undefined, module) =
            (&self.undefined[module as usize], &self.plan.modules[module as usize]);
        let (level, at) = period.map_or((Level::Job, LumiId::default()), |it| (it.level, it.at));
        let mut totals = [Some(&self.job_totals), None, None];
        for period in std::iter::successors(period, |it| it.run.as_ref().map(|run| &*run.state)) {
            totals[period.level as usize] = Some(&period.totals);
        }
        // An instance without a stream borrows the first one's device and CUDA stream.
        let host = stream.unwrap_or(0);
        let outcome = RefCell::new(Ok(()));
        let run = |recording: Option<_>| {
            let outcome = &mut *outcome.borrow_mut();
            if let (Ok(()), Some(recording)) = (&outcome, recording) {
                *outcome = self.devices.run_and_wait(host, recording, self.timeout);
            }
            outcome.clone()
        };
        // Its error is kept, and comes out when the hook waits or ends.
        let run_at_once = |recording| drop(run(Some(recording)));
        let scope = Scope {
            device: self.devices.of_stream(host),
            // The job's hooks run one after the other.
            lifetime: Lifetime::Hook(period.and(Some(&run_at_once))),
            stamp: fresh_stamps(1),
            event: EventId { run: at.run, lumi: at.lumi, event: 0 },
        };
        let mut hook = Hook {
            queue: Queue::new(&scope, &module.who, true),
            run: &run,
            input_digest: self.plan.inputs.digest.as_deref(),
            range_digest: self.plan.inputs.range_digest.as_deref(),
            totals,
            chunk_helpers: &self.chunk_helpers,
            stream: stream.map(|stream| stream as usize),
            device: self.devices.placement(host).device,
            ends_job: level == Level::Job && !begins,
            cut_short: self.status.was_cut_short(),
            interrupted: self.status.was_cut_short() && self.status.is_interrupted(),
            default_of: None,
        };
        let (transition, _span) = (Transition { level, begins, at }, module_span(module).entered());
        let called = Error::catch(|| instance.hook(transition, &mut hook));
        if hook.default_of.is_some() {
            undefined.fetch_or(bit_of(level, begins), Relaxed);
        }
        let Err(error) = called.and_then(|()| hook.flush()) else { return Ok(()) };
        let error = module.blame(format_args!("at {transition}"), error);
        match error.kind() {
            ErrorKind::Device => self.devices.fail(self.devices.placement(host).device, &error),
            ErrorKind::Timeout => self.status.abandon(error.clone()),
            _ => {}
        }
        Err(error)
    }
}
