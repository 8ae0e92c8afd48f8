//! Pipelines whose modules are closures, run in this process under a time-out.
#![allow(dead_code)]

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use beamfence::prelude::*;
use beamfence::{Config, Job, Summary};

/// For a hang that the job's own watchdog does not see.
const PATIENCE: Duration = Duration::from_secs(120);

type Given = HashMap<String, Arc<dyn Any + Send + Sync>>;

thread_local! {
    /// That of the pipeline whose job this thread is making.
    static GIVEN: RefCell<Given> = RefCell::default();
}

/// In a module's `new`: what [`Pipeline::add`] was given for it.
pub fn given<T: Any + Send + Sync>(setup: &Setup<'_>) -> Arc<T> {
    GIVEN.with_borrow(|given| given[setup.label()].clone()).downcast().expect("the given type")
}

pub fn tag(text: &str) -> Tag {
    Tag::from(text)
}

/// A list that modules add to and that the test reads.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    /// Like `push`, as a module's last statement.
    pub fn note(&self, entry: T) -> Result {
        self.push(entry);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn sorted(&self) -> Vec<T>
    where
        T: Ord,
    {
        let mut entries = self.take();
        entries.sort();
        entries
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// The second half of external work, which ends in a filter's decision.
pub type Then = Box<dyn FnOnce(&mut Event<'_>, &Done<'_>) -> Result<bool> + Send>;

pub fn then(
    rest: impl FnOnce(&mut Event<'_>, &Done<'_>) -> Result + Send + 'static,
) -> Result<Then> {
    then_decide(|event, done| rest(event, done).map(|()| true))
}

pub fn then_decide(
    rest: impl FnOnce(&mut Event<'_>, &Done<'_>) -> Result<bool> + Send + 'static,
) -> Result<Then> {
    Ok(Box::new(rest))
}

type Maker<F> = Box<dyn Fn(&mut Setup<'_>) -> Box<F> + Send + Sync>;
type Call = dyn FnMut(&mut Event<'_>) -> Result<bool> + Send;
type Analyze = dyn FnMut(&Event<'_>) -> Result + Send;
type Start = dyn FnMut(&mut Acquire<'_>) -> Result<Then> + Send;
type Write = dyn FnMut(&Written<'_>) -> Result + Send;

struct Closure<F: ?Sized, const SERIAL: bool>(Box<F>);

impl<F: ?Sized + Send + 'static, const SERIAL: bool> Module for Closure<F, SERIAL> {
    type Params = NoParams;
    const INSTANCES: Instances = if SERIAL { Instances::Serial } else { Instances::PerStream };

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        Ok(Self(given::<Maker<F>>(setup)(setup)))
    }
}

impl<const SERIAL: bool> Producer for Closure<Call, SERIAL> {
    fn produce(&mut self, event: &mut Event<'_>) -> Result {
        self.0(event).map(drop)
    }
}

impl<const SERIAL: bool> Filter for Closure<Call, SERIAL> {
    fn filter(&mut self, event: &mut Event<'_>) -> Result<bool> {
        self.0(event)
    }
}

impl<const SERIAL: bool> Analyzer for Closure<Analyze, SERIAL> {
    fn analyze(&mut self, event: &Event<'_>) -> Result {
        self.0(event)
    }
}

impl<const SERIAL: bool> ExternalWork for Closure<Start, SERIAL> {
    type State = Then;

    fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Then> {
        self.0(event)
    }

    fn produce(&mut self, event: &mut Event<'_>, rest: Then, done: &Done<'_>) -> Result {
        rest(event, done).map(drop)
    }
}

impl<const SERIAL: bool> ExternalFilter for Closure<Start, SERIAL> {
    type State = Then;

    fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Then> {
        self.0(event)
    }

    fn filter(&mut self, event: &mut Event<'_>, rest: Then, done: &Done<'_>) -> Result<bool> {
        rest(event, done)
    }
}

impl Output for Closure<Write, true> {
    fn write(&mut self, event: &Written<'_>) -> Result {
        self.0(event)
    }
}

/// An endless source, whose product is the event's position in the input, from 1.
struct Numbers {
    read: u64,
    out: PutToken<u64>,
}

impl Module for Numbers {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        Ok(Self { read: 0, out: setup.produces() })
    }
}

impl Source for Numbers {
    type Item = u64;
    const ENDLESS: bool = true;

    fn read(&mut self) -> Result<Option<Record<u64>>> {
        self.read += 1;
        Ok(Some(Record::new(self.read)))
    }

    fn produce(&mut self, item: &u64, event: &mut Event<'_>) -> Result {
        event.put(&self.out, *item)
    }
}

/// The methods that add a module take a closure for its `new`, which returns one for its events.
#[derive(Clone)]
pub struct Pipeline {
    pub registry: Registry,
    pub config: Config,
    given: Given,
    /// What `set` was told, for the message of a failed test.
    settings: String,
}

impl Pipeline {
    pub fn new(backend: &str) -> Self {
        // Or glibc would serve later jobs' pools from its heap, and clear 32 MiB for each job.
        // SAFETY: the call only sets a number, under the allocator's lock.
        #[cfg(target_env = "gnu")]
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20)
        };
        let mut registry = Registry::new();
        registry
            .source::<Numbers>("Numbers")
            .producer::<Closure<Call, false>>("Producer")
            .producer::<Closure<Call, true>>("SerialProducer")
            .filter::<Closure<Call, false>>("Filter")
            .filter::<Closure<Call, true>>("SerialFilter")
            .analyzer::<Closure<Analyze, false>>("Analyzer")
            .analyzer::<Closure<Analyze, true>>("SerialAnalyzer")
            .external_work::<Closure<Start, false>>("Work")
            .external_work::<Closure<Start, true>>("SerialWork")
            .external_filter::<Closure<Start, false>>("WorkFilter")
            .external_filter::<Closure<Start, true>>("SerialWorkFilter")
            .output::<Closure<Write, true>>("Output");
        let mut this =
            Self { registry, config: Config::new(), given: Given::new(), settings: String::new() };
        this.set("source.type=Numbers process.threads=2 process.streams=4 process.timeout=30s");
        this.set(&format!("device.backend={backend}"));
        this
    }

    /// Applies `KEY=VALUE`s, separated by spaces.
    pub fn set(&mut self, assignments: &str) -> &mut Self {
        for assignment in assignments.split_whitespace() {
            self.config.set_text(assignment).unwrap();
        }
        self.settings = format!("{} {assignments}", self.settings);
        self
    }

    /// A copy with more settings.
    pub fn with(&self, assignments: &str) -> Self {
        let mut copy = self.clone();
        copy.set(assignments);
        copy
    }

    /// Adds a table such as `modules.a`, whose module finds `value` with [`given`].
    pub fn add(&mut self, table: &str, kind: &str, value: impl Any + Send + Sync) -> &mut Self {
        self.config.set(&format!("{table}.type"), kind).unwrap();
        self.given.insert(table.rsplit('.').next().unwrap().to_owned(), Arc::new(value));
        self
    }

    /// Gives a closure module another type that takes the same closure, such as `SerialProducer`.
    pub fn retype(&mut self, label: &str, kind: &str) -> &mut Self {
        self.config.set(&format!("modules.{label}.type"), kind).unwrap();
        self
    }

    pub fn producer<F: FnMut(&mut Event<'_>) -> Result + Send + 'static>(
        &mut self,
        label: &str,
        make: impl Fn(&mut Setup<'_>) -> F + Send + Sync + 'static,
    ) -> &mut Self {
        let make: Maker<Call> = Box::new(move |setup| {
            let mut produce = make(setup);
            Box::new(move |event| produce(event).map(|()| true))
        });
        self.add(&format!("modules.{label}"), "Producer", make)
    }

    pub fn filter<F: FnMut(&mut Event<'_>) -> Result<bool> + Send + 'static>(
        &mut self,
        label: &str,
        make: impl Fn(&mut Setup<'_>) -> F + Send + Sync + 'static,
    ) -> &mut Self {
        let make: Maker<Call> = Box::new(move |setup| Box::new(make(setup)));
        self.add(&format!("modules.{label}"), "Filter", make)
    }

    pub fn analyzer<F: FnMut(&Event<'_>) -> Result + Send + 'static>(
        &mut self,
        label: &str,
        make: impl Fn(&mut Setup<'_>) -> F + Send + Sync + 'static,
    ) -> &mut Self {
        let make: Maker<Analyze> = Box::new(move |setup| Box::new(make(setup)));
        self.add(&format!("modules.{label}"), "Analyzer", make)
    }

    pub fn external<F: FnMut(&mut Acquire<'_>) -> Result<Then> + Send + 'static>(
        &mut self,
        label: &str,
        make: impl Fn(&mut Setup<'_>) -> F + Send + Sync + 'static,
    ) -> &mut Self {
        let make: Maker<Start> = Box::new(move |setup| Box::new(make(setup)));
        self.add(&format!("modules.{label}"), "Work", make)
    }

    pub fn output<F: FnMut(&Written<'_>) -> Result + Send + 'static>(
        &mut self,
        label: &str,
        make: impl Fn(&mut Setup<'_>) -> F + Send + Sync + 'static,
    ) -> &mut Self {
        let make: Maker<Write> = Box::new(move |setup| Box::new(make(setup)));
        self.add(&format!("outputs.{label}"), "Output", make)
    }

    pub fn job(&self) -> Result<Job> {
        GIVEN.set(self.given.clone());
        let job = Job::new(&self.registry, &self.config);
        GIVEN.take();
        job
    }

    #[track_caller]
    pub fn execute(&self) -> (Summary, Result) {
        self.execute_job(self.job().unwrap())
    }

    #[track_caller]
    pub fn execute_job(&self, job: Job) -> (Summary, Result) {
        let (sender, receiver) = mpsc::channel();
        let thread = std::thread::spawn(move || drop(sender.send(job.execute())));
        match receiver.recv_timeout(PATIENCE) {
            Ok(ended) => thread.join().map(|()| ended).unwrap(),
            Err(RecvTimeoutError::Timeout) => panic!("the job hangs with{}", self.settings),
            Err(RecvTimeoutError::Disconnected) => panic!("the job panicked with{}", self.settings),
        }
    }

    #[track_caller]
    pub fn run(&self) -> Summary {
        match self.execute() {
            (summary, Ok(())) => summary,
            (_, Err(error)) => panic!("{error}\nwith{}", self.settings),
        }
    }

    #[track_caller]
    pub fn fail(&self) -> (Summary, Error) {
        match self.execute() {
            (summary, Err(error)) => (summary, error),
            (_, Ok(())) => panic!("the job should have failed with{}", self.settings),
        }
    }
}

#[track_caller]
pub fn assert_mentions(error: &Error, parts: &[&str]) {
    let text = error.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// A small seeded generator (SplitMix64).
pub struct Dice(pub u64);

impl Dice {
    pub fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.roll() % bound as u64) as usize
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
