//! The rectangle that a plot is drawn in, and its axes.

use std::fmt::Write;

use super::scale::Scale;
use crate::markup::html::escape;
use crate::markup::svg::{CHARACTER, GREY, shorten, text_width};

pub(super) const WIDTH: f64 = 520.0;
/// The most room that the name of a category gets beside a map, and when it is slanted.
const NAME_WIDTH: f64 = 140.0;
const SLANTED_WIDTH: f64 = 200.0;

#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub across: &'a Scale,
    pub up: &'a Scale,
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

impl Frame<'_> {
    /// What the labels of these vertical scales need to the left of a frame.
    pub fn margin<'s>(scales: impl IntoIterator<Item = &'s Scale>) -> f64 {
        let labels = scales.into_iter().flat_map(|scale| &scale.ticks);
        labels.map(|tick| text_width(&tick.1)).fold(30.0, f64::max).min(NAME_WIDTH).ceil() + 10.0
    }

    pub fn x(&self, value: f64) -> f64 {
        tenths(self.left + self.across.place(value) * (self.right - self.left))
    }

    pub fn y(&self, value: f64) -> f64 {
        tenths(self.bottom - self.up.place(value) * (self.bottom - self.top))
    }

    /// The title above the frame, and the labels to its left with lines of this `length`.
    pub fn vertical_axis(&self, svg: &mut String, title: &str, length: f64) {
        let (left, mut lines) = (self.left, String::new());
        let title = escape(&shorten(title, WIDTH));
        _ = write!(svg, r#"<text x="2" y="{}" font-weight="600">{title}</text>"#, self.top - 11.0);
        let size = (0.9 * (self.bottom - self.top) / self.up.ticks.len() as f64).min(13.0);
        _ = write!(svg, r#"<g text-anchor="end" opacity=".7" font-size="{size:.0}">"#);
        for (value, label) in &self.up.ticks {
            let (y, label) = (self.y(*value), escape(&shorten(label, NAME_WIDTH + CHARACTER)));
            _ = write!(lines, "M{left} {y}h{length}");
            _ = write!(svg, r#"<text x="{}" y="{:.1}">{label}</text>"#, left - 7.0, y + size / 3.0);
        }
        let strength = if length > 0.0 { 0.25 } else { 1.0 };
        _ = writeln!(svg, r#"</g><path d="{lines}" stroke="{GREY}" opacity="{strength}"/>"#);
    }

    /// The ticks, the labels and the title below the frame. Returns where they end.
    pub fn horizontal_axis(&self, svg: &mut String, title: &str) -> f64 {
        let Self { left, right, bottom, across, .. } = *self;
        let room = (right - left) / across.ticks.len() as f64;
        let longest = across.ticks.iter().map(|tick| text_width(&tick.1)).fold(0.0, f64::max);
        let is_slanted = across.has_names && longest > room;
        let (mut lines, mut free) = (format!("M{left} {bottom}H{right}"), f64::MIN);
        let anchor = if is_slanted { "end" } else { "middle" };
        _ = write!(svg, r#"<g text-anchor="{anchor}" opacity=".7">"#);
        for (value, label) in &across.ticks {
            let (x, half) = (self.x(*value), text_width(label) / 2.0);
            _ = write!(lines, "M{x} {bottom}v5");
            if is_slanted {
                // At this slant, a name reaches to the left by half of its width.
                let (y, label) =
                    (bottom + 14.0, escape(&shorten(label, SLANTED_WIDTH.min(2.0 * x))));
                _ = write!(
                    svg,
                    r#"<text transform="translate({x} {y})rotate(-60)">{label}</text>"#
                );
            } else if across.has_names || x - half >= free {
                let x = tenths(x.min(WIDTH - half));
                free = x + half + CHARACTER;
                _ = write!(svg, r#"<text x="{x}" y="{}">{}</text>"#, bottom + 20.0, escape(label));
            }
        }
        let y = bottom + if is_slanted { 0.8 * longest.min(SLANTED_WIDTH) + 36.0 } else { 40.0 };
        let title = titled(&shorten(title, right - left), across);
        _ = writeln!(
            svg,
            r#"</g><path d="{lines}" stroke="{GREY}"/><text x="{}" y="{y:.0}" text-anchor="middle" font-weight="600">{}</text>"#,
            (left + right) / 2.0,
            escape(&title)
        );
        y + 8.0
    }
}

/// The title of an axis with this scale.
pub(super) fn titled(title: &str, scale: &Scale) -> String {
    format!("{title}{}", if scale.is_log { " (logarithmic)" } else { "" })
}

/// A whole drawing. `label` is for readers who cannot see it.
pub(super) fn drawing(label: &str, height: f64, markup: &str) -> String {
    format!(
        "<svg viewBox=\"0 0 {WIDTH} {height:.0}\" role=\"img\" aria-label=\"{}\" font-size=\"13\" fill=\"currentColor\">\n{markup}</svg>\n",
        escape(label)
    )
}

/// Such a coordinate prints short.
pub(super) fn tenths(coordinate: f64) -> f64 {
    (10.0 * coordinate).round() / 10.0
}
