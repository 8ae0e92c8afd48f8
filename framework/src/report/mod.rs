//! Shows scans and comparisons: in a terminal, as a plot, and as a page that needs no other file.

mod chart;
pub(crate) mod compare;
mod curves;
mod figures;
mod heat;
mod recipe;
pub(crate) mod scan;
mod table;
mod tradeoff;

pub(crate) use crate::markup::printable;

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
