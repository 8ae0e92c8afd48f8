//! Lists of the events, rows or combinations that a module is still considering.

use std::ops::Range;

use beamfence_expression::{Entries, MAX_ROWS};

/// An event with many entries is passed over in steps of so many.
const STRIDE: usize = 16;

/// Entries in the order of their events.
#[derive(Default)]
pub(crate) struct Candidates {
    pub events: Vec<u32>,
    /// For each row that the expressions' context binds, its position. The other lists are empty.
    pub rows: [Vec<u32>; MAX_ROWS],
}

impl Candidates {
    pub fn len(&self) -> usize {
        self.events.len()
    }

    pub fn clear(&mut self) {
        self.events.clear();
        self.rows.iter_mut().for_each(Vec::clear);
    }

    /// Becomes so many events, with no row.
    pub fn set_to_events(&mut self, count: usize) {
        self.clear();
        self.events.extend(0..count as u32);
    }

    /// Becomes all rows of a table, given each event's.
    pub fn set_to_rows(&mut self, ranges: &[Range<u32>]) {
        // A loop over an event's few rows would be mispredicted. So each event only marks its first
        // entry, and notes how far its rows are from its entries' positions.
        let total: usize = ranges.iter().map(Range::len).sum();
        self.clear();
        let Self { events, rows: [rows, shifts, ..] } = self;
        events.resize(total + 1, 0);
        let mut start = 0;
        shifts.extend((0..).zip(ranges).map(|(event, range)| {
            events[start as usize] = event;
            let shift = range.start.wrapping_sub(start);
            start += range.end - range.start;
            shift
        }));
        events.truncate(total);
        let mut latest = 0;
        rows.extend(events.iter_mut().zip(0..).map(|(event, position)| {
            latest = latest.max(*event);
            *event = latest;
            shifts[latest as usize].wrapping_add(position)
        }));
        shifts.clear();
    }

    /// One of each entry's rows, counted from its event's first. `ranges` are those of that row's table.
    pub fn indices(&self, row: usize, ranges: &[Range<u32>]) -> impl Iterator<Item = i32> {
        let rows = self.events.iter().zip(&self.rows[row]);
        rows.map(|(&event, row)| (row - ranges[event as usize].start) as i32)
    }

    /// For each of `pairs`, the position here of the entry with its event and its first row. Both
    /// lists are in the order of those.
    pub fn positions_of(&self, pairs: &Self) -> impl Iterator<Item = usize> {
        let mut position = 0;
        pairs.events.iter().zip(&pairs.rows[0]).map(move |(&event, &row)| {
            while (self.events[position], self.rows[0][position]) != (event, row) {
                position += 1;
            }
            position
        })
    }

    pub fn with_entries<T>(&self, work: impl FnOnce(Entries) -> T) -> T {
        let rows = self.rows.each_ref().map(Vec::as_slice);
        let bound = rows.iter().take_while(|rows| rows.len() == self.len()).count();
        work(Entries { events: &self.events, rows: &rows[..bound] })
    }

    fn lists(&mut self) -> impl Iterator<Item = &mut Vec<u32>> {
        std::iter::once(&mut self.events).chain(&mut self.rows).filter(|list| !list.is_empty())
    }

    /// Keeps those for which `keeps` is true.
    pub fn retain(&mut self, keeps: &[bool]) {
        for list in self.lists() {
            let mut kept = 0;
            for (at, &keep) in keeps.iter().enumerate() {
                list[kept] = list[at];
                kept += usize::from(keep);
            }
            list.truncate(kept);
        }
    }

    /// Adds some of another list's, which must not be of earlier events than its own.
    pub fn extend_from(&mut self, other: &Self, chosen: impl Iterator<Item = usize> + Clone) {
        let ours = std::iter::once(&mut self.events).chain(&mut self.rows);
        let theirs = std::iter::once(&other.events).chain(&other.rows);
        for (ours, theirs) in ours.zip(theirs).filter(|(_, theirs)| !theirs.is_empty()) {
            ours.extend(chosen.clone().map(|at| theirs[at]));
        }
    }

    /// Replaces the contents of `counts` with the number of entries in each of so many events.
    pub fn count_by_event(&self, events: usize, counts: &mut Vec<u32>) {
        counts.clear();
        counts.resize(events, 0);
        self.events.iter().for_each(|&event| counts[event as usize] += 1);
    }

    /// The positions of each event's entries, for the events that have some.
    pub fn by_event(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let (start, event) = (end, Some(self.events.get(end)?));
            while self.events.get(end + STRIDE) == event {
                end += STRIDE;
            }
            while self.events.get(end) == event {
                end += 1;
            }
            Some(start..end)
        })
    }
}
