//! Putting each event's candidates in order, and keeping the first.

use std::cmp::Ordering;
use std::ops::Range;

use super::Candidates;

#[derive(Default)]
pub(super) struct Ranking {
    /// What to sort by: a number for each candidate.
    pub keys: Vec<f64>,
    /// Positions among the candidates.
    chosen: Vec<usize>,
    spare: Candidates,
}

/// NaN comes last. 0 and -0 are equal.
fn rising(a: f64, b: f64) -> Ordering {
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}

/// The position of the key that [`rising`] puts first. One pass would mispredict each new minimum.
fn first_least(keys: &[f64]) -> usize {
    let lesser = |least: f64, &key: &f64| if key < least { key } else { least };
    let (blocks, rest) = keys.as_chunks::<8>();
    let lanes = blocks.iter().fold([f64::INFINITY; 8], |least, block| {
        std::array::from_fn(|lane| lesser(least[lane], &block[lane]))
    });
    let least = lanes.iter().chain(rest).fold(f64::INFINITY, lesser);
    let lacks_it = |block: &&[f64; 8]| block.iter().fold(true, |all, &key| all & (key != least));
    let start = 8 * blocks.iter().take_while(lacks_it).count();
    keys[start..].iter().position(|&key| key == least).map_or(0, |at| start + at)
}

impl Ranking {
    /// Sorts each event's candidates by the keys, and keeps the `first`. Equal ones keep their order.
    pub fn sort(&mut self, candidates: &mut Candidates, is_descending: bool, first: Option<u32>) {
        let Self { keys, chosen, .. } = self;
        if is_descending {
            keys.iter_mut().for_each(|key| *key = -*key);
        }
        chosen.clear();
        let compare = |a: &usize, b: &usize| rising(keys[*a], keys[*b]);
        for event in candidates.by_event() {
            if first == Some(1) {
                chosen.push(event.start + first_least(&keys[event]));
                continue;
            }
            let start = chosen.len();
            chosen.extend(event);
            chosen[start..].sort_by(compare);
            chosen.truncate(first.map_or(usize::MAX, |first| start + first as usize));
        }
        self.keep_chosen(candidates);
    }

    /// Some positions among the candidates with their keys, the least first.
    pub fn in_order(&mut self, positions: Range<usize>) -> impl Iterator<Item = (usize, f64)> {
        let Self { keys, chosen, .. } = self;
        chosen.clear();
        chosen.extend(positions);
        chosen.sort_by(|a, b| rising(keys[*a], keys[*b]));
        chosen.iter().map(|&position| (position, keys[position]))
    }

    /// Keeps the `first` of each event's candidates.
    pub fn truncate(&mut self, candidates: &mut Candidates, first: u32) {
        self.chosen.clear();
        self.chosen.extend(candidates.by_event().flat_map(|event| event.take(first as usize)));
        self.keep_chosen(candidates);
    }

    fn keep_chosen(&mut self, candidates: &mut Candidates) {
        self.spare.clear();
        self.spare.extend_from(candidates, self.chosen.iter().copied());
        std::mem::swap(candidates, &mut self.spare);
    }
}
