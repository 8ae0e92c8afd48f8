//! Shows scans and comparisons: in a terminal, as a plot, and as a page that needs no other file.
//!
//! Labels, values and errors are users' text. They enter markup only through `html::escape`, and
//! a terminal only through `printable`.

mod chart;
pub(crate) mod compare;
mod curves;
mod figures;
mod heat;
mod html;
mod recipe;
pub(crate) mod scan;
mod table;
mod tradeoff;

/// `text` without the characters that would command a terminal, or that XML forbids.
pub(crate) fn printable(text: &str) -> String {
    let hidden = |c: char| (c.is_control() && c != '\n') || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.replace('\t', " ").replace(hidden, "\u{fffd}")
}

/// Breaks `text` into indented lines that fit a terminal.
fn paragraph(text: &str) -> String {
    const WIDTH: usize = 96;
    let mut lines = vec![String::new()];
    for word in printable(text).split_whitespace() {
        let line = lines.last_mut().expect("there is always one");
        if !line.is_empty() && line.chars().count() + word.chars().count() >= WIDTH {
            lines.push(format!(" {word}"));
        } else {
            line.extend([" ", word]);
        }
    }
    lines.iter().map(|line| format!(" {line}\n")).collect()
}
