//! Events that are read once, kept in memory, and run again and again.

use rayon::prelude::*;

use super::numbering::identify;
use super::pipe::is_stop;
use super::room::Growth;
use crate::config::{Input, Process};
use crate::error::{Error, Result};
use crate::id::EventId;
use crate::module::{Instance, Item, Record, Rng};
use crate::plan::Plan;
use crate::run::pool::Threads;
use crate::run::status::Status;

/// How many events of an endless source are kept, unless `replay_events` says.
const ENDLESS_REPLAY: u64 = 1000;

/// The most events that the job takes from its source.
pub(super) fn most_reads(input: &Input, process: &Process, plan: &Plan) -> u64 {
    let kept = input.replay_events.or(plan.endless_source.then_some(ENDLESS_REPLAY));
    let kept = kept.filter(|_| input.replay);
    kept.into_iter().chain(process.last_position()).min().unwrap_or(u64::MAX)
}

pub(super) struct Loader<'a> {
    pub input: &'a Input,
    pub process: &'a Process,
    pub plan: &'a Plan,
    pub status: &'a Status,
}

impl Loader<'_> {
    /// The events to keep. `sources` are the streams' instances.
    pub fn load(
        &self,
        reader: &mut dyn Instance,
        sources: Vec<&mut dyn Instance>,
        threads: &Threads,
    ) -> Result<Vec<Item>> {
        // On one of the job's threads, so that the others can decode ahead.
        let items = threads.install(|| self.read(reader))?;
        self.prepare(items, sources, threads)
    }

    fn read(&self, source: &mut dyn Instance) -> Result<Vec<(Item, EventId)>> {
        let most = most_reads(self.input, self.process, self.plan);
        let mut items = Vec::new();
        let growth = Growth::from_now();
        for position in (0..most).take_while(|_| !self.status.is_stopping()) {
            let Record { item, number, lumi } = match Error::catch(|| source.read()) {
                Ok(Some(record)) => record,
                Ok(None) => break,
                Err(error) if is_stop(&error, self.status) => break,
                Err(error) => return Err(error),
            };
            items.push((item, identify(self.input, position, number, lumi)?));
            // A file may end long before `most`.
            if self.plan.endless_source && position.is_power_of_two() {
                growth.check(position, most)?;
            }
        }
        Ok(items)
    }

    /// Lets the streams' instances of the source each prepare a share of them, in parallel.
    fn prepare(
        &self,
        mut items: Vec<(Item, EventId)>,
        mut sources: Vec<&mut dyn Instance>,
        threads: &Threads,
    ) -> Result<Vec<Item>> {
        let (seed, label) = (self.process.seed, &self.plan.modules[0].who.label);
        let prepare = |(items, source): (&mut [(Item, EventId)], &mut &mut dyn Instance)| {
            for (item, id) in items.iter_mut().take_while(|_| !self.status.is_stopping()) {
                let rng = Rng::for_event(seed, *id, label);
                Error::catch(|| source.preload(item, *id, rng))
                    .map_err(|error| error.context(*id))?;
            }
            Ok(())
        };
        // Each round is as large as all before it, and shows how much memory an event takes. The
        // first does not, since every thread takes some for itself in it.
        let (mut done, total) = (0, items.len());
        while done < total {
            let round = &mut items[done..total.min((2 * done).max(4 * threads.count()))];
            let (share, growth) = (round.len().div_ceil(sources.len()), Growth::from_now());
            let results: Vec<Result> = threads
                .install(|| round.par_chunks_mut(share).zip(&mut sources).map(prepare).collect());
            // The first error in the order of the input, whichever came first in time.
            results.into_iter().collect::<Result>()?;
            if done > 0 {
                growth.check(round.len() as u64, total as u64)?;
            }
            done += round.len();
        }
        Ok(items.into_iter().map(|(item, _)| item).collect())
    }
}
