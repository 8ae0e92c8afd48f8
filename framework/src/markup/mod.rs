//! What the pages of scans and of plots have in common: their look, and how text gets into them.
//!
//! Labels, values and errors are users' text. They enter markup only through `html::escape`, and
//! a terminal only through `printable`.

pub(crate) mod html;
pub(crate) mod svg;

/// `text` without the characters that would command a terminal, or that XML forbids.
pub(crate) fn printable(text: &str) -> String {
    let hidden = |c: char| (c.is_control() && c != '\n') || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.replace('\t', " ").replace(hidden, "\u{fffd}")
}

/// With its thousands separated.
pub(crate) fn grouped(value: f64, decimals: usize) -> String {
    let mut text = format!("{value:.decimals$}");
    let sign = usize::from(value < 0.0);
    let mut end = text.find('.').unwrap_or(text.len());
    while end > 3 + sign {
        end -= 3;
        text.insert(end, ',');
    }
    text
}
