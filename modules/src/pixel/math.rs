//! Functions that give the same bits here and in `common.cuh`, which the libraries' do not: they use
//! only operations that IEEE 754 defines exactly, in the same order.
//!
//! An azimuth is a `u32` in which 2³² is a full turn, so that differences wrap by themselves.

const RADIANS_PER_STEP: f32 = 1.462_918_1e-9;
const STEPS_PER_RADIAN: f32 = 6.835_653e8;

/// The angle from azimuth `from` to azimuth `to`, between -π and π.
pub fn turn(from: u32, to: u32) -> f32 {
    to.wrapping_sub(from) as i32 as f32 * RADIANS_PER_STEP
}

/// An azimuth turned by less than π radians.
pub fn rotate(azimuth: u32, radians: f32) -> u32 {
    azimuth.wrapping_add((radians * STEPS_PER_RADIAN) as i32 as u32)
}

/// The arc tangent, for |x| < 0.3.
pub fn small_atan(x: f32) -> f32 {
    let q = x * x;
    x * (1.0 - q * (1.0 / 3.0 - q * (1.0 / 5.0 - q * (1.0 / 7.0 - q * (1.0 / 9.0)))))
}

/// asin(x) / x, for |x| < 0.5: the ratio of an arc to its chord.
pub fn arc_ratio(x: f32) -> f32 {
    let q = x * x;
    1.0 + q * (1.0 / 6.0 + q * (3.0 / 40.0 + q * (15.0 / 336.0 + q * (105.0 / 3456.0))))
}

/// The inverse hyperbolic sine, which turns cot θ into pseudorapidity.
pub fn asinh(x: f32) -> f32 {
    let bits = (x.abs() + (1.0 + x * x).sqrt()).to_bits();
    let exponent = ((bits >> 23) as i32 - 127) as f32;
    let mantissa = f32::from_bits((bits & 0x007f_ffff) | 0x3f80_0000);
    let t = (mantissa - 1.0) / (mantissa + 1.0);
    let q = t * t;
    let series = 1.0 + q * (1.0 / 3.0 + q * (1.0 / 5.0 + q * (1.0 / 7.0 + q * (1.0 / 9.0))));
    (exponent * std::f32::consts::LN_2 + 2.0 * t * series).copysign(x)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn approximations_match_the_library_over_their_ranges() {
        for step in -100..=100 {
            let x = step as f32 / 100.0;
            assert!((small_atan(0.3 * x) - (0.3 * x).atan()).abs() < 3e-7, "atan at {x}");
            assert!((0.5 * x * arc_ratio(0.5 * x) - (0.5 * x).asin()).abs() < 2e-5, "asin at {x}");
            assert!((asinh(10.0 * x) - (10.0 * x).asinh()).abs() < 3e-6, "asinh at {x}");
            assert!(
                (turn(u32::MAX, rotate(u32::MAX, 3.0 * x)) - 3.0 * x).abs() < 1e-6,
                "turn by {x}"
            );
        }
    }
}
