use std::sync::Arc;

use beamfence::bulk::{BulkFilter, Events};
use beamfence::prelude::*;

/// Passes one event in so many.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// Event numbers that are a multiple of this pass. With `by_lumi` it holds until the first
    /// change, and may be 0.
    every: u64,
    /// Choose events at random, by the seed, the run, the event and the label. The choice then has
    /// nothing to do with another prescale's, nor with a pattern in the event numbers.
    #[serde(default)]
    independent: bool,
    /// Changes of `every`, as in `[{ run = 1, lumi = 40, every = 0 }]`. Each holds until the next.
    #[serde(default)]
    by_lumi: Vec<Change>,
}

#[derive(Deserialize, JsonSchema)]
struct Change {
    /// The run in which it begins.
    run: u32,
    /// The first luminosity block for which it holds. The default is the run's start.
    #[serde(default)]
    lumi: u32,
    /// One event in so many passes, or none if it is 0.
    every: u64,
}

pub(super) struct Prescale {
    every: u64,
    independent: bool,
    /// Each value with its first block, in order. `None` if there are no changes.
    changes: Option<Arc<Vec<(LumiId, u64)>>>,
}

impl Module for Prescale {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let changes = match (params.every, &params.by_lumi[..]) {
            (0, []) => return Err(Error::parameter("every", "must be 1 or more")),
            (_, []) => None,
            (_, changes) => Some(setup.shared(|| in_order(changes))?),
        };
        Ok(Self { every: params.every, independent: params.independent, changes })
    }
}

fn in_order(changes: &[Change]) -> Result<Vec<(LumiId, u64)>> {
    let mut by_start = std::collections::BTreeMap::new();
    for (index, &Change { run, lumi, every }) in changes.iter().enumerate() {
        let start = LumiId { run, lumi };
        if by_start.insert(start, every).is_some() {
            let problem = format_args!("begins at {start}, as an earlier change does");
            return Err(Error::parameter(&format!("by_lumi.{index}"), problem));
        }
    }
    Ok(by_start.into_iter().collect())
}

impl Prescale {
    fn every_in(&self, block: LumiId) -> u64 {
        let Some(changes) = &self.changes else { return self.every };
        let begun = &changes[..changes.partition_point(|(start, _)| *start <= block)];
        begun.last().map_or(self.every, |(_, every)| *every)
    }
}

impl BulkFilter for Prescale {
    fn filter(&mut self, events: &Events, passed: &mut [bool]) -> Result {
        let every = self.every_in(events.id(0).lumi_id());
        for (event, passes) in passed.iter_mut().enumerate() {
            *passes = match every {
                0 => false,
                _ if self.independent => events.rng(event)?.below(every) == 0,
                _ => events.id(event).event.is_multiple_of(every),
            };
            if *passes {
                tracing::trace!("kept");
            }
        }
        Ok(())
    }
}
