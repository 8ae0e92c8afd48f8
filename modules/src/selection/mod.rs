//! Expressions in a job, and the types that select, define and combine rows with them.
//!
//! A module calls [`bind`] in its `new`, and checks its parameters with the [`Names`] that it gets.
//! For each call it hands a [`View`] of its [`Inputs`] to its own evaluator, and has each
//! [`Formula`] evaluated on some [`Candidates`].

mod candidates;
mod clean;
mod combinations;
mod combine;
mod concat;
mod cone;
mod corrections;
mod define;
mod formula;
mod inputs;
mod join;
mod layout;
mod matching;
mod params;
mod ranking;
mod scope;
mod select;
mod values;
mod work;

use beamfence::Registry;

pub(crate) use self::candidates::Candidates;
pub(crate) use self::corrections::Corrections;
pub(crate) use self::formula::Formula;
pub(crate) use self::inputs::{Inputs, View};
pub(crate) use self::params::{InOrder, Text, TextOr};
pub(crate) use self::scope::{Names, bind};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .bulk_producer::<select::Select>("Select")
        .bulk_producer::<define::Define>("Define")
        .bulk_producer::<join::Join>("Join")
        .bulk_producer::<concat::Concat>("Concat")
        .bulk_producer::<combine::Combine>("Combine")
        .bulk_producer::<matching::Match>("Match")
        .bulk_producer::<clean::Clean>("Clean");
}
