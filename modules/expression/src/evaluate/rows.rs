//! Which row each entry means, and the values in it.

use std::ops::Deref;

use super::Batch;
use super::frame::Frame;
use crate::error::Result;
use crate::node::{Row, Which};
use crate::{Column, exact};

/// It is beyond every column, since a range of `u32` ends before it.
pub const NO_ROW: u32 = u32::MAX;

/// For each entry, a position in a table's columns, or [`NO_ROW`].
pub enum Rows<'a> {
    Slot(&'a [u32]),
    Found(Box<[u32]>, usize),
}

impl Deref for Rows<'_> {
    type Target = [u32];

    fn deref(&self) -> &[u32] {
        match self {
            Self::Slot(rows) => rows,
            Self::Found(buffer, count) => &buffer[..*count],
        }
    }
}

impl Batch<'_> {
    #[inline]
    pub(super) fn rows<'f>(&mut self, row: &Row, frame: &Frame<'f>) -> Result<Rows<'f>> {
        if let Which::Slot(slot) = row.which {
            assert_eq!(frame.rows[slot].len(), frame.events.len(), "the entries lack a row");
            return Ok(Rows::Slot(frame.rows[slot]));
        }
        let mut found = self.pools.positions.take();
        self.find(row, frame, &mut found)?;
        Ok(Rows::Found(found, frame.events.len()))
    }

    #[inline]
    pub(super) fn give_rows(&mut self, rows: Rows) {
        if let Rows::Found(buffer, _) = rows {
            self.pools.positions.give(buffer);
        }
    }

    fn find(&mut self, row: &Row, frame: &Frame, found: &mut [u32]) -> Result {
        let ranges = self.input.rows(row.table);
        let entries = found.iter_mut().zip(frame.events.iter().map(|&at| &ranges[at as usize]));
        let Which::At(index) = &row.which else {
            for (found, range) in entries {
                if range.len() > 1 {
                    return row.span.fail(format!(
                        "{} has {} rows in this event, where one is needed; \
                         use an aggregate such as `sum`, or an index such as `[0]`",
                        row.title(),
                        range.len()
                    ));
                }
                *found = if range.is_empty() { NO_ROW } else { range.start };
            }
            return Ok(());
        };
        self.with(index, frame, |_, positions: &[f64]| {
            for ((found, range), &position) in entries.zip(positions) {
                let whole = position as u32;
                let is_inside = (position >= 0.0) & ((whole as usize) < range.len());
                if is_inside & (f64::from(whole) != position) {
                    return index.span.fail(format!("an index is a whole number, not {position}"));
                }
                *found = if is_inside { range.start + whole } else { NO_ROW };
            }
            Ok(())
        })
    }
}

#[inline]
fn pick<T: Copy, U: Copy>(
    from: &[T],
    rows: &[u32],
    out: &mut [U],
    none: U,
    widen: impl Fn(T) -> U,
) {
    // Rows that follow each other are read several at a time.
    if let (Some(&first), Some(&last)) = (rows.first(), rows.last())
        && last.wrapping_sub(first) as usize == rows.len() - 1
        && let Some(from) = from.get(first as usize..=last as usize)
        && rows.iter().zip(first..last).fold(0, |odd, (row, next)| odd | (row ^ next)) == 0
    {
        return out.iter_mut().zip(from).for_each(|(out, &value)| *out = widen(value));
    }
    for (out, &row) in out.iter_mut().zip(rows) {
        *out = from.get(row as usize).map_or(none, |&value| widen(value));
    }
}

pub fn gather(column: Column, rows: &[u32], out: &mut [f64]) {
    match column {
        Column::Bool(from) => pick(from, rows, out, f64::NAN, f64::from),
        Column::I8(from) => pick(from, rows, out, f64::NAN, f64::from),
        Column::I16(from) => pick(from, rows, out, f64::NAN, f64::from),
        Column::I32(from) => pick(from, rows, out, f64::NAN, f64::from),
        Column::I64(from) => pick(from, rows, out, f64::NAN, |value| value as f64),
        Column::U8(from) => pick(from, rows, out, f64::NAN, f64::from),
        Column::U16(from) => pick(from, rows, out, f64::NAN, f64::from),
        Column::U32(from) => pick(from, rows, out, f64::NAN, f64::from),
        Column::U64(from) => pick(from, rows, out, f64::NAN, |value| value as f64),
        Column::F32(from) => pick(from, rows, out, f64::NAN, f64::from),
        Column::F64(from) => pick(from, rows, out, f64::NAN, f64::from),
    }
}

pub fn gather_booleans(from: &[bool], rows: &[u32], out: &mut [bool]) {
    pick(from, rows, out, false, bool::from);
}

pub fn gather_integers(column: Column, rows: &[u32], out: &mut [i128]) {
    match column {
        Column::Bool(from) => pick(from, rows, out, exact::MISSING, i128::from),
        Column::I8(from) => pick(from, rows, out, exact::MISSING, i128::from),
        Column::I16(from) => pick(from, rows, out, exact::MISSING, i128::from),
        Column::I32(from) => pick(from, rows, out, exact::MISSING, i128::from),
        Column::I64(from) => pick(from, rows, out, exact::MISSING, i128::from),
        Column::U8(from) => pick(from, rows, out, exact::MISSING, i128::from),
        Column::U16(from) => pick(from, rows, out, exact::MISSING, i128::from),
        Column::U32(from) => pick(from, rows, out, exact::MISSING, i128::from),
        Column::U64(from) => pick(from, rows, out, exact::MISSING, i128::from),
        Column::F32(_) | Column::F64(_) => unreachable!("floats are read as doubles"),
    }
}
