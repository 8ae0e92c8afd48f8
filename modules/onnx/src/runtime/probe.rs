//! Finding out by trial what a model gives, and whether events can share its calls.
//!
//! Nothing is known here of its operators. It may mix its rows, as attention does, or round differently
//! for different numbers of them. Either would make a result depend on which events ran together.

use std::ops::Range;

use super::caller::Caller;
use super::library::Array;
use super::{Calls, MOST_ROWS, Output};
use crate::error::{Culprit, Result};
use crate::interface::{Feed, Interface, Yield};
use crate::stored::Element;

/// Of the [`MOST_ROWS`] of the trial, these are also run by themselves.
const PIECES: [Range<usize>; 7] =
    [0..1, 1..3, 3..6, 6..11, 11..27, 27..64, MOST_ROWS - 1..MOST_ROWS];
/// Libraries treat the ends of their vectors differently. A multiple of this many rows has no such ends.
const WHOLE_VECTORS: usize = 16;

struct Trial<'a> {
    caller: &'a Caller,
    values: Vec<f64>,
    length: usize,
}

impl<'a> Trial<'a> {
    /// Most rows are positive, so that roots and logarithms give something to compare. Integers are
    /// 0 or 1, which any table has.
    fn new(caller: &'a Caller, length: usize) -> Self {
        let (mut values, mut state) = (Vec::new(), 1_u64);
        for feed in &caller.feeds {
            for row in (0..feed.columns).flat_map(|_| 0..length) {
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                let uniform = (state >> 40) as f64 / (1 << 24) as f64;
                values.push(match feed.element {
                    Element::F32 | Element::F64 if row % 5 == 4 => 4.0 * uniform - 2.0,
                    Element::F32 | Element::F64 => [1.0, 2.0, 10.0, 100.0][row % 5] * uniform,
                    _ => uniform.round(),
                });
            }
        }
        Self { caller, values, length }
    }

    fn call(&self, rows: Range<usize>, count: usize) -> Result<Vec<Array<u64>>> {
        let results = self.caller.call((&self.values, self.length), rows, count);
        results.map_err(|error| {
            Culprit::Model.error(format_args!("in a trial with {count} rows, {error}"))
        })
    }

    /// Whether the `pieces`, in calls of `count` rows, give the bits that they have in the `whole`.
    fn agrees(
        &self,
        outputs: &[Output],
        whole: &[Array<u64>],
        pieces: &[Range<usize>],
        count: impl Fn(usize) -> usize,
    ) -> bool {
        let columns = |results: &[Array<u64>], count, rows: Range<usize>| {
            let mut columns = vec![Vec::new(); outputs.iter().map(|it| it.shape.columns).sum()];
            super::append(outputs, results, (count, rows), &mut columns).ok().map(|()| columns)
        };
        let piece_agrees = |rows: &Range<usize>| {
            let count = count(rows.len());
            let alone = self
                .call(rows.clone(), count)
                .ok()
                .and_then(|it| columns(&it, count, 0..rows.len()));
            alone.is_some() && alone == columns(whole, self.length, rows.clone())
        };
        // A model that gives every row the same has shown nothing.
        let varies = |column: &Vec<u64>| column.iter().any(|&it| it != column[0]);
        columns(whole, self.length, 0..self.length).is_some_and(|it| it.iter().any(varies))
            && pieces.iter().all(piece_agrees)
    }
}

/// With the rows along `axis`, if they have one.
fn output(array: &Array<u64>, axis: Option<usize>, rows: usize) -> Output {
    let columns = array.numbers.len() / axis.map_or(1, |_| rows);
    let outer: usize = array.sizes[..axis.unwrap_or(0)].iter().product();
    let shape = Yield { columns, is_per_row: axis.is_some() };
    Output { element: array.element, shape, run: columns / outer.max(1) }
}

/// For a model that takes any number of rows.
pub fn any_rows(caller: &Caller) -> Result<(Vec<Output>, Calls)> {
    const FEWER: usize = MOST_ROWS / 2 - 1;
    let trial = Trial::new(caller, MOST_ROWS);
    let (whole, fewer) = (trial.call(0..MOST_ROWS, MOST_ROWS)?, trial.call(0..FEWER, FEWER)?);
    let mut outputs = Vec::new();
    for ((whole, fewer), name) in whole.iter().zip(&fewer).zip(&caller.outputs) {
        let pairs = Vec::from_iter(whole.sizes.iter().zip(&fewer.sizes));
        let is_alike = whole.sizes.len() == fewer.sizes.len();
        let axis = match Vec::from_iter((0..pairs.len()).filter(|&at| pairs[at].0 != pairs[at].1))[..]
        {
            [] if is_alike => None,
            [axis] if is_alike && pairs[axis].0 * FEWER == pairs[axis].1 * MOST_ROWS => Some(axis),
            _ => {
                return Err(Culprit::Model.error(format_args!(
                    "its output `{name}` has the shape {:?} for {MOST_ROWS} rows and {:?} for {FEWER}, \
                     and so the same columns neither for each row nor for each event",
                    whole.sizes, fewer.sizes
                )));
            }
        };
        outputs.push(output(whole, axis, MOST_ROWS));
    }
    let is_shared = |multiple: &usize| {
        !caller.feeds.iter().any(Feed::is_set)
            && outputs.iter().all(|it| it.shape.is_per_row)
            && trial.agrees(&outputs, &whole, &PIECES, |rows| rows.next_multiple_of(*multiple))
    };
    let shared = [1, WHOLE_VECTORS].into_iter().find(is_shared);
    Ok((outputs, shared.map_or(Calls::EachEvent, |multiple| Calls::Shared { multiple })))
}

/// For a model that takes this many rows and no other number.
pub fn fixed_rows(caller: &Caller, rows: usize) -> Result<(Vec<Output>, Calls)> {
    let trial = Trial::new(caller, rows);
    let whole = trial.call(0..rows, rows)?;
    let outputs = Vec::from_iter(whole.iter().map(|it| output(it, Some(0), rows)));
    if rows > 1 {
        let has_rows = whole.iter().all(|it| it.sizes.first() == Some(&rows));
        if !has_rows || !trial.agrees(&outputs, &whole, &[0..1, 1..rows], |_| rows) {
            return Err(Interface::needs_padding(rows));
        }
    }
    Ok((outputs, Calls::Fixed(rows)))
}
