//! Going through the pairs or triples of some tables' rows, in bounded memory.

use std::ops::Range;

use beamfence::prelude::*;
use beamfence_expression::Input;

use super::{Candidates, View};

/// So many combinations are made before they are thinned out. They and their values stay in the cache.
const CHUNK: usize = 1 << 14;
/// The most that several events may keep in one call.
const MOST_KEPT: usize = 1 << 22;
/// The number of [`Pattern`]s that an instance remembers, and the most combinations in one.
const PATTERNS: usize = 64;
const LARGEST_PATTERN: u64 = 1 << 13;

pub(super) const fn default_limit() -> u32 {
    10_000_000
}

/// One of the two or three rows of a combination.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub table: usize,
    /// An earlier member, of the same table, whose row comes before this one's.
    pub after: Option<usize>,
}

/// For each member, its number of rows in an event. A pair's third is 0.
type Lengths = [u32; 3];

/// The combinations of any event with these lengths: for each member, its rows counted from 0. To
/// copy them is much quicker than loops over a few rows.
#[derive(Clone, Default)]
struct Pattern {
    lengths: Lengths,
    rows: [Vec<u32>; 3],
}

impl Pattern {
    #[cold]
    fn remake(&mut self, members: &[Member], lengths: Lengths) {
        self.lengths = lengths;
        self.rows.iter_mut().for_each(Vec::clear);
        beginnings(members, lengths).for_each(|it| complete(members, lengths, it, &mut self.rows));
    }
}

/// The combinations of one call.
#[derive(Default)]
pub(super) struct Combinations {
    /// By member, each event's rows.
    ranges: [Vec<Range<u32>>; 3],
    /// The events that have enough rows for one.
    with_enough: Vec<u32>,
    patterns: Vec<Pattern>,
    chunk: Candidates,
    kept: Candidates,
}

impl Combinations {
    /// Gives each event's combinations in the order of their rows, which are the candidates' from
    /// `first_row` on. Whenever there are many, `thin` takes out those that cannot be wanted, but the
    /// result may still have such. The calls must agree on which members are `after` which.
    pub fn collect(
        &mut self,
        view: &mut View,
        (members, first_row, limit): (&[Member], usize, u32),
        mut thin: impl FnMut(&mut View, &mut Candidates) -> Result,
    ) -> Result<&mut Candidates> {
        let Self { ranges, with_enough, patterns, chunk, kept } = self;
        for (ranges, member) in ranges.iter_mut().zip(members) {
            view.rows(member.table).clone_into(ranges);
        }
        patterns.resize(PATTERNS, Pattern::default());
        chunk.clear();
        kept.clear();
        let events = ranges[0].len();
        let mut keep = |chunk: &mut Candidates, kept: &mut Candidates| -> Result {
            thin(view, chunk)?;
            chunk.rows[..first_row].iter_mut().for_each(Vec::clear);
            kept.extend_from(chunk, 0..chunk.len());
            chunk.clear();
            Ok(())
        };
        let mut add = |event: usize, rows: &[Vec<u32>; 3], starts: [u32; 3]| {
            if chunk.len() >= CHUNK {
                keep(chunk, kept)?;
                // The events are then run one at a time.
                ensure!(
                    events == 1 || kept.len() <= MOST_KEPT,
                    "too many combinations for one call"
                );
            }
            chunk.events.resize(chunk.len() + rows[0].len(), event as u32);
            for ((list, rows), start) in chunk.rows[first_row..].iter_mut().zip(rows).zip(starts) {
                list.extend(rows.iter().map(|row| start + row));
            }
            Ok(())
        };
        let counter = Counter::new(members, limit);
        counter.find_with_enough(ranges, with_enough);
        for event in with_enough.iter().map(|&event| event as usize) {
            let own = ranges.each_ref().map(|ranges| ranges.get(event).cloned().unwrap_or(0..0));
            let starts = own.each_ref().map(|rows| rows.start);
            let lengths = own.map(|rows| rows.end - rows.start);
            match counter.count(lengths)? {
                ..=LARGEST_PATTERN => add(event, pattern(patterns, members, lengths), starts)?,
                _ => in_pieces(members, lengths, |rows| add(event, rows, starts))?,
            }
        }
        if kept.len() == 0 {
            return Ok(chunk);
        }
        keep(chunk, kept)?;
        Ok(kept)
    }
}

#[inline(always)]
fn pattern<'p>(
    patterns: &'p mut [Pattern],
    members: &[Member],
    lengths: Lengths,
) -> &'p [Vec<u32>; 3] {
    // With these factors, the pairs or triples of one table have a place for each length.
    let [a, b, c] = lengths.map(|length| length as usize);
    let pattern = &mut patterns[(a + 10 * b + 28 * c) % PATTERNS];
    if pattern.lengths != lengths {
        pattern.remake(members, lengths);
    }
    &pattern.rows
}

/// Hands over the rows of a large event's combinations, about a chunk at a time.
fn in_pieces(
    members: &[Member],
    lengths: Lengths,
    mut take: impl FnMut(&[Vec<u32>; 3]) -> Result,
) -> Result {
    let mut rows: [Vec<u32>; 3] = Default::default();
    for beginning in beginnings(members, lengths) {
        complete(members, lengths, beginning, &mut rows);
        if rows[0].len() >= CHUNK {
            take(&rows)?;
            rows.iter_mut().for_each(Vec::clear);
        }
    }
    take(&rows)
}

/// The rows that a member can have beside those of the `earlier` ones.
fn choices(members: &[Member], lengths: Lengths, member: usize, earlier: [u32; 2]) -> Range<u32> {
    members[member].after.map_or(0, |other| earlier[other] + 1)..lengths[member]
}

/// The rows of all members but the last. A pair's second is 0.
fn beginnings(members: &[Member], lengths: Lengths) -> impl Iterator<Item = [u32; 2]> {
    (0..lengths[0]).flat_map(move |a| {
        let seconds = if members.len() == 2 { 0..1 } else { choices(members, lengths, 1, [a, 0]) };
        seconds.map(move |b| [a, b])
    })
}

/// Adds the combinations that have this beginning.
fn complete(members: &[Member], lengths: Lengths, beginning: [u32; 2], rows: &mut [Vec<u32>; 3]) {
    let last = members.len() - 1;
    rows[last].extend(choices(members, lengths, last, beginning));
    let length = rows[last].len();
    rows[..last].iter_mut().zip(beginning).for_each(|(list, row)| list.resize(length, row));
}

/// Counts an event's combinations.
struct Counter {
    /// For each member, how many come before it in its table.
    ranks: Vec<u32>,
    /// In how many orders the same rows could be taken.
    orders: u128,
    limit: u32,
}

impl Counter {
    fn new(members: &[Member], limit: u32) -> Self {
        let rank = |it: &Member| std::iter::successors(it.after, |&at| members[at].after).count();
        let ranks = Vec::from_iter(members.iter().map(|member| rank(member) as u32));
        Self { orders: ranks.iter().map(|&rank| u128::from(rank) + 1).product(), ranks, limit }
    }

    /// Lists the events that have a combination, with no branch to mispredict.
    fn find_with_enough(&self, ranges: &[Vec<Range<u32>>; 3], events: &mut Vec<u32>) {
        events.clear();
        events.extend(0..ranges[0].len() as u32);
        for (ranges, &rank) in ranges.iter().zip(&self.ranks).rev() {
            let (listed, mut kept) = (&mut events[..], 0);
            for at in 0..listed.len() {
                let (event, rows) = (listed[at], &ranges[listed[at] as usize]);
                listed[kept] = event;
                kept += usize::from(rows.end - rows.start > rank);
            }
            events.truncate(kept);
        }
    }

    /// More than the limit are an error.
    #[inline]
    fn count(&self, lengths: Lengths) -> Result<u64> {
        let factors = lengths.iter().zip(&self.ranks).map(|(all, rank)| all.saturating_sub(*rank));
        let ordered: u128 = factors.map(u128::from).product();
        if ordered > u128::from(self.limit) * self.orders {
            return Err(self.refusal(lengths, ordered / self.orders));
        }
        // A division by a constant is a multiplication.
        Ok(match self.orders {
            1 => ordered as u64,
            2 => ordered as u64 / 2,
            _ => ordered as u64 / 6,
        })
    }

    #[cold]
    fn refusal(&self, lengths: Lengths, count: u128) -> Error {
        let lengths = Vec::from_iter(lengths[..self.ranks.len()].iter().map(u32::to_string));
        Error::new(format_args!(
            "{} rows make {count} combinations, and the limit is {}; select fewer rows first, or \
             raise `max_combinations`",
            lengths.join(" × "),
            self.limit
        ))
    }
}
