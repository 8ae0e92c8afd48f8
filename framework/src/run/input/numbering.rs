//! Giving each event its run, luminosity block and number.

use crate::config::Input;
use crate::error::Result;
use crate::id::{EventId, LumiId};

/// `position` counts the whole input from 0. `number` and `lumi` are what the source gave, if it did.
#[inline(always)]
pub(super) fn identify(
    input: &Input,
    position: u64,
    number: Option<u64>,
    lumi: Option<LumiId>,
) -> Result<EventId> {
    let Input { first_run, events_per_lumi, lumis_per_run, renumber, .. } = *input;
    let event = number.filter(|_| !renumber).unwrap_or(position + 1);
    let has_own_blocks =
        first_run.is_some() || events_per_lumi.is_some() || lumis_per_run.is_some();
    if let Some(LumiId { run, lumi }) = lumi.filter(|_| !has_own_blocks) {
        return Ok(EventId { run, lumi, event });
    }
    let lumis_before = events_per_lumi.map_or(0, |events| position / events);
    let (runs_before, lumis_before) = match lumis_per_run.map(u64::from) {
        Some(lumis) => (lumis_before / lumis, lumis_before % lumis),
        None => (0, lumis_before),
    };
    let run = u32::try_from(u64::from(first_run.unwrap_or(1)) + runs_before);
    match (run, u32::try_from(lumis_before + 1)) {
        (Ok(run), Ok(lumi)) => Ok(EventId { run, lumi, event }),
        _ => crate::bail!("run or block numbers have passed 2^32"),
    }
}
