//! What the axes of tallies and of histograms have in common.

use std::hint::select_unpredictable;

use beamfence::ColumnPicker;
use beamfence::prelude::*;

use super::selection::Quantity;

/// Defines the keys of an axis, with some more. `serde(flatten)` would let unknown keys pass.
macro_rules! axis_params {
    ($(#[$about:meta])* $name:ident { $($more:tt)* }) => {
        $(#[$about])*
        #[derive(Deserialize, JsonSchema)]
        pub(super) struct $name {
            $($more)*
            /// A column, whose value in each row is on the axis.
            pub column: Option<String>,
            /// A column, whose sum over the event's rows is on the axis.
            pub sum: Option<String>,
            /// Puts the number of the event's rows on the axis.
            #[serde(default)]
            pub count: bool,
            /// Takes the magnitudes of the values.
            #[serde(default)]
            pub abs: bool,
            /// The number of bins of equal width.
            pub bins: Option<u32>,
            /// The lower edge of the first of them, and the upper edge of the last.
            pub range: Option<[f64; 2]>,
            /// The edges of bins of any width, rising.
            pub edges: Option<Vec<f64>>,
            /// The text for the axis in a plot.
            #[allow(dead_code, reason = "a tally has no plot")]
            pub label: Option<String>,
        }
    };
}
pub(super) use axis_params;

axis_params! {
    /// One axis: what is on it, and `bins` with `range`, or `edges`.
    AxisParams {}
}

/// A tally's.
pub(super) struct Axis {
    pub variable: Variable,
    pub bins: Bins,
}

impl Axis {
    /// `key` is where `params` are among the module's parameters.
    pub fn new(key: &str, params: &AxisParams, columns: &mut ColumnPicker) -> Result<Self> {
        let AxisParams { column, sum, count, abs, bins, range, edges, .. } = params;
        let variable = Variable::new(key, (column, sum, *count), *abs, columns)?;
        Ok(Self { variable, bins: Bins::new(key, *bins, *range, edges)? })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Variable {
    Row(Quantity),
    Sum(Quantity),
    Count,
}

impl Variable {
    pub fn new(
        key: &str,
        (column, sum, count): (&Option<String>, &Option<String>, bool),
        abs: bool,
        columns: &mut ColumnPicker,
    ) -> Result<Self> {
        let mut quantity =
            |which, name| Quantity::new(&format!("{key}.{which}"), name, abs, columns);
        match (column, sum, count) {
            (Some(name), None, false) => quantity("column", name).map(Self::Row),
            (None, Some(name), false) => quantity("sum", name).map(Self::Sum),
            (None, None, true) => Ok(Self::Count),
            _ => Err(Error::parameter(key, "needs one of `column`, `sum` and `count`")),
        }
    }
}

/// Bin 0 is the underflow. A bin holds its lower edge, and NaN overflows.
pub(super) enum Bins {
    Regular(Regular),
    Edges(Vec<f64>),
}

#[derive(Clone, Copy)]
pub(super) struct Regular {
    pub count: u32,
    pub lower: f64,
    pub upper: f64,
}

impl Bins {
    pub fn new(
        key: &str,
        bins: Option<u32>,
        range: Option<[f64; 2]>,
        edges: &Option<Vec<f64>>,
    ) -> Result<Self> {
        let rises = |edges: &[f64]| {
            edges.len() > 1
                && edges.windows(2).all(|it| it[0] < it[1] && (it[1] - it[0]).is_finite())
        };
        match (bins, range, edges) {
            (Some(count @ 1..), Some([lower, upper]), None) if rises(&[lower, upper]) => {
                Ok(Self::Regular(Regular { count, lower, upper }))
            }
            (None, None, Some(edges)) if rises(edges) => Ok(Self::Edges(edges.clone())),
            _ => Err(Error::parameter(
                key,
                "needs 1 or more `bins` with a rising `range`, or rising `edges`, all finite",
            )),
        }
    }

    /// The number of bins, with those for underflow and overflow.
    #[inline]
    pub fn extent(&self) -> usize {
        match self {
            Self::Regular(regular) => regular.count as usize + 2,
            Self::Edges(edges) => edges.len() + 1,
        }
    }

    #[inline]
    pub fn bin(&self, value: f64) -> usize {
        match self {
            Self::Regular(regular) => regular.bin(value),
            Self::Edges(edges) => edges.partition_point(|&edge| edge <= value || value.is_nan()),
        }
    }
}

impl Regular {
    #[inline]
    pub fn bin(self, value: f64) -> usize {
        let Self { count, lower, upper } = self;
        let (bins, offset, width) = (f64::from(count), value - lower, upper - lower);
        // Dividing first would round: 29 / 100 * 100 is below 29.
        let scaled = bins * offset;
        let place = if scaled.is_finite() { scaled / width } else { offset / width * bins };
        // Whether a value is in range cannot be foreseen, so a branch would cost more than all the rest.
        let inside = (place as i64).min(i64::from(count) - 1) + 1;
        let bin = select_unpredictable(value < upper, inside, i64::from(count) + 1);
        select_unpredictable(value < lower, 0, bin) as usize
    }
}
