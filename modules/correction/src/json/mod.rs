//! JSON as correctionlib reads it: with `Infinity` and `NaN`, and with its rounding of numbers,
//! neither of which serde_json has.
//!
//! A file is checked and indexed once. Values are decoded when asked for, so the corrections that
//! a job does not use cost little.

mod number;
mod scan;

use std::borrow::Cow;
use std::fmt::{Display, Write};

use crate::error::{Error, Result, listed};

#[derive(Debug)]
pub(crate) struct Document {
    text: String,
    /// Every value and key, in the order of the text.
    tokens: Vec<Token>,
}

#[derive(Clone, Copy, Debug)]
struct Token {
    offset: u32,
    /// The first token that is not part of this one.
    next: u32,
}

impl Document {
    pub fn parse(mut text: String) -> Result<Self> {
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Ok(Self { tokens: scan::tokens(&text)?, text })
    }

    pub fn root(&self) -> Json<'_> {
        self.at(0)
    }

    /// The value that has this [`Json::index`].
    pub fn at(&self, index: u32) -> Json<'_> {
        Json { document: self, index }
    }
}

/// A value in a document.
#[derive(Clone, Copy)]
pub(crate) struct Json<'d> {
    document: &'d Document,
    pub index: u32,
}

impl<'d> Json<'d> {
    fn token(self) -> Token {
        self.document.tokens[self.index as usize]
    }

    /// The text from this value to the end of the file.
    fn onwards(self) -> &'d str {
        &self.document.text[self.token().offset as usize..]
    }

    pub fn is_object(self) -> bool {
        self.onwards().starts_with('{')
    }

    pub fn is_text(self) -> bool {
        self.onwards().starts_with('"')
    }

    fn children(self) -> impl Iterator<Item = Self> {
        let (mut next, end) = (self.index + 1, self.token().next);
        std::iter::from_fn(move || {
            let child = (next < end).then(|| self.document.at(next))?;
            next = child.token().next;
            Some(child)
        })
    }

    /// An object's keys and values.
    fn members(self) -> impl Iterator<Item = (Cow<'d, str>, Self)> {
        let mut children = self.children();
        std::iter::from_fn(move || Some((children.next()?.text().ok()?, children.next()?)))
    }

    /// `None` if the key is absent or null.
    pub fn optional(self, key: &str) -> Result<Option<Self>> {
        if !self.is_object() {
            return Err(self.expected("an object"));
        }
        let value = self.members().find(|(name, _)| name == key).map(|(_, value)| value);
        Ok(value.filter(|value| !value.onwards().starts_with('n')))
    }

    pub fn get(self, key: &str) -> Result<Self> {
        self.optional(key)?.ok_or_else(|| self.error(format_args!("`{key}` is missing")))
    }

    pub fn items(self) -> Result<impl Iterator<Item = Self>> {
        if !self.onwards().starts_with('[') {
            return Err(self.expected("a list"));
        }
        Ok(self.children())
    }

    /// Converts each item of a list.
    pub fn each<T>(self, convert: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        self.items()?.map(convert).collect()
    }

    /// Converts each item of the list `key`, which may be absent.
    pub fn each_of<T>(self, key: &str, convert: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        self.optional(key)?.map_or(Ok(Vec::new()), |list| list.each(convert))
    }

    pub fn text(self) -> Result<Cow<'d, str>> {
        let text = self.is_text().then(|| scan::string(self.onwards())).flatten();
        text.map(|(text, _)| text).ok_or_else(|| self.expected("text"))
    }

    /// What the text stands for.
    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        let found = choices.iter().find(|(name, _)| *name == text);
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let names = listed(choices.iter().map(|(name, _)| name));
            self.error(format_args!("`{text}` is none of {names}"))
        })
    }

    pub fn number(self) -> Result<f64> {
        let (number, _) = number::read(self.onwards()).ok_or_else(|| self.expected("a number"))?;
        number.value().ok_or_else(|| self.error("the number is too large"))
    }

    pub fn integer(self) -> Result<i64> {
        let text = self.onwards();
        let integer = number::read(text).and_then(|(_, length)| text[..length].parse().ok());
        integer.ok_or_else(|| self.expected("a whole number of 64 bits"))
    }

    fn expected(self, what: &str) -> Error {
        self.error(format_args!("expected {what}"))
    }

    /// Says where the value is. This searches the file, so it is for what ends the reading.
    pub fn error(self, message: impl Display) -> Error {
        let place = scan::place(&self.document.text, self.token().offset as usize);
        match self.path().strip_prefix('.') {
            Some(path) => Error::new(format_args!("{message}, at {path} ({place})")),
            None => Error::new(format_args!("{message}, at {place}")),
        }
    }

    /// Such as `.corrections[0].data.edges`.
    fn path(self) -> String {
        let holds = |outer: &Self| (outer.index..outer.token().next).contains(&self.index);
        let (mut outer, mut path) = (self.document.root(), String::new());
        loop {
            if outer.is_object()
                && let Some((key, value)) = outer.members().find(|(_, value)| holds(value))
            {
                let _ = write!(path, ".{key}");
                outer = value;
            } else if let Some((at, item)) = outer.children().enumerate().find(|(_, i)| holds(i)) {
                let _ = write!(path, "[{at}]");
                outer = item;
            } else {
                return path;
            }
        }
    }
}
