//! Numbers, rounded as correctionlib rounds them.
//!
//! Its parser, RapidJSON, takes the leading digits as a double and scales that by a power of ten.
//! Of 17 digits this often makes a neighbour of the nearest double. The nearest would differ from
//! the package in the last bits, and would put a value that is on an edge into another bin.

use std::sync::LazyLock;

const MAX_POWER: i64 = f64::MAX_10_EXP as i64;

/// Decimals are gathered exactly until the digits exceed this.
const EXACT: u64 = (1 << f64::MANTISSA_DIGITS) - 1;

/// How many digits count, not including the first before the point.
const SIGNIFICANT: usize = 17;

/// Parsed, since `powi` does not give the nearest double.
static POWERS: LazyLock<Vec<f64>> =
    LazyLock::new(|| (0..=MAX_POWER).filter_map(|n| format!("1e{n}").parse().ok()).collect());

pub(super) enum Number<'t> {
    NotFinite(f64),
    Decimal { sign: f64, whole: &'t str, decimals: &'t str, exponent: i64 },
}

/// The number that `text` starts with, and its length.
pub(super) fn read(text: &str) -> Option<(Number<'_>, usize)> {
    let (sign, mut rest) = text.strip_prefix('-').map_or((1.0, text), |rest| (-1.0, rest));
    let Some(whole) = digits(&mut rest) else {
        let words = [("Infinity", f64::INFINITY), ("Inf", f64::INFINITY), ("NaN", f64::NAN)];
        let (word, value) = words.into_iter().find(|(word, _)| rest.starts_with(word))?;
        return Some((Number::NotFinite(sign * value), text.len() - rest.len() + word.len()));
    };
    let (mut decimals, mut exponent) = ("", 0);
    if let Some(after) = rest.strip_prefix('.') {
        rest = after;
        decimals = digits(&mut rest)?;
    }
    if let Some(signed) = rest.strip_prefix(['e', 'E']) {
        rest = signed.strip_prefix(['+', '-']).unwrap_or(signed);
        let size = i64::from(digits(&mut rest)?.parse().unwrap_or(u32::MAX));
        exponent = if signed.starts_with('-') { -size } else { size };
    }
    Some((Number::Decimal { sign, whole, decimals, exponent }, text.len() - rest.len()))
}

/// Takes one or more.
fn digits<'t>(rest: &mut &'t str) -> Option<&'t str> {
    let digits;
    (digits, *rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    (!digits.is_empty()).then_some(digits)
}

impl Number<'_> {
    /// `None` if it is too large for a double.
    pub fn value(&self) -> Option<f64> {
        match *self {
            Self::NotFinite(value) => Some(value),
            Self::Decimal { sign, whole, decimals, exponent } => {
                let (leading, places) = leading(whole, decimals, sign < 0.0);
                Some(sign * scaled(leading, exponent - places)).filter(|value| value.is_finite())
            }
        }
    }
}

/// The digits that count, without the point, and how many of them are decimals.
fn leading(whole: &str, decimals: &str, is_negative: bool) -> (f64, i64) {
    let largest = if is_negative { i64::MIN.unsigned_abs() } else { u64::MAX };
    let (mut exact, mut rounded) = (0_u64, None::<f64>);
    for digit in whole.bytes().map(|digit| digit - b'0') {
        let longer = exact.checked_mul(10).and_then(|tens| tens.checked_add(digit.into()));
        match longer.filter(|&longer| longer <= largest && rounded.is_none()) {
            Some(longer) => exact = longer,
            None => rounded = Some(rounded.unwrap_or(exact as f64) * 10.0 + f64::from(digit)),
        }
    }
    let (mut significant, mut places) = (whole.len() - 1, 0);
    for digit in decimals.bytes().map(|digit| digit - b'0') {
        if exact <= EXACT {
            exact = exact * 10 + u64::from(digit);
        } else if significant < SIGNIFICANT {
            rounded = Some(rounded.unwrap_or(exact as f64) * 10.0 + f64::from(digit));
        } else {
            break;
        }
        significant += usize::from(exact != 0);
        places += 1;
    }
    (rounded.unwrap_or(exact as f64), places)
}

fn scaled(value: f64, power: i64) -> f64 {
    let ten_to = |power: i64| POWERS.get(power as usize).copied().unwrap_or(f64::INFINITY);
    if power >= 0 {
        value * ten_to(power)
    } else if power >= -MAX_POWER {
        value / ten_to(-power)
    } else {
        value / ten_to(MAX_POWER) / ten_to(-power - MAX_POWER)
    }
}
