//! What the axes of tallies and of histograms have in common.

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
        if self.is_ordinary() {
            return self.ordinary_bin(value) as usize;
        }
        let (bins, offset) = (f64::from(self.count), value - self.lower);
        let place = self.place(value);
        let place =
            if place.is_finite() { place } else { offset / (self.upper - self.lower) * bins };
        self.bin_at(place, value) as usize
    }

    /// Whether the product in [`place`](Self::place) is finite all over the range.
    #[inline]
    pub fn is_ordinary(self) -> bool {
        (f64::from(self.count) * (self.upper - self.lower)).is_finite()
    }

    /// It has no branch, so a loop over it takes several values at once.
    #[inline]
    pub fn ordinary_bin(self, value: f64) -> u32 {
        self.bin_at(self.place(value), value)
    }

    /// Dividing first would round: 29 / 100 * 100 is below 29.
    #[inline]
    fn place(self, value: f64) -> f64 {
        f64::from(self.count) * (value - self.lower) / (self.upper - self.lower)
    }

    #[inline]
    fn bin_at(self, place: f64, value: f64) -> u32 {
        /// Adding it rounds to a whole number, which is then in the float's low bits.
        const SHIFT: f64 = (3_u64 << 51) as f64;
        let bins = f64::from(self.count);
        let place = if place < bins - 1.0 { place } else { bins - 1.0 };
        let place = if value < self.upper { place } else { bins };
        let place = if value < self.lower { -1.0 } else { place };
        let nearest = place + SHIFT;
        let above = if nearest - SHIFT > place { nearest } else { nearest + 1.0 };
        above.to_bits() as u32
    }
}

#[cfg(test)]
mod tests {
    use super::Regular;

    #[test]
    fn a_regular_bin_is_the_floor_of_the_stated_formula() {
        for (count, lower, upper) in
            [(1, 0.0, 1.0), (100, 15.0, 60.0), (7, -0.4, 0.3), (3, 0.0, 2e-323), (10, 0.0, 1.7e308)]
        {
            let (bins, width) = (f64::from(count), upper - lower);
            let expected = |x: f64| match bins * (x - lower) {
                _ if x < lower => 0.0,
                _ if x >= upper || x.is_nan() => bins + 1.0,
                f64::INFINITY => (((x - lower) / width * bins).floor() + 1.0).min(bins),
                scaled => ((scaled / width).floor() + 1.0).min(bins),
            };
            let halves = (0..=2 * count).map(|half| lower + f64::from(half) / (2.0 * bins) * width);
            let near = halves.flat_map(|x| [x.next_down(), x, x.next_up()]);
            for x in near.chain([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, -0.0]) {
                assert_eq!(Regular { count, lower, upper }.bin(x) as f64, expected(x), "{x}");
            }
        }
    }
}
