//! Sines, cosines and hyperbolic sines for four-vectors, in loops with no branch or call.
//!
//! Those of the C library would be most of the time that a selection takes. These reduce the argument
//! and sum Taylor's series, and are within two units in the last place.

use std::f64::consts::{FRAC_2_PI, LOG2_E};

/// Adding this rounds to a whole number, which is then in the low bits of the sum.
const ROUNDER: f64 = (3u64 << 51) as f64;
/// Larger arguments are left to the library.
const REDUCIBLE: f64 = 32.0;

/// π/2 and ln 2 in parts. All but the last end in zeros, so that their small multiples are exact.
const QUARTER_TURN: [f64; 3] = [1.570796325802803, 9.920935791635221e-10, 5.170182981794105e-19];
const LN_2: [f64; 2] = [0.6931471796706319, 8.893134238886677e-10];

const INVERSE_FACTORIALS: [f64; 18] = {
    let (mut inverses, mut factorial, mut n) = ([1.0; 18], 1.0, 1);
    while n < inverses.len() {
        factorial *= n as f64;
        inverses[n] = 1.0 / factorial;
        n += 1;
    }
    inverses
};

/// 1/first! + z/(first + 2)! + z²/(first + 4)! + ..., with `TERMS` terms.
#[inline(always)]
fn series<const TERMS: usize>(first: usize, z: f64) -> f64 {
    let term = |n: usize| INVERSE_FACTORIALS[first + 2 * n];
    (0..TERMS - 1).rev().fold(term(TERMS - 1), |sum, n| sum * z + term(n))
}

/// With their positions. The first look has no branch, and nearly always finds none.
#[inline(always)]
fn too_large(arguments: &[f64]) -> impl Iterator<Item = (usize, &f64)> {
    let is_large = |x: &f64| x.abs() > REDUCIBLE;
    let has_any = arguments.iter().fold(false, |any, x| any | is_large(x));
    let searched = if has_any { arguments } else { &[] };
    searched.iter().enumerate().filter(move |(_, x)| is_large(x))
}

#[inline(always)]
pub fn sin_cos(angles: &[f64], sines: &mut [f64], cosines: &mut [f64]) {
    for ((&x, sine), cosine) in angles.iter().zip(&mut *sines).zip(&mut *cosines) {
        let rounded = x * FRAC_2_PI + ROUNDER;
        let (quarters, k) = (rounded.to_bits(), rounded - ROUNDER);
        let r = x - k * QUARTER_TURN[0] - k * QUARTER_TURN[1] - k * QUARTER_TURN[2];
        let z = -r * r;
        let sin = (r + r * z * series::<8>(3, z)).to_bits();
        let cos = (1.0 + z * series::<8>(2, z)).to_bits();
        // Each quarter turn takes (cos, sin) to (-sin, cos).
        let swap = (sin ^ cos) & (quarters & 1).wrapping_neg();
        *sine = f64::from_bits(sin ^ swap ^ (quarters & 2) << 62);
        *cosine = f64::from_bits(cos ^ swap ^ (quarters.wrapping_add(1) & 2) << 62);
    }
    for (at, x) in too_large(angles) {
        (sines[at], cosines[at]) = x.sin_cos();
    }
}

#[inline(always)]
pub fn sinh(arguments: &[f64], out: &mut [f64]) {
    for (&x, out) in arguments.iter().zip(&mut *out) {
        // With x = k ln 2 + r, sinh x = sinh(k ln 2) cosh r + cosh(k ln 2) sinh r.
        let rounded = x * LOG2_E + ROUNDER;
        let (exponent, k) = (rounded.to_bits() << 52, rounded - ROUNDER);
        let up = f64::from_bits(0.5f64.to_bits().wrapping_add(exponent));
        let down = f64::from_bits(0.5f64.to_bits().wrapping_sub(exponent));
        let (sinh, cosh) = (up - down, up + down);
        let r = x - k * LN_2[0] - k * LN_2[1];
        let z = r * r;
        let small = z * (sinh * series::<7>(2, z) + cosh * r * series::<6>(3, z));
        *out = sinh + (cosh * r + small);
    }
    for (at, x) in too_large(arguments) {
        out[at] = x.sinh();
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::FRAC_PI_2;

    use super::*;

    #[test]
    fn they_agree_with_the_library() {
        let mut arguments = vec![1e-300, 1e-9, 709.0, 1e10, f64::MAX, f64::INFINITY, f64::NAN];
        arguments.extend((0..200_000).map(|step| f64::from(step).powi(2) * 1.7e-9));
        arguments.extend((0..50).map(|quarters| f64::from(quarters) * FRAC_PI_2));
        arguments.extend(arguments.clone().iter().map(|x| -x));
        let mut results = [(); 3].map(|()| vec![0.0; arguments.len()]);
        let [sines, cosines, hyperbolic] = &mut results;
        sin_cos(&arguments, sines, cosines);
        sinh(&arguments, hyperbolic);
        for (results, function) in results.iter().zip([f64::sin, f64::cos, f64::sinh]) {
            for (&x, found) in arguments.iter().zip(results) {
                let expected = function(x);
                let is_near =
                    *found == expected || found.to_bits().abs_diff(expected.to_bits()) <= 2;
                assert!(
                    is_near || found.is_nan() && expected.is_nan(),
                    "{x}: {found}, not {expected}"
                );
            }
        }
    }
}
