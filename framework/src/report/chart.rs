//! Draws curves with error bars as SVG.

use std::fmt::Write;

use crate::markup::html::escape;
use crate::markup::svg::{CHARACTER, GREY, round_step, shorten, text_width};
use crate::scan::units;

const LINE: f64 = 20.0;

#[derive(Clone)]
pub(super) struct Style {
    pub colour: String,
    /// 0 is a solid line with filled dots.
    pub pattern: usize,
    /// Whether a line runs through the dots.
    pub is_joined: bool,
}

impl Style {
    const DASHES: [&str; 4] = ["none", "7 5", "2 4", "10 4 2 4"];
    pub const PATTERNS: usize = Self::DASHES.len();

    fn line(&self, path: &str) -> String {
        if !self.is_joined {
            return String::new();
        }
        format!(
            r#"<path d="{path}" fill="none" stroke="{}" stroke-width="2" stroke-linejoin="round" stroke-dasharray="{}"/>"#,
            self.colour,
            Self::DASHES[self.pattern]
        )
    }

    fn dot(&self, x: f64, y: f64, tip: &str) -> String {
        let colour = &self.colour;
        let fill = if self.pattern == 0 { colour } else { r##"#fff" class="hollow"## };
        format!(
            r#"<circle cx="{x:.1}" cy="{y:.1}" r="3.2" stroke="{colour}" stroke-width="1.6" fill="{fill}"><title>{}</title></circle>"#,
            escape(tip)
        )
    }
}

pub(super) struct XAxis {
    title: String,
    /// Labels, each with its place from 0 to 1.
    ticks: Vec<(String, f64)>,
    /// The values at the first tick and the last, or their logarithms on such a scale.
    ends: (f64, f64),
}

impl XAxis {
    /// Numbers get a linear scale, or a logarithmic one if they would crowd; words are spaced evenly.
    pub fn new(title: &str, labels: Vec<String>) -> Self {
        let number = |label: &String| label.parse::<f64>().ok().filter(|value| value.is_finite());
        let numbers: Option<Vec<f64>> = labels.iter().map(number).collect();
        let values =
            numbers.unwrap_or_else(|| (0..labels.len()).map(|index| index as f64).collect());
        let mut ticks: Vec<(String, f64)> = labels.into_iter().zip(values).collect();
        ticks.sort_by(|a, b| a.1.total_cmp(&b.1));
        let mut title = title.to_owned();
        if let [(_, first), .., (_, last)] = ticks[..] {
            let median = ticks[(ticks.len() - 1) / 2].1;
            if first > 0.0 && last > 16.0 * first && median < last / 3.0 {
                ticks.iter_mut().for_each(|tick| tick.1 = tick.1.ln());
                title += " (logarithmic)";
            }
        }
        Self::spread(title, ticks)
    }

    /// A logarithmic scale with round times as its ticks, which reaches over all of `seconds`.
    pub fn of_times(title: &str, seconds: impl Iterator<Item = f64>) -> Self {
        let (least, most) = seconds.fold((f64::MAX, 0.0_f64), |(a, b), at| (a.min(at), b.max(at)));
        let factors: &[f64] = if most > 1e3 * least { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let round = (-9..9).flat_map(|power| factors.iter().map(move |by| by * 10_f64.powi(power)));
        let round: Vec<f64> = round.collect();
        let first = round.iter().rposition(|time| *time <= least).unwrap_or(0);
        let last = round.iter().position(|time| *time > most).unwrap_or(round.len() - 1);
        let label = |time| units::time(time).replace(".00 ", " ").replace(".0 ", " ");
        let ticks = round[first..=last].iter().map(|&time| (label(time), time.ln())).collect();
        Self::spread(format!("{title} (logarithmic)"), ticks)
    }

    /// Turns the ticks' values, which rise, into places.
    fn spread(title: String, mut ticks: Vec<(String, f64)>) -> Self {
        let (first, last) = ticks.first().zip(ticks.last()).map_or((0.0, 0.0), |(a, b)| (a.1, b.1));
        for tick in &mut ticks {
            tick.1 = if last > first { (tick.1 - first) / (last - first) } else { 0.5 };
        }
        Self { title, ticks, ends: (first, last) }
    }

    /// On an axis that [`of_times`](Self::of_times) made.
    pub fn place_of_time(&self, seconds: f64) -> f64 {
        (seconds.ln() - self.ends.0) / (self.ends.1 - self.ends.0)
    }

    pub fn place(&self, label: &str) -> f64 {
        self.ticks.iter().find(|tick| tick.0 == label).map_or(0.5, |tick| tick.1)
    }
}

pub(super) struct Mark {
    /// Along the horizontal axis, from 0 to 1.
    pub place: f64,
    pub value: f64,
    /// The length of the error bar either way.
    pub margin: Option<f64>,
    /// Shown under the pointer.
    pub tip: String,
    pub recommended: bool,
}

pub(super) struct Curve {
    /// Its entry in the legend; empty for none.
    pub name: String,
    pub style: Style,
    pub marks: Vec<Mark>,
}

pub(super) struct Chart {
    pub x: XAxis,
    pub y_title: String,
    pub curves: Vec<Curve>,
    /// Of the plot with its axes. A heading and the legend add to the height.
    pub size: (f64, f64),
}

impl Chart {
    /// For a page, whose colours it takes.
    pub fn inline(&self) -> String {
        let (body, height) = self.draw();
        let (width, label) = (self.size.0, escape(&self.y_title));
        format!(
            "<svg viewBox=\"0 0 {width} {height}\" role=\"img\" aria-label=\"{label}\" font-size=\"13\" fill=\"currentColor\">\n{body}</svg>\n"
        )
    }

    /// A file of its own, on white.
    pub fn file(&self, title: &str, subtitle: &str) -> String {
        let (body, height) = self.draw();
        let (width, height) = (self.size.0 + 32.0, height + 84.0);
        let fit = |text: &str, size: f64| escape(&shorten(text, self.size.0 * 13.0 / size));
        let (title, subtitle) = (fit(title, 19.0), fit(subtitle, 12.0));
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="system-ui, 'Segoe UI', Helvetica, Arial, sans-serif" font-size="13" fill="#1b2330">
<title>{title}</title>
<rect width="100%" height="100%" rx="8" fill="#fff"/>
<text x="20" y="32" font-size="18" font-weight="600">{title}</text>
<text x="20" y="53" font-size="12" opacity=".7">{subtitle}</text>
<g transform="translate(16 72)">
{body}</g>
</svg>
"##
        )
    }

    fn draw(&self) -> (String, f64) {
        let (width, height) = self.size;
        let marks = || self.curves.iter().flat_map(|curve| &curve.marks);
        let highest = marks().map(|mark| mark.value).fold(0.0, f64::max);
        // One wild interval must not flatten every curve, so bars may run off the top.
        let reach = marks().map(|mark| mark.value + mark.margin.unwrap_or(0.0)).fold(0.0, f64::max);
        let (step, steps) = scale(reach.min(1.25 * highest));
        let ceiling = step * steps as f64;
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        let label = |index: usize| units::grouped(step * index as f64, decimals);

        let left = 16.0 + CHARACTER * label(steps).len() as f64;
        let (right, top, bottom) = (width - 8.0, 30.0, height - 46.0);
        let longest = self.x.ticks.iter().map(|tick| text_width(&tick.0)).fold(0.0, f64::max);
        let room =
            ((right - left) / self.x.ticks.len().max(1) as f64 - CHARACTER).max(6.0 * CHARACTER);
        let inset = (longest.min(room) / 2.0).max(24.0);
        let x = |place: f64| left + inset + place * (right - left - 2.0 * inset);
        let y = |value: f64| bottom - (value / ceiling).clamp(0.0, 1.0) * (bottom - top);

        let mut svg =
            format!(r#"<text x="4" y="13" font-weight="600">{}</text>"#, escape(&self.y_title));
        for index in 0..=steps {
            let (at, strength) = (y(step * index as f64), if index == 0 { 0.9 } else { 0.25 });
            _ = writeln!(
                svg,
                r#"<path d="M{left} {at:.1}H{right}" stroke="{GREY}" opacity="{strength}"/><text x="{}" y="{:.1}" text-anchor="end" opacity=".7">{}</text>"#,
                left - 8.0,
                at + 4.5,
                label(index)
            );
        }
        let mut free = f64::MIN;
        for (label, place) in &self.x.ticks {
            let (at, label) = (x(*place), shorten(label, room));
            _ = write!(svg, r#"<path d="M{at:.1} {bottom}v5" stroke="{GREY}"/>"#);
            if at - text_width(&label) / 2.0 >= free {
                free = at + text_width(&label) / 2.0 + CHARACTER;
                let (below, label) = (bottom + 20.0, escape(&label));
                _ = writeln!(
                    svg,
                    r#"<text x="{at:.1}" y="{below}" text-anchor="middle" opacity=".7">{label}</text>"#
                );
            }
        }
        let (middle, title) = ((left + right) / 2.0, escape(&shorten(&self.x.title, right - left)));
        _ = writeln!(
            svg,
            r#"<text x="{middle}" y="{}" text-anchor="middle" font-weight="600">{title}</text>"#,
            bottom + 40.0
        );

        for Curve { style, marks, .. } in &self.curves {
            let mut marks: Vec<_> = marks.iter().map(|mark| (x(mark.place), mark)).collect();
            marks.sort_by(|a, b| a.0.total_cmp(&b.0));
            let corners: Vec<_> =
                marks.iter().map(|(at, mark)| format!("{at:.1} {:.1}", y(mark.value))).collect();
            if corners.len() > 1 {
                svg += &style.line(&format!("M{}", corners.join("L")));
            }
            for (at, mark) in marks {
                if let Some(margin) = mark.margin {
                    let ends = [mark.value - margin, mark.value + margin];
                    // An end that lies off the plot has no cap.
                    let shown = ends.into_iter().filter(|end| (0.0..=ceiling).contains(end));
                    let caps: String =
                        shown.map(|end| format!("M{:.1} {:.1}h8", at - 4.0, y(end))).collect();
                    let [low, high] = ends.map(y);
                    _ = write!(
                        svg,
                        r#"<path class="interval" d="M{at:.1} {low:.1}V{high:.1}{caps}" stroke="{}" stroke-width="1.2" opacity=".75"/>"#,
                        style.colour
                    );
                }
                if mark.recommended {
                    svg += &ring(at, y(mark.value));
                }
                _ = writeln!(svg, "{}", style.dot(at, y(mark.value), &mark.tip));
            }
        }
        let legend_height = self.legend(&mut svg, left, height + 16.0);
        (svg, height + legend_height)
    }

    /// Draws the legend in as many equal columns as fit, and returns its height.
    fn legend(&self, svg: &mut String, left: f64, top: f64) -> f64 {
        let named = self.curves.iter().filter(|curve| !curve.name.is_empty());
        let mut entries: Vec<_> =
            named.map(|curve| (curve.name.as_str(), Some(&curve.style))).collect();
        if self.curves.iter().flat_map(|curve| &curve.marks).any(|mark| mark.recommended) {
            entries.push(("recommended", None));
        }
        let room = self.size.0 - left;
        let longest = entries.iter().map(|entry| text_width(entry.0)).fold(0.0, f64::max);
        let column = (longest + 52.0).min(room);
        let columns = (room / column) as usize;
        for (index, (name, style)) in entries.iter().enumerate() {
            let x = left + column * (index % columns) as f64;
            let y = top + LINE * (index / columns) as f64;
            *svg += &match style {
                Some(style) => style.line(&format!("M{x} {y}h28")) + &style.dot(x + 14.0, y, name),
                None => ring(x + 14.0, y),
            };
            let name = escape(&shorten(name, column - 36.0));
            _ = writeln!(svg, r#"<text x="{}" y="{}">{name}</text>"#, x + 35.0, y + 4.5);
        }
        LINE * entries.len().div_ceil(columns) as f64 + 8.0
    }
}

fn ring(x: f64, y: f64) -> String {
    format!(
        r##"<circle cx="{x:.1}" cy="{y:.1}" r="8.5" fill="#1a9b50" fill-opacity=".15" stroke="#1a9b50" stroke-width="2"/>"##
    )
}

/// A round step, and how many of them reach `highest`.
fn scale(highest: f64) -> (f64, usize) {
    let highest = if highest.is_normal() { highest * 1.02 } else { 1.0 };
    let step = round_step(highest, 7.0);
    (step, (highest / step).ceil() as usize)
}
