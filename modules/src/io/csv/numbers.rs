//! Numbers as text.

use std::fmt::Debug;
use std::io::Write;

use beamfence::table::Column;
use beamfence::{Result, bail};

/// Floats get the fewest digits that read back exactly. A list's values are separated by spaces.
pub(super) fn write_value(text: &mut Vec<u8>, column: &Column, row: usize) -> Result {
    macro_rules! write_any {
        ($($integer:ident)*) => {
            match column {
                $(Column::$integer(values) => write_integer(text, values[row]),)*
                Column::F32(values) => write_float(text, values[row])?,
                Column::F64(values) => write_float(text, values[row])?,
                Column::Bool(values) => text.push(b'0' + u8::from(values[row])),
                Column::Jagged(lists) => {
                    let (start, end) = (lists.offsets()[row], lists.offsets()[row + 1]);
                    let flat = lists.flat();
                    for at in start..end {
                        text.extend((at > start).then_some(b' '));
                        write_value(text, &flat, at as usize)?;
                    }
                }
                other => bail!("a column of {} cannot be written as text", other.kind()),
            }
        };
    }
    write_any!(U8 U16 U32 U64 I8 I16 I32 I64);
    Ok(())
}

pub(super) fn write_integer(text: &mut Vec<u8>, value: impl itoa::Integer) {
    text.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// The text is that of `{:?}`. zmij is several times quicker, and is used wherever it agrees: it
/// changes to an exponent at other sizes, and rounds a tie in the last digit to even.
fn write_float<T: zmij::Float + Debug + Into<f64>>(text: &mut Vec<u8>, value: T) -> Result {
    let size = value.into().abs();
    if size == 0.0 || (1.01e-4..1e12).contains(&size) {
        let mut buffer = zmij::Buffer::new();
        let digits = buffer.format_finite(value).as_bytes();
        // In a tie, the exact value has one decimal more than the text.
        let point_of_tie = digits.len().checked_sub(exact_decimals(size));
        if point_of_tie.and_then(|at| digits.get(at)) != Some(&b'.') {
            text.extend_from_slice(digits);
            return Ok(());
        }
    }
    Ok(write!(text, "{value:?}")?)
}

/// For a positive, normal float: as many as it has binary digits after the point.
fn exact_decimals(size: f64) -> usize {
    let (exponent, digits) = (size.to_bits() >> 52, size.to_bits() | 1 << 52);
    1075usize.saturating_sub(exponent as usize + digits.trailing_zeros() as usize)
}

#[cfg(test)]
mod tests {
    use beamfence::Rng;

    use super::*;

    fn check<T: zmij::Float + Debug + Into<f64>>(value: T) {
        let mut text = Vec::new();
        write_float(&mut text, value).unwrap();
        assert_eq!(str::from_utf8(&text).unwrap(), format!("{value:?}"));
    }

    #[test]
    fn floats_are_written_as_rust_shows_them() {
        let edges =
            [0.0, 1e-7, 1e-5, 1e-4, 1.01e-4, 1.0, 1e12, 1e13, 1e16, f64::INFINITY, f64::NAN];
        for value in edges.into_iter().flat_map(|it| [it, -it]) {
            [value.next_down(), value, value.next_up()].into_iter().for_each(check);
            let value = value as f32;
            [value.next_down(), value, value.next_up()].into_iter().for_each(check);
        }
        let mut rng = Rng::from_key(1);
        for _ in 0..200_000 {
            // Ties need few binary digits.
            let digits = (rng.next_u64() >> (11 + rng.below(53))) as f64;
            let value = digits * 2f64.powi(rng.below(100) as i32 - 70);
            check(value);
            check(-value as f32);
        }
    }
}
