//! `input.only` and `input.lumi_mask`.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::{Input, LumiMask};
use crate::id::{EventId, LumiId};

pub(super) struct Filter {
    /// Each with whether the input has had it.
    only: Option<BTreeMap<EventId, bool>>,
    unseen: usize,
    mask: Option<Arc<LumiMask>>,
    /// The last event's block, and whether the mask has it.
    last: Option<(LumiId, bool)>,
}

impl Filter {
    pub fn new(input: &Input) -> Option<Self> {
        input.has_filter().then(|| Self {
            only: input.only.as_ref().map(|ids| ids.iter().map(|id| (*id, false)).collect()),
            unseen: input.only.as_ref().map_or(usize::MAX, |ids| ids.len()),
            mask: input.lumi_mask.clone(),
            last: None,
        })
    }

    #[inline(never)]
    pub fn admits(&mut self, id: EventId) -> bool {
        if let Some(only) = &mut self.only {
            let Some(is_seen) = only.get_mut(&id) else { return false };
            self.unseen -= usize::from(!std::mem::replace(is_seen, true));
        }
        let (Some(mask), at) = (&self.mask, id.lumi_id()) else { return true };
        self.last.take_if(|(last, _)| *last != at);
        self.last.get_or_insert_with(|| (at, mask.contains(at))).1
    }

    /// Whether every event that `only` names has been seen.
    pub fn is_satisfied(&self) -> bool {
        self.unseen == 0
    }

    /// For a job that has read all of the input, and has chosen so many of its events.
    pub fn warn_of_misses(&self, chosen: u64) {
        let mut unseen = self.only.iter().flatten().filter(|(_, is_seen)| !**is_seen);
        if let Some((EventId { run, lumi, event }, _)) = unseen.next() {
            let more = match unseen.count() {
                0 => String::new(),
                count => format!(", nor {count} more"),
            };
            tracing::warn!("the input does not have {run}:{lumi}:{event} of `input.only`{more}");
        } else if let Some(mask) = self.mask.as_ref().filter(|_| chosen == 0) {
            tracing::warn!("no event is in a block that {} lists", mask.file.display());
        }
    }
}
