//! Reads the numbers of one line.

use beamfence::{Error, Result, ensure};

use super::line::Format;
use super::short_float::short_float;
use crate::io::input::excerpt;

/// What is left of a line. Each method's `what` names the next word, for an error.
pub(super) struct Words<'a> {
    rest: &'a [u8],
    format: Format,
}

impl<'a> Words<'a> {
    /// The words after the letter that starts `line`, which has no white space at its end.
    pub fn new(line: &'a [u8], format: Format) -> Self {
        Self { rest: &line[1..], format }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn word(&mut self, what: &str) -> Result<&'a [u8]> {
        let rest = self.rest.trim_ascii_start();
        ensure!(!rest.is_empty(), "the line ends before {what}");
        let length = rest.iter().take_while(|byte| !matches!(byte, b' ' | b'\t')).count();
        let word;
        (word, self.rest) = rest.split_at(length);
        Ok(word)
    }

    pub fn skip(&mut self, count: usize, what: &str) -> Result {
        (0..count).try_for_each(|_| self.word(what).map(drop))
    }

    /// HepMC keeps the number in an `int`, which wraps in a long run.
    pub fn event_number(&mut self) -> Result<u64> {
        let word = self.word("the event number")?;
        let text = str::from_utf8(word).unwrap_or_default();
        let number = (text.parse::<u64>().ok())
            .or_else(|| text.parse::<i32>().ok().map(|number| number.cast_unsigned().into()))
            .or_else(|| text.parse::<i64>().ok().map(i64::cast_unsigned));
        number.ok_or_else(|| Error::new(format_args!("{} is no event number", excerpt(word))))
    }

    /// The length of a list that follows. To HepMC3, a negative one is 0.
    pub fn length(&mut self, what: &str) -> Result<usize> {
        Ok(self.integer::<i32>(what)?.max(0) as usize)
    }

    #[inline]
    pub fn integer<T: TryFrom<i64>>(&mut self, what: &str) -> Result<T> {
        let rest = self.rest.trim_ascii_start();
        let sign = usize::from(rest.first() == Some(&b'-'));
        let (mut value, mut end) = (0i64, sign);
        // Eighteen digits cannot overflow.
        while let Some(digit @ b'0'..=b'9') = rest.get(end).filter(|_| end < 18) {
            value = value * 10 + i64::from(digit - b'0');
            end += 1;
        }
        match T::try_from(if sign == 1 { -value } else { value }) {
            Ok(value) if end > sign && self.advance(rest, end) => Ok(value),
            _ => self.unusual_integer(what),
        }
    }

    /// HepMC3 takes `+1`, and in IO_GenEvent also `1.0`.
    #[cold]
    fn unusual_integer<T: TryFrom<i64>>(&mut self, what: &str) -> Result<T> {
        let word = self.word(what)?;
        let text = str::from_utf8(word).unwrap_or_default();
        let mut value = text.parse::<i64>().ok();
        if value.is_none() && self.format == Format::GenEvent {
            let float = text.parse::<f64>().ok();
            value = float.filter(|it| it.fract() == 0.0 && it.abs() < 1e15).map(|it| it as i64);
        }
        let value = value.and_then(|value| T::try_from(value).ok());
        value.ok_or_else(|| bad(what, word, "a whole number in its range"))
    }

    /// It may be NaN or infinite.
    #[inline]
    pub fn float(&mut self, what: &str) -> Result<f64> {
        let rest = self.rest.trim_ascii_start();
        match short_float(rest) {
            Some((value, end)) if self.advance(rest, end) => Ok(value),
            _ => self.any_float(what),
        }
    }

    fn any_float(&mut self, what: &str) -> Result<f64> {
        let rest = self.rest.trim_ascii_start();
        match fast_float2::parse_partial::<f64, _>(rest) {
            Ok((value, end)) if self.advance(rest, end) => Ok(value),
            _ => self.unusual_float(what),
        }
    }

    /// C may write NaN with a note, as in `-nan(ind)`.
    #[cold]
    fn unusual_float(&mut self, what: &str) -> Result<f64> {
        let word = self.word(what)?;
        let is_nan = word.strip_prefix(b"-").unwrap_or(word).starts_with(b"nan(");
        if is_nan { Ok(f64::NAN) } else { Err(bad(what, word, "a number")) }
    }

    /// The momentum unit of a `U` line.
    pub fn is_mev(&mut self) -> Result<bool> {
        let unit = self.word("the energy unit")?;
        let is_mev = unit.eq_ignore_ascii_case(b"MEV");
        let is_known = is_mev || unit.eq_ignore_ascii_case(b"GEV");
        ensure!(is_known, "the energy unit is {}, not GEV or MEV", excerpt(unit));
        Ok(is_mev)
    }

    /// Moves to `end` in `rest`, if a word ends there.
    #[inline]
    fn advance(&mut self, rest: &'a [u8], end: usize) -> bool {
        let ends = matches!(rest.get(end), None | Some(b' ' | b'\t'));
        if ends {
            self.rest = &rest[end..];
        }
        ends
    }
}

fn bad(what: &str, word: &[u8], expected: &str) -> Error {
    Error::new(format_args!("{what} is {}, not {expected}", excerpt(word)))
}
