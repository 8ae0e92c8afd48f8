//! Errors, and how they show their place.

use std::fmt;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;

/// How many characters of a long line are shown on each side of an error's start.
const SHOWN: usize = 70;

/// Some bytes of an expression's text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn join(self, other: Span) -> Span {
        Span { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub fn of(self, text: &str) -> &str {
        &text[self.start..self.end]
    }

    pub fn fault(self, message: impl Into<String>) -> Fault {
        Fault(Box::new((printable(&message.into()), self)))
    }

    /// For a message whose line breaks are meant.
    pub fn fault_in_lines(self, message: &str) -> Fault {
        Fault(Box::new((Vec::from_iter(message.lines().map(printable)).join("\n"), self)))
    }

    pub fn fail<T>(self, message: impl Into<String>) -> Result<T> {
        Err(self.fault(message))
    }
}

/// An [`Error`] that does not yet have its text.
#[derive(Debug)]
pub(crate) struct Fault(Box<(String, Span)>);

pub(crate) type Result<T = ()> = std::result::Result<T, Fault>;

impl Fault {
    pub fn within(self, text: &str) -> Error {
        let (message, span) = *self.0;
        Error { message, span: span.start..span.end, text: text.into() }
    }
}

/// What is wrong with an expression, at load or in an event. It is displayed as the message, the
/// user's line, and carets under the place.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    span: Range<usize>,
    text: String,
}

impl Error {
    /// What is wrong, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The place, in bytes of the expression's text.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (before, after) = self.text.split_at(self.span.start);
        let mut before = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        let mut after = after.split(['\n', '\r']).next().unwrap_or_default();
        let (mut opening, mut closing) = ("", "");
        if let Some((cut, _)) = before.char_indices().nth_back(SHOWN) {
            (opening, before) = ("... ", &before[cut..]);
        }
        if let Some((cut, _)) = after.char_indices().nth(SHOWN) {
            (closing, after) = (" ...", &after[..cut]);
        }
        let marked = printable(&after[..self.span.len().min(after.len())]);
        let before = format!("{opening}{}", printable(before));
        writeln!(f, "{}", self.message)?;
        writeln!(f, "  {before}{}{closing}", printable(after))?;
        write!(f, "  {}{}", " ".repeat(before.width()), "^".repeat(marked.width().max(1)))
    }
}

/// The text with nothing in it that a terminal would act on or hide.
fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '\t' => shown.push(' '),
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// The end of a message about an unknown name: the nearest known one, or else the first few.
pub(crate) fn suggest(name: &str, known: &[String]) -> String {
    const LISTED: usize = 12;
    let typed = name.to_lowercase();
    let slips = |other: &String| strsim::osa_distance(&typed, &other.to_lowercase());
    match known.iter().min_by_key(|other| slips(other)) {
        None => String::new(),
        Some(nearest) if slips(nearest) <= ((name.chars().count() + 1) / 3).min(3) => {
            format!("; did you mean `{nearest}`?")
        }
        Some(_) if known.len() <= LISTED => format!("; expected one of `{}`", known.join("`, `")),
        Some(_) => format!("; among the known names are `{}`", known[..LISTED].join("`, `")),
    }
}
