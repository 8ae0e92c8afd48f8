//! Going through the pairs or triples of some tables' rows, in bounded memory.

use std::ops::Range;

use beamfence::prelude::*;
use beamfence_expression::Input;

use super::{Candidates, View};

/// So many combinations are made before they are thinned out.
const CHUNK: usize = 1 << 15;
/// The most that several events may keep in one call.
const MOST_KEPT: usize = 1 << 22;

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

/// The combinations of one call.
#[derive(Default)]
pub(super) struct Combinations {
    /// By member, each event's rows.
    ranges: [Vec<Range<u32>>; 3],
    chunk: Candidates,
    kept: Candidates,
}

impl Combinations {
    /// Gives each event's combinations in the order of their rows, which are the candidates' from
    /// `first_row` on. Whenever there are many, `thin` takes out those that cannot be wanted, but the
    /// result may still have such.
    pub fn collect(
        &mut self,
        view: &mut View,
        (members, first_row, limit): (&[Member], usize, u32),
        mut thin: impl FnMut(&mut View, &mut Candidates) -> Result,
    ) -> Result<&mut Candidates> {
        let Self { ranges, chunk, kept } = self;
        for (ranges, member) in ranges.iter_mut().zip(members) {
            view.rows(member.table).clone_into(ranges);
        }
        chunk.clear();
        kept.clear();
        let events = ranges[0].len();
        let mut make_room = |chunk: &mut Candidates| {
            thin(view, chunk)?;
            chunk.rows[..first_row].iter_mut().for_each(Vec::clear);
            kept.extend_from(chunk, 0..chunk.len());
            chunk.clear();
            // The events are then run one at a time.
            ensure!(events == 1 || kept.len() <= MOST_KEPT, "too many combinations for one call");
            Ok(())
        };
        let rows_in = |event: usize, member: usize| ranges[member][event].clone();
        for event in 0..events {
            let all = |member| rows_in(event, member);
            if !has_some(members, all, limit)? {
                continue;
            }
            let rows = |member: usize, earlier: &[u32]| match members[member].after {
                Some(other) => earlier[other] + 1..all(member).end,
                None => all(member),
            };
            for a in all(0) {
                for b in rows(1, &[a]) {
                    if chunk.len() >= CHUNK {
                        make_room(chunk)?;
                    }
                    if members.len() == 2 {
                        chunk.push(event, first_row, [a, b]);
                    } else {
                        rows(2, &[a, b]).for_each(|c| chunk.push(event, first_row, [a, b, c]));
                    }
                }
            }
        }
        if kept.len() == 0 {
            return Ok(chunk);
        }
        kept.extend_from(chunk, 0..chunk.len());
        Ok(kept)
    }
}

/// Whether an event has combinations, given each member's rows. More than `limit` are an error.
#[inline]
fn has_some(members: &[Member], rows: impl Fn(usize) -> Range<u32>, limit: u32) -> Result<bool> {
    let (mut ordered, mut orders) = (1, 1);
    for (index, member) in members.iter().enumerate() {
        let earlier = std::iter::successors(member.after, |&it| members[it].after).count();
        ordered *= rows(index).len().saturating_sub(earlier) as u128;
        orders *= earlier as u128 + 1;
    }
    if ordered <= u128::from(limit) * orders {
        return Ok(ordered > 0);
    }
    let lengths = Vec::from_iter((0..members.len()).map(|it| rows(it).len().to_string()));
    bail!(
        "{} rows make {} combinations, and the limit is {limit}; select fewer rows first, or raise \
         `max_combinations`",
        lengths.join(" × "),
        ordered / orders
    )
}
