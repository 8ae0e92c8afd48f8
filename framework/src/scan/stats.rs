//! Means of a few repeats, and how far they can be trusted.

use std::f64::consts::FRAC_PI_2;

use serde::Serialize;

/// The share of intervals that hold the true value.
pub(crate) const CONFIDENCE: f64 = 0.95;

/// The mean of some repeats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Estimate {
    pub mean: f64,
    /// Half the width of the confidence interval. One repeat has none.
    pub margin: Option<f64>,
    pub repeats: usize,
    #[serde(skip)]
    standard_error: f64,
}

impl Estimate {
    pub fn of(values: &[f64]) -> Option<Self> {
        let n = values.len() as f64;
        let mean = values.iter().sum::<f64>() / n;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        let standard_error = (squares / (n - 1.0).max(1.0) / n).sqrt();
        let margin = (n > 1.0).then(|| student(CONFIDENCE, n - 1.0) * standard_error);
        (n > 0.0).then_some(Self { mean, margin, repeats: values.len(), standard_error })
    }

    pub fn relative_margin(&self) -> Option<f64> {
        self.margin.map(|margin| margin / self.mean)
    }

    /// Welch's interval for `self / before - 1`. It is symmetric in the logarithm of the ratio.
    pub fn change_from(&self, before: &Self, confidence: f64) -> Option<(f64, f64)> {
        if self.repeats < 2 || before.repeats < 2 {
            return None;
        }
        let parts = [self, before].map(|side| {
            let variance = (side.standard_error / side.mean).powi(2);
            (variance, variance.powi(2) / (side.repeats - 1) as f64)
        });
        let variance = parts[0].0 + parts[1].0;
        // `max` also replaces the NaN of repeats that agree exactly.
        let freedom = (variance.powi(2) / (parts[0].1 + parts[1].1)).max(1.0);
        let factor = (student(confidence, freedom) * variance.sqrt()).exp();
        let ratio = self.mean / before.mean;
        Some((ratio / factor - 1.0, ratio * factor - 1.0))
    }
}

/// The middle one of `items`; of two, the upper.
pub(crate) fn median_by<T>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> f64) -> Option<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_by(|a, b| key(a).total_cmp(&key(b)));
    let middle = items.len() / 2;
    items.into_iter().nth(middle)
}

pub(crate) fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    median_by(values, |value| *value)
}

/// The `t` for which Student's distribution has `confidence` between `-t` and `t`.
///
/// With `t = sqrt(freedom) tan(angle)` the density is proportional to `cos(angle)^(freedom - 1)`,
/// which has no tail to cut off and allows Welch's fractional degrees of freedom.
fn student(confidence: f64, freedom: f64) -> f64 {
    const STEPS: usize = 2000;
    let step = FRAC_PI_2 / STEPS as f64;
    let density = |index: usize| ((index as f64 + 0.5) * step).cos().powf(freedom - 1.0);
    let densities: Vec<f64> = (0..STEPS).map(density).collect();
    let mut left = confidence * densities.iter().sum::<f64>();
    let mut angle = 0.0;
    for density in densities {
        angle += step * (left / density).min(1.0);
        left -= density;
        if left <= 0.0 {
            break;
        }
    }
    freedom.sqrt() * angle.tan()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_near(value: f64, expected: f64) {
        assert!((value / expected - 1.0).abs() < 1e-3, "{value} is not {expected}");
    }

    // The expected values are SciPy's.
    #[test]
    fn quantiles_match_students_distribution() {
        assert_near(student(0.95, 1.0), 12.7062);
        assert_near(student(0.95, 2.0), 4.30265);
        assert_near(student(0.95, 2.5), 3.57465);
        assert_near(student(0.95, 100.0), 1.98397);
        assert_near(student(0.999, 4.0), 8.61030);
    }

    #[test]
    fn an_interval_needs_two_repeats() {
        assert_eq!(Estimate::of(&[]), None);
        assert_eq!(Estimate::of(&[5.0]).unwrap().margin, None);
        assert_near(Estimate::of(&[98.0, 100.0, 102.0]).unwrap().margin.unwrap(), 4.96828);
    }

    #[test]
    fn a_change_has_welchs_interval() {
        let before = Estimate::of(&[99.0, 100.0, 101.0]).unwrap();
        let after = Estimate::of(&[89.1, 90.0, 90.9]).unwrap();
        let (low, high) = after.change_from(&before, 0.95).unwrap();
        // Four degrees of freedom: 0.9 exp(±2.77645 × 0.01 sqrt(2/3)) - 1.
        assert_near(low, -0.120173);
        assert_near(high, -0.079364);
        let exact = Estimate::of(&[7.0, 7.0]).unwrap();
        assert_eq!(exact.change_from(&exact, 0.95), Some((0.0, 0.0)));
    }
}
