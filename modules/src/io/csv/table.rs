//! Reads named columns of numbers from a text table, as people and spreadsheets save it.

use std::cell::Cell;
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use beamfence::{Error, Result, bail};

use super::fields::{SEPARATORS, split};
use crate::io::input::{Text, excerpt};

/// The longest row, in bytes.
const MAX_ROW: usize = 1 << 20;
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

/// What the numbers so far say about the decimal mark, with the line that said it.
#[derive(Clone, Copy)]
enum Mark {
    Unknown,
    Point(u64),
    Comma(u64),
    /// Every comma so far could also have separated thousands, as in `1,234`.
    DoubtfulComma(u64),
}

/// A table that is read a row at a time. Columns are addressed by their index in `open`'s list.
pub(crate) struct CsvTable {
    text: Text,
    columns: Vec<Column>,
    /// The field that holds each column.
    places: Vec<Option<usize>>,
    separator: u8,
    /// The header's fields, without empty ones at its end.
    width: usize,
    row: Vec<u8>,
    fields: Vec<Range<usize>>,
    line: u64,
    mark: Cell<Mark>,
}

impl CsvTable {
    /// Opens the file and finds its header: the first line that names every required column.
    pub fn open(path: &Path, columns: &[Column]) -> Result<Self> {
        let mut table = Self {
            text: Text::open(path)?,
            columns: columns.to_vec(),
            places: Vec::new(),
            separator: b',',
            width: 0,
            row: Vec::new(),
            fields: Vec::new(),
            line: 0,
            mark: Cell::new(Mark::Unknown),
        };
        table.find_header()?;
        Ok(table)
    }

    /// Whether the file has this column.
    pub fn has(&self, column: usize) -> bool {
        self.places[column].is_some()
    }

    /// The next row that is neither blank nor a `#` comment.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        while self.start_row()? {
            if is_comment(&self.row) {
                continue;
            }
            while !split(&self.row, self.separator, &mut self.fields) {
                self.row.push(b'\n');
                let long = self.row.len() > MAX_ROW || self.text.line() > self.line + MAX_ROW_LINES;
                if long || !self.append_line()? {
                    return Err(self.error("a quote opens in this row and is never closed"));
                }
            }
            let Some(last) = self.fields.iter().rposition(|field| !field.is_empty()) else {
                continue;
            };
            if last < self.width && self.fields.len() >= self.width {
                return Ok(Some(Row(self)));
            }
            let (count, width, row) = (last + 1, self.width, excerpt(&self.row));
            let hint = match count > width && self.separator == b',' {
                true => "; numbers with decimal commas need `;` between the fields",
                false => "",
            };
            let problem = format!("the header has {width} fields, but this row has {count}: {row}");
            return Err(self.error(problem + hint));
        }
        if let Mark::DoubtfulComma(line) = self.mark.get() {
            let problem = "the commas in this file's numbers could mark decimals or thousands; \
                           write decimal points and no thousands separators";
            return Err(self.text.error(line, problem));
        }
        Ok(None)
    }

    fn start_row(&mut self) -> Result<bool> {
        self.row.clear();
        self.line = self.text.line();
        self.append_line()
    }

    fn append_line(&mut self) -> Result<bool> {
        let Some(line) = self.text.peek_line(MAX_ROW)? else { return Ok(false) };
        self.row.extend_from_slice(line);
        let length = line.len();
        self.text.consume_line(length);
        Ok(true)
    }

    fn find_header(&mut self) -> Result {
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
                    return self.accept_header(&names);
                }
                if nearest.as_ref().is_none_or(|(fewest, ..)| missing.len() < fewest.len()) {
                    nearest = Some((missing, self.line, excerpt(&line)));
                }
            }
        }
        let Some((missing, line, header)) = nearest else {
            bail!("{}:1: the file is empty; it needs a header row at least", self.text.name())
        };
        let missing = missing.join(", and no column ");
        Err(self.text.error(line, format_args!("the header {header} has no column {missing}")))
    }

    /// Tells a header with spaces between its names from a title such as "x y and weight by hit".
    fn next_line_has_numbers(&mut self) -> Result<bool> {
        let is_number = |word: &[u8]| {
            let word = String::from_utf8_lossy(word).replacen(',', ".", 1);
            word.trim_matches('"').parse::<f64>().is_ok()
        };
        let next = self.text.peek_line(MAX_ROW)?;
        let is_bare = self.fields.iter().filter(|f| !f.is_empty()).count() <= self.columns.len();
        Ok(next.is_none_or(|line| {
            line.split(u8::is_ascii_whitespace).any(is_number)
                || (is_bare && line.trim_ascii().is_empty())
        }))
    }

    fn accept_header(&mut self, names: &[String]) -> Result {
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
        let unused = names.iter().enumerate();
        let unused = unused.filter(|(at, n)| !n.is_empty() && !self.places.contains(&Some(*at)));
        let unused: Vec<&str> = unused.map(|(_, name)| &**name).collect();
        if !unused.is_empty() {
            let unused = excerpt(unused.join(", ").as_bytes());
            tracing::info!("{}: not using the columns {unused}", self.text.name());
        }
        Ok(())
    }

    fn error(&self, problem: impl Display) -> Error {
        self.text.error(self.line, problem)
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

/// One row of a [`CsvTable`].
pub(crate) struct Row<'a>(&'a CsvTable);

impl Row<'_> {
    /// Whether the file has this column.
    pub fn has(&self, column: usize) -> bool {
        self.0.has(column)
    }

    /// An error that names the file and this row's line.
    pub fn error(&self, problem: impl Display) -> Error {
        self.0.error(problem)
    }

    /// A finite `f32` or `f64`.
    pub fn float<T: fast_float2::FastFloat + Into<f64>>(&self, column: usize) -> Result<T> {
        let field = self.field(column);
        let value = match fast_float2::parse::<T, _>(field) {
            Ok(value) if field.contains(&b'.') => {
                self.saw(column, Mark::Point(self.0.line)).map(|()| value)?
            }
            Ok(value) => value,
            Err(_) => self.local_float(column)?,
        };
        match value.into().is_finite() {
            true => Ok(value),
            false => Err(self.bad(column, "is not a finite number")),
        }
    }

    /// A whole number, which may be written as `12.0` or `1.2e1`.
    pub fn integer<T: TryFrom<i128>>(&self, column: usize) -> Result<T> {
        let plain = str::from_utf8(self.field(column)).ok().and_then(|text| text.parse().ok());
        let value: i128 = match plain {
            Some(value) => value,
            None => match self.float::<f64>(column)? {
                value if value.fract() != 0.0 => Err(self.bad(column, "is not a whole number"))?,
                // Past this, neighbouring integers share a float.
                value if value.abs() >= 2f64.powi(53) => Err(self.bad(column, "has lost digits"))?,
                value => value as i128,
            },
        };
        T::try_from(value).map_err(|_| self.bad(column, "is out of range"))
    }

    fn field(&self, column: usize) -> &[u8] {
        self.0.places[column].map_or(&[], |place| &self.0.row[self.0.fields[place].clone()])
    }

    /// A number with a decimal comma, a typographic minus sign or no-break spaces around it.
    #[cold]
    fn local_float<T: fast_float2::FastFloat>(&self, column: usize) -> Result<T> {
        let text = String::from_utf8_lossy(self.field(column));
        let text = text.trim().replace('\u{2212}', "-");
        let Ok(value) = fast_float2::parse(text.replacen(',', ".", 1)) else {
            let is_mark = |c: char| c.is_whitespace() || ",.'".contains(c);
            let grouped = text.replace(is_mark, "").parse::<i128>().is_ok();
            let hint = if grouped { "; write it without thousands separators" } else { "" };
            return Err(self.bad(column, format_args!("is not a number{hint}")));
        };
        if let Some((whole, decimals)) = text.trim_start_matches(['-', '+']).split_once(',') {
            let could_group =
                (1..=3).contains(&whole.len()) && !whole.starts_with('0') && decimals.len() == 3;
            // Spreadsheets separate with semicolons only where the comma is the decimal mark.
            let doubtful = could_group && self.0.separator != b';';
            let mark = if doubtful { Mark::DoubtfulComma } else { Mark::Comma };
            self.saw(column, mark(self.0.line))?;
        } else if text.contains('.') {
            self.saw(column, Mark::Point(self.0.line))?;
        }
        Ok(value)
    }

    /// In a file with both marks, one of them separates thousands.
    fn saw(&self, column: usize, mark: Mark) -> Result {
        use Mark::{Comma, DoubtfulComma, Point, Unknown};
        let (here, there, line) = match (self.0.mark.get(), mark) {
            (Point(line), Comma(_) | DoubtfulComma(_)) => ("comma", "point", line),
            (Comma(line) | DoubtfulComma(line), Point(_)) => ("point", "comma", line),
            (Unknown, _) | (DoubtfulComma(_), Comma(_)) => {
                self.0.mark.set(mark);
                return Ok(());
            }
            _ => return Ok(()),
        };
        let problem = format_args!(
            "has a {here}, but a number on line {line} has a {there}; \
             use one decimal mark and no thousands separators"
        );
        Err(self.bad(column, problem))
    }

    fn bad(&self, column: usize, problem: impl Display) -> Error {
        let name = self.0.columns[column].names[0];
        match self.field(column) {
            [] => self.error(format_args!("column `{name}` is empty")),
            field => self.error(format_args!("{} in column `{name}` {problem}", excerpt(field))),
        }
    }
}
