//! The panel below an overlay, with each curve's ratio to the first.

use std::fmt::Write;

use super::frame::{Frame, tenths};
use super::projection::{Content, Curve};
use super::scale::{Scale, bounded, span};
use crate::markup::svg::{GREY, colour};

/// A bin of the first curve with a larger relative error does not widen the scale.
const MOST_ERROR: f64 = 0.3;

pub(super) struct Ratios<'a> {
    /// All have the same bins.
    curves: &'a [Curve<'a>],
    ends: (f64, f64),
    pub scale: Scale,
}

impl<'a> Ratios<'a> {
    /// `None` if there is nothing to divide.
    pub fn new(curves: &'a [Curve<'a>]) -> Option<Self> {
        let all = || curves[1..].iter().flat_map(|curve| ratios(curve, &curves[0]));
        let is_precise = |first: Content| first.error() <= MOST_ERROR * first.value.abs();
        let precise = all().filter(|(bin, _)| is_precise(curves[0].bins()[*bin]));
        let (low, high) = span(precise.map(|it| it.1)).or_else(|| span(all().map(|it| it.1)))?;
        let (low, high) = (low.min(1.0), high.max(1.0));
        let slack = (0.15 * (high - low)).max(0.005);
        let ends = (low - slack, high + slack);
        Some(Self { curves, ends, scale: Scale::linear(ends.0, ends.1, 4.0) })
    }

    /// Returns its own frame.
    pub fn draw<'f>(&'f self, svg: &mut String, above: Frame<'f>) -> Frame<'f> {
        let top = above.bottom + 34.0;
        let frame = Frame { up: &self.scale, top, bottom: top + 76.0, ..above };
        frame.vertical_axis(
            svg,
            "Ratio to the first, whose error is grey",
            frame.right - frame.left,
        );
        let first = &self.curves[0];
        let sides = |bin: usize| [bin, bin + 1].map(|edge| frame.x(first.of.x.edge(edge)));
        let mut band = String::new();
        for (bin, content) in first.bins().iter().enumerate().filter(|it| it.1.value != 0.0) {
            let ([from, to], error) = (sides(bin), content.error() / content.value.abs());
            _ = write!(
                band,
                "M{from} {}H{to}V{}H{from}z",
                frame.y(1.0 - error),
                frame.y(1.0 + error)
            );
        }
        _ = write!(
            svg,
            r#"<path d="{band}" fill="{GREY}" opacity=".2"/><path d="M{} {}H{}" stroke="{}"/>"#,
            frame.left,
            frame.y(1.0),
            frame.right,
            colour(0, self.curves.len())
        );
        for (index, curve) in self.curves.iter().enumerate().skip(1) {
            let (mut path, mut next) = (String::new(), None);
            for (bin, ratio) in ratios(curve, first) {
                let ([from, to], y) = (sides(bin), frame.y(ratio));
                if (self.ends.0..=self.ends.1).contains(&ratio) {
                    _ = match next.replace(bin + 1) == Some(bin) {
                        true => write!(path, "V{y}H{to}"),
                        false => write!(path, "M{from} {y}H{to}"),
                    };
                } else {
                    // An arrowhead says that it lies off the scale.
                    let (x, rise) =
                        (tenths((from + to) / 2.0 - 2.0), if ratio > 1.0 { -4 } else { 4 });
                    _ = write!(path, "M{x} {}l2 {rise}l2 {}", y - f64::from(rise), -rise);
                }
            }
            let colour = colour(index, self.curves.len());
            _ = writeln!(
                svg,
                r#"<path d="{path}" fill="none" stroke="{colour}" stroke-width="1.4"/>"#
            );
        }
        frame
    }
}

/// The bins in which `first` is not 0, each with the ratio there.
fn ratios(curve: &Curve, first: &Curve) -> impl Iterator<Item = (usize, f64)> {
    let pairs = curve.bins().iter().zip(first.bins()).enumerate();
    let pairs = pairs.filter(|(_, (_, first))| first.value != 0.0);
    pairs.map(|(bin, (content, first))| (bin, bounded(content.value / first.value)))
}
