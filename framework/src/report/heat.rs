//! Heat maps of a scan's rates, where its points cover an area.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::figures::tip;
use crate::markup::html::escape;
use crate::markup::svg::ramp;
use crate::scan::analysis::{Analysis, Point};
use crate::scan::grid::{Setting, distinct};
use crate::scan::units;

#[derive(Clone, Copy)]
struct Side {
    title: &'static str,
    of: fn(&Setting) -> usize,
}

const THREADS: Side = Side { title: "threads", of: |setting| setting.threads };
const STREAMS: Side = Side { title: "streams", of: |setting| setting.streams };
const PER_THREAD: Side =
    Side { title: "streams per thread", of: |setting| setting.streams / setting.threads };
const BATCH: Side = Side { title: "batch", of: Setting::batch };
const PER_BATCH: Side =
    Side { title: "streams / batch", of: |setting| setting.streams / setting.batch().max(1) };

impl Side {
    fn values(self, points: &[&Point]) -> BTreeSet<usize> {
        points.iter().map(|point| (self.of)(point.setting)).collect()
    }
}

struct Map<'a> {
    caption: String,
    rows: Side,
    columns: Side,
    points: Vec<&'a Point<'a>>,
}

/// A map for each variant of a grid, or one of a search, all on one scale of colour.
pub(super) fn maps(analysis: &Analysis) -> String {
    let mut maps = if analysis.record.is_search() {
        Vec::from_iter(of_search(analysis))
    } else {
        of_grid(analysis)
    };
    maps.retain(Map::covers_an_area);
    if maps.is_empty() {
        return String::new();
    }
    let tables: String = maps.iter().map(|map| map.html(analysis)).collect();
    format!("<div class=\"maps\">{tables}</div>\n")
}

fn of_grid<'a>(analysis: &'a Analysis) -> Vec<Map<'a>> {
    let variant_of = |point: &Point| units::variant(point.setting);
    let map = |variant: Vec<String>| {
        let points = analysis.points.iter().filter(|point| variant_of(point) == variant);
        Map::new(variant.join(", "), THREADS, PER_THREAD, points.collect())
    };
    distinct(analysis.points.iter().map(variant_of)).into_iter().map(map).collect()
}

fn of_search<'a>(analysis: &'a Analysis) -> Option<Map<'a>> {
    let threads = analysis.recommended()?.setting.threads;
    let points = analysis.points.iter().filter(|point| point.setting.threads == threads).collect();
    Some(Map::new(units::count(threads, "thread"), BATCH, PER_BATCH, points))
}

impl<'a> Map<'a> {
    /// Streams that grow with the rows would make a slanting band, which `per_row` straightens.
    fn new(caption: String, rows: Side, per_row: Side, points: Vec<&'a Point<'a>>) -> Self {
        let divides =
            |point: &&Point| point.setting.streams.is_multiple_of((rows.of)(point.setting));
        let is_narrower = per_row.values(&points).len() < STREAMS.values(&points).len();
        let columns = if points.iter().all(divides) && is_narrower { per_row } else { STREAMS };
        Self { caption, rows, columns, points }
    }

    /// A single row, a single column and a diagonal say nothing that a curve does not.
    fn covers_an_area(&self) -> bool {
        let [rows, columns] = [self.rows, self.columns].map(|side| side.values(&self.points).len());
        rows > 1 && columns > 1 && 2 * self.points.len() > rows * columns
    }

    fn html(&self, analysis: &Analysis) -> String {
        let highest = analysis.points.iter().map(Point::rate).fold(0.0, f64::max);
        let recommended = analysis.recommended().map(|point| point.setting);
        let cell = |point: &&Point| {
            let tip = escape(&tip(point));
            if point.throughput.is_none() {
                return format!("<td class=\"bad\" title=\"{tip}\">failed</td>");
            }
            let class = if recommended == Some(point.setting) { "chosen" } else { "" };
            let (style, figure) = (heat(point.rate() / highest), compact(point.rate()));
            format!("<td class=\"{class}\" style=\"{style}\" title=\"{tip}\">{figure}</td>")
        };
        let columns = self.columns.values(&self.points);
        let mut html = format!(
            "<div class=\"scroll\"><table class=\"heat\"><caption>{}</caption>\
             <tr><th></th><th class=\"axis\" colspan=\"{}\">{}</th></tr><tr><th class=\"axis\">{}</th>",
            escape(&self.caption),
            columns.len(),
            self.columns.title,
            self.rows.title
        );
        html.extend(columns.iter().map(|count| format!("<th>{count}</th>")));
        for row in self.rows.values(&self.points) {
            _ = write!(html, "</tr>\n<tr><th>{row}</th>");
            for &column in &columns {
                let point = self.points.iter().find(|point| {
                    [self.rows, self.columns].map(|side| (side.of)(point.setting)) == [row, column]
                });
                html += &point.map_or("<td></td>".to_owned(), cell);
            }
        }
        html + "</tr></table></div>\n"
    }
}

/// The colours of a cell at `share` of the highest rate.
fn heat(share: f64) -> String {
    let ink = if share > 0.72 { "#fff" } else { "#10202c" };
    format!("background:{};color:{ink}", ramp(share))
}

fn compact(value: f64) -> String {
    let prefix = [(1e6, "M"), (1e3, "k")].into_iter().find(|prefix| value >= 0.9995 * prefix.0);
    let (size, prefix) = prefix.unwrap_or((1.0, ""));
    format!("{}{prefix}", units::number(value / size))
}
