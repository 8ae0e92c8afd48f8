//! Two scans, in a terminal, as `compare.svg` and as `compare.html`.

use super::chart::Chart;
use super::curves::Layout;
use super::table::{Align, Table};
use super::{figures, paragraph};
use crate::markup::html::{self, escape, section};
use crate::scan::compare::{Comparison, Pair, Verdict};
use crate::scan::diagnosis::Diagnosis;
use crate::scan::grid::distinct;
use crate::scan::units;

const INTERVALS: &str = "The points' intervals all hold together with 95% confidence.";

pub(crate) fn text(comparison: &Comparison) -> String {
    let mark = |pair: &Pair| if class(pair) == "bad" { '!' } else { ' ' };
    let [(before, _), (after, _)] = comparison.sides;
    let summary = format!("From {before} to {after}: {}. {INTERVALS}", headline(comparison));
    let mut text = format!("{}\n{}", table(comparison).text(mark), paragraph(&summary));
    for (name, point) in recommendations(comparison) {
        text += &paragraph(&format!("{name} recommends {point}."));
    }
    text
}

/// Two searches may end at different settings, which are then in no pair.
fn recommendations<'a>(comparison: &Comparison<'a>) -> Vec<(&'a str, String)> {
    let sides = comparison.sides.into_iter().filter(|_| comparison.has_search());
    sides.filter_map(|(name, side)| Some((name, figures::tip(side.recommended()?)))).collect()
}

pub(crate) fn plot(comparison: &Comparison) -> String {
    chart(comparison)
        .file(&title(comparison), &format!("{} · bars: 95% confidence", headline(comparison)))
}

pub(crate) fn page(comparison: &Comparison) -> String {
    let count = |verdict| comparison.count(verdict).to_string();
    let overall = comparison
        .overall()
        .map(|(change, range)| (units::change(change), format!("mean change{}", within(range))));
    let mut tiles = Vec::from_iter(overall);
    let verdicts = [Verdict::Faster, Verdict::Slower, Verdict::Same].into_iter();
    let verdicts = distinct(verdicts.chain(comparison.pairs.iter().map(|pair| pair.verdict)));
    tiles.extend(verdicts.into_iter().map(|verdict| (count(verdict), verdict.word().to_owned())));
    let mood = ["bad", "good"]
        .into_iter()
        .find(|mood| comparison.pairs.iter().any(|pair| class(pair) == *mood));
    let mut body = format!(
        "<section class=\"verdict {}\">{}</section>\n",
        mood.unwrap_or(""),
        html::tiles(&tiles)
    );

    let warnings = comparison
        .warnings
        .iter()
        .map(|warning| format!("<p class=\"warning\">{}</p>", escape(warning)));
    body += &section("Warnings", "", &warnings.collect::<String>());
    body += &section(
        "Throughput",
        "The baseline is dashed. Bars are 95% confidence intervals.",
        &chart(comparison).inline(),
    );
    body += &section("Change by point", INTERVALS, &table(comparison).html(class));
    body += &html::columns(&comparison.sides.map(|(name, side)| {
        let header = &side.record.header;
        let mut facts = vec![("Scan of", header.args.clone()), ("Started", header.started.clone())];
        facts.extend(side.recommended().map(|point| ("Recommended", figures::tip(point))));
        facts.extend(header.machine.facts());
        section(name, "", &html::facts(&facts))
    }));
    html::page(
        "compare",
        &title(comparison),
        &super::scan::hardware(comparison.sides[1].1.record),
        &body,
    )
}

fn title(comparison: &Comparison) -> String {
    format!("{} → {}", comparison.sides[0].0, comparison.sides[1].0)
}

fn headline(comparison: &Comparison) -> String {
    let verdicts = distinct(comparison.pairs.iter().map(|pair| pair.verdict)).into_iter();
    let counts =
        verdicts.map(|verdict| format!("{} {}", comparison.count(verdict), verdict.word()));
    let mean = comparison.overall().map(|(change, range)| {
        format!("{} on average{}; points: ", units::change(change), within(range))
    });
    mean.unwrap_or_default() + &counts.collect::<Vec<_>>().join(", ")
}

fn interval((low, high): (f64, f64)) -> String {
    format!("{} to {}", units::change(low), units::change(high))
}

fn within(range: Option<(f64, f64)>) -> String {
    range.map_or(String::new(), |range| format!(" ({})", interval(range)))
}

fn class(pair: &Pair) -> &'static str {
    match pair.verdict {
        Verdict::Faster => "good",
        Verdict::Slower | Verdict::Broken => "bad",
        _ => "",
    }
}

fn table<'a>(comparison: &'a Comparison<'a>) -> Table<'a, Pair<'a>> {
    let mut table = Table::of_settings(&comparison.pairs, |pair| pair.before.setting);
    table.column("events/s before", Align::Right, |pair| {
        Some(units::number(pair.before.throughput?.mean))
    });
    table.column("after", Align::Right, |pair| Some(units::number(pair.after.throughput?.mean)));
    table.column("change", Align::Right, |pair| pair.change.map(units::change));
    table.column("interval", Align::Right, |pair| pair.interval.map(interval));
    table.column("verdict", Align::Left, |pair| Some(pair.verdict.word().to_owned()));
    table.column("limited by", Align::Left, |pair| {
        let limits = [pair.before, pair.after].map(|point| point.diagnosis.as_ref());
        Some(distinct(limits.into_iter().flatten().map(Diagnosis::brief)).join(" → "))
    });
    table
}

fn chart(comparison: &Comparison) -> Chart {
    let points = comparison.sides.iter().flat_map(|(_, side)| &side.points);
    let settings = distinct(points.map(|point| point.setting));
    let layout = if comparison.has_search() {
        let compared: Vec<_> = comparison.pairs.iter().map(|pair| pair.before.setting).collect();
        Layout::of_search(settings, &compared)
    } else {
        Layout::of(settings)
    };
    let mut all = Vec::new();
    for (index, (name, side)) in comparison.sides.iter().enumerate() {
        let mut curves = figures::rate_curves(side, &layout, None);
        figures::restyle(&mut curves, name, index == 0);
        all.extend(curves.into_iter().filter(|curve| !curve.marks.is_empty()));
    }
    Chart { x: layout.axis(), y_title: "events/s".to_owned(), curves: all, size: figures::WIDE }
}
