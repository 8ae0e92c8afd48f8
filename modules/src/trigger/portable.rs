//! Functions that give the same bits here and in portable.cuh.
//!
//! A maths library's `ln` or `atan2` differs between host and GPU in the last digit, which is enough
//! to put a particle in another cell. These use only what IEEE 754 defines exactly: + - * / and sqrt.

use std::f64::consts::{LN_2, PI};

/// x (1 + s/3 + s²/5 + ...): atanh(x) for s = x², and atan(x) for s = -x².
fn odd_series(x: f64, square: f64) -> f64 {
    (0..11).rev().fold(0.0, |sum, n| sum * square + 1.0 / f64::from(2 * n + 1)) * x
}

/// For x of 1 or more. An infinite x counts as 2^1024.
fn ln(x: f64) -> f64 {
    let bits = x.to_bits() as i64;
    let fraction = f64::from_bits(((bits & ((1 << 52) - 1)) | (1023 << 52)) as u64);
    let ratio = (fraction - 1.0) / (fraction + 1.0);
    ((bits >> 52) - 1023) as f64 * LN_2 + 2.0 * odd_series(ratio, ratio * ratio)
}

pub(super) fn asinh(x: f64) -> f64 {
    let size = ln(x.abs() + (x * x + 1.0).sqrt());
    if x < 0.0 { -size } else { size }
}

/// `atan2(y, x)` of a point at `radius`, which is not 0, from the origin.
pub(super) fn azimuth(x: f64, y: f64, radius: f64) -> f64 {
    // The tangents of a half and of a quarter of the angle, mirrored to positive x.
    let half = y / (radius + x.abs());
    let quarter = half / (1.0 + (1.0 + half * half).sqrt());
    let angle = 4.0 * odd_series(quarter, -(quarter * quarter));
    if x >= 0.0 { angle } else { (if y < 0.0 { -PI } else { PI }) - angle }
}

/// The `index`th number of a sequence with mean 0 and variance 1, nearly normal: the sum of twelve
/// uniform ones, cut from three outputs of SplitMix64.
pub(super) fn normal(seed: u64, index: u32) -> f64 {
    let mut sum = 0;
    for draw in 1..=3 {
        let step = 3 * u64::from(index) + draw;
        let mut bits = seed.wrapping_add(step.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^= bits >> 31;
        sum += (bits & 0xffff) + ((bits >> 16) & 0xffff) + ((bits >> 32) & 0xffff) + (bits >> 48);
    }
    (sum + 6) as f64 / 65536.0 - 6.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn angles_are_those_of_the_maths_library_to_nine_digits() {
        for step in -1000..=1000 {
            let (eta, phi) = (f64::from(step) / 100.0, f64::from(step) / 1000.0 * PI);
            assert!((asinh(eta.sinh()) - eta).abs() < 1e-9, "{eta}");
            assert!((azimuth(3.0 * phi.cos(), 3.0 * phi.sin(), 3.0) - phi).abs() < 1e-9, "{phi}");
        }
    }

    #[test]
    fn noise_has_mean_zero_and_variance_one() {
        let mean = |power| (0..100_000).map(|n| normal(7, n).powi(power)).sum::<f64>() / 1e5;
        assert!(mean(1).abs() < 0.01 && (mean(2) - 1.0).abs() < 0.02);
    }
}
