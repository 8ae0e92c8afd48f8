//! Running any model in ONNX Runtime, on the CPU, for several events at once where that changes nothing.

mod caller;
mod library;
mod probe;

use std::ops::Range;

use self::caller::Caller;
use self::library::Array;
use crate::Rows;
use crate::error::{Culprit, Result};
use crate::interface::{Feed, Interface, Unit, Yield, places};
use crate::model::Model;
use crate::stored::Element;

/// Of a shared call. With so many, the call's own cost no longer shows.
const MOST_ROWS: usize = 256;
/// ONNX Runtime rounds differently in what is left over at the end of its vectors. In a multiple of this
/// many rows nothing is, so a row's place does not matter.
const WHOLE_VECTORS: usize = 16;

/// One column of a result.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Values {
    F32(Vec<f32>),
    F64(Vec<f64>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    Bool(Vec<bool>),
}

impl Values {
    fn from_bits(element: Element, bits: Vec<u64>) -> Self {
        let bits = bits.into_iter();
        match element {
            Element::F32 => Self::F32(bits.map(|it| f32::from_bits(it as u32)).collect()),
            Element::F64 => Self::F64(bits.map(f64::from_bits).collect()),
            Element::I32 => Self::I32(bits.map(|it| it as i32).collect()),
            Element::I64 => Self::I64(bits.map(|it| it as i64).collect()),
            Element::Bool => Self::Bool(bits.map(|it| it != 0).collect()),
        }
    }
}

/// One of the model's outputs.
struct Output {
    element: Element,
    shape: Yield,
    /// As in [`Feed`].
    run: usize,
}

/// Which rows make up a call.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Calls {
    /// Those of any events, filled up to a multiple of [`WHOLE_VECTORS`].
    Shared,
    /// This many, filled up if need be. They are of several events only if that is such a multiple.
    Fixed(usize),
    EachEvent,
}

/// Adds these of a call's `count` rows to the `columns`, or its one row if that is what it gives.
fn append(
    outputs: &[Output],
    results: &[Array<u64>],
    (count, rows): (usize, Range<usize>),
    mut columns: &mut [Vec<u64>],
) -> Result {
    for (Output { shape, run, .. }, result) in outputs.iter().zip(results) {
        let (count, rows) = if shape.is_per_row { (count, rows.clone()) } else { (1, 0..1) };
        if result.numbers.len() != count * shape.columns {
            return Err(Culprit::Model.error(format_args!(
                "the model has given the shape {:?}, where {count} times {} numbers were due",
                result.sizes, shape.columns
            )));
        }
        let own = columns.split_off_mut(..shape.columns).expect("they were counted");
        let all = places(shape.columns, *run, count).zip(&result.numbers);
        all.filter(|((_, row), _)| rows.contains(row))
            .for_each(|((column, _), &bits)| own[column].push(bits));
    }
    Ok(())
}

/// A model that is open in ONNX Runtime. Any number of threads may run it.
pub struct Session {
    caller: Caller,
    outputs: Vec<Output>,
    calls: Calls,
    /// The inputs as the columns meet them, their rows and their filler, if each event is padded. The
    /// model then gets an event as if that were one long row.
    padding: Option<(Vec<Feed>, usize, f32)>,
    is_per_row: bool,
}

impl Session {
    /// Opens the model, and tries it on made-up rows.
    pub fn open(model: &Model, interface: &Interface) -> Result<Self> {
        library::load()?;
        let (mut feeds, mut padding) = (interface.feeds.clone(), None);
        let fixed_rows = match interface.unit {
            Unit::AnyRows => None,
            Unit::FixedRows(rows) => Some(rows),
            Unit::OneRow => Some(1),
            Unit::Padded { rows, value } => {
                padding = Some((feeds.clone(), rows, value));
                let takes_many = feeds.iter().all(|feed| feed.has_free_batch);
                for feed in &mut feeds {
                    feed.columns *= rows;
                    (feed.run, feed.rows_axis) = (feed.columns, takes_many.then_some(0));
                }
                (!takes_many).then_some(1)
            }
        };
        let caller = Caller::new(model.path.clone(), feeds, interface.outputs.clone())?;
        let (outputs, calls) = match fixed_rows {
            Some(rows) => probe::fixed_rows(&caller, rows)?,
            None => probe::any_rows(&caller)?,
        };
        let shape = |it: &Output| Yield {
            is_per_row: it.shape.is_per_row && padding.is_none(),
            ..it.shape
        };
        let is_per_row = interface.accept(&Vec::from_iter(outputs.iter().map(shape)))?;
        Ok(Self { caller, outputs, calls, padding, is_per_row })
    }

    /// Whether the result has a row for each row of the input, and not one for each event.
    pub fn is_per_row(&self) -> bool {
        self.is_per_row
    }

    /// Whether several events' rows go into one call, so that it pays to bring them together.
    pub fn shares_calls(&self) -> bool {
        match self.calls {
            Calls::Shared => true,
            Calls::Fixed(rows) => rows.is_multiple_of(WHOLE_VECTORS),
            Calls::EachEvent => false,
        }
    }

    /// The type of each output column.
    pub fn elements(&self) -> impl Iterator<Item = Element> {
        self.outputs.iter().flat_map(|it| std::iter::repeat_n(it.element, it.shape.columns))
    }

    /// Returns each output column.
    pub fn run(&self, input: Rows<'_, f64>) -> Result<Vec<Values>> {
        let Some((feeds, rows, filler)) = &self.padding else { return self.run_rows(input) };
        let (total, mut values, mut first_column) = (input.total(), Vec::new(), 0);
        for feed in feeds {
            for (column, row) in feed.places(*rows) {
                let column = &input.values[(first_column + column) * total..];
                values.extend(
                    input
                        .events()
                        .map(|rows| column[rows].get(row).map_or((*filler).into(), |&it| it)),
                );
            }
            first_column += feed.columns;
        }
        self.run_rows(Rows { values: &values, counts: &vec![1; input.counts.len()] })
    }

    fn run_rows(&self, input: Rows<'_, f64>) -> Result<Vec<Values>> {
        let (total, mut columns) = (input.total(), vec![Vec::new(); self.elements().count()]);
        let mut call = |rows: Range<usize>, count: usize| {
            let results = self.caller.call((input.values, total), rows.clone(), count);
            let results = results.map_err(|error| match count {
                0 => Culprit::Model.error(format_args!("the model cannot take an event with no rows, so put a `Cut` before it on a path; {error}")),
                _ => error,
            })?;
            append(&self.outputs, &results, (count, 0..rows.len()), &mut columns)
        };
        let pieces = |Range { start, end }, most| {
            (start..end).step_by(most).map(move |first: usize| first..usize::min(end, first + most))
        };
        match self.calls {
            Calls::Shared => pieces(0..total, MOST_ROWS).try_for_each(|rows| {
                call(rows.clone(), rows.len().next_multiple_of(WHOLE_VECTORS))
            }),
            Calls::Fixed(count) if self.shares_calls() => {
                pieces(0..total, count).try_for_each(|rows| call(rows, count))
            }
            Calls::Fixed(count) => input
                .events()
                .flat_map(|rows| pieces(rows, count))
                .try_for_each(|rows| call(rows, count)),
            Calls::EachEvent => {
                let mut events =
                    input.events().filter(|rows| !(self.is_per_row && rows.is_empty()));
                events.try_for_each(|rows| call(rows.clone(), rows.len()))
            }
        }?;
        Ok(self
            .elements()
            .zip(columns)
            .map(|(element, bits)| Values::from_bits(element, bits))
            .collect())
    }
}
