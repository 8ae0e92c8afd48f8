//! A table of texts, shown in a terminal or on a page.

use super::printable;
use crate::markup::html::escape;
use crate::scan::grid::{Setting, distinct};
use crate::scan::units::WIDEST_COLUMN;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Align {
    Left,
    Right,
}

struct Column {
    title: String,
    align: Align,
    cells: Vec<String>,
}

/// Built a column at a time, from one item for each row.
pub(super) struct Table<'a, Row> {
    rows: &'a [Row],
    columns: Vec<Column>,
}

impl<'a, Row> Table<'a, Row> {
    /// Starts with the columns that say which point a row is about.
    pub fn of_settings(rows: &'a [Row], setting: impl Fn(&Row) -> &Setting) -> Self {
        let mut table = Self { rows, columns: Vec::new() };
        for key in distinct(rows.iter().flat_map(|row| setting(row).vary.keys())) {
            table.column(key, Align::Left, |row| setting(row).value(key).map(str::to_owned));
        }
        if rows.iter().any(|row| setting(row).jobs > 1) {
            table.column("jobs", Align::Right, |row| Some(setting(row).jobs.to_string()));
        }
        table.column("threads", Align::Right, |row| Some(setting(row).threads.to_string()));
        table.column("streams", Align::Right, |row| Some(setting(row).streams.to_string()));
        table
    }

    /// Adds a column, unless no row has anything in it.
    pub fn column(&mut self, title: &str, align: Align, cell: impl Fn(&Row) -> Option<String>) {
        let cells: Vec<String> =
            self.rows.iter().map(|row| cell(row).unwrap_or_default()).collect();
        if cells.iter().any(|cell| !cell.is_empty()) {
            self.columns.push(Column { title: title.to_owned(), align, cells });
        }
    }

    /// `mark` gives the character before a row.
    pub fn text(&self, mark: impl Fn(&Row) -> char) -> String {
        let mut lines: Vec<String> =
            [' '].into_iter().chain(self.rows.iter().map(mark)).map(String::from).collect();
        for (index, Column { title, align, cells }) in self.columns.iter().enumerate() {
            let cells =
                [title].into_iter().chain(cells).map(|cell| printable(cell).replace('\n', " "));
            let cells: Vec<String> = cells.collect();
            let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
            let width = width.min(WIDEST_COLUMN);
            let gap = if index == 0 { " " } else { "  " };
            for (line, cell) in lines.iter_mut().zip(cells) {
                *line += &match align {
                    Align::Left => format!("{gap}{cell:<width$}"),
                    Align::Right => format!("{gap}{cell:>width$}"),
                };
            }
        }
        lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
    }

    /// `class` gives a row's class in the style sheet.
    pub fn html(&self, class: impl Fn(&Row) -> &'static str) -> String {
        let cell = |tag: &str, column: &Column, text: &str| {
            let class = if column.align == Align::Left { " class=\"text\"" } else { "" };
            format!("<{tag}{class}>{}</{tag}>", escape(text))
        };
        let head: String =
            self.columns.iter().map(|column| cell("th", column, &column.title)).collect();
        let row = |(index, row): (usize, &Row)| {
            let cells = self.columns.iter().map(|column| cell("td", column, &column.cells[index]));
            format!("<tr class=\"{}\">{}</tr>\n", class(row), cells.collect::<String>())
        };
        let body: String = self.rows.iter().enumerate().map(row).collect();
        format!(
            "<div class=\"scroll\"><table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table></div>\n"
        )
    }
}
