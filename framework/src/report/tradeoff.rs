//! Throughput against latency: what each point's rate costs its events in time.

use super::chart::{Chart, Curve, Mark, Style, XAxis};
use super::figures::{WIDE, tip};
use crate::markup::svg::{GREY, colour};
use crate::scan::analysis::{Analysis, Point};
use crate::scan::grid::distinct;
use crate::scan::units;

/// A dot for each point, in a colour for each variant. One point alone gives no chart.
pub(super) fn chart(analysis: &Analysis) -> Option<Chart> {
    let mut points: Vec<(f64, &Point)> = analysis.points.iter().filter_map(with_latency).collect();
    if points.len() < 2 {
        return None;
    }
    let name_of = |point: &Point| match units::variant(point.setting).join(", ") {
        name if !name.is_empty() => name,
        _ if analysis.points.iter().any(|other| other.setting.batch() > 1) => "no batches".into(),
        _ => "measured".into(),
    };
    let names = distinct(points.iter().map(|(_, point)| name_of(point)));
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let no_flags = analysis.no_flags.as_ref().and_then(with_latency);
    let x = XAxis::of_times("median latency", points.iter().chain(&no_flags).map(|point| point.0));

    let recommended = analysis.recommended();
    let mark = |&(latency, point): &(f64, &Point)| Mark {
        place: x.place_of_time(latency),
        value: point.rate(),
        margin: None,
        tip: format!("{}, {}", tip(point), units::time(latency)),
        recommended: recommended.is_some_and(|chosen| std::ptr::eq(chosen, point)),
    };
    let curve = |name: &str, colour, pattern, marks| Curve {
        name: name.to_owned(),
        style: Style { colour, pattern, is_joined: false },
        marks,
    };

    let mut front: Vec<Mark> = Vec::new();
    for point in &points {
        if front.last().is_none_or(|last| point.1.rate() > last.value) {
            front.push(Mark { recommended: false, ..mark(point) });
        }
    }
    let style = Style { colour: GREY.to_owned(), pattern: 0, is_joined: true };
    let mut curves = vec![Curve { name: "the most at that latency".into(), style, marks: front }];
    for (index, name) in names.iter().enumerate() {
        let marks = points.iter().filter(|(_, point)| name_of(point) == *name).map(mark).collect();
        curves.push(curve(name, colour(index, names.len()), 0, marks));
    }
    if let Some(point) = no_flags {
        curves.push(curve("with no flags", "currentColor".to_owned(), 1, vec![mark(&point)]));
    }
    Some(Chart { x, y_title: "events/s".to_owned(), curves, size: WIDE })
}

fn with_latency<'a>(point: &'a Point<'a>) -> Option<(f64, &'a Point<'a>)> {
    let seconds = 1e-6 * point.typical?.worst(|job| job.latency_us.p50);
    (seconds > 0.0).then_some((seconds, point))
}
