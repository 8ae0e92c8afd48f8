//! A quick way to read numbers such as `-1.2345678e+02`, which are most of a generator's file.

/// Those that an `f64` holds exactly.
const POWERS: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
];
const SCALES: [u64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
/// With one more digit before the point, they are a whole number below 2^53.
const MOST_DECIMALS: usize = 14;
/// A one in each byte.
const EACH: u64 = u64::MAX / 0xff;

/// The number that starts `text`, and its length, if it has that form and few digits.
///
/// The digits and the power of ten are both exact, so the one operation on them rounds correctly.
/// Signs are as good as random, so nothing branches on them.
#[inline]
pub(super) fn short_float(text: &[u8]) -> Option<(f64, usize)> {
    let sign = usize::from(*text.first()? == b'-');
    let [first @ b'0'..=b'9', b'.', ref rest @ ..] = text[sign..] else { return None };
    let (mut decimals, values) = leading_digits(rest)?;
    let mut digits = u64::from(first - b'0') * SCALES[decimals] + number(decimals, values);
    if decimals == 8 && rest.get(8) != Some(&b'e') {
        let (more, values) = leading_digits(&rest[8..]).filter(|it| 8 + it.0 <= MOST_DECIMALS)?;
        (decimals, digits) = (8 + more, digits * SCALES[more] + number(more, values));
    }
    let [b'e', mark, tens @ b'0'..=b'9', ones @ b'0'..=b'9', ..] = rest[decimals..] else {
        return None;
    };
    // In ASCII, `+` is just before the comma and `-` just after it.
    let direction = i32::from(b',') - i32::from(mark);
    if direction * direction != 1 {
        return None;
    }
    let exponent = direction * i32::from(10 * (tens - b'0') + (ones - b'0')) - decimals as i32;
    let (digits, power) = (digits as i64 as f64, POWERS.get(exponent.unsigned_abs() as usize)?);
    let size = if exponent < 0 { digits / power } else { digits * power };
    Some((f64::from_bits(size.to_bits() | (sign as u64) << 63), sign + 2 + decimals + 4))
}

/// How many of the first eight bytes are digits, up to one that is not, and the eight as digits' values.
#[inline]
fn leading_digits(text: &[u8]) -> Option<(usize, u64)> {
    let values = u64::from_le_bytes(*text.first_chunk()?) ^ (0x30 * EACH);
    // Adding 0x76 to more than 9 sets the top bit. A carry spoils only the bytes after that one.
    let others = (values | values.wrapping_add(0x76 * EACH)) & (0x80 * EACH);
    Some((others.trailing_zeros() as usize / 8, values))
}

/// The number that the first `count` of `values` spell. Neighbours are joined in pairs, three times.
#[inline]
fn number(count: usize, values: u64) -> u64 {
    let ones = values.unbounded_shl(64 - 8 * count as u32);
    let twos = (ones * 10 + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    (fours * 10_000 + (fours >> 32)) & 0xffff_ffff
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::short_float;

    /// Whether it is read. If it is, then to the bit as the standard library reads it.
    fn is_read(text: &[u8]) -> bool {
        let Some((value, length)) = short_float(text) else { return false };
        let word = str::from_utf8(&text[..length]).unwrap();
        assert_eq!(value.to_bits(), word.parse::<f64>().unwrap().to_bits(), "{word}");
        true
    }

    #[test]
    fn no_changed_byte_gives_a_wrong_number() {
        for text in
            ["-1.2345678e+02 7", "9.99999999e-14", "9.99999999999999e+36 1", "-0.0e+00 1 2 3"]
        {
            assert!(is_read(text.as_bytes()), "{text}");
            for at in 0..text.len() {
                is_read(&text.as_bytes()[..at]);
                for byte in 0..=u8::MAX {
                    let mut changed = text.as_bytes().to_vec();
                    changed[at] = byte;
                    is_read(&changed);
                }
            }
        }
    }

    proptest! {
        #![proptest_config(crate::io::seeded(20_000))]

        #[test]
        fn it_rounds_as_the_standard_library_does(
            digits in 10u64.pow(18)..10u64.pow(19), decimals in 0..18usize, power in -30..45i32,
        ) {
            let digits = digits.to_string();
            let text = format!("{}.{}e{power:+03} 1 2 3", &digits[..1], &digits[1..=decimals]);
            let is_short = decimals <= 14 && (power - decimals as i32).abs() <= 22;
            assert_eq!(is_read(text.as_bytes()), is_short, "{text}");
        }
    }
}
