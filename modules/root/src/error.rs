//! What went wrong, and where in the file.

use std::fmt;

/// The result of anything that touches a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A cause after its places, from the outermost. The caller adds the file's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<str>);

impl Error {
    pub(crate) fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string().into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::new("there is not enough memory for it")
    }
}

/// Says where an error happened.
pub(crate) trait Place<T> {
    fn place<P: fmt::Display>(self, place: impl FnOnce() -> P) -> Result<T>;
}

impl<T> Place<T> for Result<T> {
    #[inline]
    fn place<P: fmt::Display>(self, place: impl FnOnce() -> P) -> Result<T> {
        self.map_err(|error| Error::new(format_args!("{}: {error}", place())))
    }
}

/// Text from a file, for a message: short, and without control characters.
pub(crate) fn printable(text: &str) -> String {
    const SHOWN: usize = 120;
    let mut shown = String::new();
    for character in text.chars().take(SHOWN) {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    if text.chars().nth(SHOWN).is_some() {
        shown.push('…');
    }
    shown
}

/// A name from a file, for a message.
pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", printable(name))
}

macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::error::Error::new(format_args!($($message)*))) };
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($($message)*);
        }
    };
}

pub(crate) use {bail, ensure};
