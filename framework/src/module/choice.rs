//! A module type that is one of several, depending on its parameters.

use super::bulk::{AsBulkExternalWork, AsBulkProducer, BulkProducer};
use super::instance::{AsExternalWork, AsProducer, Instance};
use super::{ExternalWork, Module, Producer, Role, Setup};
use crate::error::Result;

type Build<P> = fn(&P, &mut Setup<'_>) -> Result<Box<dyn Instance>>;

/// The type that stands behind a module with the parameters `P`: see
/// [`Registry::choice`](crate::Registry::choice).
pub struct Implementation<P> {
    role: Role,
    is_bulk: bool,
    build: Build<P>,
}

impl<P> Implementation<P> {
    fn of<M: Module<Params = P>>(role: Role, is_bulk: bool, build: Build<P>) -> Self {
        const {
            assert!(
                matches!(M::INSTANCES, super::Instances::PerStream),
                "a chosen type cannot be serial"
            )
        };
        Self { role, is_bulk, build }
    }

    /// A [`Producer`].
    pub fn producer<M: Producer<Params = P>>() -> Self {
        Self::of::<M>(Role::Producer, false, |params, setup| {
            Ok(Box::new(AsProducer(M::new(params, setup)?)))
        })
    }

    /// A [`BulkProducer`].
    pub fn bulk_producer<M: BulkProducer<Params = P>>() -> Self {
        Self::of::<M>(Role::Producer, true, |params, setup| {
            Ok(Box::new(AsBulkProducer(M::new(params, setup)?)))
        })
    }

    /// An [`ExternalWork`] module.
    pub fn external_work<M: ExternalWork<Params = P>>() -> Self {
        Self::of::<M>(Role::ExternalWork, false, |params, setup| {
            Ok(Box::new(AsExternalWork(M::new(params, setup)?)))
        })
    }

    /// One that is a [`BulkProducer`] for the events that a job runs together, and [`ExternalWork`] for
    /// those that come one at a time, which it can gather in [`Batches`](crate::Batches).
    pub fn bulk_or_external_work<M: BulkProducer<Params = P> + ExternalWork>() -> Self {
        Self::of::<M>(Role::ExternalWork, true, |params, setup| {
            Ok(Box::new(AsBulkExternalWork(AsExternalWork(M::new(params, setup)?))))
        })
    }

    pub(super) fn build(self, params: &P, setup: &mut Setup<'_>) -> Result<Box<dyn Instance>> {
        let (common, ours) = (&mut *setup.common, (Some(self.role), self.is_bulk));
        let agrees = common.chosen_role.is_none() || (common.chosen_role, common.is_bulk) == ours;
        crate::ensure!(agrees, "its instances choose different implementations");
        (common.chosen_role, common.is_bulk) = ours;
        // Its calls of `shared` begin again, and so find what the chooser has made.
        setup.declared.shared = 0;
        (self.build)(params, setup)
    }
}
