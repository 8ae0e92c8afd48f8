//! Bulk modules as the scheduler calls them, with many events or with one.

use super::{BulkFilter, BulkProducer, Events};
use crate::device::Done;
use crate::error::Result;
use crate::module::instance::{
    Acquired, AsExternalFilter, AsExternalWork, Instance, State, call_hook,
};
use crate::module::{Acquire, Consumed, Event, ExternalFilter, ExternalWork, Hook, Transition};

pub(in crate::module) struct AsBulkProducer<M>(pub M);

impl<M: BulkProducer> Instance for AsBulkProducer<M> {
    fn hook(&mut self, transition: Transition, hook: &mut Hook<'_>) -> Result {
        call_hook(&mut self.0, transition, hook)
    }

    fn prepare_input(&mut self, consumed: &mut Consumed<'_>) -> Result {
        self.0.narrow(consumed)
    }

    fn call(&mut self, event: &mut Event<'_>, _: &mut bool) -> Result {
        self.0.produce(&mut Events::one(event))
    }

    fn call_bulk(&mut self, events: &mut Events<'_>, _: &mut [bool]) -> Result {
        self.0.produce(events)
    }
}

pub(in crate::module) struct AsBulkExternalWork<M>(pub AsExternalWork<M>);

impl<M: BulkProducer + ExternalWork> Instance for AsBulkExternalWork<M> {
    fn hook(&mut self, transition: Transition, hook: &mut Hook<'_>) -> Result {
        self.0.hook(transition, hook)
    }

    fn prepare_input(&mut self, consumed: &mut Consumed<'_>) -> Result {
        self.0.0.narrow(consumed)
    }

    fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Acquired> {
        self.0.acquire(event)
    }

    fn resume(&mut self, event: &mut Event<'_>, state: State, done: &Done<'_>) -> Result<bool> {
        self.0.resume(event, state, done)
    }

    fn call_bulk(&mut self, events: &mut Events<'_>, _: &mut [bool]) -> Result {
        BulkProducer::produce(&mut self.0.0, events)
    }
}

pub(in crate::module) struct AsBulkExternalFilter<M>(pub AsExternalFilter<M>);

impl<M: BulkFilter + ExternalFilter> Instance for AsBulkExternalFilter<M> {
    fn hook(&mut self, transition: Transition, hook: &mut Hook<'_>) -> Result {
        self.0.hook(transition, hook)
    }

    fn acquire(&mut self, event: &mut Acquire<'_>) -> Result<Acquired> {
        self.0.acquire(event)
    }

    fn resume(&mut self, event: &mut Event<'_>, state: State, done: &Done<'_>) -> Result<bool> {
        self.0.resume(event, state, done)
    }

    fn call_bulk(&mut self, events: &mut Events<'_>, passed: &mut [bool]) -> Result {
        BulkFilter::filter(&mut self.0.0, events, passed)
    }
}

pub(in crate::module) struct AsBulkFilter<M>(pub M);

impl<M: BulkFilter> Instance for AsBulkFilter<M> {
    fn hook(&mut self, transition: Transition, hook: &mut Hook<'_>) -> Result {
        call_hook(&mut self.0, transition, hook)
    }

    fn call(&mut self, event: &mut Event<'_>, passed: &mut bool) -> Result {
        self.call_bulk(&mut Events::one(event), std::slice::from_mut(passed))
    }

    fn call_bulk(&mut self, events: &mut Events<'_>, passed: &mut [bool]) -> Result {
        passed.fill(false);
        self.0.filter(events, passed)
    }
}
