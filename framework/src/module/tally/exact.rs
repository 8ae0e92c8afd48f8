//! Sums that do not depend on the order of their terms.

use serde::Serialize;

/// The exact sum of some floats, as floats that do not overlap, smallest first (Shewchuk, 1997).
/// No term, and no partial sum, may overflow.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(transparent)]
pub struct ExactSum(Vec<f64>);

impl ExactSum {
    /// Loses nothing.
    pub fn add(&mut self, mut term: f64) {
        self.0.retain_mut(|part| {
            (term, *part) = sum_and_error(term, *part);
            *part != 0.0
        });
        if term != 0.0 {
            self.0.push(term);
        }
    }

    /// Their exact sum is this one.
    pub fn parts(&self) -> &[f64] {
        &self.0
    }

    /// The float nearest to the sum, ties to even.
    pub fn value(&self) -> f64 {
        let mut parts = self.0.iter().rev().copied();
        let mut total = 0.0;
        while let Some(part) = parts.next() {
            let error;
            (total, error) = sum_and_error(total, part);
            if error != 0.0 {
                // What looked like a tie is none if smaller parts pull the same way as the error.
                let pulled = parts.next().is_some_and(|next| (next < 0.0) == (error < 0.0));
                let beyond = total + 2.0 * error;
                return if pulled && beyond - total == 2.0 * error { beyond } else { total };
            }
        }
        total
    }
}

/// The rounded sum, and exactly what the rounding lost.
#[inline]
pub fn sum_and_error(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

#[cfg(test)]
mod tests {
    use super::ExactSum;

    fn sum(terms: &[f64]) -> ExactSum {
        let mut sum = ExactSum::default();
        terms.iter().for_each(|&term| sum.add(term));
        sum
    }

    #[test]
    fn a_tiny_term_breaks_a_tie() {
        let big = 2f64.powi(53);
        assert_eq!(sum(&[big, 1.0]).value(), big);
        assert_eq!(sum(&[big, 1.0, 1e-40]).value(), big + 2.0);
        assert_eq!(sum(&[1e100, 1.0, -1e100]).value(), 1.0);
    }
}
