//! The traits that module types implement.

use std::ops::RangeInclusive;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{
    Acquire, AsyncEvent, Consumed, Event, Hook, Level, NextPiece, Piece, Rng, Setup, Split, Written,
};
use crate::device::Done;
use crate::error::Result;
use crate::id::{EventId, LumiId};
use crate::product::Product;

/// How many instances of a module a job has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Instances {
    /// One for each stream, so that events run in it side by side.
    PerStream,
    /// One in all. Events take turns, in no particular order, and wait without holding a thread.
    Serial,
}

/// The parameters of a module that has none.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NoParams {}

/// What every kind of module has: parameters, a constructor, and hooks.
///
/// A per-stream instance gets the run and block hooks around the events that its stream carries,
/// and none for a block in which the stream got no event. A serial instance and an output get them
/// for every block; since blocks overlap, the next may begin before the last has ended. After the
/// job has failed, no more hooks are called.
#[allow(unused_variables)]
pub trait Module: Sized + Send + 'static {
    /// The keys of the module's table in the configuration. Their doc comments become the help text.
    type Params: DeserializeOwned + JsonSchema;

    /// How many instances there are. Sources and outputs have their own rules.
    const INSTANCES: Instances = Instances::PerStream;

    /// The tables among the parameters in which the order of the keys changes the result, so that the
    /// job's [fingerprint](crate::JobInfo::fingerprint) must cover it. Each is a dotted key, as in
    /// `"groups.*.steps"`, where `*` is any key. A list on the way stands for each of its elements.
    const ORDERED_TABLES: &'static [&'static str] = &[];

    /// Makes one instance. Every instance must declare the same things to `setup`, in one order.
    fn new(params: &Self::Params, setup: &mut Setup<'_>) -> Result<Self>;

    /// Called before the first event.
    fn begin_job(&mut self, hook: &mut Hook<'_>) -> Result {
        hook.do_nothing::<Self>(Level::Job, true)
    }

    /// Called before the instance's first event of a run.
    fn begin_run(&mut self, run: u32, hook: &mut Hook<'_>) -> Result {
        hook.do_nothing::<Self>(Level::Run, true)
    }

    /// Called before the instance's first event of a luminosity block.
    fn begin_lumi(&mut self, lumi: LumiId, hook: &mut Hook<'_>) -> Result {
        hook.do_nothing::<Self>(Level::Lumi, true)
    }

    /// Called after the instance's last event of a luminosity block.
    fn end_lumi(&mut self, lumi: LumiId, hook: &mut Hook<'_>) -> Result {
        hook.do_nothing::<Self>(Level::Lumi, false)
    }

    /// Called after the instance's last event of a run.
    fn end_run(&mut self, run: u32, hook: &mut Hook<'_>) -> Result {
        hook.do_nothing::<Self>(Level::Run, false)
    }

    /// Called after the last event.
    fn end_job(&mut self, hook: &mut Hook<'_>) -> Result {
        hook.do_nothing::<Self>(Level::Job, false)
    }
}

/// Makes products, on the CPU or by recording device work.
pub trait Producer: Module {
    /// Runs for one event.
    fn produce(&mut self, event: &mut Event<'_>) -> Result;
}

/// Decides whether the paths that hold it go on. It may make products too.
pub trait Filter: Module {
    /// Runs for one event, and says whether it passes.
    fn filter(&mut self, event: &mut Event<'_>) -> Result<bool>;
}

/// Reads products, and makes none.
pub trait Analyzer: Module {
    /// Runs for one event.
    fn analyze(&mut self, event: &Event<'_>) -> Result;
}

/// Starts work elsewhere, and goes on when that has ended. No thread waits in between.
pub trait ExternalWork: Module {
    /// What `acquire` hands to `produce`: usually [`Pending`](crate::device::Pending) values.
    type State: Send + 'static;

    /// Records device work or makes promises.
    fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Self::State>;

    /// Runs once that work has ended and every promise is fulfilled.
    fn produce(&mut self, event: &mut Event<'_>, state: Self::State, done: &Done<'_>) -> Result;
}

/// [`ExternalWork`] that ends in a filter's decision.
pub trait ExternalFilter: Module {
    /// What `acquire` hands to `filter`.
    type State: Send + 'static;

    /// Records device work or makes promises.
    fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Self::State>;

    /// Runs once that work has ended, and says whether the event passes.
    fn filter(
        &mut self,
        event: &mut Event<'_>,
        state: Self::State,
        done: &Done<'_>,
    ) -> Result<bool>;
}

/// A [`Producer`] that waits for the device or a service any number of times in one event, and holds
/// no thread while it does. Implement it with an `async fn`.
///
/// It may await any future that needs no particular runtime, such as a channel's. The instance gets no
/// hook and no other event until the call has ended, and `process.timeout` bounds the whole call.
pub trait AsyncProducer: Module {
    /// Runs for one event.
    fn produce(&mut self, event: &mut AsyncEvent<'_>) -> impl Future<Output = Result> + Send;
}

/// An [`AsyncProducer`] that ends in a filter's decision.
pub trait AsyncFilter: Module {
    /// Runs for one event, and says whether it passes.
    fn filter(&mut self, event: &mut AsyncEvent<'_>) -> impl Future<Output = Result<bool>> + Send;
}

/// One event as a source has read it.
#[derive(Debug)]
pub struct Record<T> {
    pub(crate) item: T,
    pub(crate) number: Option<u64>,
    pub(crate) lumi: Option<LumiId>,
}

impl<T> Record<T> {
    /// What [`Source::produce`] will be given.
    pub fn item(&self) -> &T {
        &self.item
    }

    /// An event that is numbered by its position in the input, from 1.
    pub fn new(item: T) -> Self {
        Self { item, number: None, lumi: None }
    }

    /// Gives the event the number that it has in the input.
    #[must_use]
    pub fn with_number(self, number: u64) -> Self {
        Self { number: Some(number), ..self }
    }

    /// Gives the event the run and the block that it has in the input. `first_run`,
    /// `events_per_lumi` and `lumis_per_run` replace them.
    #[must_use]
    pub fn with_lumi(self, lumi: LumiId) -> Self {
        Self { lumi: Some(lumi), ..self }
    }

    /// Gives the event the run, block and number that it has in the input: see
    /// [`with_lumi`](Self::with_lumi).
    #[must_use]
    pub fn with_id(self, id: EventId) -> Self {
        self.with_number(id.event).with_lumi(id.lumi_id())
    }
}

/// Where events come from.
///
/// One instance only reads. Each stream has another, which turns what was read into products. So
/// `new` should open nothing, and `read` should leave all the work that it can to `produce`.
#[allow(unused_variables)]
pub trait Source: Module {
    /// One event's input, such as its unparsed text.
    type Item: Send + Sync + 'static;

    /// Whether `read` goes on for ever.
    const ENDLESS: bool = false;

    /// How shards divide the input, unless `input.split` says.
    const SPLIT: Split = Split::Interleaved;

    /// Called once the job is planned, by `check` too, on the instance that reads. This is where a
    /// source learns which of its columns are consumed, and refuses input that lacks one.
    fn prepare_input(&mut self, consumed: &mut Consumed<'_>) -> Result {
        Ok(())
    }

    /// The input in order, as pieces that can be read apart. It is asked once, after `prepare_input`.
    ///
    /// The job then reads only the pieces that it needs for its range, after `input.skip` or to resume,
    /// and can go on after a bad one. With none, which is the default, it reads from the start.
    fn pieces(&self) -> Vec<Piece<'_>> {
        Vec::new()
    }

    /// From now on `read` is to give the events of this piece, and `None` at its end. The last piece
    /// may have ended with an error. Leave whatever can wait, such as opening a pipe, to `read`.
    fn begin_piece(&mut self, piece: &mut NextPiece<'_>) -> Result {
        Ok(())
    }

    /// The next event, or `None` at the end. An error ends the job, whatever `on_error` says. To fail
    /// only one event, keep its error in its item, and return it from `produce`.
    ///
    /// It may wait, also for the answer to an earlier event, and holds a worker while it does.
    fn read(&mut self) -> Result<Option<Record<Self::Item>>>;

    /// Puts the event's products. Under replay it is called many times for one item.
    fn produce(&mut self, item: &Self::Item, event: &mut Event<'_>) -> Result;

    /// Under replay: does ahead, once, the work that should not be measured, such as parsing.
    /// `rng` is the one that `produce` would get for the item without replay.
    fn preload(&mut self, item: &mut Self::Item, id: EventId, rng: Rng) -> Result {
        Ok(())
    }
}

/// Writes selected events, one at a time, in input order, after their device work has ended.
///
/// If that would hold the job back, see [`ParallelOutput`](crate::ParallelOutput) and
/// [`UnorderedOutput`](crate::UnorderedOutput).
pub trait Output: Module {
    /// Writes one event. An error ends the job whatever `on_error` says, unless it is an
    /// [`Error::bad_event`](crate::Error::bad_event).
    fn write(&mut self, event: &Written<'_>) -> Result;
}

/// Makes data that is valid for an interval of luminosity blocks, such as a calibration.
///
/// The value is made when an event first needs it, and dropped after the interval's last event.
/// Modules consume it by its label, like a product. Its device form is uploaded once per device.
pub trait Conditions: Sized + Send + Sync + 'static {
    /// The keys of its table under `[conditions]`.
    type Params: DeserializeOwned + JsonSchema;

    /// The data, in its host form.
    type Value: Product;

    /// Makes the one instance. It cannot consume or produce products.
    fn new(params: &Self::Params, setup: &mut Setup<'_>) -> Result<Self>;

    /// The blocks around `at` that share its value. The source waits for this, so keep it quick.
    fn interval(&self, at: LumiId) -> Result<RangeInclusive<LumiId>>;

    /// The value for the interval that holds `at`.
    fn produce(&self, at: LumiId) -> Result<Self::Value>;
}
