//! Sums that do not depend on the order of their terms. fixed.cuh has the same for kernels.
//!
//! Each sum has its own binary point, set by the [`exponent`] of its largest term, so a huge term
//! in one sum costs no other sum its precision. Terms keep 70 bits below that exponent.

use bytemuck::{Pod, Zeroable};

const LIMB_BITS: i32 = 35;
pub(super) const LIMB: f64 = (1u64 << LIMB_BITS) as f64;
/// Keeps [`scale`] and [`unit`] normal numbers.
pub(super) const LEAST_EXPONENT: i32 = -984;
/// The most terms for which a limb cannot overflow.
pub(super) const MAX_TERMS: usize = 1 << (63 - LIMB_BITS);

/// An `e` with `|value| < 2^e`: the least, except for the very smallest values.
#[inline]
pub(super) fn exponent(value: f64) -> i32 {
    (((value.to_bits() >> 52) & 0x7ff) as i32 - 1022).max(LEAST_EXPONENT)
}

#[inline]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// What the terms of a sum are multiplied by.
#[inline]
pub(super) fn scale(exponent: i32) -> f64 {
    power_of_two(LIMB_BITS - exponent)
}

/// The inverse of [`scale`].
#[inline]
pub(super) fn unit(exponent: i32) -> f64 {
    power_of_two(exponent - LIMB_BITS)
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Fixed {
    whole: i64,
    fraction: i64,
}

impl Fixed {
    /// The sum is meaningless unless `|scaled| <= LIMB`.
    #[inline]
    pub(super) fn add(&mut self, scaled: f64) {
        let part = scaled as i64;
        self.whole = self.whole.wrapping_add(part);
        self.fraction = self.fraction.wrapping_add(((scaled - part as f64) * LIMB) as i64);
    }

    #[inline]
    pub(super) fn value(self) -> f64 {
        self.whole as f64 + self.fraction as f64 * (1.0 / LIMB)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[f64]) -> f64 {
        let top = terms.iter().map(|&term| exponent(term)).max().unwrap();
        let mut sum = Fixed::default();
        terms.iter().for_each(|term| sum.add(term * scale(top)));
        sum.value() * unit(top)
    }

    #[test]
    fn sums_are_rounded_once() {
        assert_eq!(sum(&[0.1; 10]), 1.0);
        assert_eq!(sum(&[1e16, 1.0, -1e16]), 1.0);
    }

    #[test]
    fn the_whole_range_of_f64_survives() {
        for value in [f64::MAX, -1e300, 1.0, 0.0, 1e-300, f64::MIN_POSITIVE] {
            assert_eq!(sum(&[value]), value);
        }
    }
}
