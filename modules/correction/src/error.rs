//! Errors, and how a file's own words appear in them.

use std::fmt::{self, Display, Write};

/// The most names that a message lists.
const LISTED: usize = 20;

/// What is wrong, and where. It does not name the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<str>);

/// A result with this crate's error.
pub type Result<T = ()> = std::result::Result<T, Error>;

impl Error {
    /// Escapes control characters, since most messages quote the file.
    pub(crate) fn new(message: impl Display) -> Self {
        Self(printable(&message.to_string()).into())
    }

    pub(crate) fn in_correction(self, name: &str) -> Self {
        Self::new(format_args!("correction `{name}`: {self}"))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// `text` on one line, and safe for a terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

pub(crate) fn listed(names: impl IntoIterator<Item: Display>) -> String {
    let (mut names, mut list) = (names.into_iter(), String::new());
    for name in names.by_ref().take(LISTED) {
        let comma = if list.is_empty() { "" } else { ", " };
        let _ = write!(list, "{comma}`{name}`");
    }
    match names.count() {
        0 if list.is_empty() => "none".to_owned(),
        0 => list,
        more => format!("{list} and {more} more"),
    }
}
