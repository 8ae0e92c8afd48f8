//! Modules with their types erased, as the scheduler calls them.

use std::any::{Any, TypeId};
use std::ops::RangeInclusive;

use smallbox::space::S2;
use smallbox::{SmallBox, smallbox};

use super::bulk::{AnyBulkSource, Events};
use super::trips::{AsyncEvent, Lender, LentModule, ModuleFuture};
use super::{
    Acquire, Consumed, Event, Hook, Level, NextPiece, Piece, Record, Rng, Split, ThreadPart,
    Transition, Written, traits,
};
use crate::device::Done;
use crate::error::Result;
use crate::id::{EventId, LumiId};
use crate::product::Boxed;

pub(crate) type State = Box<dyn Any + Send>;
/// What a source has read for one event. One of up to two words needs no allocation.
pub(crate) type Item = SmallBox<dyn Any + Send + Sync, S2>;

#[inline(always)]
pub(crate) fn erase_item(item: impl Any + Send + Sync) -> Item {
    smallbox!(item)
}

/// What a source says of an event's number and block.
#[derive(Clone, Copy, Default)]
pub(crate) struct Given {
    pub number: Option<u64>,
    /// The run and the block in one word. A load that spans two fresh stores would wait for them.
    lumi: Option<u64>,
}

impl Given {
    #[inline(always)]
    pub fn lumi(&self) -> Option<LumiId> {
        self.lumi.map(|both| LumiId { run: (both >> 32) as u32, lumi: both as u32 })
    }
}

/// What `acquire` gives back.
pub(crate) enum Acquired {
    /// It has started its work, and `resume` takes this.
    State(State),
    /// The module is async, and has done nothing yet.
    Lent(Box<dyn LentModule>),
}

/// The scheduler calls only the methods of an instance's [`Role`](super::Role).
#[allow(unused_variables)]
pub(crate) trait Instance: Send {
    fn hook(&mut self, transition: Transition, hook: &mut Hook<'_>) -> Result {
        Ok(())
    }
    /// Only a filter writes `passed`. As part of the result it would not fit a register, and every other
    /// module's call would need an adapter with a frame of its own.
    ///
    /// The default is for a source, which so takes the scheduler's short cut for small modules too.
    fn call(&mut self, event: &mut Event<'_>, passed: &mut bool) -> Result {
        event.with_item(|item, event| self.unpack(item, event))
    }
    /// `passed` has a place for each of the events, which only a filter writes.
    fn call_bulk(&mut self, events: &mut Events<'_>, passed: &mut [bool]) -> Result {
        unreachable!()
    }
    fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Acquired> {
        unreachable!()
    }
    fn resume(&mut self, event: &mut Event<'_>, state: State, done: &Done<'_>) -> Result<bool> {
        unreachable!()
    }
    fn prepare_input(&mut self, consumed: &mut Consumed<'_>) -> Result {
        Ok(())
    }
    fn default_split(&self) -> Split {
        Split::Interleaved
    }
    fn pieces(&self) -> Vec<Piece<'_>> {
        Vec::new()
    }
    fn begin_piece(&mut self, piece: &mut NextPiece<'_>) -> Result {
        unreachable!()
    }
    /// Whether `read` would return without waiting for the program that feeds it.
    fn is_ready(&mut self) -> bool {
        true
    }
    fn read(&mut self) -> Result<Option<Record<Item>>> {
        unreachable!()
    }
    /// Like `read`, straight into `place`, which holds `()`. Returns false at the end. Reading is serial,
    /// and for tiny events a copy of what `read` returns would be much of it.
    fn read_into(&mut self, place: &mut Item, given: &mut Given) -> Result<bool> {
        let Some(Record { item, number, lumi }) = self.read()? else { return Ok(false) };
        let lumi = lumi.map(|at| u64::from(at.run) << 32 | u64::from(at.lumi));
        *given = Given { number, lumi };
        std::mem::forget(std::mem::replace(place, item));
        Ok(true)
    }
    fn preload(&mut self, item: &mut Item, id: EventId, rng: Rng) -> Result {
        Ok(())
    }
    fn unpack(&mut self, item: &Item, event: &mut Event<'_>) -> Result {
        unreachable!()
    }
    fn as_bulk_source(&mut self) -> &mut dyn AnyBulkSource {
        unreachable!()
    }
    fn write(&mut self, event: &Written<'_>) -> Result {
        unreachable!()
    }
    fn thread_part(&self) -> Box<dyn ThreadPart> {
        unreachable!()
    }
    fn write_prepared(&mut self, prepared: State) -> Result {
        unreachable!()
    }
    fn merge(&mut self, part: Box<dyn ThreadPart>) -> Result {
        Ok(())
    }
}

pub(crate) const OWN_TYPE: &str = "a module gets back the value that it made";

macro_rules! adapters {
    ($($adapter:ident$(($more:ty))?: $kind:ident { $($method:item)* })*) => {$(
        pub(super) struct $adapter<M>(pub M $(, pub $more)?);

        impl<M: traits::$kind> Instance for $adapter<M> {
            fn hook(&mut self, transition: Transition, hook: &mut Hook<'_>) -> Result {
                call_hook(&mut self.0, transition, hook)
            }

            $($method)*
        }
    )*};
}

adapters! {
    AsProducer: Producer {
        fn call(&mut self, event: &mut Event<'_>, _: &mut bool) -> Result {
            self.0.produce(event)
        }
    }
    AsFilter: Filter {
        fn call(&mut self, event: &mut Event<'_>, passed: &mut bool) -> Result {
            self.0.filter(event).map(|decision| *passed = decision)
        }
    }
    AsAnalyzer: Analyzer {
        fn call(&mut self, event: &mut Event<'_>, _: &mut bool) -> Result {
            self.0.analyze(event)
        }
    }
    AsExternalWork: ExternalWork {
        fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Acquired> {
            Ok(Acquired::State(Box::new(self.0.acquire(event)?)))
        }
        fn resume(&mut self, event: &mut Event<'_>, state: State, done: &Done<'_>) -> Result<bool> {
            self.0.produce(event, *state.downcast().expect(OWN_TYPE), done).map(|()| true)
        }
    }
    AsExternalFilter: ExternalFilter {
        fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Acquired> {
            Ok(Acquired::State(Box::new(self.0.acquire(event)?)))
        }
        fn resume(&mut self, event: &mut Event<'_>, state: State, done: &Done<'_>) -> Result<bool> {
            self.0.filter(event, *state.downcast().expect(OWN_TYPE), done)
        }
    }
    AsSource(Option<fn(&mut M) -> &mut dyn AnyBulkSource>): Source {
        fn prepare_input(&mut self, consumed: &mut Consumed<'_>) -> Result {
            self.0.prepare_input(consumed)
        }
        fn default_split(&self) -> Split {
            M::SPLIT
        }
        fn pieces(&self) -> Vec<Piece<'_>> {
            self.0.pieces()
        }
        fn begin_piece(&mut self, piece: &mut NextPiece<'_>) -> Result {
            self.0.begin_piece(piece)
        }
        #[inline(always)]
        fn read(&mut self) -> Result<Option<Record<Item>>> {
            let erase = |Record { item, number, lumi }| Record { item: erase_item(item), number, lumi };
            Ok(self.0.read()?.map(erase))
        }
        fn preload(&mut self, item: &mut Item, id: EventId, rng: Rng) -> Result {
            self.0.preload(item.downcast_mut().expect(OWN_TYPE), id, rng)
        }
        fn unpack(&mut self, item: &Item, event: &mut Event<'_>) -> Result {
            self.0.produce(item.downcast_ref().expect(OWN_TYPE), event)
        }
        fn as_bulk_source(&mut self) -> &mut dyn AnyBulkSource {
            self.1.expect("it is registered as a bulk source")(&mut self.0)
        }
    }
    AsOutput: Output {
        fn write(&mut self, event: &Written<'_>) -> Result {
            self.0.write(event)
        }
    }
}

pub(super) struct AsAsync<M>(Lender<M>);

impl<M: traits::AsyncProducer> AsAsync<M> {
    pub fn producer(module: M) -> Self {
        fn call<'a, M: traits::AsyncProducer>(
            module: &'a mut M,
            event: &'a mut AsyncEvent<'_>,
        ) -> ModuleFuture<'a> {
            let produce = module.produce(event);
            Box::pin(async move { produce.await.map(|()| true) })
        }
        Self(Lender::new(module, call))
    }
}

impl<M: traits::AsyncFilter> AsAsync<M> {
    pub fn filter(module: M) -> Self {
        Self(Lender::new(module, |module, event| Box::pin(module.filter(event))))
    }
}

impl<M: traits::Module> Instance for AsAsync<M> {
    fn hook(&mut self, transition: Transition, hook: &mut Hook<'_>) -> Result {
        call_hook(&mut *self.0.module(), transition, hook)
    }

    fn acquire(&mut self, _: &mut Acquire<'_>) -> Result<Acquired> {
        Ok(Acquired::Lent(self.0.lend()))
    }
}

pub(super) fn call_hook<M: traits::Module>(
    module: &mut M,
    transition: Transition,
    hook: &mut Hook<'_>,
) -> Result {
    let Transition { level, begins, at } = transition;
    let outcome = match (level, begins) {
        (Level::Job, true) => module.begin_job(hook),
        (Level::Run, true) => module.begin_run(at.run, hook),
        (Level::Lumi, true) => module.begin_lumi(at, hook),
        (Level::Lumi, false) => module.end_lumi(at, hook),
        (Level::Run, false) => module.end_run(at.run, hook),
        (Level::Job, false) => module.end_job(hook),
    };
    // A hook that does something may call a default one: another of its own, or that of a module inside.
    hook.default_of.take_if(|called| *called != (TypeId::of::<M>(), level, begins));
    outcome
}

pub(crate) trait AnyConditions: Send + Sync {
    fn find_interval(&self, at: LumiId) -> Result<RangeInclusive<LumiId>>;
    fn produce(&self, at: LumiId) -> Result<Boxed>;

    /// `find_interval`, checked.
    fn interval(&self, at: LumiId) -> Result<RangeInclusive<LumiId>> {
        let interval = self.find_interval(at)?;
        crate::ensure!(
            interval.contains(&at),
            "the interval that it gave for {at} does not hold that block"
        );
        Ok(interval)
    }
}

impl<C: traits::Conditions> AnyConditions for C {
    fn find_interval(&self, at: LumiId) -> Result<RangeInclusive<LumiId>> {
        traits::Conditions::interval(self, at)
    }

    fn produce(&self, at: LumiId) -> Result<Boxed> {
        Ok(Box::new(traits::Conditions::produce(self, at)?))
    }
}
