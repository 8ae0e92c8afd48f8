//! Finding out by trial what a model gives, and whether events can share its calls.
//!
//! Nothing is known here of its operators. It may mix its rows, as attention does, or round differently
//! for different numbers of them. Either would make a result depend on which events ran together.

use std::ops::Range;

use super::caller::Caller;
use super::library::Array;
use super::{Calls, MOST_ROWS, Output, WHOLE_VECTORS};
use crate::error::{Culprit, Result};
use crate::interface::{Feed, Yield, mixed_fixed_rows};
use crate::stored::Element;

/// Of the [`MOST_ROWS`] of the trial, these are also run by themselves.
const PIECES: [Range<usize>; 7] =
    [0..1, 1..3, 3..6, 6..11, 11..27, 27..64, MOST_ROWS - 1..MOST_ROWS];
/// With more numbers in a row, a trial would take much memory, and sharing calls would gain nothing.
const MOST_SHARED_COLUMNS: usize = 1 << 14;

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

    /// Whether each piece of the rows gives the bits that it has in the `whole`, in a call of its own. That
    /// has so many rows, and is looked at from this one on.
    fn agrees(
        &self,
        outputs: &[Output],
        whole: &[Array<u64>],
        pieces: &[(Range<usize>, usize, usize)],
    ) -> bool {
        let columns = |results: &[Array<u64>], count, rows: Range<usize>| {
            let mut columns = vec![Vec::new(); outputs.iter().map(|it| it.shape.columns).sum()];
            super::append(outputs, results, (count, rows), &mut columns).ok().map(|()| columns)
        };
        let piece_agrees = |&(ref rows, count, first): &(Range<usize>, usize, usize)| {
            let results = self.call(rows.clone(), count).ok();
            let alone = results.and_then(|it| columns(&it, count, first..first + rows.len()));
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

/// The axis of an output that grows with the rows, from its shapes for two numbers of them.
fn rows_axis(
    name: &str,
    [(many, large), (few, small)]: [(usize, &[usize]); 2],
) -> Result<Option<usize>> {
    let differing = Vec::from_iter((0..large.len()).filter(|&at| large.get(at) != small.get(at)));
    match differing[..] {
        [] if large == small => Ok(None),
        [axis] if large.len() == small.len() && large[axis] * few == small[axis] * many => Ok(Some(axis)),
        _ => Err(Culprit::Model.error(format_args!(
            "its output `{name}` has the shape {large:?} for {many} rows and {small:?} for {few}, and so \
             the same columns neither for each row nor for each event"
        ))),
    }
}

/// For a model that takes any number of rows.
pub fn any_rows(caller: &Caller) -> Result<(Vec<Output>, Calls)> {
    let is_small =
        caller.feeds.iter().map(|feed| feed.columns).sum::<usize>() <= MOST_SHARED_COLUMNS;
    let (many, few) = if is_small { (MOST_ROWS, MOST_ROWS / 2 - 1) } else { (3, 2) };
    let trial = Trial::new(caller, many);
    let (whole, part) = (trial.call(0..many, many)?, trial.call(0..few, few)?);
    let (mut outputs, mut flattened) = (Vec::new(), None);
    for ((whole, part), name) in whole.iter().zip(&part).zip(&caller.outputs) {
        let axis = rows_axis(name, [(many, &whole.sizes), (few, &part.sizes)])?;
        flattened = flattened.or(axis.filter(|&axis| whole.sizes[axis] != many).map(|_| name));
        outputs.push(output(whole, axis, many));
    }
    let are_rows_apart = is_small
        && outputs.iter().all(|it| it.shape.is_per_row)
        && trial.agrees(
            &outputs,
            &whole,
            &PIECES.map(|it| (it.clone(), it.len().next_multiple_of(WHOLE_VECTORS), 0)),
        );
    if let Some(name) = flattened.filter(|_| !are_rows_apart) {
        return Err(Culprit::Model.error(format_args!(
            "its output `{name}` has several numbers for each row along one axis, and which are whose \
             is not clear; give it an axis for the rows alone"
        )));
    }
    let is_shared = are_rows_apart && !caller.feeds.iter().any(Feed::takes_one_event);
    Ok((outputs, if is_shared { Calls::Shared } else { Calls::EachEvent }))
}

/// For a model that takes this many rows and no other number.
pub fn fixed_rows(caller: &Caller, rows: usize) -> Result<(Vec<Output>, Calls)> {
    let trial = Trial::new(caller, rows);
    let whole = trial.call(0..rows, rows)?;
    let outputs = Vec::from_iter(whole.iter().map(|it| output(it, Some(0), rows)));
    if rows > 1 {
        let has_rows = whole.iter().all(|it| it.sizes.first() == Some(&rows));
        // A row fills its call, and is looked at in its own place: in another it may be rounded differently.
        let pieces = [0, rows / 2, rows - 1].map(|row| (row..row + 1, rows, row));
        if !has_rows || !trial.agrees(&outputs, &whole, &pieces) {
            return Err(Culprit::Model.error(mixed_fixed_rows(rows)));
        }
    }
    Ok((outputs, Calls::Fixed(rows)))
}
