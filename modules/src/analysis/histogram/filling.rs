//! Where many threads put the entries of one output's histograms.
//!
//! Each thread has its own copy of the small ones. A copy of the others would take too much memory, so
//! their bins are dealt out to *stripes*, each with a lock, and a thread adds many entries at a time.

use std::sync::Arc;

use parking_lot::Mutex;

use super::bins::{self, Contents, PAGE};

/// The most bins that each thread has a copy of, in all the histograms of an output.
const MOST_OWN_BINS: usize = 1 << 16;
const STRIPES: usize = 64;
/// A thread keeps up to this many entries for each stripe.
const ENTRIES_AT_ONCE: usize = 256;

#[derive(Clone)]
enum Home {
    Own(Contents),
    /// The shared bins are counted through all histograms, and its own start here.
    Shared(usize),
}

/// One thread's. Clone an empty one for each.
#[derive(Clone)]
pub(super) struct Filling {
    /// By histogram.
    homes: Vec<Home>,
    /// By stripe: its bins and their weights.
    kept: Vec<Vec<(usize, Option<f64>)>>,
    stripes: Arc<[Mutex<Contents>]>,
}

impl Filling {
    /// For histograms like these, which are empty.
    pub fn new(histograms: &[Contents]) -> Self {
        let size = |index: usize| bins::count(&histograms[index].shape).next_multiple_of(PAGE);
        let mut by_size = Vec::from_iter(0..histograms.len());
        by_size.sort_by_key(|&index| size(index));
        let mut homes = Vec::from_iter(histograms.iter().cloned().map(Home::Own));
        let (mut own, mut shared) = (0, 0);
        for index in by_size {
            own += size(index);
            if own > MOST_OWN_BINS {
                homes[index] = Home::Shared(shared);
                shared += size(index);
            }
        }
        let count = if shared > 0 { STRIPES } else { 0 };
        let stripes = (0..count).map(|_| Mutex::default()).collect();
        Self { homes, kept: vec![Vec::new(); count], stripes }
    }

    /// `weights` has one for each of `bins`.
    pub fn fill_many(&mut self, histogram: usize, bins: &[u32], weights: Option<&[f64]>) {
        let bins = bins.iter().map(|&bin| bin as usize);
        match (&mut self.homes[histogram], weights) {
            (Home::Own(contents), None) => bins.for_each(|bin| contents.fill(bin, None)),
            _ => {
                for (entry, bin) in bins.enumerate() {
                    self.fill(histogram, bin, weights.map(|weights| weights[entry]));
                }
            }
        }
    }

    #[inline]
    pub fn fill(&mut self, histogram: usize, bin: usize, weight: Option<f64>) {
        match &mut self.homes[histogram] {
            Home::Own(contents) => contents.fill(bin, weight),
            &mut Home::Shared(start) => {
                // Whole pages are dealt out, so that sparse histograms take no more of them.
                let (page, place) = ((start + bin) / PAGE, bin % PAGE);
                let kept = &mut self.kept[page % STRIPES];
                kept.push((page / STRIPES * PAGE + place, weight));
                if kept.len() >= ENTRIES_AT_ONCE {
                    self.hand_over(page % STRIPES);
                }
            }
        }
    }

    fn hand_over(&mut self, stripe: usize) {
        let mut contents = self.stripes[stripe].lock();
        self.kept[stripe].drain(..).for_each(|(bin, weight)| contents.fill(bin, weight));
    }

    /// Adds its entries to `totals`. The last of all clones adds the shared bins too.
    pub fn finish(mut self, totals: &mut [Contents]) {
        (0..self.kept.len()).for_each(|stripe| self.hand_over(stripe));
        let mut starts = Vec::new();
        for (index, home) in self.homes.iter().enumerate() {
            match home {
                Home::Own(contents) => totals[index].merge(contents),
                Home::Shared(start) => starts.push((*start, index)),
            }
        }
        let Some(stripes) = Arc::get_mut(&mut self.stripes) else { return };
        starts.sort_unstable();
        for (stripe, contents) in stripes.iter_mut().enumerate() {
            let locate = |bin: usize| {
                let bin = (bin / PAGE * STRIPES + stripe) * PAGE + bin % PAGE;
                let (start, index) = starts[starts.partition_point(|it| it.0 <= bin) - 1];
                (index, bin - start)
            };
            // Each is freed before the next is read, so the bins are never there twice.
            let Contents { sums, squares, .. } = std::mem::take(contents.get_mut());
            for (bin, term) in sums.terms() {
                let (index, bin) = locate(bin);
                totals[index].sums.add(bin, term);
            }
            for (bin, term) in squares.iter().flat_map(|squares| squares.terms()) {
                let (index, bin) = locate(bin);
                totals[index].squares.as_mut().expect("it has had weights").add(bin, term);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use beamfence::Rng;

    use super::*;

    #[test]
    fn own_and_shared_bins_end_up_as_if_one_thread_had_filled_them() {
        let sizes = [300_001, 7, 40_000, 50_003, 130];
        let mut totals = sizes.map(|size| Contents::new(vec![size], size % 5 != 3));
        let (mut expected, empty) = (totals.clone(), Filling::new(&totals));
        let is_shared = empty.homes.iter().map(|home| matches!(home, Home::Shared(_)));
        assert!(is_shared.eq([true, false, false, true, false]));
        let (mut threads, mut rng) = ([empty.clone(), empty.clone()], Rng::from_key(1));
        for _ in 0..200_000 {
            let index = rng.below(5) as usize;
            let size = sizes[index] as u64;
            let choices = [0, size - 1, rng.below(size)];
            let bin = choices[rng.below(3) as usize] as usize;
            let weight = (rng.uniform() - 0.5) * 2f64.powi(rng.below(200) as i32);
            let weight = expected[index].squares.is_some().then_some(weight);
            threads[rng.below(2) as usize].fill(index, bin, weight);
            expected[index].fill(bin, weight);
        }
        threads.into_iter().chain([empty]).for_each(|thread| thread.finish(&mut totals));
        for (found, expected) in totals.iter().zip(&expected) {
            let squares = [found, expected].map(|it| it.squares.as_ref().unwrap_or(&it.sums));
            for [found_sums, sums] in [[&found.sums, &expected.sums], squares] {
                for bin in 0..found.shape[0] {
                    assert_eq!(found_sums.exact(bin).parts(), sums.exact(bin).parts(), "{bin}");
                }
            }
        }
    }
}
