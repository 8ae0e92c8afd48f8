//! Runs and luminosity blocks, and the hooks around them.
//!
//! A [`Block`] is open while the source, a stream or an unwritten event holds it. When the last lets
//! go, each serial module gets a notice. When the last notice has been read, the totals are finished.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::conditions::Interval;
use super::engine::{Engine, Task};
use super::stream::{Own, Stream};
use super::watchdog::Beat;
use super::workers::Runner;
use crate::backend::Backend;
use crate::device::{Lifetime, Queue, Recording, Scope};
use crate::error::{Error, ErrorKind, Result};
use crate::id::{EventId, LumiId, fresh_stamps};
use crate::module::{Hook, Instance, Level, Role, Totals, Transition};

/// An open run or luminosity block.
pub(super) struct Block {
    pub period: Arc<Period>,
    /// Of a luminosity block: one for each of the plan's conditions.
    pub intervals: Vec<Arc<Interval>>,
}

/// What stays of a block until all of its end hooks have run.
pub(super) struct Period {
    level: Level,
    pub at: LumiId,
    tallies: Totals,
    /// A luminosity block keeps its run open.
    pub run: Option<Arc<Block>>,
    engine: Weak<Engine>,
}

pub(super) struct Notice {
    begins: bool,
    period: Arc<Period>,
}

impl Drop for Block {
    fn drop(&mut self) {
        let Some(engine) = self.period.engine.upgrade() else { return };
        engine.send_notices(false, &self.period);
        engine.post_all(engine.serial.iter().map(|&module| {
            match engine.plan.modules[module as usize].role {
                Some(Role::Output) => Task::Write { admitted: false },
                _ => Task::Notices { module, admitted: false },
            }
        }));
    }
}

impl Drop for Period {
    fn drop(&mut self) {
        let Some(engine) = self.engine.upgrade() else { return };
        if !engine.is_halted()
            && let Err(error) = self.tallies.finish(self.at)
        {
            engine.fail(error);
        }
        self.run = None;
        engine.close_one();
    }
}

impl Engine {
    /// Opens the luminosity block `at`, and its run unless that of `previous` goes on.
    pub fn open_block(&self, at: LumiId, previous: Option<&Arc<Block>>) -> Arc<Block> {
        let open = |level, run, intervals| {
            self.open_one();
            let period = Arc::new(Period {
                level,
                at,
                tallies: Totals::default(),
                run,
                engine: self.me.clone(),
            });
            self.send_notices(true, &period);
            Arc::new(Block { period, intervals })
        };
        let run =
            previous.and_then(|it| it.period.run.clone()).filter(|run| run.period.at.run == at.run);
        let run = run.unwrap_or_else(|| open(Level::Run, None, Vec::new()));
        let interval = |(index, conditions)| {
            Interval::find(
                conditions,
                at,
                previous.map(|it| &it.intervals[index]),
                self.devices.len(),
            )
        };
        open(
            Level::Lumi,
            Some(run),
            self.plan.conditions.iter().enumerate().map(interval).collect(),
        )
    }

    fn send_notices(&self, begins: bool, period: &Arc<Period>) {
        for &module in &self.serial {
            self.shared[module as usize]
                .notices
                .lock()
                .push_back(Notice { begins, period: period.clone() });
        }
    }

    pub fn deliver_notices(&self, module: u32, admitted: bool, runner: &Runner<'_>) {
        let gate = self.shared[module as usize].gate.as_ref().expect("a serial module has a gate");
        if admitted || gate.enter(|| Task::Notices { module, admitted: true }) {
            // SAFETY: this task is inside the gate.
            unsafe { self.read_notices(module, runner.beat) };
            self.post_all(gate.leave());
        }
    }

    /// Runs the hooks that a serial instance has due.
    ///
    /// # Safety
    /// The caller is inside the gate that guards the instance.
    pub unsafe fn read_notices(&self, module: u32, beat: &Beat) {
        let shared = &self.shared[module as usize];
        let next = || shared.notices.lock().pop_front();
        while let Some(Notice { begins, period }) = next() {
            // SAFETY: the caller's promise is the same.
            let instance =
                unsafe { &mut *shared.instance.get() }.as_deref_mut().expect("a serial instance");
            beat.tick();
            beat.enter(None, module);
            self.call_hook(module, instance, None, begins, Some(&period));
        }
    }

    /// Takes the stream's instances out of their block and into `next`.
    ///
    /// `own` is the stream's, so it is between events.
    pub fn change_block(
        &self,
        stream: &Stream,
        own: &mut Own,
        next: Option<Arc<Block>>,
        beat: &Beat,
    ) {
        let last = std::mem::replace(&mut own.block, next);
        let run = |block: &Option<Arc<Block>>| block.as_ref().and_then(|it| it.period.run.clone());
        let (mut last_run, mut next_run) = (run(&last), run(&own.block));
        if last_run.as_ref().map(Arc::as_ptr) == next_run.as_ref().map(Arc::as_ptr) {
            (last_run, next_run) = (None, None);
        }
        for (begins, block) in
            [(false, &last), (false, &last_run), (true, &next_run), (true, &own.block)]
        {
            if let Some(block) = block {
                // SAFETY: the stream is between events.
                unsafe { self.stream_hooks(stream, begins, Some(&block.period), Some(beat)) };
            }
        }
    }

    /// # Safety
    /// The caller has the stream, and it is between events.
    unsafe fn stream_hooks(
        &self,
        stream: &Stream,
        begins: bool,
        period: Option<&Period>,
        beat: Option<&Beat>,
    ) {
        beat.inspect(|beat| beat.tick());
        for module in self.plan.modules.iter().filter(|module| module.role.is_some()) {
            let instance = module.node.and_then(|node| {
                // SAFETY: no node of this stream is running.
                unsafe { &mut *stream.nodes[node as usize].instance.get() }.as_deref_mut()
            });
            if let Some(instance) = instance {
                beat.inspect(|beat| beat.enter(None, module.who.module));
                self.call_hook(module.who.module, instance, Some(stream), begins, period);
            }
        }
    }

    /// Calls `begin_job` or `end_job` of every instance.
    ///
    /// # Safety
    /// No task is running or waiting.
    pub unsafe fn job_hooks(&self, begins: bool) {
        self.feed.with_reader(|reader| self.call_hook(0, reader, None, begins, None));
        // SAFETY: nothing else can be using a stream or a serial instance.
        unsafe {
            self.streams.iter().for_each(|stream| self.stream_hooks(stream, begins, None, None));
            for &module in &self.serial {
                let instance = (*self.shared[module as usize].instance.get()).as_deref_mut();
                self.call_hook(module, instance.expect("a serial instance"), None, begins, None);
            }
        }
    }

    /// A hook of `period`, or of the job. An error in it ends the job.
    fn call_hook(
        &self,
        module: u32,
        instance: &mut dyn Instance,
        stream: Option<&Stream>,
        begins: bool,
        period: Option<&Period>,
    ) {
        if self.is_halted() {
            return;
        }
        let (level, at) =
            period.map_or((Level::Job, LumiId::default()), |period| (period.level, period.at));
        let mut tallies = [Some(&self.tallies), None, None];
        for period in
            std::iter::successors(period, |period| period.run.as_ref().map(|run| &*run.period))
        {
            tallies[period.level as usize] = Some(&period.tallies);
        }
        let (device, lane) = stream.map_or((0, 0), |stream| (stream.device, stream.lane));
        let event = EventId { run: at.run, lumi: at.lumi, event: 0 };
        let scope = Scope {
            device: &self.devices[device].device,
            lifetime: Lifetime::Hook,
            stamp: fresh_stamps(1),
            event,
        };
        let mut hook = Hook {
            queue: Queue::new(&scope, &self.plan.modules[module as usize].who, true),
            run: &|recording| self.run_and_wait(device, lane, recording),
            totals: tallies,
            stream: stream.map(|stream| stream.index as usize),
            cut_short: self.feed.was_cut_short(),
            outcome: Ok(()),
        };
        let transition = Transition { level, begins, at };
        if let Err(error) =
            Error::catch(|| instance.hook(transition, &mut hook)).and_then(|()| hook.flush())
        {
            let error = self.blame(module, format_args!("at {transition}"), error);
            match error.kind() {
                ErrorKind::Device => self.device_failed(device, error),
                ErrorKind::Timeout => self.abandon(error),
                _ => self.fail(error),
            }
        }
    }

    /// Hooks are rare, so theirs is the one wait for the device that holds a thread.
    fn run_and_wait(&self, device: usize, lane: usize, recording: Box<Recording>) -> Result {
        let device = &self.devices[device];
        if recording.is_empty() {
            return Ok(());
        }
        let mut work = device.plan(recording, false);
        // SAFETY: a hook's work holds all of its memory and is kept until it has ended. The fences
        // of lasting buffers order it after their other users.
        let flight = unsafe {
            if device.device.backend == Backend::Cpu {
                return device.run_now(lane, &mut work);
            }
            device.submit(lane, &mut [&mut work])?
        };
        let since = Instant::now();
        loop {
            match device.device.driver.query(flight.fence) {
                Ok(false) if since.elapsed() > self.process.timeout => {
                    // The device may still be using their memory.
                    std::mem::forget((work, flight));
                    return Err(Error::new("its device work ran past `process.timeout`")
                        .with_kind(ErrorKind::Timeout));
                }
                Ok(false) => {
                    std::thread::sleep((since.elapsed() / 8).min(Duration::from_millis(1)))
                }
                ended => {
                    device.complete(flight);
                    return ended.map(drop);
                }
            }
        }
    }
}
