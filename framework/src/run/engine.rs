//! Everything that a running job shares, and the tasks that move it on.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};

use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex};

use super::blocks::Notice;
use super::feed::Feed;
use super::finish::Writer;
use super::flights::{Flights, InFlight, Parcel};
use super::gate::Gate;
use super::job::Signals;
use super::stats::Clock;
use super::stream::Stream;
use super::timing::{Ranges, Timeline};
use super::workers::{Runner, Workers};
use crate::backend::DeviceSettings;
use crate::config::{Input, Process};
use crate::device::submit::Submitter;
use crate::error::{Error, ErrorKind, Result};
use crate::id::EventId;
use crate::module::{Instance, JobInfo, Role, Totals};
use crate::plan::Plan;

const MOST_WARNINGS: u64 = 100;

pub(super) enum Task {
    /// The stream is between events.
    Start(u32),
    /// This and the next three each hold their event.
    Node {
        stream: u32,
        node: u32,
    },
    /// The node has been given a place in its module.
    Admitted {
        stream: u32,
        node: u32,
    },
    Resume {
        stream: u32,
        node: u32,
        outcome: Result,
    },
    /// One member of a submission that has ended.
    Arrived(Parcel, Result),
    Landed(Box<InFlight>, Result),
    /// A serial module has run and block hooks due.
    Notices {
        module: u32,
        admitted: bool,
    },
    Write {
        admitted: bool,
    },
}

/// What the streams share of one module.
pub(super) struct Shared {
    pub gate: Option<Gate<Task>>,
    /// A serial instance, which belongs to whoever is inside its gate. Outputs share the writer's.
    pub instance: UnsafeCell<Option<Box<dyn Instance>>>,
    pub notices: Mutex<VecDeque<Notice>>,
}

// SAFETY: a gate with one place guards the instance.
unsafe impl Sync for Shared {}

pub(super) struct Engine {
    pub me: Weak<Engine>,
    pub process: Process,
    pub settings: DeviceSettings,
    pub info: JobInfo,
    pub workers: Workers,
    pub feed: Feed,
    pub flights: Flights,
    pub writer: Writer,
    pub streams: Vec<CachePadded<Stream>>,
    /// By module.
    pub shared: Vec<Shared>,
    /// The serial modules and outputs that are in use.
    pub serial: Vec<u32>,
    pub plan: Plan,
    pub devices: Vec<Submitter>,
    pub tallies: Totals,
    pub clock: Clock,
    pub timeline: Option<Timeline>,
    pub ranges: Option<Ranges>,
    pub signals: Arc<Signals>,
    /// The job has failed: events in flight are drained, and nothing else is begun.
    halted: AtomicBool,
    failure: Mutex<Option<Error>>,
    warnings: AtomicU64,
    /// Open streams, runs and blocks. A parked event keeps its block open.
    open: AtomicUsize,
    /// `Some(drained)` once the job has ended.
    pub ended: (Mutex<Option<bool>>, Condvar),
}

pub(super) struct Blueprint {
    pub plan: Plan,
    pub process: Process,
    pub settings: DeviceSettings,
    pub input: Input,
    pub info: JobInfo,
    pub devices: Vec<Submitter>,
}

impl Engine {
    pub fn new(blueprint: Blueprint, signals: Arc<Signals>) -> Result<Arc<Self>> {
        let Blueprint { plan, process, settings, input, info, devices } = blueprint;
        let workers = Workers::new(process.threads)?;
        let reader =
            plan.modules[0].instances.lock().pop().expect("a source has a reading instance");
        let streams =
            (0..process.streams).map(|index| Stream::new(index, &devices, &plan).into()).collect();
        let shared: Vec<Shared> = (plan.modules.iter())
            .map(|module| Shared {
                gate: module
                    .concurrency
                    .filter(|_| module.role.is_some_and(|role| role.section() == "modules"))
                    .map(Gate::new),
                instance: (module.serial && module.node.is_some())
                    .then(|| module.instances.lock().pop())
                    .flatten()
                    .into(),
                notices: Mutex::default(),
            })
            .collect();
        let serial = plan
            .modules
            .iter()
            .filter(|it| it.serial && it.node.is_some() && it.role != Some(Role::Conditions));
        let serial = serial.map(|module| module.who.module).collect();
        let trace = super::trace::file(&process)?;
        let timed = process.timing || trace.is_some();
        Ok(Arc::new_cyclic(|me| Self {
            me: me.clone(),
            workers,
            feed: Feed::new(reader, input, &plan, &settings, devices.len()),
            flights: Flights::new(&settings, process.streams, devices.len()),
            writer: Writer::new(plan.outputs.len()),
            streams,
            shared,
            serial,
            tallies: Totals::default(),
            clock: Clock::new(),
            timeline: timed.then(|| Timeline::new(plan.modules.len(), trace)),
            ranges: Ranges::new(&plan),
            open: process.streams.into(),
            signals,
            halted: false.into(),
            failure: Mutex::default(),
            warnings: 0.into(),
            ended: Default::default(),
            plan,
            devices,
            process,
            settings,
            info,
        }))
    }

    pub fn perform(&self, task: Task, runner: &mut Runner<'_>) {
        match task {
            Task::Start(stream) => self.drive(&self.streams[stream as usize], None, runner),
            Task::Node { stream, .. }
            | Task::Admitted { stream, .. }
            | Task::Resume { stream, .. } => {
                self.drive(&self.streams[stream as usize], Some(task), runner);
            }
            Task::Arrived(parcel, result) => self.arrived(parcel, result, runner),
            Task::Landed(flight, result) => self.landed(*flight, result, runner),
            Task::Notices { module, admitted } => self.deliver_notices(module, admitted, runner),
            Task::Write { admitted } => self.write(admitted, runner),
        }
    }

    pub fn is_halted(&self) -> bool {
        self.halted.load(Relaxed)
    }

    /// Ends the job with this error, unless it has one.
    pub fn fail(&self, error: Error) {
        self.failure.lock().get_or_insert(error);
        self.halted.store(true, Relaxed);
        self.wake_stalled();
    }

    /// Ends the job without waiting for what is in flight.
    pub fn abandon(&self, error: Error) {
        self.fail(error);
        self.end(false);
    }

    pub fn failure(&self) -> Option<Error> {
        self.failure.lock().clone()
    }

    /// Says which module failed where.
    pub fn blame(&self, module: u32, when: impl std::fmt::Display, error: Error) -> Error {
        let module = &self.plan.modules[module as usize];
        let (label, kind) = (&module.who.label, &module.type_name);
        let who = match module.role {
            Some(Role::Source) => format!("the source ({kind})"),
            Some(Role::Output) => format!("output `{label}` ({kind})"),
            _ => format!("module `{label}` ({kind})"),
        };
        let kind = Some(error.kind())
            .filter(|kind| matches!(kind, ErrorKind::Device | ErrorKind::Timeout));
        error
            .context(format_args!("{who} failed {when}"))
            .with_kind(kind.unwrap_or(ErrorKind::Module))
    }

    /// Applies `on_error` to a module's failure in an event.
    pub fn module_failed(&self, stream: &Stream, module: u32, event: EventId, error: Error) {
        let first_of_event = !stream.failed.swap(true, Relaxed);
        let error = self.blame(module, format_args!("in {event}"), error);
        if error.kind() == ErrorKind::Device {
            self.device_failed(stream.device, error);
        } else if !self.process.skip_errors {
            self.fail(error);
        } else if first_of_event {
            match self.warnings.fetch_add(1, Relaxed) {
                ..MOST_WARNINGS => tracing::warn!("{error}"),
                MOST_WARNINGS => tracing::warn!(
                    "more events have failed; they are counted, and logged at debug level"
                ),
                _ => tracing::debug!("{error}"),
            }
        }
    }

    /// The caller is, or holds, something that is open already.
    pub fn open_one(&self) {
        self.open.fetch_add(1, Release);
    }

    pub fn close_one(&self) {
        if self.open.fetch_sub(1, AcqRel) == 1 {
            self.end(true);
        }
    }

    fn end(&self, drained: bool) {
        self.ended.0.lock().get_or_insert(drained);
        self.ended.1.notify_all();
    }
}
