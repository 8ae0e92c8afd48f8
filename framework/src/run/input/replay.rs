//! Events that are read once, kept in memory, and run again and again.

use rayon::prelude::*;

use super::cursor::{Cursor, Step};
use super::pipe::is_stop;
use super::room::Growth;
use crate::config::Process;
use crate::error::{Error, Result};
use crate::id::EventId;
use crate::module::{Instance, Item, Rng, erase_item};
use crate::plan::Plan;
use crate::run::pool::Threads;
use crate::run::status::Status;

pub(super) struct Loader<'a> {
    pub process: &'a Process,
    pub plan: &'a Plan,
    pub status: &'a Status,
}

impl Loader<'_> {
    /// The events to keep. `sources` are the streams' instances.
    pub fn load(
        &self,
        (reader, cursor): (&mut dyn Instance, &mut Cursor),
        sources: Vec<&mut dyn Instance>,
        threads: &Threads,
    ) -> Result<Vec<Item>> {
        // On one of the job's threads, so that the others can decode ahead.
        let items = threads.install(|| self.read(reader, cursor))?;
        self.prepare(items, sources, threads)
    }

    fn read(&self, source: &mut dyn Instance, cursor: &mut Cursor) -> Result<Vec<(Item, EventId)>> {
        let mut items = Vec::new();
        let growth = Growth::from_now();
        while !cursor.is_at_limit() && !self.status.is_stopping() {
            let (mut item, mut id) = (erase_item(()), EventId::default());
            let is_chosen = match cursor.step(source, &mut item) {
                Ok(Step::Event) => cursor.choose(&mut id)?,
                Ok(Step::Moved) => continue,
                Ok(Step::End) => break,
                Err(error) if is_stop(&error, self.status) => break,
                Err(error) => return Err(error),
            };
            let before = items.len() as u64;
            items.extend(is_chosen.then_some((item, id)));
            // A file may end long before the most that is kept.
            if let Some(most) = self.plan.inputs.stretch.events
                && self.plan.endless_source
                && before.is_power_of_two()
            {
                growth.check(before, most)?;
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
