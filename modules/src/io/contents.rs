//! An output whose file holds either events or tallies, as its `products` decide.

use beamfence::ParallelOutput;
use beamfence::prelude::*;

/// Writes a file of tallies when the job ends.
pub(crate) trait TallyOutput: Sized + Send + 'static {
    /// Those of the output of events in the same format.
    type Params;

    fn products(params: &Self::Params) -> &[Tag];

    fn new(params: &Self::Params, tallies: &[Tag], setup: &mut Setup) -> Result<Self>;

    fn end_job(&mut self, hook: &mut Hook) -> Result;
}

/// `E` gets no hooks of runs and blocks.
pub(crate) enum Contents<E, T> {
    Events(E),
    Tallies(T),
}

impl<E: ParallelOutput, T: TallyOutput<Params = E::Params>> Module for Contents<E, T> {
    type Params = E::Params;

    fn new(params: &E::Params, setup: &mut Setup) -> Result<Self> {
        match setup.tallies_matching(T::products(params))? {
            Some(tallies) => {
                setup.needs_no_events();
                T::new(params, &tallies, setup).map(Self::Tallies)
            }
            None => E::new(params, setup).map(Self::Events),
        }
    }

    fn begin_job(&mut self, hook: &mut Hook) -> Result {
        match self {
            Self::Events(output) => output.begin_job(hook),
            Self::Tallies(_) => Ok(()),
        }
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        match self {
            Self::Events(output) => output.end_job(hook),
            Self::Tallies(output) => output.end_job(hook),
        }
    }
}

impl<E: ParallelOutput, T: TallyOutput<Params = E::Params>> ParallelOutput for Contents<E, T> {
    type Preparer = Option<E::Preparer>;
    type Prepared = Option<E::Prepared>;

    fn preparer(&self) -> Self::Preparer {
        match self {
            Self::Events(output) => Some(output.preparer()),
            Self::Tallies(_) => None,
        }
    }

    fn prepare(preparer: &mut Self::Preparer, event: &Written) -> Result<Self::Prepared> {
        preparer.as_mut().map(|preparer| E::prepare(preparer, event)).transpose()
    }

    fn write(&mut self, event: Self::Prepared) -> Result {
        match (self, event) {
            (Self::Events(output), Some(event)) => output.write(event),
            _ => Ok(()),
        }
    }
}
