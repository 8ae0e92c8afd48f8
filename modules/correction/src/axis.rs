//! One dimension of a binning.

use crate::error::Result;
use crate::json::Json;

/// What becomes of a value outside the edges.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flow {
    /// It has no bin.
    Outside,
    Clamp,
    Wrap,
}

#[derive(Debug)]
pub(crate) struct Axis {
    pub column: usize,
    pub bins: usize,
    pub low: f64,
    pub high: f64,
    /// The edges between `low` and `high`, unless the bins are of one width.
    inner: Option<Box<[f64]>>,
}

impl Axis {
    pub fn read(json: Json, column: usize) -> Result<Self> {
        if json.is_object() {
            let (low, high) = (json.get("low")?.number()?, json.get("high")?.number()?);
            if !(low < high && (high - low).is_finite()) {
                return Err(json.error("`low` and `high` must be finite, and must rise"));
            }
            return match usize::try_from(json.get("n")?.integer()?) {
                Ok(bins @ 1..) => Ok(Self { column, bins, low, high, inner: None }),
                _ => Err(json.error("`n` must be at least 1")),
            };
        }
        let infinities =
            [("inf", f64::INFINITY), ("+inf", f64::INFINITY), ("-inf", f64::NEG_INFINITY)];
        let mut edges = Vec::new();
        for item in json.items()? {
            let edge = if item.is_text() { item.choice(&infinities)? } else { item.number()? };
            match edges.last() {
                Some(last) if edge <= *last => {
                    let message = format_args!("edges must rise, but {edge} follows {last}");
                    return Err(item.error(message));
                }
                _ if edge.is_nan() => return Err(item.error("an edge cannot be NaN")),
                _ => edges.push(edge),
            }
        }
        let [low, ref inner @ .., high] = edges[..] else {
            return Err(json.error("a binning needs at least two edges"));
        };
        Ok(Self { column, bins: inner.len() + 1, low, high, inner: Some(inner.into()) })
    }

    /// NaN is above all edges. The arithmetic is correctionlib's, so that rounding gives its bin.
    #[inline]
    pub fn bin(&self, value: f64, flow: Flow) -> Option<usize> {
        if flow == Flow::Wrap {
            let turns = self.fraction(value);
            let fraction = turns - turns.floor();
            let wrapped = self.low + fraction * (self.high - self.low);
            return (!wrapped.is_nan()).then(|| self.inside(wrapped, || fraction));
        }
        if (self.low..self.high).contains(&value) {
            return Some(self.inside(value, || self.fraction(value)));
        }
        (flow == Flow::Clamp).then_some(if value < self.low { 0 } else { self.bins - 1 })
    }

    fn fraction(&self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    #[inline]
    fn inside(&self, value: f64, fraction: impl FnOnce() -> f64) -> usize {
        match &self.inner {
            Some(edges) => edges.partition_point(|&edge| edge <= value),
            // Just below `high`, the fraction can be rounded to 1.
            None => ((self.bins as f64 * fraction()) as usize).min(self.bins - 1),
        }
    }
}
