//! Elementary functions, in the same operations as cuda/math.cuh, so that both give the same bits.
//!
//! A library's would differ between the CPU and the GPU. These also have no branch that keeps a loop
//! from being vectorized.

use std::f32::consts::{FRAC_2_SQRT_PI, LOG2_E, SQRT_2};
use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

/// ln 2 in two parts. The first is short, so that its product with an exponent is exact.
const LN_2_HIGH: f32 = 0.693_359_4;
const LN_2_LOW: f32 = -2.121_944_4e-4;
/// 1.5 × 2²³. Adding it rounds a number to an integer, which is then in the low bits.
const ROUNDER: f32 = 12_582_912.0;

/// The coefficients are those of the highest power first.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) as u32) << 23)
}

#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Beyond these the result is zero or infinite anyway.
    let x = x.clamp(-104.0, 89.0);
    let shifted = x.mul_add(LOG2_E, ROUNDER);
    let (whole, exponent) =
        (shifted - ROUNDER, shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32);
    let rest = whole.mul_add(-LN_2_LOW, whole.mul_add(-LN_2_HIGH, x));
    let series = [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    // In two steps, since the whole power need not be a normal number.
    polynomial(rest, series)
        * power_of_two(exponent >> 1)
        * power_of_two(exponent - (exponent >> 1))
}

#[inline(always)]
pub fn log(x: f32) -> f32 {
    let is_tiny = x < f32::MIN_POSITIVE;
    let bits = (if is_tiny { x * 16_777_216.0 } else { x }).to_bits();
    let fraction = f32::from_bits(bits & 0x007f_ffff | 0x3f80_0000);
    let is_high = fraction > SQRT_2;
    let fraction = if is_high { 0.5 * fraction } else { fraction };
    let exponent =
        ((bits >> 23) as i32 - if is_tiny { 151 } else { 127 } + i32::from(is_high)) as f32;
    let ratio = (fraction - 1.0) / (fraction + 1.0);
    let series =
        ratio * polynomial(ratio * ratio, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    let result = exponent.mul_add(LN_2_HIGH, exponent.mul_add(LN_2_LOW, series));
    let special = if x == 0.0 { f32::NEG_INFINITY } else { x.sqrt() };
    if x > 0.0 && x < f32::INFINITY { result } else { special }
}

#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let series = [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0];
    let near = x * polynomial(x * x, series);
    let far = (1.0 - 2.0 / (exp(2.0 * x.abs()) + 1.0)).copysign(x);
    if x.abs() < 0.3 { near } else { far }
}

#[inline(always)]
pub fn erf(x: f32) -> f32 {
    let series = [1.0 / 9360.0, -1.0 / 1320.0, 1.0 / 216.0, -1.0 / 42.0, 0.1, -1.0 / 3.0, 1.0];
    let near = FRAC_2_SQRT_PI * x * polynomial(x * x, series);
    // Abramowitz and Stegun, 7.1.26.
    let t = 1.0 / x.abs().mul_add(0.327_591_1, 1.0);
    let fit = [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6];
    let far = (1.0 - t * polynomial(t, fit) * exp(-(x * x))).copysign(x);
    if x.abs() < 0.6 { near } else { far }
}

/// The sine of `x` plus so many quarter turns. NaN from 10¹⁵ on, where floats are millions of turns apart.
#[inline(always)]
pub fn turned_sine(x: f32, quarters: u64) -> f32 {
    // As `ROUNDER`, for doubles; and what π/2 has beyond its nearest double.
    const WIDE_ROUNDER: f64 = 6_755_399_441_055_744.0;
    const HALF_PI_LOW: f64 = 6.123_233_995_736_766e-17;
    let shifted = f64::from(x).mul_add(FRAC_2_PI, WIDE_ROUNDER);
    let (whole, quarter) = (shifted - WIDE_ROUNDER, shifted.to_bits().wrapping_add(quarters));
    let rest = whole.mul_add(-HALF_PI_LOW, whole.mul_add(-FRAC_PI_2, x.into())) as f32;
    let sine = rest
        * polynomial(rest * rest, [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0]);
    let cosine = polynomial(rest * rest, [1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0]);
    let size = if quarter & 1 == 0 { sine } else { cosine };
    let result = if quarter & 2 == 0 { size } else { -size };
    if x.abs() < 1e15 { result } else { f32::NAN }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Over a million floats of every size and sign, and the special ones.
    fn assert_near(ours: fn(f32) -> f32, exact: fn(f64) -> f64, tolerance: f64) {
        let special = [0.0, -0.0, 1.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX];
        for x in (0..=u32::MAX).step_by(4099).map(f32::from_bits).chain(special) {
            let (got, wanted) = (ours(x), exact(x.into()));
            let allowed = (tolerance * wanted.abs()).max(f32::MIN_POSITIVE.into());
            let is_near = wanted.is_finite() && (f64::from(got) - wanted).abs() <= allowed;
            assert!(
                is_near || got == wanted as f32 || got.is_nan() && wanted.is_nan(),
                "{x}: {got}, not {wanted}"
            );
        }
    }

    #[test]
    fn each_function_is_within_a_few_units_of_the_last_place() {
        assert_near(exp, f64::exp, 2e-7);
        assert_near(log, f64::ln, 3e-7);
        assert_near(sigmoid, |x| 1.0 / (1.0 + (-x).exp()), 3e-7);
        assert_near(tanh, f64::tanh, 5e-7);
        assert_near(
            |x| turned_sine(x, 0),
            |x| if x.abs() < 1e15_f32.into() { x.sin() } else { f64::NAN },
            3e-7,
        );
        assert_near(
            |x| turned_sine(x, 1),
            |x| if x.abs() < 1e15_f32.into() { x.cos() } else { f64::NAN },
            3e-7,
        );
        assert_near(erf, libm::erf, 6e-7);
    }
}
