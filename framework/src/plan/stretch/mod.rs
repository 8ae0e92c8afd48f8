//! Which of the input's pieces and events one job takes.
//!
//! Every shard works this out for itself, from the same pieces, so no two take one event.

#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::config::{Input, share};
use crate::module::Split;

/// A shard that has not counted the events before its own starts its positions at its index times
/// this. They then put the parts' rows in order all the same.
const POSITIONS_PER_SHARD: u64 = 1 << 40;

/// A [`Piece`](crate::Piece) as the job keeps it.
#[derive(Clone, Debug)]
pub(crate) struct Extent {
    pub file: Arc<Path>,
    pub events: Option<u64>,
    pub has_own_numbers: bool,
}

/// What a job is asked to read.
pub(super) struct Order<'a> {
    pub input: &'a Input,
    pub split: Split,
    pub shard: Option<(u32, u32)>,
    /// The most events of all shards together.
    pub limit: Option<u64>,
    pub is_endless: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stretch {
    /// The pieces to read.
    pub pieces: Range<usize>,
    /// The position of the first one's first event.
    pub start: u64,
    /// The pieces before this are read only to count their events.
    pub first_run_piece: usize,
    /// The pieces whose own shares of tallies count in this job.
    pub own_pieces: Range<usize>,
    /// The positions of the events to choose from.
    pub positions: Range<u64>,
    /// The most events to choose.
    pub most_chosen: u64,
    /// Index and count, if it takes every Nth of the chosen events.
    pub turn: Option<(u32, u32)>,
    /// Whether `start` and the positions after it only put the events in order.
    pub is_uncounted: bool,
    /// Whether all shards together run every event of the input once.
    pub is_whole: bool,
    /// How many events it takes, if that is known and the input lasts.
    pub events: Option<u64>,
}

impl Stretch {
    /// A shard that takes a range needs the pieces' `lengths`, in any one unit.
    pub(super) fn new(pieces: &[Extent], lengths: &[u64], order: &Order<'_>) -> Self {
        let starts = starts(pieces);
        let single = Self::single(pieces.len(), starts.as_deref(), order);
        let Some(shard) = order.shard.filter(|(_, count)| *count > 1) else { return single };
        if order.split == Split::Interleaved {
            return single.interleaved(shard);
        }
        let total = starts.as_ref().map_or(u64::MAX, |starts| starts[pieces.len()]);
        let end = single.positions.end.min(total);
        if single.most_chosen < u64::MAX || (end == u64::MAX && pieces.is_empty()) {
            let reason = match single.most_chosen {
                u64::MAX => "the length of the input is not known",
                _ => "`events` counts those that `only` and `lumi_mask` leave",
            };
            tracing::warn!("taking every Nth event and not a range, since {reason}");
            single.interleaved(shard)
        } else if end < u64::MAX {
            single.by_events(starts.as_deref(), end, shard)
        } else {
            single.by_files(pieces, lengths, order.input, shard)
        }
    }

    /// The kept events of a replay, of which `limit` are run.
    pub fn replayed(shard: Option<(u32, u32)>, limit: Option<u64>) -> Self {
        Self {
            pieces: 0..0,
            start: 0,
            first_run_piece: 0,
            own_pieces: 0..0,
            positions: 0..limit.unwrap_or(u64::MAX),
            most_chosen: u64::MAX,
            turn: shard,
            is_uncounted: false,
            is_whole: true,
            events: limit.map(|events| share(events, shard)),
        }
    }

    /// That of a job which is no shard.
    fn single(count: usize, starts: Option<&[u64]>, order: &Order<'_>) -> Self {
        let Order { input, limit, is_endless, .. } = *order;
        // An endless source might never give as many events as a filter is to leave.
        let counts_chosen = input.has_filter() && !is_endless;
        let (length, most_chosen) = if counts_chosen { (None, limit) } else { (limit, None) };
        let total = starts.map(|starts| starts[count]);
        let end = length.map(|length| input.skip.saturating_add(length));
        let end = end.filter(|end| total.is_none_or(|total| *end < total));
        let events = end.or(total).map(|end| end.saturating_sub(input.skip));
        let whole = Self {
            pieces: 0..count,
            own_pieces: 0..count,
            most_chosen: most_chosen.unwrap_or(u64::MAX),
            is_whole: input.skip == 0 && end.is_none() && !input.has_filter() && !input.replay,
            events: if input.has_filter() { most_chosen } else { events },
            ..Self::replayed(None, None)
        };
        whole.confined(starts, input.skip..end.unwrap_or(u64::MAX))
    }

    /// Leaves out the counted pieces that have none of `positions`. A piece is the own one of the job
    /// that has the position at which it starts, so that holds for an empty piece too.
    fn confined(self, starts: Option<&[u64]>, positions: Range<u64>) -> Self {
        let Some(starts) = starts else { return Self { positions, ..self } };
        let before = |position| starts[..starts.len() - 1].partition_point(|&it| it < position);
        let own_pieces = before(positions.start)..before(positions.end);
        let begins_inside = starts[own_pieces.start] > positions.start && !positions.is_empty();
        let pieces = own_pieces.start - usize::from(begins_inside)..own_pieces.end;
        Self { start: starts[pieces.start], pieces, own_pieces, positions, ..self }
    }

    fn interleaved(self, shard: (u32, u32)) -> Self {
        let own_pieces = if shard.0 == 0 { self.own_pieces } else { 0..0 };
        let events = self.events.map(|events| share(events, Some(shard)));
        Self { own_pieces, events, turn: Some(shard), ..self }
    }

    /// An equal share of the events before the position `end`.
    fn by_events(self, starts: Option<&[u64]>, end: u64, (index, count): (u32, u32)) -> Self {
        let first = self.positions.start.min(end);
        let each = (end - first) / u64::from(count);
        let boundary = |index: u32| {
            let even = u128::from(end - first) * u128::from(index) / u128::from(count);
            let even = first + even as u64;
            // Two shards that meet inside a piece both decode it. Since no boundary moves by half a
            // share, they stay in order, and no shard is left empty.
            let nearest = starts.filter(|_| 0 < index && index < count);
            let nearest = nearest.map(|starts| starts[nearest_index(starts, even)]);
            nearest.filter(|it| it.abs_diff(even) < each.div_ceil(2)).unwrap_or(even)
        };
        let (own, is_last) = (boundary(index)..boundary(index + 1), index + 1 == count);
        let events = self.events.map(|_| own.end - own.start);
        // `skip` may be past the input's end.
        let [start, end] = [own.start, own.end].map(|it| it.max(self.positions.start));
        let positions = start..if is_last { self.positions.end } else { end };
        let mut stretch = Self { events, ..self }.confined(starts, positions);
        // Where pieces are not counted, the last shard reads all that any does.
        if starts.is_none() && !is_last {
            stretch.own_pieces = 0..0;
        }
        stretch
    }

    /// Whole pieces, of about an equal share of the bytes.
    fn by_files(
        self,
        pieces: &[Extent],
        lengths: &[u64],
        input: &Input,
        (index, count): (u32, u32),
    ) -> Self {
        let own_pieces = files_of_shard(lengths, index as usize, count as usize);
        if pieces.len() < count as usize {
            tracing::warn!(
                "a range is of whole files here, so {} of the {count} shards have no events; with \
                 `input.split = \"interleaved\"` all have",
                count as usize - pieces.len()
            );
        }
        let is_numbered = !input.renumber && pieces.iter().all(|piece| piece.has_own_numbers);
        let must_count = !is_numbered || input.skip > 0 || input.events_per_lumi.is_some();
        if must_count && !own_pieces.is_empty() {
            let (pieces, first_run_piece) = (0..own_pieces.end, own_pieces.start);
            return Self { pieces, first_run_piece, own_pieces, ..self };
        }
        let start = u64::from(index) * POSITIONS_PER_SHARD;
        Self { pieces: own_pieces.clone(), own_pieces, start, is_uncounted: true, ..self }
    }
}

/// Each piece's first position, and then the input's end, if there are pieces and all are counted.
fn starts(pieces: &[Extent]) -> Option<Vec<u64>> {
    let mut starts = vec![0u64];
    for piece in pieces {
        starts.push(starts.last()?.checked_add(piece.events?).filter(|end| *end < u64::MAX)?);
    }
    Some(starts).filter(|_| !pieces.is_empty())
}

/// `sorted` is not empty.
fn nearest_index(sorted: &[u64], value: u64) -> usize {
    let above = sorted.partition_point(|&it| it < value).min(sorted.len() - 1);
    let below = above.saturating_sub(1);
    if sorted[below].abs_diff(value) < sorted[above].abs_diff(value) { below } else { above }
}

/// No shard is left without a file while another has two.
fn files_of_shard(sizes: &[u64], index: usize, count: usize) -> Range<usize> {
    if sizes.len() <= count {
        return index.min(sizes.len())..(index + 1).min(sizes.len());
    }
    let mut starts = vec![0u64];
    sizes.iter().for_each(|size| starts.push(starts[starts.len() - 1].saturating_add(*size)));
    let mut own = 0..0;
    for next in 1..=index + 1 {
        let even = u128::from(starts[sizes.len()]) * next as u128 / count as u128;
        let end =
            nearest_index(&starts, even as u64).clamp(own.end + 1, sizes.len() - (count - next));
        own = own.end..if next == count { sizes.len() } else { end };
    }
    own
}
