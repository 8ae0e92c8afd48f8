//! What is drawn of a histogram: its first two axes, with few enough bins.

use std::iter::Sum;
use std::ops::Add;

use super::axis::{Axis, Reduced};
use super::scale::{figure, with_error};
use crate::error::Result;

const MOST_STEPS: usize = 400;
const MOST_CELLS_ACROSS: usize = 100;
/// An axis with more categories than these makes a map, and not a curve for each.
const MOST_OVERLAID: usize = 7;

/// What some bins hold.
#[derive(Clone, Copy, Default)]
pub(super) struct Content {
    pub value: f64,
    pub variance: f64,
}

impl Content {
    pub fn error(self) -> f64 {
        self.variance.max(0.0).sqrt()
    }

    pub fn is_empty(self) -> bool {
        self.value == 0.0 && self.variance == 0.0
    }

    /// A count is given in full, and a sum of weights with its error.
    pub fn text(self, is_weighted: bool) -> String {
        match is_weighted && !self.is_empty() {
            true => with_error(self.value, self.error()),
            false => figure(self.value, 4),
        }
    }
}

impl Add for Content {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { value: self.value + other.value, variance: self.variance + other.variance }
    }
}

impl Sum for Content {
    fn sum<I: Iterator<Item = Self>>(contents: I) -> Self {
        contents.fold(Self::default(), Add::add)
    }
}

pub(super) struct Projection {
    pub source: String,
    pub is_weighted: bool,
    pub x: Axis,
    pub y: Option<Axis>,
    /// By the slot of `y`, then by that of `x`. Without `y` there is one row.
    pub rows: Vec<Vec<Content>>,
    /// Sentences on how it differs from the histogram.
    pub notes: Vec<String>,
}

impl Projection {
    pub fn new(
        source: &str,
        axes: &[Axis],
        values: &[f64],
        variances: Option<&[f64]>,
    ) -> Result<Self> {
        let bins = axes.iter().map(Axis::extent).fold(1, usize::saturating_mul);
        let fits =
            |numbers: &[f64]| numbers.len() == bins && numbers.iter().all(|it| it.is_finite());
        crate::ensure!(
            !axes.is_empty() && fits(values) && variances.is_none_or(fits),
            "a histogram needs one or more axes, and a finite number for each of its {bins} bins"
        );
        let (x_at, y_at) = match axes {
            [_] => (0, None),
            [first, second, ..] if first.names().is_some() && second.names().is_none() => {
                (1, Some(0))
            }
            _ => (0, Some(1)),
        };
        let is_map = y_at.is_some_and(|at| !is_overlaid(&axes[at]));
        let most = if is_map { MOST_CELLS_ACROSS } else { MOST_STEPS };
        let (x, y) = (axes[x_at].reduced(most), y_at.map(|at| axes[at].reduced(most)));

        let stride = |at: usize| axes[at + 1..].iter().map(Axis::extent).product::<usize>();
        let (x_stride, y_stride) = (stride(x_at), y_at.map_or(1, stride));
        let slot = |of: &Reduced, place: usize| of.slots[place % of.slots.len()];
        let row = vec![Content::default(); x.axis.count() + 2];
        let mut rows = vec![row; y.as_ref().map_or(1, |y| y.axis.count() + 2)];
        for (bin, (&value, &variance)) in values.iter().zip(variances.unwrap_or(values)).enumerate()
        {
            let row = y.as_ref().map_or(0, |y| slot(y, bin / y_stride));
            let cell = &mut rows[row][slot(&x, bin / x_stride)];
            *cell = *cell + Content { value, variance };
        }

        let (y, y_note) = y.map(|y| (y.axis, y.note)).unzip();
        let others = Vec::from_iter(axes.iter().skip(2).map(|axis| axis.label.as_str()));
        let summed = (!others.is_empty())
            .then(|| format!("Summed over all of {}, overflows included.", others.join(", ")));
        let notes = [summed, x.note, y_note.flatten()].into_iter().flatten().collect();
        let (source, is_weighted) = (source.to_owned(), variances.is_some());
        Ok(Self { source, is_weighted, x: x.axis, y, rows, notes })
    }

    /// The vertical axis, if it is drawn as a map.
    pub fn map_axis(&self) -> Option<&Axis> {
        self.y.as_ref().filter(|y| !is_overlaid(y))
    }

    /// Unless it is a map: its one curve, or one for each category.
    pub fn curves(&self) -> Vec<Curve<'_>> {
        let Some(names) = self.y.as_ref().and_then(Axis::names) else {
            return vec![Curve { of: self, category: None, slots: &self.rows[0] }];
        };
        let has_other = self.rows[names.len() + 1].iter().any(|it| !it.is_empty());
        let names = names.iter().map(String::as_str).chain(has_other.then_some("(other)"));
        let curve = |(name, slots)| Curve { of: self, category: Some(name), slots };
        names.zip(self.rows[1..].iter().map(Vec::as_slice)).map(curve).collect()
    }

    /// What its bins hold.
    pub fn quantity(&self) -> &'static str {
        if self.is_weighted { "Sum of weights" } else { "Entries" }
    }
}

fn is_overlaid(axis: &Axis) -> bool {
    axis.names().is_some_and(|names| names.len() <= MOST_OVERLAID)
}

/// One row of a projection.
#[derive(Clone, Copy)]
pub(super) struct Curve<'a> {
    pub of: &'a Projection,
    pub category: Option<&'a str>,
    pub slots: &'a [Content],
}

impl Curve<'_> {
    /// Without the underflow and the overflow.
    pub fn bins(&self) -> &[Content] {
        &self.slots[1..self.slots.len() - 1]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(projection: &Projection) -> Vec<Vec<f64>> {
        projection.rows.iter().map(|row| row.iter().map(|it| it.value).collect()).collect()
    }

    #[test]
    fn numbers_go_across_and_later_axes_are_summed() {
        let names = Axis::categories("c", vec!["a".into(), "b".into()], false).unwrap();
        let numbers = Axis::edges("x", vec![0.0, 1.0]).unwrap();
        let counts = Vec::from_iter((0..18).map(f64::from));
        let found = Projection::new("", &[names, numbers.clone(), numbers], &counts, None).unwrap();
        assert_eq!(values(&found)[1..3], [[3.0, 12.0, 21.0], [30.0, 39.0, 48.0]]);
        assert_eq!(Vec::from_iter(found.curves().iter().flat_map(|it| it.category)), ["a", "b"]);
    }

    #[test]
    fn joined_bins_hold_what_lies_between_their_edges() {
        for count in [1, 400, 401, 1000, 1009, 100_000] {
            let axis = Axis::edges("x", (0..=count).map(f64::from).collect()).unwrap();
            let counts = [vec![7.0], vec![1.0; count as usize], vec![9.0]].concat();
            let found = Projection::new("", &[axis], &counts, None).unwrap();
            let widths = (0..found.x.count()).map(|bin| found.x.width(bin)).collect();
            assert_eq!(values(&found), [[vec![7.0], widths, vec![9.0]].concat()]);
            assert!(found.x.count() <= MOST_STEPS && found.notes.is_empty() == (count <= 400));
        }
    }
}
