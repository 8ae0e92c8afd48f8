//! Sorts the histograms of one name into plots, and puts each on a card with its totals.

use std::fmt::Write;

use super::axis::{Axis, Bins};
use super::map::Map;
use super::overlay::Overlay;
use super::projection::{Content, Curve, Projection};
use crate::markup::html::{escape, section};
use crate::markup::svg::colour;

/// `number` is its place on the page. `names_sources` says whether the page has more than one.
pub(super) fn of_histogram(
    number: usize,
    name: &str,
    all: &[Projection],
    names_sources: bool,
) -> String {
    let (mut overlays, mut maps) = (Vec::<Vec<Curve>>::new(), String::new());
    for projection in all {
        if let Some(y) = projection.map_axis() {
            let caption = if names_sources { &projection.source } else { "" };
            maps += &section(name, caption, &map(projection, y));
            continue;
        }
        // One source's categories share a plot. Of several sources, each category has its own.
        for curve in projection.curves() {
            let goes_with = |other: &Curve| {
                (all.len() == 1 || other.category == curve.category)
                    && other.of.x.names() == curve.of.x.names()
            };
            match overlays.iter_mut().find(|overlay| goes_with(&overlay[0])) {
                Some(overlay) => overlay.push(curve),
                None => overlays.push(vec![curve]),
            }
        }
    }
    let mut cards = String::new();
    for (index, curves) in overlays.iter().enumerate() {
        let Curve { of, category, .. } = curves[0];
        let by_category = category.is_some() && all.len() == 1;
        let caption = match (&of.y, category) {
            (Some(y), _) if by_category && names_sources => {
                format!("{}, by {}", of.source, y.label)
            }
            (Some(y), _) if by_category => format!("By {}", y.label),
            (Some(y), Some(category)) => format!("{}: {category}", y.label),
            _ => String::new(),
        };
        let name_of = |curve: &Curve<'_>| match curve.category {
            Some(category) if by_category => Some(category.to_owned()),
            _ => names_sources.then(|| curve.of.source.clone()),
        };
        let overlay = Overlay::new(curves);
        let density = overlay
            .is_density
            .then_some("Bins differ in width, so heights are contents over widths.");
        let markup = overlay.html(&format!("log-{number}-{index}"), !by_category)
            + &totals(curves, name_of)
            + &notes(curves.iter().map(|curve| curve.of), density);
        cards += &section(name, &caption, &markup);
    }
    cards + &maps
}

/// The legend, with what each curve holds in all and beyond its axis.
fn totals(curves: &[Curve], name_of: impl Fn(&Curve) -> Option<String>) -> String {
    let first = curves[0].of;
    let flows: &[&str] = match first.x.bins {
        Bins::Edges(_) => &["Underflow", "Overflow"],
        Bins::Categories { has_other: true, .. } => &["Other"],
        Bins::Categories { .. } => &[],
    };
    let mut rows = String::new();
    for (index, curve) in curves.iter().enumerate() {
        rows += "<tr>";
        if let Some(name) = name_of(curve) {
            let (colour, name) = (colour(index, curves.len()), escape(&name));
            _ = write!(
                rows,
                r#"<td class="text"><i class="key" style="background:{colour}"></i>{name}</td>"#
            );
        }
        let beyond = [curve.slots[0], curve.slots[curve.slots.len() - 1]];
        let all = curve.slots.iter().copied().sum();
        rows += &cells([all].iter().chain(&beyond[2 - flows.len()..]), curve.of);
        rows += "</tr>";
    }
    let is_alike = curves.iter().all(|curve| curve.of.is_weighted == first.is_weighted);
    let quantity = if is_alike { first.quantity() } else { "Entries or weights" };
    let titles = name_of(&curves[0]).map(|_| "").into_iter().chain([quantity]);
    table(titles.chain(flows.iter().copied()), &rows)
}

fn map(of: &Projection, y: &Axis) -> String {
    let map = Map::new(of, y);
    let all = of.rows.iter().flatten().copied().sum();
    let of_x = |slot: usize| of.rows.iter().map(|row| row[slot]).sum();
    let of_y = |slot: usize| of.rows[slot].iter().copied().sum();
    let mut rows = String::new();
    for (axis, of_slot) in [(&of.x, &of_x as &dyn Fn(usize) -> Content), (y, &of_y)] {
        let contents = [all, of_slot(0), of_slot(axis.count() + 1)];
        _ = write!(
            rows,
            r#"<tr><td class="text">{}</td>{}</tr>"#,
            escape(&axis.label),
            cells(&contents, of)
        );
    }
    let density =
        map.is_density.then_some("Cells differ in size, so colours are contents over areas.");
    let has_names = of.x.names().or(y.names()).is_some();
    let beyond = if has_names { "Overflow or other" } else { "Overflow" };
    map.html() + &table(["", of.quantity(), "Underflow", beyond], &rows) + &notes([of], density)
}

fn cells<'c>(contents: impl IntoIterator<Item = &'c Content>, of: &Projection) -> String {
    contents.into_iter().map(|it| format!("<td>{}</td>", it.text(of.is_weighted))).collect()
}

fn table<'t>(titles: impl IntoIterator<Item = &'t str>, rows: &str) -> String {
    let titles: String = titles.into_iter().map(|title| format!("<th>{title}</th>")).collect();
    format!(
        "<div class=\"scroll\"><table><thead><tr>{titles}</tr></thead><tbody>{rows}</tbody></table></div>"
    )
}

fn notes<'p>(of: impl IntoIterator<Item = &'p Projection>, more: Option<&'p str>) -> String {
    let (mut notes, mut is_empty) = (indexmap::IndexSet::new(), true);
    for projection in of {
        notes.extend(projection.notes.iter().map(String::as_str));
        is_empty &= projection.rows.iter().flatten().all(|content| content.is_empty());
    }
    notes.extend(if is_empty { Some("The histogram is empty.") } else { more });
    match Vec::from_iter(notes).join(" ") {
        text if text.is_empty() => text,
        text => format!("<p class=\"muted\">{}</p>\n", escape(&text)),
    }
}
