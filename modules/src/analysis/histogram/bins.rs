//! What a histogram has counted.

use std::collections::HashMap;

use beamfence::tally::{ExactSum, sum_and_error};

/// The most bins in one histogram, with those for underflow and overflow.
pub(super) const MAX_BINS: usize = 1 << 22;

/// Bins get their memory in pages of this many, when one of them is first filled.
pub(super) const PAGE: usize = 64;

/// The bins of one histogram, by their index in C order.
#[derive(Clone, Default)]
pub(super) struct Contents {
    pub shape: Vec<usize>,
    pub sums: Sums,
    /// Of the squared weights. Without weights they would be the same as `sums`.
    pub squares: Option<Sums>,
}

impl Contents {
    pub fn new(shape: Vec<usize>, weighted: bool) -> Self {
        Self { shape, sums: Sums::default(), squares: weighted.then(Sums::default) }
    }

    /// A histogram gets all its entries with a weight, or all without.
    #[inline]
    pub fn fill(&mut self, bin: usize, weight: Option<f64>) {
        match weight {
            // No job counts to 2^53, so this never rounds.
            None => self.sums.pair_mut(bin)[0] += 1.0,
            Some(weight) => {
                self.sums.add(bin, weight);
                self.squares.get_or_insert_default().add(bin, weight * weight);
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.sums.merge(&other.sums);
        if let (Some(ours), Some(theirs)) = (&mut self.squares, &other.squares) {
            ours.merge(theirs);
        }
    }
}

/// The number of bins in a histogram of this shape. It saturates.
pub(super) fn count(shape: &[usize]) -> usize {
    shape.iter().copied().fold(1, usize::saturating_mul)
}

/// An exact sum for each bin.
#[derive(Clone, Default)]
pub(super) struct Sums {
    /// A rounded sum, and the rounded sum of its errors. For nearly all bins that loses nothing.
    pages: Vec<Option<Box<[[f64; 2]; PAGE]>>>,
    /// What it did lose.
    remainders: HashMap<usize, ExactSum>,
}

#[cold]
fn new_page() -> Box<[[f64; 2]; PAGE]> {
    Box::new([[0.0; 2]; PAGE])
}

impl Sums {
    #[inline]
    fn pair_mut(&mut self, bin: usize) -> &mut [f64; 2] {
        if self.pages.len() <= bin / PAGE {
            self.add_places(bin / PAGE + 1);
        }
        &mut self.pages[bin / PAGE].get_or_insert_with(new_page)[bin % PAGE]
    }

    #[cold]
    fn add_places(&mut self, pages: usize) {
        self.pages.resize_with(pages, || None);
    }

    #[inline]
    pub fn add(&mut self, bin: usize, term: f64) {
        let [high, low] = self.pair_mut(bin);
        let (error, remainder);
        (*high, error) = sum_and_error(*high, term);
        (*low, remainder) = sum_and_error(*low, error);
        if remainder != 0.0 {
            self.keep(bin, remainder);
        }
    }

    #[cold]
    fn keep(&mut self, bin: usize, remainder: f64) {
        self.remainders.entry(bin).or_default().add(remainder);
    }

    fn pair(&self, bin: usize) -> [f64; 2] {
        let page = self.pages.get(bin / PAGE).and_then(Option::as_ref);
        page.map_or([0.0; 2], |page| page[bin % PAGE])
    }

    /// Its parts follow from the sum alone, and not from the order of the terms.
    pub fn exact(&self, bin: usize) -> ExactSum {
        let mut rest = self.remainders.get(&bin).cloned().unwrap_or_default();
        self.pair(bin).into_iter().for_each(|part| rest.add(part));
        if !self.remainders.contains_key(&bin) {
            return rest;
        }
        let mut parts = Vec::new();
        while let Some(nearest) = Some(rest.value()).filter(|it| it.is_finite() && *it != 0.0) {
            parts.push(nearest);
            rest.add(-nearest);
        }
        parts.into_iter().rev().for_each(|part| rest.add(part));
        rest
    }

    /// The float nearest to the bin's sum.
    pub fn value(&self, bin: usize) -> f64 {
        let [high, low] = self.pair(bin);
        if self.remainders.contains_key(&bin) { self.exact(bin).value() } else { high + low }
    }

    /// Pairs of a bin and a term, which add up to these sums.
    pub fn terms(&self) -> impl Iterator<Item = (usize, f64)> {
        let pages = self.pages.iter().enumerate().filter_map(|(at, it)| Some((at, it.as_ref()?)));
        let pairs = pages.flat_map(|(at, page)| (at * PAGE..).zip(page.iter().map(|it| &it[..])));
        let remainders = self.remainders.iter().map(|(&bin, sum)| (bin, sum.parts()));
        let all = pairs.chain(remainders);
        all.flat_map(|(bin, parts)| parts.iter().filter(|it| **it != 0.0).map(move |&it| (bin, it)))
    }

    fn merge(&mut self, other: &Self) {
        other.terms().for_each(|(bin, term)| self.add(bin, term));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Sums;
    use crate::io::seeded;

    fn sums(terms: &[f64]) -> Sums {
        let mut sums = Sums::default();
        terms.iter().for_each(|&term| sums.add(100, term));
        sums
    }

    #[test]
    fn what_two_floats_cannot_hold_is_kept() {
        let terms = [1e100, 1e50, 1.0, 1e-50, -1e100, -1e50, -1.0];
        for cut in 0..terms.len() {
            let mut merged = sums(&terms[cut..]);
            merged.merge(&sums(&terms[..cut]));
            assert_eq!([99, 100, 1000].map(|bin| merged.value(bin)), [0.0, 1e-50, 0.0]);
        }
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn any_split_gives_the_rounded_integer_sum(
            terms in prop::collection::vec((any::<i32>(), 0..88u32), 1..40),
            cut in any::<prop::sample::Index>(),
        ) {
            let whole = terms.iter().map(|&(digits, shift)| i128::from(digits) << shift);
            let floats: Vec<f64> = whole.clone().map(|term| term as f64).collect();
            let (left, right) = floats.split_at(cut.index(floats.len()));
            let mut merged = sums(right);
            merged.merge(&sums(left));
            let expected = whole.sum::<i128>() as f64;
            prop_assert_eq!((merged.value(100), merged.exact(100).value()), (expected, expected));
        }
    }
}
