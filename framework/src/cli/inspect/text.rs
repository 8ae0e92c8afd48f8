//! A report as a page of text.

use std::fmt::Write;

use indexmap::IndexMap;

use super::report::{Input, Product, Report, describe_part};
use crate::cli::terminal::table;
use crate::module::inspect::Tree;
use crate::module::tally::Per;
use crate::scan::units::count;

const WIDTH: usize = 100;
/// A short page has at most so many lines of one list of names, and so many reasons.
const MOST_LINES: usize = 6;
const MOST_REASONS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Length {
    Short,
    Full,
}

/// A file's text with no control characters. The escape is the same in JSON and in TOML.
pub(super) fn escaped(text: &str) -> String {
    let mut plain = String::new();
    for character in text.chars() {
        match character.is_control() {
            true => _ = write!(plain, "\\u{:04x}", u32::from(character)),
            false => plain.push(character),
        }
    }
    plain
}

pub(super) fn escaped_lines(text: &str) -> String {
    text.split('\n').map(escaped).collect::<Vec<_>>().join("\n")
}

pub(super) fn page(report: &Report, length: Length) -> String {
    let mut text = format!("{}\n", escaped(&report.file));
    if let Some(by) = &report.written_by {
        let ending = if by.interrupted { ", in a job that was interrupted" } else { "" };
        _ = writeln!(text, "Written by beamfence {}{ending}", escaped(&by.version));
        if !by.configuration.is_null() {
            let words = by.configuration.to_string();
            text += &wrapped("Configuration: ", words.split_inclusive(','), "", length);
        }
    }
    if let Some(part) = &report.part {
        _ = writeln!(text, "It is {}", escaped(&describe_part(part)));
    }
    if !report.trees.is_empty() {
        _ = write!(
            text,
            "\n{}",
            table(&["Tree", "Format", "Entries"], report.trees.iter().map(row))
        );
    }
    if report.inputs.len() < report.trees.len() {
        text += "--tree NAME shows any one of them.\n";
    }
    for input in &report.inputs {
        text += &of_input(input, length);
    }
    text
}

fn row(tree: &Tree) -> Vec<String> {
    let entries = tree.entries.map_or("cannot be read".to_owned(), |count| count.to_string());
    vec![escaped(&tree.name), escaped(&tree.kind), entries]
}

/// A file that no source reads has only facts, which may have long names and several lines.
fn paragraphs(input: &Input, length: Length) -> String {
    let mut text = String::new();
    for (name, value) in &input.facts {
        _ = writeln!(text, "\n{}", escaped(name));
        for line in value.as_str().unwrap_or_default().lines() {
            text += &wrapped("  ", line.split(' '), " ", length);
        }
    }
    text
}

fn of_input(input: &Input, length: Length) -> String {
    if input.source.is_empty() {
        return paragraphs(input, length);
    }
    let mut text = format!("\n[source]\n{}\n", escaped_lines(&input.source.to_string()));
    if let Some(events) = input.events {
        _ = writeln!(text, "Events: {events}");
    }
    if let Some(ids) = input.ids.as_ref().filter(|ids| ids.iter().any(Option::is_some)) {
        let ids = ids.iter().map(|id| id.as_deref().unwrap_or("(none)"));
        text += &wrapped("Run, block and event from: ", ids, ", ", length);
    }
    for (name, value) in &input.facts {
        let words = value.as_str().unwrap_or_default().split(' ');
        text += &wrapped(&format!("{}: ", escaped(name)), words, " ", length);
    }
    text.push('\n');
    for product in &input.products {
        text += &of_product(product, length);
    }
    let reasons = grouped(input.left_out.iter().map(|it| (&*it.reason, &*it.name)));
    let shown = if length == Length::Short { MOST_REASONS } else { usize::MAX };
    if !reasons.is_empty() {
        _ = writeln!(text, "\nLeft out: {}", input.left_out.len());
    }
    for (reason, names) in reasons.iter().take(shown) {
        _ = writeln!(text, "  {}", escaped(reason));
        text += &listed("    ", names, length);
    }
    if reasons.len() > shown {
        _ = writeln!(text, "  {MORE} for {}", count(reasons.len() - shown, "other reason"));
    }
    if length == Length::Short && text.contains(MORE) {
        text += "\n--table NAME shows a table in full. Through a pipe, nothing is shortened.\n";
    }
    text
}

fn of_product(product: &Product, length: Length) -> String {
    let rows = match product.rows {
        Some(1) => "one row".to_owned(),
        Some(rows) => format!("{rows} rows"),
        None => "many rows".to_owned(),
    };
    let columns = count(product.columns.len(), "column");
    let what = match product.per {
        Some(Per::Run) => format!("{rows} for each run, {columns}"),
        Some(Per::Lumi) => format!("{rows} for each luminosity block, {columns}"),
        None if product.kind == "table" => format!("{rows}, {columns}"),
        None => format!("a `{}`", product.kind),
    };
    let mut text = format!("{}  ({what})\n", escaped(&product.tag));
    for (kind, names) in grouped(product.columns.iter().map(|it| (&*it.kind, &*it.name))) {
        text += &listed(&format!("  {kind:4}  "), &names, length);
    }
    text
}

/// The names of each key, in the order in which the keys first come.
fn grouped<'t>(pairs: impl Iterator<Item = (&'t str, &'t str)>) -> Vec<(&'t str, Vec<&'t str>)> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    pairs.for_each(|(key, name)| groups.entry(key).or_default().push(name));
    groups.into_iter().collect()
}

/// Spaces part the names, so one that has a space is quoted.
fn listed(head: &str, names: &[&str], length: Length) -> String {
    let quoted = |name: &&str| match name.is_empty() || name.contains(char::is_whitespace) {
        true => format!("\"{name}\""),
        false => name.to_string(),
    };
    wrapped(
        head,
        names.iter().map(quoted).collect::<Vec<_>>().iter().map(String::as_str),
        " ",
        length,
    )
}

/// Starts the line that stands for what a short page omits.
const MORE: &str = "... and more";

/// `words` after `head`, in lines that are indented as far.
fn wrapped<'w>(
    head: &str,
    mut words: impl Iterator<Item = &'w str>,
    gap: &str,
    length: Length,
) -> String {
    let indent = " ".repeat(head.chars().count());
    let mut lines = vec![head.to_owned() + &escaped(words.next().unwrap_or_default())];
    for word in words.map(escaped) {
        let last = lines.last_mut().expect("there is a first line");
        *last += gap;
        match last.chars().count() + word.chars().count() <= WIDTH {
            true => *last += &word,
            false => lines.push(indent.clone() + &word),
        }
    }
    if length == Length::Short && lines.len() > MOST_LINES + 1 {
        let omitted = lines.split_off(MOST_LINES).len();
        lines.push(format!("{indent}{MORE}, in {omitted} lines"));
    }
    lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_short_page_omits_names() {
        let names: Vec<String> = (0..600).map(|index| format!("Mu{index}")).collect();
        let page = |length| wrapped("  bool  ", names.iter().map(String::as_str), " ", length);
        assert!(page(Length::Full).split_whitespace().skip(1).eq(&names));
        assert!(page(Length::Full).lines().all(|line| line.len() <= WIDTH));
        let omitted = page(Length::Full).lines().count() - MOST_LINES;
        assert!(page(Length::Short).ends_with(&format!(" ... and more, in {omitted} lines\n")));
        assert_eq!(page(Length::Short).lines().count(), MOST_LINES + 1);
    }
}
