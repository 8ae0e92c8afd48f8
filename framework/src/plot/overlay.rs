//! Draws curves over one axis: as steps, or as bars for categories.

use std::fmt::Write;

use super::axis::Axis;
use super::frame::{Frame, WIDTH, drawing, tenths};
use super::projection::Curve;
use super::ratio::Ratios;
use super::scale::{Scale, bounded, call_for_log, figure, span};
use crate::markup::html::escape;
use crate::markup::svg::{GREY, colour};

/// With more bins than these, none shows its content under the pointer.
const MOST_TIPS: usize = 120;

/// Curves whose axes are all of numbers, or all of the same categories.
pub(super) struct Overlay<'a> {
    curves: &'a [Curve<'a>],
    /// Whether contents are divided by their bins' widths, so that areas are true.
    pub is_density: bool,
    /// For each curve's bins, the height and its error.
    heights: Vec<Vec<(f64, f64)>>,
}

impl<'a> Overlay<'a> {
    pub fn new(curves: &'a [Curve<'a>]) -> Self {
        let width = curves[0].of.x.width(0);
        let is_density = !curves.iter().all(|curve| curve.of.x.has_width(width));
        let heights = |curve: &Curve| {
            let width = |bin| if is_density { curve.of.x.width(bin) } else { 1.0 };
            let bins = curve.bins().iter().enumerate().map(|(bin, content)| (content, width(bin)));
            bins.map(|(it, width)| (bounded(it.value / width), bounded(it.error() / width)))
                .collect()
        };
        Self { curves, is_density, heights: curves.iter().map(heights).collect() }
    }

    fn all_heights(&self) -> impl Iterator<Item = (f64, f64)> {
        self.heights.iter().flatten().copied()
    }

    fn linear_scale(&self) -> Scale {
        let ends = self.all_heights().flat_map(|(height, error)| [height - error, height + error]);
        let (low, high) = span(ends).filter(|ends| *ends != (0.0, 0.0)).unwrap_or((0.0, 1.0));
        Scale::linear(if self.has_negative() { 1.04 * low } else { 0.0 }, 1.04 * high.max(0.0), 7.0)
    }

    fn has_negative(&self) -> bool {
        self.all_heights().any(|(height, _)| height < 0.0)
    }

    /// `None` if no bin is positive.
    fn log_scale(&self) -> Option<Scale> {
        let filled = || self.all_heights().filter(|(height, _)| *height > 0.0);
        let (low, _) = span(filled().map(|it| it.0))?;
        let (_, high) = span(filled().map(|(height, error)| height + error))?;
        Some(Scale::log((low / 2.0).min(high / 70.0), 1.5 * high))
    }

    /// The drawing, after the switch `id` between its scales. `has_ratios` asks for the ratios of the
    /// curves to the first.
    pub fn html(&self, id: &str, has_ratios: bool) -> String {
        let first = self.curves[0].of;
        let ends = self.curves.iter().flat_map(|curve| <[f64; 2]>::from(curve.of.x.ends()));
        let across = &first.x.scale(span(ends).expect("there is a curve"));
        let has_one_axis = self.curves.iter().all(|curve| curve.of.x.bins == first.x.bins);
        let ratios = (has_ratios && has_one_axis).then(|| Ratios::new(self.curves)).flatten();
        let (linear, log) = (self.linear_scale(), self.log_scale());
        let left = Frame::margin(
            [&linear].into_iter().chain(&log).chain(ratios.iter().map(|it| &it.scale)),
        );
        let bottom = if ratios.is_some() { 230.0 } else { 280.0 };
        let frame = Frame { across, up: &linear, left, right: WIDTH - 12.0, top: 28.0, bottom };

        let (mut svg, mut switch) = (String::new(), String::new());
        self.draw(&mut svg, "linear", frame);
        if let Some(up) = &log {
            self.draw(&mut svg, "log", Frame { up, ..frame });
            let checked =
                if call_for_log(self.all_heights().map(|it| it.0)) { " checked" } else { "" };
            switch = format!(
                r#"<input type="checkbox" id="{id}"{checked}><label for="{id}">log</label>"#
            );
        }
        let lowest = ratios.as_ref().map_or(frame, |ratios| ratios.draw(&mut svg, frame));
        let height = lowest.horizontal_axis(&mut svg, &first.x.label);
        if has_one_axis && first.x.count() <= MOST_TIPS {
            self.draw_tips(&mut svg, Frame { bottom: lowest.bottom, ..frame });
        }
        switch + &drawing(&format!("{} by {}", self.quantity(), first.x.label), height, &svg)
    }

    fn quantity(&self) -> &'static str {
        let weighted = self.curves.iter().find(|curve| curve.of.is_weighted);
        weighted.unwrap_or(&self.curves[0]).of.quantity()
    }

    fn draw(&self, svg: &mut String, class: &str, frame: Frame) {
        let axis = &self.curves[0].of.x;
        let mut title = match (self.quantity(), axis.names()) {
            (quantity, Some(_)) => quantity.to_owned(),
            (quantity, None) if self.is_density => format!("{quantity} per unit of {}", axis.label),
            (quantity, None) => format!("{quantity} per bin of {}", short(axis.width(0))),
        };
        if frame.up.is_log && self.has_negative() {
            title += ", where positive";
        }
        _ = write!(svg, r#"<g class="{class}">"#);
        frame.vertical_axis(svg, &title, frame.right - frame.left);
        let (left, zero, right) = (frame.left, frame.y(0.0), frame.right);
        _ = write!(svg, r#"<path d="M{left} {zero}H{right}" stroke="{GREY}"/>"#);
        // The first curve lies on top.
        for (index, heights) in self.heights.iter().enumerate().rev() {
            let (axis, count) = (&self.curves[index].of.x, self.curves.len());
            let (mut outline, mut errors) = (String::new(), String::new());
            for (bin, &(height, error)) in heights.iter().enumerate() {
                let (from, to) = extent(frame, axis, bin, (index, count));
                let y = frame.y(height);
                _ = match axis.names() {
                    Some(_) => write!(outline, "M{from} {zero}V{y}H{to}V{zero}"),
                    None if bin == 0 => write!(outline, "M{from} {zero}V{y}H{to}"),
                    None => write!(outline, "V{y}H{to}"),
                };
                let (low, high) = (frame.y(height - error), frame.y(height + error));
                if low > high {
                    _ = write!(errors, "M{} {low}V{high}", tenths((from + to) / 2.0));
                }
            }
            let fill = match (axis.names(), count) {
                (Some(_), _) => 0.35,
                (None, 1) => 0.14,
                (None, _) => 0.0,
            };
            let colour = colour(index, count);
            _ = writeln!(
                svg,
                r#"<g stroke="{colour}"><path d="{outline}V{zero}" fill="{colour}" fill-opacity="{fill}" stroke-width="1.4" stroke-linejoin="round"/><path d="{errors}" opacity=".7"/></g>"#
            );
        }
        svg.push_str("</g>");
    }

    fn draw_tips(&self, svg: &mut String, frame: Frame) {
        let (axis, top, height) = (&self.curves[0].of.x, frame.top, frame.bottom - frame.top);
        svg.push_str(r#"<g class="tips">"#);
        for bin in 0..axis.count() {
            let (low, high) = (axis.edge(bin), axis.edge(bin + 1));
            let name = axis.names().map(|names| names[bin].clone());
            let name = name.unwrap_or_else(|| format!("{} to {}", short(low), short(high)));
            let contents = self.curves.iter().map(|it| it.bins()[bin].text(it.of.is_weighted));
            let tip = escape(&format!("{name}: {}", Vec::from_iter(contents).join("; ")));
            let (x, width) = (frame.x(low), tenths(frame.x(high) - frame.x(low)));
            _ = write!(
                svg,
                r#"<rect x="{x}" y="{top}" width="{width}" height="{height}"><title>{tip}</title></rect>"#
            );
        }
        svg.push_str("</g>\n");
    }
}

/// Where a bin of the curve `index` of `count` starts and ends. Bars stand side by side.
fn extent(frame: Frame, axis: &Axis, bin: usize, (index, count): (usize, usize)) -> (f64, f64) {
    let edge = |side: usize| match axis.names() {
        Some(_) => bin as f64 + 0.14 + 0.72 * (index + side) as f64 / count as f64,
        None => axis.edge(bin + side),
    };
    (frame.x(edge(0)), frame.x(edge(1)))
}

/// An edge or a width, without the zeros at its end.
fn short(value: f64) -> String {
    let text = figure(value, 5);
    match text.contains('.') && !text.contains('e') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text,
    }
}
