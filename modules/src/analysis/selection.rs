//! Choosing rows of a table by the values in its columns.

use beamfence::ColumnPicker;
use beamfence::prelude::*;
use beamfence::table::{Column, ColumnType, TableView};
use beamfence::tally::ExactSum;

/// A column of numbers, or their magnitudes.
#[derive(Clone, Copy)]
pub(super) struct Quantity {
    column: usize,
    abs: bool,
}

impl Quantity {
    /// `key` is the parameter that names the column.
    pub fn new(key: &str, name: &str, abs: bool, columns: &mut ColumnPicker) -> Result<Self> {
        let problem = match columns.pick(name) {
            Ok((_, ColumnType::Jagged(_))) => format!("`{name}` has a list in each row"),
            Ok((column, _)) => return Ok(Self { column, abs }),
            Err(error) => error.to_string(),
        };
        Err(Error::parameter(key, format_args!("must name a column of numbers: {problem}")))
    }

    pub fn at(self, columns: &[Column], row: usize) -> f64 {
        let value = columns[self.column].get_f64(row).unwrap_or(f64::NAN);
        if self.abs { value.abs() } else { value }
    }

    /// The same in any order of the rows.
    pub fn sum(self, columns: &[Column], rows: impl Iterator<Item = usize>) -> f64 {
        let (mut exact, mut rounded) = (ExactSum::default(), 0.0);
        for value in rows.map(|row| self.at(columns, row)) {
            rounded += value;
            if rounded.is_finite() {
                exact.add(value);
            }
        }
        if rounded.is_finite() { exact.value() } else { rounded }
    }
}

/// A range that a value must be in. Both ends belong to it, and NaN is in no range.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Bounds {
    /// The column.
    column: String,
    /// Compare its magnitude.
    #[serde(default)]
    abs: bool,
    /// The least value that passes.
    min: Option<f64>,
    /// The greatest value that passes.
    max: Option<f64>,
}

pub(super) struct Condition {
    pub quantity: Quantity,
    pub range: std::ops::RangeInclusive<f64>,
}

impl Bounds {
    /// `key` is where the bounds are among the parameters.
    pub fn resolve(&self, key: &str, columns: &mut ColumnPicker) -> Result<Condition> {
        let range = self.min.unwrap_or(f64::NEG_INFINITY)..=self.max.unwrap_or(f64::INFINITY);
        if range.is_empty() || (self.min, self.max) == (None, None) {
            return Err(Error::parameter(
                key,
                "needs a `min`, a `max`, or both with `min` <= `max`",
            ));
        }
        let quantity = Quantity::new(&format!("{key}.column"), &self.column, self.abs, columns)?;
        Ok(Condition { quantity, range })
    }
}

/// The rows that meet some conditions.
#[derive(Default)]
pub(super) struct Selection(Vec<Condition>);

impl Selection {
    pub fn new(key: &str, bounds: &[Bounds], columns: &mut ColumnPicker) -> Result<Self> {
        let resolve = |(at, bounds): (usize, &Bounds)| {
            let Condition { quantity, range } = bounds.resolve(&format!("{key}.{at}"), columns)?;
            // The f32 nearest to 0.1 is above 0.1, but should pass `max = 0.1`. A bound that is too
            // small or too large for an f32 stays, so that 0 does not pass `min = 1e-300`.
            let is_f32 = columns.pick(&bounds.column)?.1 == ColumnType::F32;
            let rounded = |&end: &f64| match end as f32 {
                narrow if is_f32 && narrow != 0.0 && narrow.is_finite() => f64::from(narrow),
                _ => end,
            };
            Ok(Condition { quantity, range: rounded(range.start())..=rounded(range.end()) })
        };
        bounds.iter().enumerate().map(resolve).collect::<Result<_>>().map(Self)
    }

    pub fn takes_all(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn takes(&self, columns: &[Column], row: usize) -> bool {
        self.0.iter().all(|it| it.range.contains(&it.quantity.at(columns, row)))
    }

    pub fn rows(&self, table: &TableView) -> impl Iterator<Item = usize> + Clone {
        (0..table.len()).filter(move |&row| self.takes(table.columns(), row))
    }
}
