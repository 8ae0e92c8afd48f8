//! The axes of histograms, and fewer bins for those that have too many to draw.

use super::scale::Scale;
use crate::error::Result;

/// More categories than these are counted with the others.
const MOST_CATEGORIES: usize = 32;

/// One axis of a histogram.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(super) label: String,
    pub(super) bins: Bins,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Bins {
    Edges(Vec<f64>),
    Categories { names: Vec<String>, has_other: bool },
}

/// An axis as it is drawn. Its *slots* are the underflow, its bins and the overflow, for every kind.
pub(super) struct Reduced {
    pub axis: Axis,
    /// For each bin of the whole axis.
    pub slots: Vec<usize>,
    /// What was lost, for the reader.
    pub note: Option<String>,
}

impl Axis {
    /// The bins between `edges`, with an underflow before them and an overflow behind.
    pub fn edges(label: &str, edges: Vec<f64>) -> Result<Self> {
        let are_sound =
            edges.len() > 1 && edges.is_sorted() && edges.iter().all(|it| it.is_finite());
        crate::ensure!(are_sound, "an axis needs two or more finite edges that rise");
        Ok(Self { label: label.to_owned(), bins: Bins::Edges(edges) })
    }

    /// A bin for each of `names`, and if it `has_other`, one more for all else.
    pub fn categories(label: &str, names: Vec<String>, has_other: bool) -> Result<Self> {
        crate::ensure!(!names.is_empty(), "an axis needs one or more categories");
        Ok(Self { label: label.to_owned(), bins: Bins::Categories { names, has_other } })
    }

    /// The number of bins that are drawn.
    pub(super) fn count(&self) -> usize {
        match &self.bins {
            Bins::Edges(edges) => edges.len() - 1,
            Bins::Categories { names, .. } => names.len(),
        }
    }

    /// The number of bins that are stored.
    pub(super) fn extent(&self) -> usize {
        match self.bins {
            Bins::Edges(_) => self.count() + 2,
            Bins::Categories { has_other, .. } => self.count() + usize::from(has_other),
        }
    }

    pub(super) fn names(&self) -> Option<&[String]> {
        match &self.bins {
            Bins::Edges(_) => None,
            Bins::Categories { names, .. } => Some(names),
        }
    }

    /// The lower edge of a drawn bin. Categories lie between 0, 1, 2 and so on.
    pub(super) fn edge(&self, bin: usize) -> f64 {
        match &self.bins {
            Bins::Edges(edges) => edges[bin],
            Bins::Categories { .. } => bin as f64,
        }
    }

    pub(super) fn width(&self, bin: usize) -> f64 {
        self.edge(bin + 1) - self.edge(bin)
    }

    /// Whether all its bins are as wide as this, but for rounding.
    pub(super) fn has_width(&self, width: f64) -> bool {
        (0..self.count()).all(|bin| (self.width(bin) - width).abs() <= 1e-6 * width)
    }

    /// A scale from `low` to `high`, which is logarithmic if its bins would crowd at the start.
    pub(super) fn scale(&self, (low, high): (f64, f64)) -> Scale {
        let middle = self.edge(self.count() / 2);
        match self.names() {
            Some(names) => Scale::of_names(names),
            None if low > 0.0 && high >= 100.0 * low && middle < high / 5.0 => {
                Scale::log(low, high)
            }
            None => Scale::linear(low, high, 7.0),
        }
    }

    pub(super) fn ends(&self) -> (f64, f64) {
        (self.edge(0), self.edge(self.count()))
    }

    /// With at most `most` bins.
    pub(super) fn reduced(&self, most: usize) -> Reduced {
        let (label, count) = (self.label.clone(), self.count());
        let (bins, slots, note) = match &self.bins {
            Bins::Edges(edges) => {
                let least = count.div_ceil(most);
                // Groups that come out even keep equal bins equal.
                let size = (least..2 * least).find(|&it| count.is_multiple_of(it)).unwrap_or(least);
                let kept = edges[..count].iter().step_by(size).chain(&edges[count..]);
                let slots =
                    (0..=count).map(|bin| bin.div_ceil(size)).chain([count.div_ceil(size) + 1]);
                let note = format!("The {count} bins of {label} are joined in groups of {size}.");
                (Bins::Edges(kept.copied().collect()), slots.collect(), (size > 1).then_some(note))
            }
            Bins::Categories { names, has_other } => {
                let kept = count.min(MOST_CATEGORIES);
                let slots = (0..self.extent()).map(|bin| bin.min(kept) + 1).collect();
                let note = format!(
                    "Of the {count} categories of {label}, all but the first {kept} count as other."
                );
                let (names, has_other) = (names[..kept].to_vec(), *has_other || kept < count);
                (Bins::Categories { names, has_other }, slots, (kept < count).then_some(note))
            }
        };
        Reduced { axis: Self { label, bins }, slots, note }
    }
}
