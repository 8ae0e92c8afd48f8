//! Draws two axes as a map of colours.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::axis::Axis;
use super::frame::{Frame, WIDTH, drawing, tenths, titled};
use super::projection::Projection;
use super::scale::{Scale, bounded, call_for_log, span};
use crate::markup::html::escape;
use crate::markup::svg::{GREY, ramp};

/// Cells of one shade share a path, which keeps the drawing small.
const SHADES: f64 = 32.0;

pub(super) struct Map<'a> {
    of: &'a Projection,
    y: &'a Axis,
    /// Whether contents are divided by their cells' areas.
    pub is_density: bool,
    /// By row, without underflows and overflows.
    heights: Vec<Vec<f64>>,
}

impl<'a> Map<'a> {
    pub fn new(of: &'a Projection, y: &'a Axis) -> Self {
        let is_density = [&of.x, y].iter().any(|axis| !axis.has_width(axis.width(0)));
        let height = |row: usize, bin: usize| {
            let area = if is_density { of.x.width(bin) * y.width(row) } else { 1.0 };
            bounded(of.rows[row + 1][bin + 1].value / area)
        };
        let row = |row| (0..of.x.count()).map(|bin| height(row, bin)).collect();
        Self { of, y, is_density, heights: (0..y.count()).map(row).collect() }
    }

    pub fn html(&self) -> String {
        let (x, y) = (&self.of.x, self.y);
        let (across, up) = (&x.scale(x.ends()), &y.scale(y.ends()));
        let colours = Colours::new(self.heights.iter().flatten().copied());
        let (left, right) = (Frame::margin([up]), WIDTH - 22.0 - Frame::margin([&colours.scale]));
        let frame = Frame { across, up, left, right, top: 28.0, bottom: 320.0 };
        let mut paths = BTreeMap::<i32, String>::new();
        for (row, heights) in self.heights.iter().enumerate() {
            let (bottom, top) = (frame.y(y.edge(row)), frame.y(y.edge(row + 1)));
            let shades =
                Vec::from_iter(heights.iter().map(|&it| (it != 0.0).then(|| colours.shade(it))));
            let mut bin = 0;
            for run in shades.chunk_by(PartialEq::eq) {
                let (from, to) = (frame.x(x.edge(bin)), frame.x(x.edge(bin + run.len())));
                bin += run.len();
                if let Some(shade) = run[0] {
                    _ = write!(
                        paths.entry(shade).or_default(),
                        "M{from} {bottom}H{to}V{top}H{from}z"
                    );
                }
            }
        }
        let mut svg = String::from(r#"<g shape-rendering="crispEdges">"#);
        for (shade, path) in paths {
            _ = writeln!(svg, r#"<path d="{path}" fill="{}"/>"#, colour_of(shade));
        }
        let (top, bottom) = (frame.top, frame.bottom);
        _ = write!(
            svg,
            r#"<path d="M{left} {bottom}V{top}H{right}V{bottom}" fill="none" stroke="{GREY}"/>"#
        );
        colours.draw_bar(&mut svg, frame);
        svg.push_str("</g>");
        frame.vertical_axis(&mut svg, &titled(&y.label, up), -5.0);
        let height = frame.horizontal_axis(&mut svg, &x.label);
        drawing(&format!("{} by {} and {}", self.of.quantity(), x.label, y.label), height, &svg)
    }
}

struct Colours {
    scale: Scale,
    ends: (f64, f64),
}

impl Colours {
    fn new(heights: impl Iterator<Item = f64> + Clone) -> Self {
        let (low, high) = span(heights.clone().filter(|it| *it != 0.0)).unwrap_or((0.0, 1.0));
        if call_for_log(heights) {
            return Self { scale: Scale::log(low, high), ends: (low, high) };
        }
        let ends = (low.min(0.0), high.max(0.0));
        Self { scale: Scale::linear(ends.0, ends.1, 6.0), ends }
    }

    /// From 1 up for positive heights, and from -1 down for negative ones, which are on the same scale.
    fn shade(&self, height: f64) -> i32 {
        let share = match self.scale.is_log {
            true => self.scale.place(height),
            false => height.abs() / self.ends.1.max(-self.ends.0),
        };
        (SHADES * share).ceil().max(1.0).copysign(height) as i32
    }

    /// To the right of `map`.
    fn draw_bar(&self, svg: &mut String, map: Frame) {
        const PIECES: u32 = 64;
        let (frame, left) = (Frame { up: &self.scale, ..map }, map.right + 10.0);
        let (low, high) = self.ends;
        let at = |piece: f64| match (piece / f64::from(PIECES), self.scale.is_log) {
            (share, true) => low.powf(1.0 - share) * high.powf(share),
            (share, false) => low + share * (high - low),
        };
        for piece in (0..PIECES).map(f64::from) {
            let (from, to) = (frame.y(at(piece)), frame.y(at(piece + 1.0)));
            let colour = colour_of(self.shade(at(piece + 0.5)));
            _ = write!(svg, r#"<path d="M{left} {from}h12V{to}h-12z" fill="{colour}"/>"#);
        }
        for (value, label) in &self.scale.ticks {
            let (x, y) = (left + 17.0, tenths(frame.y(*value) + 4.5));
            _ = write!(svg, r#"<text x="{x}" y="{y}" opacity=".7">{}</text>"#, escape(label));
        }
    }
}

/// Negative shades are red.
fn colour_of(shade: i32) -> String {
    let share = f64::from(shade.abs()) / SHADES;
    // The ramp's palest colour would look like an empty cell.
    if shade > 0 {
        ramp(0.08 + 0.92 * share)
    } else {
        format!("hsl(4,75%,{:.0}%)", 84.0 - 46.0 * share)
    }
}
