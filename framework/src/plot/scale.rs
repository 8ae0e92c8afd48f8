//! From numbers to places along an axis, and to text.

use crate::markup::grouped;
use crate::markup::svg::round_step;

/// Heights are kept within this size, so that sums and differences of them are finite.
const LARGEST: f64 = 1e300;
/// And a logarithmic scale ends here.
const SMALLEST: f64 = 1e-300;

pub(super) struct Scale {
    /// Their logarithms on such a scale.
    ends: (f64, f64),
    pub is_log: bool,
    /// Values with their labels.
    pub ticks: Vec<(f64, String)>,
    /// Whether the labels are names, none of which can be left out.
    pub has_names: bool,
}

impl Scale {
    /// With about `most` round ticks.
    pub fn linear(low: f64, high: f64, most: f64) -> Self {
        let step = round_step(bounded(high - low), most);
        let largest = low.abs().max(high.abs());
        let label = |value: f64| match value {
            0.0 => "0".to_owned(),
            _ if (1e-3..1e6).contains(&largest) => {
                grouped(value, (-power(step)).clamp(0, 17) as usize)
            }
            _ => format!(
                "{value:.*e}",
                power(value).saturating_sub(power(step)).clamp(0, 16) as usize
            ),
        };
        // The slack keeps a tick at an end that rounding has put just outside.
        let (first, last) = ((low / step - 1e-9).ceil(), (high / step + 1e-9).floor());
        let numbers = (0..=most as u32).map(|it| first + f64::from(it)).filter(|it| *it <= last);
        let values = numbers.map(|number| number * step).filter(|value| value.is_finite());
        let ticks = values.map(|value| (value, label(value))).collect();
        Self { ends: (low, high), is_log: false, ticks, has_names: false }
    }

    /// With ticks at powers of ten. Both ends are positive.
    pub fn log(low: f64, high: f64) -> Self {
        let ends = (low.max(SMALLEST).log10(), high.max(SMALLEST).log10());
        let (first, last) = ((ends.0 - 1e-9).ceil() as i32, (ends.1 + 1e-9).floor() as i32);
        let stride = (last - first).max(0) / 8 + 1;
        let label = |power: i32| match power {
            -2..=3 => grouped(10_f64.powi(power), (-power).max(0) as usize),
            _ => format!("1e{power}"),
        };
        let powers = (first..=last).filter(|power| power % stride == 0);
        let ticks = powers.map(|power| (10_f64.powi(power), label(power))).collect();
        Self { ends, is_log: true, ticks, has_names: false }
    }

    pub fn of_names(names: &[String]) -> Self {
        let ticks =
            names.iter().enumerate().map(|(at, it)| (at as f64 + 0.5, it.clone())).collect();
        Self { ends: (0.0, names.len() as f64), is_log: false, ticks, has_names: true }
    }

    /// From 0 to 1. What lies beyond an end is at that end.
    pub fn place(&self, value: f64) -> f64 {
        let (value, (low, high)) = (if self.is_log { value.log10() } else { value }, self.ends);
        // The halves cannot overflow.
        let place = (value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0);
        if place.is_nan() { 0.0 } else { place.clamp(0.0, 1.0) }
    }
}

/// Whether a linear scale would hide most of these heights, and a logarithmic one none.
pub(super) fn call_for_log(heights: impl Iterator<Item = f64>) -> bool {
    let mut heights = Vec::from_iter(heights.filter(|height| *height != 0.0));
    heights.sort_by(f64::total_cmp);
    let [least, .., most] = heights[..] else { return false };
    least > 0.0 && most > 50.0 * heights[heights.len() / 3] && most > 300.0 * least
}

/// The least and the greatest, if there are any.
pub(super) fn span(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// A quotient can be of any size, or NaN.
pub(super) fn bounded(value: f64) -> f64 {
    if value.is_nan() { 0.0 } else { value.clamp(-LARGEST, LARGEST) }
}

/// With at least so many significant digits. A whole number is given in full.
pub(super) fn figure(value: f64, digits: i32) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        1.0..1e15 if value.fract() == 0.0 => grouped(value, 0),
        1e-3..1e15 => grouped(value, (digits - 1 - power(value)).max(0) as usize),
        _ => format!("{value:.*e}", digits as usize - 1),
    }
}

/// Both to the error's third digit.
pub(super) fn with_error(value: f64, error: f64) -> String {
    let [value, error] = match (1e-3..1e12).contains(&error) && value.abs() < 1e15 {
        true => [value, error].map(|it| grouped(it, (2 - power(error)).max(0) as usize)),
        false => [figure(value, 4), figure(error, 3)],
    };
    format!("{value} ± {error}")
}

fn power(value: f64) -> i32 {
    (value.abs().log10() + 1e-12).floor().max(-400.0) as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_tell_their_values_apart() {
        let labels =
            |scale: Scale| Vec::from_iter(scale.ticks.into_iter().map(|it| it.1)).join(" ");
        assert_eq!(labels(Scale::linear(-0.3, 0.3, 7.0)), "-0.3 -0.2 -0.1 0 0.1 0.2 0.3");
        assert_eq!(labels(Scale::linear(15.0, 60.0, 7.0)), "20 30 40 50 60");
        assert_eq!(labels(Scale::linear(0.0, 2.1e6, 5.0)), "0 5e5 1.0e6 1.5e6 2.0e6");
        assert_eq!(labels(Scale::log(0.5, 2e4)), "1 10 100 1,000 1e4");
    }
}
