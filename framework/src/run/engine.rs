//! Wires the parts of a running job together, and gives each task to the part that performs it.

use std::sync::{Arc, Weak};

use super::device::{Completion, Devices, Dispatcher, Submission};
use super::event::{Crowding, Roster, Schedule, Services, Task, Waiter, Worker};
use super::input::InputSource;
use super::observe::{Observer, name_this_worker};
use super::output::Writer;
use super::periods::{Hooks, Periods};
use super::pool::{Poller, Pool, Post, Runner, Threads};
use super::setup::Blueprint;
use super::status::Status;
use crate::backend::DeviceSettings;
use crate::config::Process;
use crate::error::{Error, Result};
use crate::module::{Helpers, JobInfo, Role};

pub(super) struct Engine {
    pub schedule: Schedule,
    pub process: Process,
    pub settings: DeviceSettings,
    pub info: JobInfo,
}

/// A way back into the engine, for a part or a thread that must not keep it alive.
fn post<T>(engine: &Weak<Engine>, call: impl Fn(&Engine, T) + Send + Sync + 'static) -> Post<T> {
    let engine = engine.clone();
    Arc::new(move |value| {
        if let Some(engine) = engine.upgrade() {
            call(&engine, value);
        }
    })
}

impl Engine {
    pub fn new(blueprint: Blueprint) -> Result<Arc<Self>> {
        let threads = Threads::new(blueprint.process.threads)?;
        Ok(Arc::new_cyclic(|me| Self::wire(blueprint, threads, me)))
    }

    fn wire(blueprint: Blueprint, threads: Threads, me: &Weak<Self>) -> Self {
        let Blueprint { plan, process, settings, input, info, submitters } = blueprint;
        let (plan, submitters): (_, Arc<[_]>) = (Arc::new(plan), submitters.into());
        let status = Arc::new(Status::new(process.streams));
        let pool = Pool::new(threads, post(me, Self::run_tasks));
        let observer = Arc::new(Observer::new(plan.clone(), submitters.clone(), &process));
        let devices = Devices::new(
            submitters,
            plan.streams.streams,
            plan.clone(),
            status.clone(),
            observer.clone(),
        );
        let devices = Arc::new(devices);
        let dispatcher = Dispatcher::new(
            (&settings, process.streams),
            devices.clone(),
            status.clone(),
            observer.clone(),
            pool.monitor.clone(),
            post(me, |engine, ended| engine.services().pool.post(Task::Device(ended))),
        );
        let announce = post(me, Self::announce_end_hooks);
        let periods = Arc::new(Periods::new(
            plan.clone(),
            devices.count(),
            process.seed,
            status.clone(),
            announce,
        ));
        let post_chunk = post(me, |engine, chunk| engine.services().pool.post(Task::Module(chunk)));
        // If the only thread went and waited for input, it could wait for a batch's own answer.
        let is_urgent =
            process.threads == 1 && !input.replay && !plan.modules[0].common.never_waits;
        let post_batch = post(me, move |engine, batch| match is_urgent {
            true => engine.services().pool.post(Task::Module(batch)),
            false => engine.services().pool.post_last(Task::Module(batch)),
        });
        for helpers in plan.modules.iter().flat_map(|module| &module.common.batch_helpers) {
            helpers.get_or_init(|| Helpers { threads: process.threads, post: post_batch.clone() });
        }
        let hooks = Hooks::new(
            process.timeout,
            Helpers { threads: process.threads, post: post_chunk },
            periods.clone(),
            plan.clone(),
            devices.clone(),
            status.clone(),
        );
        let hooks = Arc::new(hooks);
        let input = InputSource::new(
            (input, process.clone(), settings.memory_limit),
            plan.clone(),
            periods,
            devices.clone(),
            status.clone(),
            observer.clone(),
        );
        let writer = Writer::new(plan.clone(), hooks.clone(), status.clone(), observer.clone());
        let roster = Roster::new(process.streams, plan.streams.streams, status.clone());
        let post_later = post(me, |engine, task| engine.services().pool.post(task));
        let services = Services {
            plan,
            status,
            pool,
            post_later,
            observer,
            devices,
            dispatcher,
            hooks,
            input,
            writer,
            roster,
            crowding: Crowding::new(),
        };
        Self { schedule: Schedule::new(services, &process), process, settings, info }
    }

    pub fn services(&self) -> &Services {
        &self.schedule.services
    }

    /// One runner's life, on a thread of the pool.
    fn run_tasks(&self, is_nested: bool) {
        let Services { plan, pool, dispatcher, observer, status, .. } = self.services();
        let runner = Runner::new(pool, dispatcher);
        name_this_worker(plan, &observer.activity, runner.thread());
        let mut worker = self.schedule.worker(runner.thread());
        let perform = |task, runner: &mut Runner<'_, Task>| {
            self.perform(task, &mut worker, runner);
            worker.heartbeat.rest();
        };
        if let Err(error) = Error::catch_panic(|| runner.run(is_nested, perform)) {
            status.abandon(error.context("internal error in the scheduler"));
        }
    }

    fn perform(&self, task: Task, worker: &mut Worker<'_>, runner: &mut Runner<'_, Task>) {
        let (schedule, Services { pool, dispatcher, .. }) = (&self.schedule, self.services());
        match task {
            // SAFETY: these are a task's arguments, and a task is taken from its queue once.
            Task::NextEvent(stream) => unsafe { schedule.run(stream, None, worker, runner) },
            // SAFETY: these are a task's arguments, and a task is taken from its queue once.
            Task::Node { stream, node, step } => unsafe {
                schedule.run(stream, Some((node, step)), worker, runner);
            },
            Task::Device(Completion::Launch(launch, result)) => {
                let mut members = dispatcher.complete(*launch, &result);
                let own = members.pop().expect("a launch has a member");
                let task = |member| Task::Device(Completion::Member(member, result.clone()));
                pool.post_all(members.into_iter().map(task));
                self.finish_submission(own, result, worker, runner);
            }
            Task::Device(Completion::Member(submission, result)) => {
                self.finish_submission(submission, result, worker, runner);
            }
            Task::DueHooks { module, admitted } => {
                schedule.call_due_hooks(module, admitted, worker)
            }
            Task::Write => schedule.write(worker),
            Task::Module(task) => self.services().perform(task, worker.heartbeat),
        }
    }

    fn finish_submission(
        &self,
        submission: Submission<Waiter>,
        result: Result,
        worker: &mut Worker<'_>,
        runner: &mut Runner<'_, Task>,
    ) {
        let stream = submission.stream;
        if let Some(waiter) = self.services().dispatcher.finish(submission, &result) {
            // SAFETY: the dispatcher has just given it back.
            unsafe { self.schedule.resume(stream, (waiter, result), worker, runner) };
        }
    }

    fn announce_end_hooks(&self, module: u32) {
        let Services { plan, pool, writer, .. } = self.services();
        if plan.modules[module as usize].role != Some(Role::Output) {
            pool.post(Task::DueHooks { module, admitted: false });
        } else if writer.note_due_hooks() {
            pool.post(Task::Write);
        }
    }

    /// The monitor thread: does an idle worker's polling when all workers are asleep or busy, and
    /// starts the runners that could not run where rayon first put them.
    pub fn run_monitor(&self) {
        let Services { pool, dispatcher, .. } = self.services();
        let poller: &dyn Poller<Task> = dispatcher;
        pool.monitor.run(
            || dispatcher.patience(),
            || {
                let is_unwatched = !pool.is_searching() && poller.needs_polling();
                let pollers = usize::from(is_unwatched && dispatcher.is_polled_by_workers());
                pool.notify(pool.queued().max(pollers));
                if is_unwatched {
                    // With every thread busy, only a batch's deadline matters.
                    let fences =
                        if pool.has_free_thread() { dispatcher.polled_launches() } else { 0 };
                    pool.post_all(poller.poll(fences, &|| pool.is_idle()));
                }
            },
        );
    }
}
