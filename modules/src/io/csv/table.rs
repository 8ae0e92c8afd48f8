//! Finds the header and the rows of a text table, as people and spreadsheets save it.

use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use beamfence::{Error, Result};

use super::fields::{SEPARATORS, split};
use super::lines::{Lines, MAX_ROW};
use super::marks::Marks;
use super::row::Row;
use crate::io::input::{Text, excerpt};

/// The most lines that a quoted field may span.
const MAX_ROW_LINES: u64 = 100;
/// The header is among this many first lines.
const MAX_HEADER_LINE: u64 = 1000;

/// A column to look for.
#[derive(Clone, Copy)]
pub(crate) struct Column {
    /// In lower case. Messages use the first.
    names: &'static [&'static str],
    required: bool,
}

impl Column {
    pub const fn required(names: &'static [&'static str]) -> Self {
        Self { names, required: true }
    }

    pub const fn optional(names: &'static [&'static str]) -> Self {
        Self { names, required: false }
    }

    fn describe(&self) -> String {
        format!("`{}`", self.names.join("` or `"))
    }
}

/// A table that is read a row at a time. Columns are addressed by their index in `open`'s list.
pub(crate) struct CsvTable {
    lines: Lines,
    columns: Vec<Column>,
    /// The field that holds each column.
    places: Vec<Option<usize>>,
    pub(super) separator: u8,
    /// The header's fields, without empty ones at its end.
    width: usize,
    row: Vec<u8>,
    fields: Vec<Range<usize>>,
    /// The line on which the row starts.
    pub(super) line: u64,
    /// Why the row's fields do not match the header's.
    pub(super) misshapen: Option<String>,
    pub(super) marks: Marks,
}

impl CsvTable {
    /// Opens the file and finds its header: the first line that names every required column.
    pub fn open(path: &Path, columns: &[Column]) -> Result<Self> {
        let (table, unused) = Self::at_header(Text::open_whole(path)?, columns)?;
        if !unused.is_empty() {
            let unused = excerpt(unused.join(", ").as_bytes());
            tracing::info!("{}: not using the columns {unused}", path.display());
        }
        Ok(table)
    }

    /// Like [`open`](Self::open), for a look at the header alone.
    pub(super) fn header(path: &Path, columns: &[Column]) -> Result<Self> {
        Ok(Self::at_header(Text::open(path)?, columns)?.0)
    }

    /// The names in the header that are none of `columns`.
    pub(super) fn unused_columns(path: &Path, columns: &[Column]) -> Result<Vec<String>> {
        Ok(Self::at_header(Text::open(path)?, columns)?.1)
    }

    /// Also returns the names of the file's other columns.
    fn at_header(text: Text, columns: &[Column]) -> Result<(Self, Vec<String>)> {
        let mut table = Self {
            lines: Lines::new(text),
            columns: columns.to_vec(),
            places: Vec::new(),
            separator: b',',
            width: 0,
            row: Vec::new(),
            fields: Vec::new(),
            line: 0,
            misshapen: None,
            marks: Marks::default(),
        };
        let names = table.find_header()?;
        table.place_columns(&names)?;
        let is_unused = |at| !table.places.contains(&Some(at));
        let unused =
            names.into_iter().enumerate().filter(|(at, it)| !it.is_empty() && is_unused(*at));
        let unused = unused.map(|(_, name)| name).collect();
        Ok((table, unused))
    }

    /// Whether the file has this column.
    pub fn has(&self, column: usize) -> bool {
        self.places[column].is_some()
    }

    /// Whether every one of `columns` that the file has comes before the others that are read.
    pub(super) fn starts_with(&self, columns: &[usize]) -> bool {
        let last = columns.iter().filter_map(|&column| self.places[column]).max();
        let others = (0..self.places.len()).filter(|column| !columns.contains(column));
        others.filter_map(|column| self.places[column]).all(|place| Some(place) > last)
    }

    /// The next row that is neither blank nor a `#` comment.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        self.next_row_of_any_shape()?.map(|row| row.check_shape().map(|()| row)).transpose()
    }

    /// An error here is the whole file's. What is wrong with the row alone is left for
    /// [`Row::check_shape`], and the rows after it can still be read.
    pub(super) fn next_row_of_any_shape(&mut self) -> Result<Option<Row<'_>>> {
        self.marks.check_so_far()?;
        while self.start_row()? {
            if is_comment(&self.row) {
                continue;
            }
            self.misshapen = None;
            if !split(&self.row, self.separator, &mut self.fields) && !self.join_quoted_lines()? {
                self.misshapen = Some("a quote opens in this row and is never closed".to_owned());
            } else if self.fields.iter().all(Range::is_empty) {
                continue;
            } else if !self.has_header_width() {
                self.misshapen = Some(self.describe_width());
            }
            let is_cut = self.fields.len() < self.width && self.lines.ended_in_a_line();
            if let Some(problem) = self.misshapen.as_ref().filter(|_| is_cut) {
                return Err(self.error(format_args!("{problem}; the file seems to be truncated")));
            }
            return Ok(Some(Row(self)));
        }
        self.marks.check_so_far()?;
        if let Some(line) = self.marks.doubtful_comma() {
            let problem = "the commas in this file's numbers could mark decimals or thousands; \
                           write decimal points and no thousands separators";
            return Err(self.error_at(line, problem));
        }
        Ok(None)
    }

    fn start_row(&mut self) -> Result<bool> {
        self.row.clear();
        self.line = self.lines.next_number();
        self.lines.append_to(&mut self.row)
    }

    /// Adds the lines that a quoted field spans. If that gives no proper row the quote is a stray
    /// one, which must not swallow other rows: they are put back, and the result is false.
    fn join_quoted_lines(&mut self) -> Result<bool> {
        let first = self.row.len();
        while self.row.len() <= MAX_ROW && self.lines.next_number() <= self.line + MAX_ROW_LINES {
            self.row.push(b'\n');
            if !self.lines.append_to(&mut self.row)? {
                self.row.pop();
                break;
            }
            if split(&self.row, self.separator, &mut self.fields) {
                let spans_lines = |column| self.field(column).contains(&b'\n');
                if self.has_header_width() && !(0..self.columns.len()).any(spans_lines) {
                    return Ok(true);
                }
                break;
            }
        }
        if let Some(taken) = self.row.get(first + 1..) {
            taken.rsplit(|&byte| byte == b'\n').for_each(|line| self.lines.put_back(line));
        }
        self.row.truncate(first);
        split(&self.row, self.separator, &mut self.fields);
        Ok(false)
    }

    fn has_header_width(&self) -> bool {
        self.fields.get(self.width..).is_some_and(|extra| extra.iter().all(Range::is_empty))
    }

    fn describe_width(&self) -> String {
        let count = self.fields.iter().rposition(|it| !it.is_empty()).map_or(0, |last| last + 1);
        let (width, row) = (self.width, excerpt(&self.row));
        let hint = match count > width && self.separator == b',' {
            true => "; numbers with decimal commas need `;` between the fields",
            false => "",
        };
        format!("the header has {width} fields, but this row has {count}: {row}{hint}")
    }

    /// Empty if the file or the row lacks the column.
    pub(super) fn field(&self, column: usize) -> &[u8] {
        let place = self.places[column].and_then(|place| self.fields.get(place));
        place.map_or(&[], |range| &self.row[range.clone()])
    }

    /// Whether the row ends at this column or before, so that its field may be cut short.
    pub(super) fn row_ends_by(&self, column: usize) -> bool {
        self.places[column].is_some_and(|place| place + 1 >= self.fields.len())
    }

    pub(super) fn name(&self, column: usize) -> &'static str {
        self.columns[column].names[0]
    }

    fn find_header(&mut self) -> Result<Vec<String>> {
        // The line that lacks the fewest columns is taken for the header that the user meant.
        let mut nearest: Option<(Vec<String>, u64, String)> = None;
        while self.line < MAX_HEADER_LINE && self.start_row()? {
            if self.row.trim_ascii().is_empty() {
                continue;
            }
            // numpy's `savetxt` writes the header as a comment.
            let line = self.row.trim_ascii_start().strip_prefix(b"#").unwrap_or(&self.row).to_vec();
            for separator in SEPARATORS {
                if !split(&line, separator, &mut self.fields) {
                    continue;
                }
                let names: Vec<String> =
                    self.fields.iter().map(|field| column_name(&line[field.clone()])).collect();
                let found = |column: &Column| names.iter().any(|n| column.names.contains(&&**n));
                let missing = self.columns.iter().filter(|c| c.required && !found(c));
                let missing: Vec<String> = missing.map(Column::describe).collect();
                if missing.is_empty() {
                    if separator == b' ' && !self.next_line_has_numbers()? {
                        continue;
                    }
                    self.separator = separator;
                    return Ok(names);
                }
                if nearest.as_ref().is_none_or(|(fewest, ..)| missing.len() < fewest.len()) {
                    nearest = Some((missing, self.line, excerpt(&line)));
                }
            }
        }
        let Some((missing, line, header)) = nearest else {
            return Err(self.error_at(1, "the file is empty; it needs a header row at least"));
        };
        let missing = missing.join(", and no column ");
        Err(self.error_at(line, format_args!("the header {header} has no column {missing}")))
    }

    /// Tells a header with spaces between its names from a title such as "x y and weight by hit".
    fn next_line_has_numbers(&mut self) -> Result<bool> {
        let is_number = |word: &[u8]| {
            let word = String::from_utf8_lossy(word).replacen(',', ".", 1);
            word.trim_matches('"').parse::<f64>().is_ok()
        };
        let next = self.lines.peek()?;
        let is_bare = self.fields.iter().filter(|f| !f.is_empty()).count() <= self.columns.len();
        Ok(next.is_none_or(|line| {
            line.split(u8::is_ascii_whitespace).any(is_number)
                || (is_bare && line.trim_ascii().is_empty())
        }))
    }

    fn place_columns(&mut self, names: &[String]) -> Result {
        for column in &self.columns {
            let mut places = (0..names.len()).filter(|&at| column.names.contains(&&*names[at]));
            self.places.push(places.next());
            if let (Some(Some(first)), Some(second)) = (self.places.last(), places.next()) {
                let (name, first, second) = (column.describe(), first + 1, second + 1);
                let problem = format!("columns {first} and {second} are both {name}; rename one");
                return Err(self.error(problem));
            }
        }
        self.width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        Ok(())
    }

    pub(super) fn error(&self, problem: impl Display) -> Error {
        self.error_at(self.line, problem)
    }

    pub(super) fn error_at(&self, line: u64, problem: impl Display) -> Error {
        self.lines.error(line, problem)
    }
}

/// A row that starts with one of a spreadsheet's errors, such as `#N/A`, must not vanish.
fn is_comment(line: &[u8]) -> bool {
    const ERRORS: [&[u8]; 7] = [b"N/A", b"DIV/0", b"VALUE!", b"REF!", b"NAME?", b"NUM!", b"NULL!"];
    let Some(rest) = line.trim_ascii_start().strip_prefix(b"#") else { return false };
    let word = rest.split(|byte| b",;\t|".contains(byte)).next().unwrap_or_default();
    // Other languages have other names for the errors, and a narrow cell is saved as `####`.
    let is_cell = word.len() < rest.len() && !word.iter().any(|b| *b == b' ' || b.is_ascii_digit());
    !is_cell && !ERRORS.iter().any(|error| rest.starts_with(error))
}

/// A header's field in lower case, without a unit in brackets.
fn column_name(field: &[u8]) -> String {
    let name = String::from_utf8_lossy(field).to_lowercase();
    let unit = name.find(['[', '(']).filter(|&at| at > 0 && name.ends_with([']', ')']));
    name[..unit.unwrap_or(name.len())].trim().to_owned()
}
