//! The pictures of a scan: its curves and its bars.

use std::fmt::Write;

use super::chart::{Chart, Curve, Mark, Style};
use super::curves::Layout;
use crate::markup::html::{bar, escape};
use crate::markup::svg::colour;
use crate::run::Summary;
use crate::scan::analysis::{Analysis, Point};
use crate::scan::diagnosis::Diagnosis;
use crate::scan::record::Measurement;
use crate::scan::units;

pub(super) const WIDE: (f64, f64) = (960.0, 400.0);
const NARROW: (f64, f64) = (480.0, 290.0);

/// `1,234 events/s ± 0.5%`.
pub(super) fn rate(point: &Point) -> String {
    let Some(estimate) = point.throughput else { return "failed".to_owned() };
    let margin = estimate.relative_margin().map(|margin| format!(" ± {}", units::margin(margin)));
    format!("{} events/s{}", units::number(estimate.mean), margin.unwrap_or_default())
}

/// A point's setting and rate.
pub(super) fn tip(point: &Point) -> String {
    format!("{}: {}", units::setting(point.setting), rate(point))
}

/// The curves of `analysis`, with the marks that `mark` makes of their points.
fn curves(
    analysis: &Analysis,
    layout: &Layout,
    mark: impl Fn(&Point, f64) -> Option<Mark>,
) -> Vec<Curve> {
    let axis = layout.axis();
    let curve = |(index, name): (usize, &String)| {
        let points = analysis.points.iter().filter(|point| layout.is_on(name, point.setting));
        let place = |point: &Point| axis.place(&layout.tick_of(point.setting));
        let marks = points.filter_map(|point| mark(point, place(point))).collect();
        Curve { name: name.clone(), style: layout.style(index), marks }
    };
    layout.curves.iter().enumerate().map(curve).collect()
}

fn layout<'a>(analysis: &Analysis<'a>) -> Layout<'a> {
    let settings = analysis.points.iter().map(|point| point.setting).collect();
    match analysis.recommended().filter(|_| analysis.record.is_search()) {
        Some(recommended) => Layout::of_search(settings, &[recommended.setting]),
        None => Layout::of(settings),
    }
}

pub(super) fn rate_curves(
    analysis: &Analysis,
    layout: &Layout,
    ringed: Option<&Point>,
) -> Vec<Curve> {
    curves(analysis, layout, |point, place| {
        let (estimate, tip) = (point.throughput?, tip(point));
        let recommended = ringed.is_some_and(|ringed| ringed.setting == point.setting);
        Some(Mark { place, value: estimate.mean, margin: estimate.margin, tip, recommended })
    })
}

pub(super) fn throughput(analysis: &Analysis) -> Chart {
    let layout = layout(analysis);
    let curves = rate_curves(analysis, &layout, analysis.recommended());
    Chart { x: layout.axis(), y_title: "events/s".to_owned(), curves, size: WIDE }
}

/// A small chart of one figure of each point's typical repeat.
pub(super) fn small(
    analysis: &Analysis,
    unit: &str,
    figure: impl Fn(&Measurement) -> Option<f64>,
) -> String {
    let layout = layout(analysis);
    let mut curves = curves(analysis, &layout, |point, place| {
        let value = figure(point.typical?)?;
        let tip = format!("{}: {} {unit}", units::setting(point.setting), units::number(value));
        Some(Mark { place, value, margin: None, tip, recommended: false })
    });
    if curves.iter().all(|curve| curve.marks.is_empty()) {
        return String::new();
    }
    // The throughput chart's legend serves for all.
    curves.iter_mut().for_each(|curve| curve.name.clear());
    Chart { x: layout.axis(), y_title: unit.to_owned(), curves, size: NARROW }.inline()
}

/// How busy each resource is. Work that overlaps itself is no share of anything, and gets no bar.
pub(super) fn loads(diagnosis: &Diagnosis) -> String {
    let mut html = String::from("<div class=\"loads\">");
    for load in diagnosis.loads.iter().filter(|load| load.busy >= 0.005) {
        let colour = colour(usize::from(load.busy >= 0.8), 2);
        let figure = match load.overlap {
            Some(events) => {
                format!("<span>the work of {events:.1} events at once</span><span></span>")
            }
            None => {
                format!("{}<span>{:.0}%</span>", bar(&[(load.busy, &colour)]), 100.0 * load.busy)
            }
        };
        _ = writeln!(html, "<span>{}</span>{figure}", escape(&load.resource));
    }
    html + "</div>\n"
}

/// Each module's time per event, longest first. Device times are those of `device_timing`.
pub(super) fn module_times(summary: &Summary, device_timing: Option<&Summary>) -> String {
    const MOST_ROWS: usize = 20;
    const KINDS: [&str; 4] = ["CPU", "waiting", "kernels", "copies"];
    let per_event = |seconds: f64, of: &Summary| seconds / of.events.completed.max(1) as f64;
    let mut rows: Vec<(String, [f64; 4])> = Vec::new();
    for (label, module) in &summary.modules {
        let timed = device_timing.and_then(|timed| Some((timed.modules.get(label)?, timed)));
        let (device, timed) = timed.unwrap_or((module, summary));
        let [cpu, waiting] =
            [module.cpu_seconds, module.wait_seconds].map(|time| per_event(time, summary));
        let [kernels, copies] = [device.kernel_seconds, device.copy_seconds]
            .map(|time| per_event(time.unwrap_or(0.0), timed));
        rows.push((label.clone(), [cpu, waiting, kernels, copies]));
    }
    let total = |times: &[f64; 4]| times.iter().sum::<f64>();
    rows.sort_by(|a, b| total(&b.1).total_cmp(&total(&a.1)));
    if rows.len() > MOST_ROWS {
        let rest = rows.split_off(MOST_ROWS - 1);
        let sums = [0, 1, 2, 3].map(|kind| rest.iter().map(|row| row.1[kind]).sum());
        rows.push((format!("{} others", rest.len()), sums));
    }
    let longest = rows.iter().map(|row| total(&row.1)).fold(0.0, f64::max);
    let kinds: Vec<usize> =
        (0..4).filter(|&kind| rows.iter().any(|row| row.1[kind] > 0.0)).collect();
    let colours = [colour(0, 4), "#a9b2bf".to_owned(), colour(2, 4), colour(1, 4)];

    let mut html = String::from(
        "<div class=\"scroll\"><table class=\"times\"><thead><tr><th class=\"text\">module</th><th></th>",
    );
    for &kind in &kinds {
        _ = write!(
            html,
            "<th><i class=\"key\" style=\"background:{}\"></i>{}</th>",
            colours[kind], KINDS[kind]
        );
    }
    html += "</tr></thead><tbody>\n";
    for (label, times) in &rows {
        let parts = [0, 1, 2, 3].map(|kind| (times[kind] / longest, colours[kind].as_str()));
        _ = write!(
            html,
            "<tr><td class=\"text\">{}</td><td class=\"wide\">{}</td>",
            escape(label),
            bar(&parts)
        );
        for time in kinds.iter().map(|&kind| times[kind]) {
            _ = write!(
                html,
                "<td>{}</td>",
                if time > 0.0 { units::time(time) } else { String::new() }
            );
        }
        html += "</tr>\n";
    }
    html + "</tbody></table></div>\n"
}

/// Gives the curves of one of two overlaid scans their names and looks. The baseline is dashed.
pub(super) fn restyle(curves: &mut [Curve], scan: &str, baseline: bool) {
    let count = curves.len();
    for (index, curve) in curves.iter_mut().enumerate() {
        let colour =
            if count == 1 { colour(usize::from(baseline), 2) } else { colour(index, count) };
        curve.style = Style { colour, pattern: usize::from(baseline), is_joined: true };
        curve.name = format!("{scan}: {}", curve.name);
    }
}
