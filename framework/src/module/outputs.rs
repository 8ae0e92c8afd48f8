//! The kinds of output whose work is spread over the job's threads.

use std::any::Any;

use crossbeam_utils::CachePadded;

use super::bulk::{BulkOutput, Events};
use super::instance::{Instance, OWN_TYPE, State, call_hook};
use super::{Hook, Module, Transition, Written};
use crate::error::Result;

/// An [`Output`](crate::Output) in two steps: any thread prepares an event, and the results are
/// written one at a time, in input order.
///
/// For work on many events at once, such as compressing, see [`Chunks`](crate::Chunks).
pub trait ParallelOutput: Module {
    /// What a thread needs to prepare events: tokens, and perhaps space to work in.
    type Preparer: Send + 'static;

    /// What is kept of an event until its turn comes, such as its text.
    type Prepared: Send + 'static;

    /// Makes the preparer of one thread, after `begin_job`.
    fn preparer(&self) -> Self::Preparer;

    /// Runs for each selected event, in no particular order, after its device work has ended. The
    /// result must not depend on which events the preparer has had before.
    ///
    /// An error takes effect in the event's turn, like one of `write`.
    fn prepare(preparer: &mut Self::Preparer, event: &Written<'_>) -> Result<Self::Prepared>;

    /// Writes one event. An error ends the job whatever `on_error` says, unless it is an
    /// [`Error::bad_event`](crate::Error::bad_event).
    fn write(&mut self, event: Self::Prepared) -> Result;
}

/// An output whose result does not depend on the order of the events, such as exact sums. Each
/// thread adds its events to a part of its own, and nothing is serial until the job ends.
///
/// Events do not wait for its hooks of runs and blocks.
pub trait UnorderedOutput: Module {
    /// One thread's tokens, and what it has gathered.
    type Partial: Send + 'static;

    /// Makes the empty part of one thread, after `begin_job`.
    fn partial(&self) -> Self::Partial;

    /// Runs for each selected event, after its device work has ended. An error ends the job whatever
    /// `on_error` says, unless it is an [`Error::bad_event`](crate::Error::bad_event).
    fn add(partial: &mut Self::Partial, event: &Written<'_>) -> Result;

    /// Takes each thread's part back, after the last event and before `end_job`.
    fn merge(&mut self, partial: Self::Partial) -> Result;
}

/// Which trait an output implements.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum OutputKind {
    #[default]
    Serial,
    Parallel,
    Unordered,
}

/// A preparer or a partial result, with its type erased.
pub(crate) trait ThreadPart: Any + Send {
    /// `prepared` gets what is left to write in order, if anything is.
    fn take_event(&mut self, event: &Written<'_>, prepared: &mut Option<State>) -> Result;

    /// This and `commit` are only for a [`BulkOutput`].
    fn stage(&mut self, _: &Events<'_>) -> Result {
        unreachable!()
    }

    fn commit(&mut self) {
        unreachable!()
    }
}

pub(super) struct AsParallelOutput<M>(pub M);

struct Preparer<M: ParallelOutput>(CachePadded<M::Preparer>);

impl<M: ParallelOutput> ThreadPart for Preparer<M> {
    fn take_event(&mut self, event: &Written<'_>, prepared: &mut Option<State>) -> Result {
        *prepared = Some(Box::new(M::prepare(&mut self.0, event)?));
        Ok(())
    }
}

impl<M: ParallelOutput> Instance for AsParallelOutput<M> {
    fn hook(&mut self, transition: Transition, hook: &mut Hook<'_>) -> Result {
        call_hook(&mut self.0, transition, hook)
    }

    fn thread_part(&self) -> Box<dyn ThreadPart> {
        Box::new(Preparer::<M>(self.0.preparer().into()))
    }

    fn write_prepared(&mut self, prepared: State) -> Result {
        self.0.write(*prepared.downcast().expect(OWN_TYPE))
    }
}

/// A [`BulkOutput`]'s `stage` and `commit`.
type BulkSteps<P> = (fn(&mut P, &Events<'_>) -> Result, fn(&mut P));

pub(super) struct AsUnorderedOutput<M: UnorderedOutput>(M, Option<BulkSteps<M::Partial>>);

impl<M: UnorderedOutput> AsUnorderedOutput<M> {
    pub fn plain(module: M) -> Self {
        Self(module, None)
    }
}

impl<M: BulkOutput> AsUnorderedOutput<M> {
    pub fn bulk(module: M) -> Self {
        Self(module, Some((M::stage, M::commit)))
    }
}

struct Partial<M: UnorderedOutput>(CachePadded<M::Partial>, Option<BulkSteps<M::Partial>>);

impl<M: UnorderedOutput> ThreadPart for Partial<M> {
    fn take_event(&mut self, event: &Written<'_>, _: &mut Option<State>) -> Result {
        M::add(&mut self.0, event)
    }

    fn stage(&mut self, events: &Events<'_>) -> Result {
        let (stage, _) = self.1.expect("it is a bulk output");
        stage(&mut self.0, events)
    }

    fn commit(&mut self) {
        let (_, commit) = self.1.expect("it is a bulk output");
        commit(&mut self.0);
    }
}

impl<M: UnorderedOutput> Instance for AsUnorderedOutput<M> {
    fn hook(&mut self, transition: Transition, hook: &mut Hook<'_>) -> Result {
        call_hook(&mut self.0, transition, hook)
    }

    fn thread_part(&self) -> Box<dyn ThreadPart> {
        Box::new(Partial::<M>(self.0.partial().into(), self.1))
    }

    fn merge(&mut self, part: Box<dyn ThreadPart>) -> Result {
        let partial = (part as Box<dyn Any>).downcast::<Partial<M>>().expect(OWN_TYPE);
        self.0.merge(partial.0.into_inner())
    }
}
