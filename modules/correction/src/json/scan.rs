//! Checks JSON's syntax, and finds where each value starts.

use std::borrow::Cow;

use super::{Token, number};
use crate::error::{Error, Result};

/// Of lists and objects. It bounds all recursion over a correction's nodes.
const MAX_DEPTH: usize = 200;

pub(super) fn tokens(text: &str) -> Result<Vec<Token>> {
    if u32::try_from(text.len()).is_err() {
        return Err(Error::new("the text is larger than 4 GiB"));
    }
    let mut scanner = Scanner { text, offset: 0, tokens: Vec::new() };
    scanner.value(0)?;
    match scanner.peek() {
        None => Ok(scanner.tokens),
        Some(_) => Err(scanner.expected("the end")),
    }
}

pub(super) fn place(text: &str, offset: usize) -> String {
    let before = &text[..offset];
    let start = before.rfind('\n').map_or(0, |end| end + 1);
    let (line, column) = (before.matches('\n').count(), before[start..].chars().count());
    format!("line {}, column {}", line + 1, column + 1)
}

/// The string that `text` starts with, and how many bytes it takes there.
pub(super) fn string(text: &str) -> Option<(Cow<'_, str>, usize)> {
    let (mut rest, mut unescaped) = (text.strip_prefix('"')?, Cow::Borrowed(""));
    loop {
        let end = rest.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
        unescaped += &rest[..end];
        let stop = rest.as_bytes()[end];
        rest = &rest[end + 1..];
        match stop {
            b'"' => return Some((unescaped, text.len() - rest.len())),
            b'\\' => unescaped.to_mut().push(escape(&mut rest)?),
            _ => return None,
        }
    }
}

/// Takes what follows a backslash.
fn escape(rest: &mut &str) -> Option<char> {
    let (letter, after) = rest.split_at_checked(1)?;
    *rest = after;
    Some(match letter {
        "\"" => '"',
        "\\" => '\\',
        "/" => '/',
        "b" => '\x08',
        "f" => '\x0c',
        "n" => '\n',
        "r" => '\r',
        "t" => '\t',
        "u" => {
            let first = code_unit(rest)?;
            if let Some(character) = char::from_u32(first.into()) {
                return Some(character);
            }
            *rest = rest.strip_prefix("\\u")?;
            char::decode_utf16([first, code_unit(rest)?]).next()?.ok()?
        }
        _ => return None,
    })
}

fn code_unit(rest: &mut &str) -> Option<u16> {
    let (digits, after) = rest.split_at_checked(4)?;
    *rest = after;
    digits.chars().try_fold(0, |unit, digit| Some(unit << 4 | digit.to_digit(16)? as u16))
}

struct Scanner<'t> {
    text: &'t str,
    offset: usize,
    tokens: Vec<Token>,
}

impl Scanner<'_> {
    /// Skips white space.
    fn peek(&mut self) -> Option<u8> {
        let rest = &self.text.as_bytes()[self.offset..];
        let trimmed = rest.trim_ascii_start();
        self.offset += rest.len() - trimmed.len();
        trimmed.first().copied()
    }

    fn take(&mut self, byte: u8) -> bool {
        let is_there = self.peek() == Some(byte);
        self.offset += usize::from(is_there);
        is_there
    }

    fn value(&mut self, depth: usize) -> Result {
        let (first, index) = (self.peek(), self.tokens.len());
        self.tokens.push(Token { offset: self.offset as u32, next: 0 });
        let rest = &self.text[self.offset..];
        match first {
            Some(b'[' | b'{') if depth == MAX_DEPTH => {
                return Err(Error::new(format_args!(
                    "lists and objects are nested more than {MAX_DEPTH} deep, at {}",
                    place(self.text, self.offset)
                )));
            }
            Some(b'[') => self.container(b']', depth)?,
            Some(b'{') => self.container(b'}', depth)?,
            Some(b'"') => {
                let closed = "text with valid escapes and a closing quote";
                self.offset += string(rest).ok_or_else(|| self.expected(closed))?.1;
            }
            _ => {
                let word = || ["null", "true", "false"].into_iter().find(|w| rest.starts_with(w));
                let length = number::read(rest).map(|(_, length)| length);
                let length = length.or_else(|| word().map(str::len));
                self.offset += length.ok_or_else(|| self.expected("a value"))?;
            }
        }
        self.tokens[index].next = self.tokens.len() as u32;
        Ok(())
    }

    fn container(&mut self, close: u8, depth: usize) -> Result {
        self.offset += 1;
        if self.take(close) {
            return Ok(());
        }
        loop {
            if close == b'}' {
                if self.peek() != Some(b'"') {
                    return Err(self.expected("a key in double quotes"));
                }
                self.value(depth)?;
                if !self.take(b':') {
                    return Err(self.expected("`:`"));
                }
            }
            self.value(depth + 1)?;
            if self.take(close) {
                return Ok(());
            }
            if !self.take(b',') {
                return Err(self.expected(&format!("`,` or `{}`", char::from(close))));
            }
        }
    }

    fn expected(&self, what: &str) -> Error {
        let cut = if self.offset == self.text.len() { ", where the file ends" } else { "" };
        let place = place(self.text, self.offset);
        Error::new(format_args!("not JSON: expected {what}, at {place}{cut}"))
    }
}
