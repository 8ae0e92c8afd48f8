//! Sums, products and extremes over a table's rows.

use std::hint::select_unpredictable;

use super::Batch;
use super::frame::{CHUNK, Frame, SLACK, positions_of};
use crate::MAX_WORK;
use crate::error::Result;
use crate::node::{Aggregate, Node, Reduction};

/// The last result of an aggregate that depends on the event alone, for the event's next chunk.
pub struct Latest {
    id: u64,
    event: u32,
    value: f64,
}

/// Takes some values, with the outer entry and the row that each is of.
type Sink<'a> = dyn FnMut(&[u32], &[u32], &[f64]) + 'a;

/// An integer in the same order as the numbers, in which the zeros are equal and NaN is highest.
fn rank(value: f64) -> i64 {
    let magnitude = value.abs().to_bits() as i64;
    select_unpredictable(value < 0.0, -magnitude, magnitude)
}

impl Batch<'_> {
    pub(super) fn aggregate(
        &mut self,
        node: &Node,
        aggregate: &Aggregate,
        frame: &Frame,
        out: &mut [f64],
    ) -> Result {
        if aggregate.over.around.is_empty() {
            self.reduce(aggregate, frame, out)
        } else if node.slots == 0 {
            self.once_for_each_event(aggregate, frame, out)
        } else {
            self.limit_work(node, aggregate, frame, out)?;
            self.reduce(aggregate, frame, out)
        }
    }

    /// Without this, `pt / sum(jets.pt)` would take the square of the rows.
    fn once_for_each_event(
        &mut self,
        aggregate: &Aggregate,
        frame: &Frame,
        out: &mut [f64],
    ) -> Result {
        let id = aggregate.id;
        let at = self.latest.iter().position(|latest| latest.id == id).unwrap_or_else(|| {
            self.latest.push(Latest { id, event: u32::MAX, value: f64::NAN });
            self.latest.len() - 1
        });
        let (mut events, mut values) = (self.pools.positions.take(), self.pools.doubles.take());
        let mut runs = self.pools.positions.take();
        // Run 0 is the event that the last chunk ended with.
        (events[0], values[0]) = (self.latest[at].event, self.latest[at].value);
        let (mut last, mut previous) = (0, events[0]);
        for (run, &event) in runs.iter_mut().zip(frame.events) {
            last += usize::from(event != previous);
            (events[last], previous, *run) = (event, event, last as u32);
        }
        let distinct = Frame::of_events(&events[1..=last], aggregate.over.around.len());
        self.reduce(aggregate, &distinct, &mut values[1..=last])?;
        out.iter_mut().zip(&runs).for_each(|(out, &run)| *out = values[run as usize]);
        self.latest[at] = Latest { id, event: events[last], value: values[last] };
        self.pools.positions.give(events);
        self.pools.positions.give(runs);
        self.pools.doubles.give(values);
        Ok(())
    }

    /// The work is taken from the tables' lengths, so that it is the same however entries are chunked.
    fn limit_work(
        &self,
        node: &Node,
        aggregate: &Aggregate,
        frame: &Frame,
        work: &mut [f64],
    ) -> Result {
        work.fill(1.0);
        for &table in
            aggregate.over.around[frame.first_slot..].iter().chain([&aggregate.over.table])
        {
            let ranges = self.input.rows(table);
            for (work, &event) in work.iter_mut().zip(frame.events) {
                *work *= f64::from(ranges[event as usize].len() as u32);
            }
        }
        match work.iter().find(|&&work| work > MAX_WORK as f64) {
            None => Ok(()),
            Some(work) => node.span.fail(format!(
                "with the rows around it, this goes over {work} combinations in one event, \
                 and the limit is {MAX_WORK}; select fewer rows first"
            )),
        }
    }

    fn reduce(&mut self, aggregate: &Aggregate, frame: &Frame, out: &mut [f64]) -> Result {
        let sign = match aggregate.reduction {
            Reduction::Sum => {
                out.fill(0.0);
                return self.visit(aggregate, frame, &mut |owners, _, values| {
                    owners.iter().zip(values).for_each(|(&at, value)| out[at as usize] += value);
                });
            }
            Reduction::Product => {
                out.fill(1.0);
                return self.visit(aggregate, frame, &mut |owners, _, values| {
                    owners.iter().zip(values).for_each(|(&at, value)| out[at as usize] *= value);
                });
            }
            Reduction::Min | Reduction::ArgMin => -1.0,
            Reduction::Max | Reduction::ArgMax => 1.0,
        };
        let mut best_rows = self.pools.positions.take();
        out.fill(f64::NAN);
        let mut best = (u32::MAX, 0, 0, 0);
        self.visit(aggregate, frame, &mut |owners, rows, values| {
            let (mut owner, mut best_rank, mut best_bits, mut best_row) = best;
            for ((&at, &row), &value) in owners.iter().zip(rows).zip(values) {
                let rank = rank(sign * value);
                let wins = (at != owner) | (rank > best_rank);
                // All integers, which are chosen between with no branch.
                best_rank = select_unpredictable(wins, rank, best_rank);
                best_bits = select_unpredictable(wins, value.to_bits(), best_bits);
                best_row = select_unpredictable(wins, row, best_row);
                (out[at as usize], best_rows[at as usize]) = (f64::from_bits(best_bits), best_row);
                owner = at;
            }
            best = (owner, best_rank, best_bits, best_row);
        })?;
        if matches!(aggregate.reduction, Reduction::ArgMin | Reduction::ArgMax) {
            let ranges = self.input.rows(aggregate.over.table);
            for ((out, row), &event) in out.iter_mut().zip(&best_rows).zip(frame.events) {
                if !out.is_nan() {
                    *out = f64::from(row - ranges[event as usize].start);
                }
            }
        }
        self.pools.positions.give(best_rows);
        Ok(())
    }

    /// Evaluates the body for each entry with each of its event's rows, in order, a chunk at a time.
    fn visit(&mut self, aggregate: &Aggregate, frame: &Frame, sink: &mut Sink) -> Result {
        let ranges = self.input.rows(aggregate.over.table);
        let (mut owners, mut rows) = (self.pools.positions.take(), self.pools.positions.take());
        let mut count = 0;
        for (owner, &event) in frame.events.iter().enumerate() {
            let range = &ranges[event as usize];
            let (mut next, mut left) = (range.start, range.len());
            loop {
                owners[count..count + SLACK].fill(owner as u32);
                for (step, row) in rows[count..count + SLACK].iter_mut().enumerate() {
                    *row = next.wrapping_add(step as u32);
                }
                let taken = left.min(SLACK);
                (count, next, left) = (count + taken, next + taken as u32, left - taken);
                if count > CHUNK - SLACK {
                    self.chunk(aggregate, frame, &mut owners[..count], &mut rows[..count], sink)?;
                    count = 0;
                }
                if left == 0 {
                    break;
                }
            }
        }
        self.chunk(aggregate, frame, &mut owners[..count], &mut rows[..count], sink)?;
        self.pools.positions.give(owners);
        self.pools.positions.give(rows);
        Ok(())
    }

    fn chunk(
        &mut self,
        aggregate: &Aggregate,
        frame: &Frame,
        owners: &mut [u32],
        rows: &mut [u32],
        sink: &mut Sink,
    ) -> Result {
        let slot = aggregate.over.around.len();
        let mut count = owners.len();
        if let Some(mask) = &aggregate.over.mask {
            let mut kept = self.pools.positions.take();
            count = 0;
            self.inside(mask, frame, slot, owners, rows, &mut |holds: &[bool]| {
                count = positions_of(holds.iter().copied(), &mut kept);
            })?;
            for (to, &from) in kept[..count].iter().enumerate() {
                (owners[to], rows[to]) = (owners[from as usize], rows[from as usize]);
            }
            self.pools.positions.give(kept);
        }
        let (owners, rows) = (&owners[..count], &rows[..count]);
        self.inside(&aggregate.body, frame, slot, owners, rows, &mut |values| {
            sink(owners, rows, values)
        })
    }

    /// Evaluates a node for these outer entries, with these rows in `slot`, unless there are none.
    fn inside<T: super::Lane>(
        &mut self,
        node: &Node,
        frame: &Frame,
        slot: usize,
        owners: &[u32],
        rows: &[u32],
        then: &mut dyn FnMut(&[T]),
    ) -> Result {
        if owners.is_empty() {
            return Ok(());
        }
        self.part(frame, owners, node.slots & !(1 << slot), &mut |batch, outer| {
            let mut inner = *outer;
            inner.rows[slot] = rows;
            batch.with(node, &inner, |_, values| {
                then(values);
                Ok(())
            })
        })
    }
}
